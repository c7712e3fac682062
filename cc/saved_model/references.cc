#include "cc/saved_model/references.h"

#include "cc/graph/reachability.h"
#include "google/protobuf/unknown_field_set.h"

namespace tf_plugin {
namespace {

using Names = std::vector<std::string>;

void AppendTensors(const tensorflow::TensorInfo& info, Names& names) {
  const auto& sparse = info.coo_sparse();
  for (const std::string& name :
       {info.name(), sparse.values_tensor_name(), sparse.indices_tensor_name(),
        sparse.dense_shape_tensor_name()}) {
    if (!name.empty()) names.push_back(name);
  }
  for (const auto& part : info.composite_tensor().components())
    AppendTensors(part, names);
}

// A collection can hold protos of any type: variables, loop contexts, queue
// runners, assets. So any string in one may be a name.
void AppendStrings(const std::string& bytes, int depth, Names& names) {
  constexpr int kMostDepth = 64;
  constexpr size_t kLongestName = 1 << 16;
  if (bytes.size() <= kLongestName) names.push_back(bytes);
  google::protobuf::UnknownFieldSet fields;
  if (depth == kMostDepth || !fields.ParseFromString(bytes)) return;
  for (int i = 0; i < fields.field_count(); ++i) {
    const auto& field = fields.field(i);
    if (field.type() != google::protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
      continue;
    AppendStrings(std::string(field.length_delimited()), depth + 1, names);
  }
}

}  // namespace

Interface InterfaceOf(const MetaGraphDef& model) {
  Interface names;
  names.allow_missing = true;
  for (const auto& [key, signature] : model.signature_def()) {
    for (const auto& input : signature.inputs())
      AppendTensors(input.second, names.feeds);
    for (const auto& output : signature.outputs())
      AppendTensors(output.second, names.outputs);
  }
  names.feeds.push_back(model.saver_def().filename_tensor_name());
  names.outputs.push_back(model.saver_def().save_tensor_name());
  names.outputs.push_back(model.saver_def().restore_op_name());
  for (const auto& asset : model.asset_file_def())
    AppendTensors(asset.tensor_info(), names.feeds);
  for (const auto& object : model.object_graph_def().nodes()) {
    if (object.has_constant())
      names.feeds.push_back(object.constant().operation());
  }
  for (const auto& [key, items] : model.collection_def()) {
    // Whether a collection's nodes are fed or fetched is not recorded.
    for (const std::string& name : items.node_list().value())
      names.feeds.push_back(name);
    for (const std::string& bytes : items.bytes_list().value())
      AppendStrings(bytes, 0, names.feeds);
    for (const auto& any : items.any_list().value())
      AppendStrings(any.value(), 0, names.feeds);
  }
  return names;
}

absl::Status DropUnreachableFunctions(MetaGraphDef& model) {
  const GraphDef& graph = model.graph_def();
  TFP_ASSIGN_OR_RETURN(Library library, Library::Of(graph.library()));
  Reachable reachable(library);
  for (const NodeDef& node : graph.node()) reachable.AddNamedBy(node);
  for (const auto& entry : model.object_graph_def().concrete_functions())
    reachable.Add(library.Find(entry.first));
  for (const auto& object : model.object_graph_def().nodes()) {
    reachable.Add(library.Find(object.captured_tensor().concrete_function()));
  }
  for (const auto& alias : model.meta_info_def().function_aliases())
    reachable.Add(library.Find(alias.first));
  for (const auto& entry : graph.library().registered_gradients())
    reachable.Add(library.Find(entry.gradient_func()));

  absl::flat_hash_set<std::string> dead;
  for (FunctionId id = 0; id < library.size(); ++id) {
    if (!reachable.Contains(id)) dead.emplace(library.name(id));
  }
  if (dead.empty()) return absl::OkStatus();
  FunctionDefLibrary& functions = *model.mutable_graph_def()->mutable_library();
  EraseIf(*functions.mutable_function(), [&](const FunctionDef& function) {
    return dead.contains(function.signature().name());
  });
  EraseIf(*functions.mutable_gradient(), [&](const auto& entry) {
    return dead.contains(entry.function_name());
  });
  return absl::OkStatus();
}

}  // namespace tf_plugin
