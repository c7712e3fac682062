// Drops the bookkeeping that nothing reads, which is much of what is left of a
// model once its repeats are gone: long names of captured arguments and of
// control outputs, records that hold no fact, and the copies in checkpoint
// code. Nodes keep their names, since errors and profiles show those.
#include <algorithm>

#include "absl/strings/strip.h"
#include "cc/core/module.h"
#include "cc/ir/types.h"

namespace tf_plugin {
namespace {

// Checkpoint code passes each weight through one or two Identity nodes.
absl::Status DropCopies(FunctionId id, Module& module) {
  TFP_ASSIGN_OR_RETURN(const auto view, module.View(id));
  // An Identity of a Switch's port is what a branch's nodes wait for.
  if (!view->colocations().empty() || HasControlFlow(*view))
    return absl::OkStatus();
  std::vector<bool> stays(view->size());
  for (NodeId node = 0; node < view->size(); ++node) {
    for (const Port input : view->inputs(node)) {
      if (input.is_control() || view->node(node).role() == Role::kResult)
        stays[input.node] = true;
    }
  }
  Edits edits(*view);
  absl::flat_hash_map<Port, Port> sources;
  for (const NodeId each : view->order()) {
    const Node& node = view->node(each);
    if (node.role() != Role::kIdentity || stays[each] ||
        node.control_count > 0 || node.pin != Pin::kNone ||
        !IsShareable(TypeAttr(*node.def)) || !HasOnlyBenignAttrs(*node.def) ||
        module.contract().WhyNotChange(*node.def) != Reason::kNone)
      continue;
    Port source = view->inputs(each)[0];
    if (sources.contains(source)) source = sources.at(source);
    sources[{each, 0}] = source;
    edits.Remove(each);
  }
  edits.ReplaceUses(sources);
  return module.Apply(id, edits);
}

void DropEmptyShapes(NodeDef& node) {
  const AttrValue* shapes = FindAttr(node.attr(), kShapesAttr);
  if (shapes != nullptr && shapes->list().shape_size() == 0)
    node.mutable_attr()->erase(std::string(kShapesAttr));
}

// A label names an input of a signature. Only a function of the object graph
// can become a signature, so the others need none.
void DropArgumentLabels(FunctionDef& function) {
  auto& args = *function.mutable_arg_attr();
  for (auto arg = args.begin(); arg != args.end();) {
    arg->second.mutable_attr()->erase("_user_specified_name");
    arg = arg->second.attr().empty() ? args.erase(arg) : std::next(arg);
  }
}

// A control output's name is stored twice, and no one reads it.
void ShortenControlOutputs(FunctionDef& function) {
  auto& names = *function.mutable_signature()->mutable_control_output();
  auto& targets = *function.mutable_control_ret();
  const auto has_target = [&](const std::string& name) {
    return targets.contains(name);
  };
  if (static_cast<int>(targets.size()) != names.size() ||
      !std::all_of(names.begin(), names.end(), has_target))
    return;
  const auto long_names = std::exchange(targets, {});
  for (int i = 0; i < names.size(); ++i) {
    const std::string& target = long_names.at(names[i]);
    names[i] = absl::StrCat("c", i);
    targets[names[i]] = target;
  }
}

void ShortenResourceArguments(FunctionDef& function, int first_private) {
  function_utils::UniqueNames names(function);
  absl::flat_hash_set<std::string_view> anchors;
  for (const NodeDef& node : function.node_def()) {
    const AttrValue* group = FindAttr(node.attr(), kColocationAttr);
    if (group == nullptr) continue;
    for (const std::string& text : group->list().s()) {
      anchors.insert(absl::StripPrefix(text, kColocationPrefix));
      names.Claim(absl::StripPrefix(text, kColocationPrefix));
    }
  }
  Renames renames;
  const auto& args = function.signature().input_arg();
  for (int i = std::max(0, first_private); i < args.size(); ++i) {
    if (args[i].type() != tensorflow::DT_RESOURCE ||
        anchors.contains(args[i].name()))
      continue;
    const std::string name = absl::StrCat("r", i);
    if (name.size() >= args[i].name().size() || names.Claim(name) != name)
      continue;
    renames[args[i].name()] = name;
  }
  if (!renames.empty()) function_utils::RenameArguments(renames, &function);
}

// A tf.function lists each trace again as a child, with a copy of its spec.
// Python decodes both, and gives them to one object.
void DropRepeatedSpecs(tensorflow::SavedObjectGraph& objects) {
  absl::flat_hash_map<int, int> parent_counts;
  for (const auto& object : objects.nodes()) {
    for (const auto& edge : object.children()) ++parent_counts[edge.node_id()];
  }
  for (const auto& object : objects.nodes()) {
    const auto& traces = object.function().concrete_functions();
    if (traces.empty()) continue;
    const std::string spec = Serialized(object.function().function_spec());
    for (const auto& edge : object.children()) {
      if (edge.node_id() < 0 || edge.node_id() >= objects.nodes_size() ||
          parent_counts[edge.node_id()] > 1)
        continue;
      const auto& trace =
          objects.nodes(edge.node_id()).bare_concrete_function();
      if (trace.has_function_spec() &&
          Serialized(trace.function_spec()) == spec &&
          std::count(traces.begin(), traces.end(),
                     trace.concrete_function_name()) > 0) {
        objects.mutable_nodes(edge.node_id())
            ->mutable_bare_concrete_function()
            ->clear_function_spec();
      }
    }
  }
}

absl::Status TrimFunction(FunctionId id, Module& module) {
  const auto& named = module.model().object_graph_def().concrete_functions();
  const auto entry = named.find(module.name(id));
  const bool is_benign = HasOnlyBenignAttrs(module.library().function(id));
  if (is_benign && entry == named.end() &&
      IsCheckpointCode(module.library().function(id)))
    TFP_RETURN_IF_ERROR(DropCopies(id, module));
  FunctionDef& function = module.MutableForCosmetics(id);
  for (NodeDef& node : *function.mutable_node_def()) DropEmptyShapes(node);
  if (entry == named.end()) DropArgumentLabels(function);
  if (!is_benign) return absl::OkStatus();
  ShortenControlOutputs(function);
  ShortenResourceArguments(
      function, entry == named.end() ? 0
                                     : function.signature().input_arg_size() -
                                           entry->second.bound_inputs_size());
  return absl::OkStatus();
}

}  // namespace

absl::Status Trim(Module& module) {
  Remarks& remarks = module.remarks();
  if (!module.model().has_object_graph_def()) {
    remarks.Skipped({Kind::kModel}, Reason::kNoObjectGraph);
    return absl::OkStatus();
  }
  const size_t objects = module.model().object_graph_def().ByteSizeLong();
  DropRepeatedSpecs(*module.MutableModel().mutable_object_graph_def());
  if (module.model().object_graph_def().ByteSizeLong() < objects)
    remarks.Did({Kind::kModel});
  for (FunctionId id = 0; id < module.library().size(); ++id) {
    if (const Reason why = module.contract().WhyNotEdit(id);
        why != Reason::kNone) {
      remarks.Skipped(module.About(id), why);
      continue;
    }
    const size_t bytes = module.library().function(id).ByteSizeLong();
    const Module::Checkpoint start = module.Save(id);
    TFP_RETURN_IF_ERROR(InFunction(module.name(id), TrimFunction(id, module)));
    if (module.library().function(id).ByteSizeLong() < bytes) {
      remarks.Did(module.About(id));
    } else {
      module.Restore(start);  // Or it counts as a change, in every round.
    }
  }
  return absl::OkStatus();
}

}  // namespace tf_plugin
