#include "cc/report/inline_calls.h"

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

}  // namespace

absl::StatusOr<GraphDef> InlineCalls(const GraphDef& graph_def,
                                     const std::vector<std::string>& outputs) {
  // Calls that nest in pairs can double the graph at every level.
  constexpr int kMostNodes = 2'000'000;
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

  // Inlined nodes get new ids at the end, so this reaches nested calls too.
  for (int id = 0; id < graph.num_node_ids(); ++id) {
    tensorflow::Node* node = graph.FindNodeId(id);
    if (node == nullptr || !node->IsPartitionedCall() ||
        RunsAsOneXlaProgram(*node))
      continue;
    if (graph.num_nodes() > kMostNodes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("it would have over ", kMostNodes, " nodes"));
    }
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
