#include "cc/report/report.h"

#include "cc/graph/graph_def_source.h"
#include "cc/report/duplicate_work.h"
#include "cc/report/repeated_code.h"
#include "cc/report/repeated_constants.h"

namespace tf_plugin {
namespace {

Entry WholeGraph(const GraphView& view) {
  Entry entry;
  for (const NodeId id : UnconsumedNodes(view))
    entry.outputs.emplace_back(view.node(id).name());
  return entry;
}

}  // namespace

absl::StatusOr<Report> FindRepeats(const GraphDef& graph,
                                   std::vector<Entry> entries,
                                   const Captures& captures) {
  TFP_ASSIGN_OR_RETURN(Library library, Library::Of(graph.library()));
  TFP_ASSIGN_OR_RETURN(const GraphView view,
                       GraphDefSource(graph, {}, library).View());
  Report report;
  report.nodes = graph.node_size();
  report.functions = library.size();
  for (const FunctionDef& function : graph.library().function()) {
    report.nodes += function.node_def_size();
  }
  TFP_RETURN_IF_ERROR(AddRepeatedCode(view, library, captures, report));
  AddRepeatedConstants(graph, report);
  if (entries.empty()) entries.push_back(WholeGraph(view));
  TFP_RETURN_IF_ERROR(AddDuplicateWork(graph, entries, report));
  return report;
}

}  // namespace tf_plugin
