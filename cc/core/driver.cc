#include "cc/core/driver.h"

#include <utility>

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

class Driver {
 public:
  Driver(Module& module, const Options& options, const Progress& progress)
      : module_(module), options_(options), progress_(progress) {
    // Freezing makes equal values and shared branches before any pass does.
    if (module.terms().is_frozen())
      left_ = {Trait::kMakesEqualValues, Trait::kSharesBranches};
  }

  absl::Status Run(absl::Span<const Pass> passes) {
    for (const Pass& pass : passes) {
      if (!pass.uses.Has(module_.terms().use) || !pass.IsOn(options_)) continue;
      if (pass.traits.Has(Trait::kShapesFollowData) &&
          module_.terms().is_stored() && !options_.Asks(pass.name))
        continue;
      steps_.push_back({&pass});
      if (pass.traits.Has(Trait::kComparesFunctions))
        module_.CompareFunctions();
    }
    if (module_.file() != nullptr && module_.file()->checkpoint != nullptr)
      return RunPhase(Phase::kCheckpoint, 1).status();
    TFP_RETURN_IF_ERROR(module_.Analyse());
    TFP_ASSIGN_OR_RETURN(const bool refused, RefuseIfForTpu(module_));
    if (refused) return absl::OkStatus();
    // A live graph keeps the edits made before a failure, so those need guards.
    absl::Status status = RunUpToLegalizing();
    status.Update(RunPhase(Phase::kLegalize, 1).status());
    return status;
  }

 private:
  struct Step {
    const Pass* pass;
    int seen = -1;  // The revision in which it has nothing more to do.
  };

  absl::Status RunUpToLegalizing() {
    TFP_RETURN_IF_ERROR(RunPhase(Phase::kPrepare, 1).status());
    if (module_.terms().is_frozen()) {
      TFP_RETURN_IF_ERROR(RunRounds(Phase::kSimplify));
      TFP_RETURN_IF_ERROR(RunPhase(Phase::kStage, 1).status());
      TFP_RETURN_IF_ERROR(module_.Analyse(/*anew=*/true));
    }
    return RunRounds(Phase::kRepeat);
  }

  absl::Status RunRounds(Phase phase) {
    for (int round = 1; round <= kMostRounds; ++round) {
      TFP_ASSIGN_OR_RETURN(const bool ran, RunPhase(phase, round));
      if (!ran) return absl::OkStatus();
    }
    module_.remarks().Skipped({Kind::kModel}, Reason::kLimit);
    return absl::OkStatus();
  }

  // Gives whether any pass had a reason to run.
  absl::StatusOr<bool> RunPhase(Phase phase, int round) {
    bool ran = false;
    for (Step& step : steps_) {
      const Pass& pass = *step.pass;
      if (!pass.phases.Has(phase) ||
          (round > 1 && step.seen == module_.revision()) ||
          (!pass.mends.empty() && !pass.mends.Meets(left_)))
        continue;
      if (progress_ && !pass.summary.empty())
        progress_(absl::StrCat(pass.summary, ", round ", round));
      TFP_RETURN_IF_ERROR(module_.Analyse(/*anew=*/round > 1 && !ran));
      TFP_RETURN_IF_ERROR(RunStep(step));
      ran = true;
    }
    return ran;
  }

  absl::Status RunStep(Step& step) {
    const Pass& pass = *step.pass;
    Remarks& remarks = module_.remarks();
    remarks.StartPass(pass.name);
    module_.StopAfter(pass.summary.empty() ? INT_MAX : options_.stop_after);
    const int before = module_.revision();
    const bool may_grow =
        pass.traits.Has(Trait::kBuysTime) && module_.file() != nullptr;
    const int64_t bytes = may_grow ? BytesOfFile() : 0;
    const absl::Status status =
        module_.has_stopped() ? absl::OkStatus() : pass.run(module_);
    if (module_.revision() != before) left_.Include(pass.traits);
    if (may_grow)
      remarks.bytes_for_time += std::max<int64_t>(0, BytesOfFile() - bytes);
    if (module_.has_stopped() && stopped_in_.empty()) stopped_in_ = pass.name;
    if (stopped_in_ == pass.name)
      remarks.Skipped({Kind::kModel}, Reason::kLimit);
    // What is stored must not change in a second run. An executor is waiting,
    // so there no pass goes over its own work again.
    step.seen = module_.terms().is_stored() ? before : module_.revision();
    return status;
  }

  // Most passes change nothing, and to add the bytes up takes longer than they
  // do.
  int64_t BytesOfFile() {
    if (std::exchange(sized_at_, module_.revision()) == module_.revision())
      return bytes_;
    const Library& library = module_.library();
    size_t bytes = module_.model().ByteSizeLong();
    for (FunctionId id = 0; id < library.size(); ++id)
      bytes += library.function(id).ByteSizeLong();
    return bytes_ = static_cast<int64_t>(bytes);
  }

  Module& module_;
  const Options& options_;
  const Progress& progress_;
  std::vector<Step> steps_;
  EnumSet<Trait> left_;  // Of the passes that have changed something.
  std::string_view stopped_in_;
  int64_t bytes_ = 0;
  int sized_at_ = -1;  // The revision of `bytes_`.
};

}  // namespace

absl::Status RunPasses(Module& module, absl::Span<const Pass> passes,
                       const Options& options, const Progress& progress) {
  return Driver(module, options, progress).Run(passes);
}

void AddCounts(const Remarks& remarks, absl::Span<const Pass> passes,
               Counts& counts) {
  size_t index = 0;
  for (const Pass& pass : passes) {
    if (!pass.uses.Meets({Use::kTrain, Use::kServe, Use::kFrozen})) continue;
    for (const Counter& counter : pass.counters) {
      if (index == counts.size()) counts.emplace_back(counter.key, 0);
      counts[index++].second += remarks.Count(pass.name, counter.kind);
    }
  }
}

}  // namespace tf_plugin
