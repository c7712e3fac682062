#include "cc/saved_model/merge_stored_values.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "cc/graph/function_source.h"
#include "cc/passes/pipeline.h"

namespace tf_plugin {
namespace {

using Names = absl::flat_hash_set<std::string>;

std::string ProducerOf(std::string_view input) {
  return std::string(input.substr(0, input.find(':')));
}

bool IsBranching(const NodeDef& node) {
  return node.attr().contains("then_branch") ||
         node.attr().contains("branches");
}

bool RepeatsAnInput(const NodeDef& node) {
  // The first input chooses the branch, and is no argument of it.
  absl::flat_hash_set<std::string_view> seen;
  for (int i = 1; i < node.input_size(); ++i) {
    if (!seen.insert(node.input(i)).second) return true;
  }
  return false;
}

// Python's gradient of If and Case tells their arguments apart by the tensors
// passed, and fails on one that is passed twice. Returns whether `kept` grew.
template <typename Nodes>
bool KeepBranchInputsApart(const Nodes& before, const Nodes& after,
                           Names& kept) {
  absl::flat_hash_set<std::string_view> spoilt;
  for (const NodeDef& node : after) {
    if (IsBranching(node) && RepeatsAnInput(node)) spoilt.insert(node.name());
  }
  const size_t known = kept.size();
  for (const NodeDef& node : before) {
    if (!spoilt.contains(node.name())) continue;
    for (const std::string& input : node.input())
      kept.insert(ProducerOf(input));
  }
  return kept.size() > known;
}

}  // namespace

absl::Status MergeValuesInBody(FunctionId id, PassContext context) {
  Library& library = context.library;
  // Each result keeps a tensor of its own, as in every function that Python
  // traces.
  Names kept;
  for (const auto& result : library.function(id).ret())
    kept.insert(ProducerOf(result.second));
  context.kept = &kept;
  context.scope = library.name(id);

  const auto& nodes = library.function(id).node_def();
  const bool branches = std::any_of(nodes.begin(), nodes.end(), IsBranching);
  const FunctionDef before = branches ? library.function(id) : FunctionDef();
  const Statistics statistics = context.statistics;
  while (true) {
    FunctionSource source(library, id);
    TFP_RETURN_IF_ERROR(
        InFunction(context.scope, MergeAllValues(source, context)));
    if (!KeepBranchInputsApart(before.node_def(),
                               library.function(id).node_def(), kept))
      return absl::OkStatus();
    library.Replace(id, before);
    context.statistics = statistics;
  }
}

absl::Status MergeValuesInMainGraph(Job& job, const PassContext& outer) {
  GraphDef& graph = *job.model.mutable_graph_def();
  Interface interface = job.MainInterface();
  if (job.may_be_differentiated) {
    // A node that nothing consumes is there to be run by name, like an
    // initializer.
    TFP_ASSIGN_OR_RETURN(
        const GraphView view,
        GraphDefSource(graph, interface, outer.library).View());
    for (const NodeId id : UnconsumedNodes(view))
      interface.outputs.emplace_back(view.node(id).name());
  }
  Names kept;
  PassContext context = outer;
  context.kept = &kept;
  const Statistics statistics = context.statistics;
  while (true) {
    GraphDefSource source(graph, interface, context.library);
    TFP_RETURN_IF_ERROR(MergeAllValues(source, context));
    if (!source.changed()) return absl::OkStatus();
    GraphDef merged = source.ReleaseWithoutLibrary();
    if (!KeepBranchInputsApart(graph.node(), merged.node(), kept)) {
      graph.mutable_node()->Swap(merged.mutable_node());
      return absl::OkStatus();
    }
    context.statistics = statistics;
  }
}

}  // namespace tf_plugin
