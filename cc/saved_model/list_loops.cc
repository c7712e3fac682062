#include "cc/saved_model/list_loops.h"

#include "cc/graph/types.h"

namespace tf_plugin {
namespace {

bool TakesOrGivesAList(const OpDef& signature) {
  return HasArgOfType(signature.input_arg(), tensorflow::DT_VARIANT) ||
         HasArgOfType(signature.output_arg(), tensorflow::DT_VARIANT);
}

}  // namespace

absl::StatusOr<std::vector<bool>> ServedListLoops(const GraphDef& graph,
                                                  StoredLibrary& functions) {
  Library& library = functions.library();
  const std::vector<bool> served = ReachedByMainGraph(graph, library);
  std::vector<bool> found(library.size());
  for (const FunctionId group : functions.groups()) {
    if (!served[group]) continue;
    bool loops = false;
    std::vector<FunctionId> callees;
    for (const FunctionId id : library.variants(group)) {
      const FunctionDef& function = library.function(id);
      loops |=
          functions.IsBranch(id) && TakesOrGivesAList(function.signature());
      for (const NodeDef& node : function.node_def()) {
        TFP_RETURN_IF_ERROR(
            library.AppendCallees(node, library.Op(node.op()), &callees));
      }
    }
    for (const FunctionId callee : callees) loops |= found[callee];
    for (const FunctionId id : library.variants(group)) found[id] = loops;
  }
  return found;
}

}  // namespace tf_plugin
