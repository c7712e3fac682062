#include "cc/passes/driver.h"

namespace tf_plugin {
namespace {

// No known module needs this many.
constexpr int kMostRounds = 32;

// A node for a TPU rules out all passes, in the graph or a function it reaches.
absl::StatusOr<bool> RefuseIfForTpu(Module& module) {
  const auto refuse = [&](BodyId body, const NodeDef& node) {
    module.remarks().Skipped(
        {Kind::kNode, module.name(body), node.name(), node.op()}, Reason::kTpu);
    return true;
  };
  TFP_ASSIGN_OR_RETURN(const auto main, module.View(kMainBody));
  for (NodeId id = 0; id < main->size(); ++id) {
    const Node& node = main->node(id);
    if (IsForTpu(*node.op, node.device)) return refuse(kMainBody, *node.def);
  }
  Library& library = module.library();
  for (const FunctionId group : module.groups()) {
    for (const FunctionId id : library.variants(group)) {
      for (const NodeDef& node : library.function(id).node_def()) {
        if (IsForTpu(library.Op(node.op()), node.device()))
          return refuse(id, node);
      }
    }
  }
  return false;
}

int64_t BytesOfFile(Module& module) {
  const Library& library = module.library();
  size_t bytes = module.model().ByteSizeLong();
  for (FunctionId id = 0; id < library.size(); ++id)
    bytes += library.function(id).ByteSizeLong();
  return static_cast<int64_t>(bytes);
}

// A round that leaves this as it was is the last. In files any pass can make
// work for another. Elsewhere only a hoisted node or a dropped caller can.
std::pair<int64_t, int> MarkOfProgress(Module& module) {
  const int hoisted = module.remarks().Count("hoist", Kind::kNode);
  if (module.file() != nullptr) return {BytesOfFile(module), hoisted};
  return {module.terms().is_stored ? module.library().size() : 0, hoisted};
}

bool IsInScope(Scope scope, const Module& module) {
  const bool is_file = module.file() != nullptr;
  const bool runs = !module.terms().is_stored;
  if (scope == Scope::kWeights) return false;
  if (scope == Scope::kFrozen) return module.terms().is_frozen;
  if (scope == Scope::kRunningOrFiles) return runs || is_file;
  return scope == Scope::kAnywhere || (scope == Scope::kFiles ? is_file : runs);
}

absl::Status RunPass(const Pass& pass, Module& module) {
  TFP_RETURN_IF_ERROR(module.Analyse());
  module.remarks().StartPass(pass.name);
  if (!pass.buys_time || module.file() == nullptr) return pass.run(module);
  const int64_t before = BytesOfFile(module);
  TFP_RETURN_IF_ERROR(pass.run(module));
  module.remarks().bytes_for_time +=
      std::max<int64_t>(0, BytesOfFile(module) - before);
  return absl::OkStatus();
}

}  // namespace

absl::Status RunPasses(Module& module, const Options& options,
                       const Progress& progress,
                       absl::Span<const Pass> passes) {
  if (options.Runs("merge_functions")) module.CompareFunctions();
  TFP_RETURN_IF_ERROR(module.Analyse());
  TFP_ASSIGN_OR_RETURN(const bool refused, RefuseIfForTpu(module));
  if (refused) return absl::OkStatus();

  const auto run = [&](Phase phase, int round) -> absl::Status {
    for (const Pass& pass : passes) {
      if (pass.phase != phase || !IsInScope(pass.scope, module) ||
          !options.Runs(pass.name))
        continue;
      if (progress && !pass.summary.empty())
        progress(absl::StrCat(pass.summary, ", round ", round));
      TFP_RETURN_IF_ERROR(RunPass(pass, module));
    }
    return absl::OkStatus();
  };
  const auto run_rounds = [&]() -> absl::Status {
    TFP_RETURN_IF_ERROR(run(Phase::kPrepare, 1));
    auto mark = MarkOfProgress(module);
    for (int round = 1;; ++round) {
      TFP_RETURN_IF_ERROR(run(Phase::kRepeat, round));
      const auto before = std::exchange(mark, MarkOfProgress(module));
      if (mark == before || round == kMostRounds) return absl::OkStatus();
      module.remarks().skipped.clear();
      TFP_RETURN_IF_ERROR(module.Analyse(/*anew=*/true));
    }
  };
  // A live graph keeps the edits made before a failure, so those need guards.
  absl::Status status = run_rounds();
  status.Update(run(Phase::kFinish, 1));
  return status;
}

}  // namespace tf_plugin
