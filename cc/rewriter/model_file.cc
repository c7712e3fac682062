#include "cc/rewriter/model_file.h"

#include <algorithm>

namespace tf_plugin {

ModelFile::ModelFile(bool is_graph_def) : is_graph_def_(is_graph_def) {
  if (is_graph_def) model_.add_meta_graphs();
}

google::protobuf::MessageLite& ModelFile::message() {
  if (is_graph_def_) return *model_.mutable_meta_graphs(0)->mutable_graph_def();
  return model_;
}

bool ModelFile::empty() const { return Size().nodes == 0; }

ModelSize ModelFile::Size() const {
  ModelSize size{is_graph_def_
                     ? model_.meta_graphs(0).graph_def().ByteSizeLong()
                     : model_.ByteSizeLong()};
  for (const MetaGraphDef& each : model_.meta_graphs()) {
    size.functions += each.graph_def().library().function_size();
    ForEachNode(each.graph_def(), [&](const NodeDef&) { ++size.nodes; });
  }
  return size;
}

bool ModelFile::NeedsCheckpoint() const {
  const auto is_variable = [](const NodeDef& node) {
    return node.op() == "VarHandleOp" || node.op() == "VariableV2" ||
           node.op() == "Variable";
  };
  return std::any_of(
      model_.meta_graphs().begin(), model_.meta_graphs().end(),
      [&](const MetaGraphDef& each) {
        const auto& nodes = each.graph_def().node();
        return each.has_object_graph_def() ||
               (each.has_saver_def() &&
                std::any_of(nodes.begin(), nodes.end(), is_variable));
      });
}

std::vector<std::string> ModelFile::Assets() const {
  std::vector<std::string> files;
  for (const MetaGraphDef& each : model_.meta_graphs()) {
    for (const auto& asset : each.asset_file_def())
      files.push_back(asset.filename());
  }
  return files;
}

absl::Status ModelFile::CheckNames(const Interface& interface) const {
  absl::Status status;
  for (const MetaGraphDef& each : model_.meta_graphs()) {
    TFP_ASSIGN_OR_RETURN(Library library,
                         Library::Of(each.graph_def().library()));
    status =
        GraphDefSource(each.graph_def(), interface, library).View().status();
    if (status.ok()) break;
  }
  return status;
}

absl::StatusOr<RewriteReport> ModelFile::Rewrite(RewriteRequest request) {
  TFP_RETURN_IF_ERROR(CheckNames(request.interface));
  request.interface.allow_missing = true;
  RewriteReport report;
  for (MetaGraphDef& each : *model_.mutable_meta_graphs())
    TFP_RETURN_IF_ERROR(RewriteMetaGraph(each, request, report));
  return report;
}

}  // namespace tf_plugin
