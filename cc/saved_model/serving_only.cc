#include "cc/saved_model/serving_only.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "cc/saved_model/object_pruning.h"

namespace tf_plugin {
namespace {

// The collections that loaders read.
constexpr std::array kLoadersCollections = {
    "saved_model_main_op", "legacy_init_op",    "saved_model_assets",
    "asset_filepaths",     "table_initializer", "variables",
    "trainable_variables", "local_variables"};

template <typename Map, typename Predicate>
void EraseKeysIf(Map& map, Predicate unwanted) {
  for (auto entry = map.begin(); entry != map.end();) {
    entry = unwanted(entry->first) ? map.erase(entry) : std::next(entry);
  }
}

// The attr stays, so that asking for such a gradient is an error and never
// gives the op's usual one.
void DropCustomGradients(GraphDef& graph) {
  if (graph.has_library())
    graph.mutable_library()->clear_registered_gradients();
  ForEachNode(graph, [](NodeDef& node) {
    const auto attr = node.mutable_attr()->find(kGradientAttr);
    if (attr == node.mutable_attr()->end()) return;
    // Old exports name the usual gradient of each call, which loaders ignore.
    if (node.attr().contains("f")) {
      node.mutable_attr()->erase(attr);
    } else {
      attr->second.set_s("Dropped");
    }
  });
}

absl::Status PruneMainGraph(Job& job) {
  GraphDef& graph = *job.model.mutable_graph_def();
  Interface interface = job.MainInterface();
  // Its name stays in the saver, whose loaders only check that there is one.
  const auto save =
      std::find(interface.outputs.begin(), interface.outputs.end(),
                job.model.saver_def().save_tensor_name());
  interface.outputs.erase(save);

  TFP_ASSIGN_OR_RETURN(Library library, Library::Of(graph.library()));
  TFP_ASSIGN_OR_RETURN(const GraphView view,
                       GraphDefSource(graph, interface, library).View());
  absl::flat_hash_set<const NodeDef*> needed;
  std::vector<NodeId> pending;
  const auto need = [&](NodeId id) {
    if (id != kNoNode && needed.insert(view.node(id).def).second)
      pending.push_back(id);
  };
  for (NodeId id = 0; id < view.size(); ++id) {
    if (view.node(id).pin != Pin::kNone) need(id);
  }
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    for (const Port input : view.inputs(id)) need(input.node);
    for (const Colocation& colocation : view.colocations(id))
      need(colocation.target);
  }
  EraseIf(*graph.mutable_node(),
          [&](const NodeDef& node) { return !needed.contains(&node); });
  return absl::OkStatus();
}

}  // namespace

absl::Status KeepOnlyWhatServes(Job& job) {
  MetaGraphDef& model = job.model;
  const auto is_public = [](const auto& signature) {
    return !absl::StartsWith(signature.first, "__saved_model_");
  };
  if (job.named_by_user.outputs.empty() &&
      std::none_of(model.signature_def().begin(), model.signature_def().end(),
                   is_public)) {
    return Invalid(
        "a MetaGraph has no signature, so nothing of it would stay: leave out "
        "--signatures-only, or export it with signatures");
  }
  DropCustomGradients(*model.mutable_graph_def());
  model.mutable_graph_def()->clear_debug_info();
  EraseKeysIf(*model.mutable_collection_def(), [](const std::string& key) {
    return std::find(kLoadersCollections.begin(), kLoadersCollections.end(),
                     key) == kLoadersCollections.end();
  });
  if (model.has_object_graph_def())
    TFP_RETURN_IF_ERROR(PruneObjectGraph(*model.mutable_object_graph_def()));
  TFP_RETURN_IF_ERROR(PruneMainGraph(job));
  if (model.meta_info_def().function_aliases().empty())
    return DropUnreachableFunctions(model);

  // An alias stays if its function does, but does not keep it.
  auto& aliases = *model.mutable_meta_info_def()->mutable_function_aliases();
  auto all = std::exchange(aliases, {});
  TFP_RETURN_IF_ERROR(DropUnreachableFunctions(model));
  for (const FunctionDef& function : model.graph_def().library().function()) {
    const auto alias = all.find(function.signature().name());
    if (alias != all.end()) aliases[alias->first] = alias->second;
  }
  return absl::OkStatus();
}

}  // namespace tf_plugin
