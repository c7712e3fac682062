#include "cc/report/inline_calls.h"

#include "cc/graph/reachability.h"
#include "cc/graph/renaming.h"
#include "tensorflow/core/common_runtime/graph_constructor.h"
#include "tensorflow/core/common_runtime/lower_function_call_op.h"
#include "tensorflow/core/graph/algorithm.h"
#include "tensorflow/core/graph/tensor_id.h"

namespace tf_plugin {
namespace {

bool RunsAsOneXlaProgram(const tensorflow::Node& node) {
  const AttrValue* flag = node.attrs().Find("_XlaMustCompile");
  return flag != nullptr && flag->b();
}

// Calls that nest in pairs double the graph at every level, and each level
// makes the names below it longer. So this counts before anything is inlined.
absl::Status CheckInlinedSize(const tensorflow::Graph& graph,
                              const GraphDef& graph_def) {
  constexpr int kMostDepth = 64;
  constexpr int kMostGrowth = 20;
  int64_t most_nodes = 20'000;
  ForEachNode(graph_def, [&](const NodeDef&) { most_nodes += kMostGrowth; });

  TFP_ASSIGN_OR_RETURN(Library library, Library::Of(graph_def.library()));
  struct Extent {
    int64_t nodes = 0;
    int depth = 0;
  };
  std::vector<Extent> extents(library.size());
  const auto add = [&](const NodeDef& node, Extent& caller) {
    ++caller.nodes;
    if (!library.Op(node.op()).is_partitioned_call) return;
    ForEachCallee(node, library, [&](FunctionId callee) {
      caller.nodes =
          std::min(caller.nodes + extents[callee].nodes, most_nodes + 1);
      caller.depth = std::max(caller.depth, extents[callee].depth + 1);
    });
  };
  TFP_ASSIGN_OR_RETURN(const std::vector<FunctionId> groups,
                       library.AllCalleesFirst());
  for (const FunctionId group : groups) {
    for (const FunctionId id : library.variants(group)) {
      for (const NodeDef& node : library.function(id).node_def())
        add(node, extents[id]);
    }
  }
  Extent whole;
  for (const tensorflow::Node* node : graph.op_nodes()) add(node->def(), whole);
  if (whole.nodes > most_nodes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("that would give more than ", most_nodes,
                     " nodes, the limit for a model of this size"));
  }
  if (whole.depth > kMostDepth) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "they nest ", whole.depth, " deep, and the limit is ", kMostDepth));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<GraphDef> InlineCalls(const GraphDef& graph_def,
                                     const std::vector<std::string>& outputs) {
  tensorflow::Graph graph(tensorflow::OpRegistry::Global());
  tensorflow::GraphConstructorOptions options;
  options.allow_internal_ops = true;
  TFP_RETURN_IF_ERROR(
      tensorflow::ConvertGraphDefToGraph(options, graph_def, &graph));

  absl::flat_hash_set<std::string_view> names;
  for (const std::string& output : outputs)
    names.insert(tensorflow::ParseTensorName(output).node());
  std::unordered_set<const tensorflow::Node*> needed;
  for (const tensorflow::Node* node : graph.op_nodes()) {
    if (names.contains(node->name())) needed.insert(node);
  }
  tensorflow::PruneForReverseReachability(&graph, std::move(needed));
  TFP_RETURN_IF_ERROR(CheckInlinedSize(graph, graph_def));

  // Inlined nodes get new ids at the end, so this reaches nested calls too.
  for (int id = 0; id < graph.num_node_ids(); ++id) {
    tensorflow::Node* node = graph.FindNodeId(id);
    if (node == nullptr || !node->IsPartitionedCall() ||
        RunsAsOneXlaProgram(*node))
      continue;
    TFP_RETURN_IF_ERROR(tensorflow::RewriteFunctionCallNode(
        node, &graph, graph.flib_def(), names.contains(node->name())));
  }
  GraphDef result;
  graph.ToGraphDef(&result, /*include_flib_def=*/false);
  *result.mutable_library() =
      graph.flib_def().ReachableDefinitions(result).ToProto();
  return result;
}

}  // namespace tf_plugin
