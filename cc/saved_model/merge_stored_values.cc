#include "cc/saved_model/merge_stored_values.h"

#include "cc/graph/function_source.h"
#include "cc/passes/pipeline.h"

namespace tf_plugin {
namespace {

void Commit(GraphDefSource& source, GraphDef& graph) {
  if (!source.changed()) return;
  GraphDef edited = source.ReleaseWithoutLibrary();
  graph.mutable_node()->Swap(edited.mutable_node());
}

}  // namespace

absl::Status MergeValuesInBody(FunctionId id, PassContext context) {
  context.body = id;
  FunctionSource source(context.library, id);
  return InFunction(context.library.name(id), MergeAllValues(source, context));
}

absl::Status MergeValuesInMainGraph(Job& job, const PassContext& context) {
  GraphDef& graph = *job.model.mutable_graph_def();
  Interface interface = job.MainInterface();
  if (job.may_be_differentiated) {
    // A node that nothing consumes is there to be run by name, like an
    // initializer.
    TFP_ASSIGN_OR_RETURN(
        const GraphView view,
        GraphDefSource(graph, interface, context.library).View());
    for (const NodeId id : UnconsumedNodes(view))
      interface.outputs.emplace_back(view.node(id).name());
  }
  GraphDefSource source(graph, interface, context.library);
  TFP_RETURN_IF_ERROR(MergeAllValues(source, context));
  Commit(source, graph);
  return absl::OkStatus();
}

absl::Status AddStoredGuards(Job& job) {
  TFP_ASSIGN_OR_RETURN(const auto functions, StoredLibrary::Of(job));
  Library& library = functions->library();
  for (FunctionId id = 0; id < library.size(); ++id) {
    if (functions->IsFrozen(id)) continue;
    FunctionSource source(library, id);
    TFP_RETURN_IF_ERROR(AddAllGuards(source, library));
    functions->Commit(id);
  }
  GraphDef& graph = *job.model.mutable_graph_def();
  const Interface interface = job.MainInterface();
  GraphDefSource source(graph, interface, library);
  TFP_RETURN_IF_ERROR(AddAllGuards(source, library));
  Commit(source, graph);
  return absl::OkStatus();
}

}  // namespace tf_plugin
