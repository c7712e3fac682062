#include "cc/saved_model/trim.h"

#include <algorithm>

#include "absl/strings/strip.h"
#include "cc/graph/function_source.h"
#include "cc/graph/function_utils.h"
#include "cc/graph/types.h"
#include "cc/report/summary.h"
#include "cc/saved_model/calls.h"
#include "cc/saved_model/stored_library.h"

namespace tf_plugin {
namespace {

// Checkpoint code passes each weight through one or two Identity nodes.
absl::Status DropCopies(FunctionId id, const Options& options,
                        Library& library) {
  FunctionSource source(library, id);
  TFP_ASSIGN_OR_RETURN(const GraphView view, source.View());
  if (!view.colocations().empty()) return absl::OkStatus();
  std::vector<bool> stays(view.size());
  for (NodeId node = 0; node < view.size(); ++node) {
    for (const Port input : view.inputs(node)) {
      if (input.is_control() || view.node(node).role() == Role::kResult)
        stays[input.node] = true;
    }
    // An Identity of a Switch's port is what a branch's nodes wait for.
    if (IsControlFlow(view.node(node).role())) return absl::OkStatus();
  }
  Edits edits(view);
  std::vector<Port> source_of(view.size());
  for (const NodeId each : view.order()) {
    const Node& node = view.node(each);
    std::vector<Port> inputs(view.inputs(each).begin(),
                             view.inputs(each).end());
    for (Port& input : inputs) {
      if (source_of[input.node].node != kNoNode) input = source_of[input.node];
    }
    const AttrValue* type = FindAttr(node.def->attr(), "T");
    if (node.role() == Role::kIdentity && !stays[each] &&
        node.control_count == 0 && node.pin == Pin::kNone && type != nullptr &&
        IsShareable(type->type()) && IsOrdinary(*node.def) &&
        !options.Excludes(node.def->name())) {
      source_of[each] = inputs[0];
      edits.Remove(each);
    } else if (absl::MakeConstSpan(inputs) != view.inputs(each)) {
      edits.SetInputs(each, inputs);
    }
  }
  TFP_RETURN_IF_ERROR(edits.Check());
  return edits.empty() ? absl::OkStatus() : source.Apply(view, edits);
}

void DropEmptyShapes(NodeDef& node) {
  const AttrValue* shapes = FindAttr(node.attr(), kShapesAttr);
  if (shapes != nullptr && shapes->list().shape_size() == 0)
    node.mutable_attr()->erase(std::string(kShapesAttr));
}

// They name the inputs of a signature, which only the object graph's functions
// can become.
void DropArgumentLabels(FunctionDef& function) {
  auto& args = *function.mutable_arg_attr();
  for (auto arg = args.begin(); arg != args.end();) {
    arg->second.mutable_attr()->erase("_user_specified_name");
    arg = arg->second.attr().empty() ? args.erase(arg) : std::next(arg);
  }
}

// Each is spelt out twice besides the name of its node.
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
  auto& args = *function.mutable_signature()->mutable_input_arg();
  for (int i = std::max(0, first_private); i < args.size(); ++i) {
    if (args[i].type() != tensorflow::DT_RESOURCE ||
        anchors.contains(args[i].name()))
      continue;
    const std::string name = absl::StrCat("r", i);
    if (name.size() >= args[i].name().size() || names.Claim(name) != name)
      continue;
    renames[args[i].name()] = name;
    renames[absl::StrCat("^", args[i].name())] = absl::StrCat("^", name);
    args[i].set_name(name);
  }
  if (!renames.empty()) function_utils::ReplaceReferences(renames, &function);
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

}  // namespace

absl::Status Trim(Job& job) {
  DropRepeatedSpecs(*job.model.mutable_object_graph_def());
  TFP_ASSIGN_OR_RETURN(const auto functions, StoredLibrary::Of(job));
  const auto& named = job.model.object_graph_def().concrete_functions();
  for (FunctionId id = 0; id < functions->library().size(); ++id) {
    if (functions->IsFrozen(id)) continue;
    FunctionDef& function = functions->mutable_function(id);
    for (NodeDef& node : *function.mutable_node_def()) DropEmptyShapes(node);
    const auto entry = named.find(function.signature().name());
    if (entry == named.end()) DropArgumentLabels(function);
    if (!IsOrdinary(function)) continue;
    if (entry == named.end() && IsCheckpointCode(function)) {
      TFP_RETURN_IF_ERROR(DropCopies(id, job.options, functions->library()));
      functions->Commit(id);
    }
    ShortenControlOutputs(function);
    ShortenResourceArguments(
        function, entry == named.end() ? 0
                                       : function.signature().input_arg_size() -
                                             entry->second.bound_inputs_size());
  }
  return absl::OkStatus();
}

}  // namespace tf_plugin
