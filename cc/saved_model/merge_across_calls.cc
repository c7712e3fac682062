#include "cc/saved_model/merge_across_calls.h"

#include <algorithm>

#include "cc/graph/function_source.h"
#include "cc/report/summary.h"
#include "cc/saved_model/calls.h"
#include "cc/saved_model/inlining.h"
#include "cc/saved_model/merge_stored_values.h"
#include "cc/saved_model/twin_sketch.h"

namespace tf_plugin {
namespace {

// Calls that nest in pairs can double a body at every level.
constexpr int64_t kMostFlatNodes = 200'000;

void MarkAncestors(const GraphView& view, std::vector<bool>& marks) {
  for (auto id = view.order().rbegin(); id != view.order().rend(); ++id) {
    if (!marks[*id]) continue;
    for (const Port input : view.inputs(*id)) marks[input.node] = true;
  }
}

// The twins, and what leads to the victims or to the survivors but not to both.
std::vector<bool> NodesBetweenTwins(
    const GraphView& view,
    const std::vector<std::pair<NodeId, NodeId>>& twins) {
  std::vector<bool> to_victims(view.size());
  std::vector<bool> to_survivors(view.size());
  for (const auto& [victim, survivor] : twins)
    to_victims[victim] = to_survivors[survivor] = true;
  MarkAncestors(view, to_victims);
  MarkAncestors(view, to_survivors);
  std::vector<bool> between(view.size());
  for (NodeId id = 0; id < view.size(); ++id)
    between[id] = to_victims[id] != to_survivors[id];
  for (const auto& [victim, survivor] : twins)
    between[victim] = between[survivor] = true;
  return between;
}

}  // namespace

CallInliner::CallInliner(Job& job, StoredLibrary& functions)
    : job_(job),
      functions_(functions),
      summaries_(functions.library().size()),
      budget_(kMostFlatNodes) {
  ForEachNode(std::as_const(job.model).graph_def(),
              [&](const NodeDef&) { budget_ += kMostCallDepth; });
}

FunctionId CallInliner::InlinableCallee(const NodeDef& node) const {
  const FunctionId callee = functions_.OrdinaryCallee(node);
  const bool may = callee != kNoFunction && summaries_[callee].may_be_inlined &&
                   !job_.options.Excludes(node.name());
  return may ? callee : kNoFunction;
}

bool CallInliner::IsHeavyNode(const NodeDef& node) const {
  if (!functions_.library().Op(node.op()).may_name_functions)
    return IsHeavy(node.op());
  bool heavy = node.attr().contains("body");
  const auto look_at = [&](std::string_view name) {
    const FunctionId id = functions_.library().Find(name);
    heavy |= id != kNoFunction && summaries_[id].is_heavy;
  };
  look_at(node.op());
  ForEachFunctionName(node.attr(), look_at);
  return heavy;
}

int64_t CallInliner::FlatSize(const FunctionDef& function) const {
  int64_t size = function.node_def_size();
  for (const NodeDef& node : function.node_def()) {
    const FunctionId callee = InlinableCallee(node);
    if (callee != kNoFunction) size += summaries_[callee].flat_size;
  }
  return std::min(size, kMostFlatNodes + 1);
}

void CallInliner::Summarize(FunctionId id) {
  const FunctionDef& function = functions_.library().function(id);
  const auto& nodes = function.node_def();
  const auto& outputs = function.signature().output_arg();
  // A call passes zeros back through each output that has no gradient. Its body
  // would pass nothing, and so turn some gradients of zero into None.
  const bool keeps_gradients =
      !job_.may_be_differentiated ||
      std::count_if(outputs.begin(), outputs.end(), [](const auto& arg) {
        return IsDifferentiable(arg.type());
      }) <= 1;
  const bool nodes_may_move =
      std::all_of(nodes.begin(), nodes.end(), [&](const NodeDef& node) {
        return !IsControlFlow(functions_.library().Op(node.op()).role) &&
               !node.attr().contains(kColocationAttr) &&
               !job_.options.Excludes(node.name());
      });
  int depth = 0;
  for (const NodeDef& node : nodes) {
    const FunctionId callee = InlinableCallee(node);
    if (callee != kNoFunction)
      depth = std::max(depth, summaries_[callee].depth + 1);
  }
  job_.inlining_hit_limit |= depth == kMostCallDepth;
  summaries_[id] = {depth < kMostCallDepth && keeps_gradients &&
                        !functions_.effects().HasCustomGradient(id) &&
                        nodes_may_move &&
                        functions_.effects().MayShareDefinition(id),
                    std::any_of(
                        nodes.begin(), nodes.end(),
                        [&](const NodeDef& node) { return IsHeavyNode(node); }),
                    FlatSize(function), depth};
}

absl::StatusOr<CallInliner::Outcome> CallInliner::Try(
    FunctionId id, const Paths* only, const PassContext& outer) {
  Library& library = functions_.library();
  library.Revert(id);
  const FunctionDef& host = library.function(id);
  const auto choose = [&](const NodeDef& node,
                          const std::string& path) -> const FunctionDef* {
    const FunctionId callee = InlinableCallee(node);
    if (callee == kNoFunction || (only != nullptr && !only->contains(path)))
      return nullptr;
    return &library.function(callee);
  };
  TFP_ASSIGN_OR_RETURN(Inlined inlined, Inline(host, choose));
  library.Replace(id, std::move(inlined.function));
  Statistics statistics;
  statistics.detailed = true;
  TFP_RETURN_IF_ERROR(
      MergeValuesInBody(id, {outer.options, library, outer.effects, outer.uses,
                             outer.functions, statistics, /*is_stored=*/true}));

  // Keeping a copy through the merge would raise the peak of memory.
  TFP_ASSIGN_OR_RETURN(inlined, Inline(host, choose));
  TFP_ASSIGN_OR_RETURN(const GraphView view,
                       ViewOfFunction(inlined.function, library));
  std::vector<std::pair<NodeId, NodeId>> twins;
  for (const Decision& merge : statistics.merges) {
    const NodeId victim =
        merge.kind == Kind::kNode ? view.Find(merge.name) : kNoNode;
    if (victim != kNoNode && IsHeavyNode(*view.node(victim).def))
      twins.emplace_back(victim, view.Find(merge.twin));
  }
  Outcome outcome{static_cast<int>(twins.size()),
                  statistics.merged_nodes,
                  static_cast<int>(inlined.calls.size()),
                  {}};
  const std::vector<bool> between = NodesBetweenTwins(view, twins);
  const int arguments = inlined.function.signature().input_arg_size();
  for (int index = 0; index < inlined.function.node_def_size(); ++index) {
    if (!between[arguments + index]) continue;
    int call = inlined.call_of_node[index];
    while (call != Inlined::kHost &&
           outcome.needed.insert(inlined.calls[call].path).second)
      call = inlined.calls[call].parent;
  }
  return outcome;
}

absl::Status CallInliner::MergeAcrossCalls(FunctionId id,
                                           const PassContext& context) {
  Library& library = functions_.library();
  const FunctionDef& function = library.function(id);
  int heavy_nodes = 0;
  bool calls = false;
  for (const NodeDef& node : function.node_def()) {
    // Dead tensors would stop a call, but not its body's constants.
    if (IsControlFlow(library.Op(node.op()).role)) return absl::OkStatus();
    heavy_nodes += IsHeavyNode(node) ? 1 : 0;
    calls |= InlinableCallee(node) != kNoFunction;
  }
  if (heavy_nodes < 2 || !calls) return absl::OkStatus();
  const int64_t size = FlatSize(function);
  if (size > std::min(budget_, kMostFlatNodes)) {
    job_.inlining_hit_limit = true;
    return absl::OkStatus();
  }
  budget_ -= size;

  const auto inlined_callee = [&](const NodeDef& node) {
    return InlinableCallee(node);
  };
  const auto is_heavy = [&](const NodeDef& node) { return IsHeavyNode(node); };
  TFP_ASSIGN_OR_RETURN(
      const bool promising,
      MayHaveHeavyTwins(id, library, {inlined_callee, is_heavy}));
  if (!promising) return absl::OkStatus();

  TFP_ASSIGN_OR_RETURN(const Outcome all, Try(id, nullptr, context));
  if (all.heavy_merges == 0) {
    library.Revert(id);
    return absl::OkStatus();
  }
  TFP_ASSIGN_OR_RETURN(Outcome outcome, Try(id, &all.needed, context));
  if (outcome.heavy_merges < all.heavy_merges) {
    TFP_ASSIGN_OR_RETURN(outcome, Try(id, nullptr, context));
  }
  job_.changes.inlined_calls += outcome.inlined_calls;
  context.statistics.merged_nodes += outcome.merges;
  return absl::OkStatus();
}

}  // namespace tf_plugin
