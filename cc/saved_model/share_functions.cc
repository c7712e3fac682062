#include "cc/saved_model/share_functions.h"

#include <algorithm>
#include <map>

#include "cc/graph/function_utils.h"
#include "cc/graph/types.h"
#include "cc/saved_model/calls.h"
#include "cc/saved_model/resource_origins.h"
#include "cc/signature/bytes.h"

namespace tf_plugin {
namespace {

// The names of its parameters and results, which a flat call and a new export
// use.
void AppendPublicNames(const FunctionDef& function, int captures,
                       std::string& out) {
  const OpDef& signature = function.signature();
  for (int i = 0; i < signature.input_arg_size() - captures; ++i) {
    AppendText(signature.input_arg(i).name(), out);
    const auto attrs = function.arg_attr().find(i);
    AppendText(
        attrs == function.arg_attr().end() ? "" : Serialized(attrs->second),
        out);
  }
  for (const auto& result : signature.output_arg())
    AppendText(result.name(), out);
}

// Tools find aliased functions and those of signatures by their own names.
absl::flat_hash_set<FunctionId> FoundByName(const MetaGraphDef& model,
                                            const Library& library) {
  absl::flat_hash_set<FunctionId> ids;
  for (const auto& alias : model.meta_info_def().function_aliases())
    ids.insert(library.Find(alias.first));
  for (const NodeDef& node : model.graph_def().node()) {
    ForEachFunctionName(node.attr(), [&](std::string_view name) {
      if (model.object_graph_def().concrete_functions().contains(name))
        ids.insert(library.Find(name));
    });
  }
  ids.erase(kNoFunction);
  return ids;
}

// For each function that must keep a name, all that is stored under that name.
// Two with equal entries can go by one. The rest have empty entries.
std::vector<std::string> EntriesOf(
    const MetaGraphDef& model, const Library& library,
    const absl::flat_hash_set<FunctionId>& own_names) {
  std::vector<std::vector<std::string>> parts(library.size());
  const auto add = [&](std::string_view name, std::string part) {
    const FunctionId id = library.Find(name);
    if (id != kNoFunction) parts[id].push_back(std::move(part));
  };
  const auto& objects = model.object_graph_def();
  for (const auto& [name, entry] : objects.concrete_functions()) {
    const FunctionId id = library.Find(name);
    if (id == kNoFunction) continue;
    std::string part = "entry";
    AppendText(Serialized(entry), part);
    AppendPublicNames(library.function(id), entry.bound_inputs_size(), part);
    add(name, std::move(part));
  }
  for (const auto& object : objects.nodes()) {
    for (const std::string& name : object.function().concrete_functions()) {
      add(name, "trace" + Serialized(object.function().function_spec()));
    }
    if (!object.has_bare_concrete_function()) continue;
    auto bare = object.bare_concrete_function();
    bare.clear_concrete_function_name();
    add(object.bare_concrete_function().concrete_function_name(),
        "bare" + Serialized(bare));
  }
  for (const FunctionId id : own_names)
    add(library.name(id), absl::StrCat("own", library.name(id)));
  std::vector<std::string> entries(library.size());
  for (FunctionId id = 0; id < library.size(); ++id) {
    std::sort(parts[id].begin(), parts[id].end());
    parts[id].erase(std::unique(parts[id].begin(), parts[id].end()),
                    parts[id].end());
    for (const std::string& part : parts[id]) AppendText(part, entries[id]);
  }
  return entries;
}

void RenameInObjectGraph(const Renames& renames, MetaGraphDef& model) {
  if (renames.empty()) return;
  const auto rename = [&](std::string& name) {
    const auto found = renames.find(name);
    if (found != renames.end()) name = found->second;
  };
  tensorflow::SavedObjectGraph& objects = *model.mutable_object_graph_def();
  for (const auto& entry : renames)
    objects.mutable_concrete_functions()->erase(entry.first);
  for (auto& object : *objects.mutable_nodes()) {
    if (object.has_bare_concrete_function()) {
      rename(*object.mutable_bare_concrete_function()
                  ->mutable_concrete_function_name());
    }
    if (!object.has_function()) continue;
    for (std::string& name :
         *object.mutable_function()->mutable_concrete_functions())
      rename(name);
  }
}

// Makes a function's body one call of `target`, if that is smaller.
bool Forward(FunctionDef& function, const FunctionDef& target,
             const ConstantStore& constants) {
  const OpDef& signature = function.signature();
  FunctionDef body;
  *body.mutable_signature() = signature;
  function_utils::UniqueNames names(body);
  NodeDef& call = *body.add_node_def() = CallOf(target, names.Claim("call"));
  for (const auto& arg : signature.input_arg()) call.add_input(arg.name());
  absl::flat_hash_map<std::string_view, const NodeDef*> nodes;
  auto old_bytes = static_cast<int64_t>(function.ByteSizeLong());
  for (const NodeDef& node : function.node_def()) {
    nodes[node.name()] = &node;
    old_bytes += constants.BytesOf(node);
  }
  for (int slot = 0; slot < signature.output_arg_size(); ++slot) {
    const auto& result = signature.output_arg(slot);
    const std::string_view source = function.ret().at(result.name());
    const auto producer = nodes.find(source.substr(0, source.find(':')));
    // Through a call, Python would lose what it knows of a list's elements.
    if (!IsShareable(result.type()) || producer == nodes.end() ||
        producer->second->op() != "Identity")
      return false;
    const auto* shape = RecordedShape(*producer->second, 0);
    if (shape == nullptr) return false;
    AttrValue type;
    type.set_type(result.type());
    NodeDef& output = *function_utils::AddNode(
        names.Claim("Identity"), "Identity", {OutputOfCall(call.name(), slot)},
        {{"T", type}}, &body);
    RecordShape(shape, call);
    RecordShape(shape, output);
    (*body.mutable_ret())[result.name()] = OutputOfCall(output.name(), 0);
  }
  body.mutable_signature()->clear_control_output();
  if (!function.control_ret().empty()) {
    body.mutable_signature()->add_control_output(call.name());
    (*body.mutable_control_ret())[call.name()] = call.name();
  }
  *body.mutable_attr() = function.attr();
  *body.mutable_arg_attr() = function.arg_attr();
  *body.mutable_resource_arg_unique_id() = function.resource_arg_unique_id();
  // Python builds a call in the time of several plain nodes.
  constexpr int kLeastSavedNodes = 3;
  if (static_cast<int64_t>(body.ByteSizeLong()) >= old_bytes ||
      body.node_def_size() + kLeastSavedNodes > function.node_def_size()) {
    return false;
  }
  function.mutable_node_def()->Swap(body.mutable_node_def());
  function.mutable_ret()->swap(*body.mutable_ret());
  function.mutable_control_ret()->swap(*body.mutable_control_ret());
  function.mutable_signature()->mutable_control_output()->Swap(
      body.mutable_signature()->mutable_control_output());
  return true;
}

class Sharer {
 public:
  Sharer(Job& job, StoredLibrary& functions, const FunctionClasses& classes)
      : job_(job),
        functions_(functions),
        library_(functions.library()),
        classes_(classes),
        own_names_(FoundByName(job.model, library_)),
        entries_(EntriesOf(job.model, library_, own_names_)) {}

  absl::Status Run() {
    TFP_ASSIGN_OR_RETURN(origins_, ResourceOrigins(job_.model, functions_));
    FindExcluded();
    ChooseKeptVariants();
    std::map<std::pair<FunctionId, std::vector<int>>, std::vector<FunctionId>>
        equal;
    for (const FunctionId group : functions_.groups()) {
      if (library_.function(group).attr().contains(kApiImplements)) {
        ShareVariants(group);
      } else if (MayShare(group)) {
        equal[{classes_.class_of(group), origins_[group]}].push_back(group);
      }
    }
    for (const auto& each : equal) Share(each.second);
    RedirectCalls(calls_, *job_.model.mutable_graph_def());
    RenameInObjectGraph(objects_, job_.model);
    return absl::OkStatus();
  }

 private:
  void FindExcluded() {
    if (job_.options.exclude.empty()) return;
    ForEachNode(std::as_const(job_.model).graph_def(),
                [&](const NodeDef& node) {
                  if (!job_.options.Excludes(node.name())) return;
                  excluded_.insert(library_.Find(node.op()));
                  ForEachFunctionName(node.attr(), [&](std::string_view name) {
                    excluded_.insert(library_.Find(name));
                  });
                });
  }

  bool Stays(FunctionId id) const {
    return functions_.uses().IsServedListLoop(id);
  }

  bool MayShare(FunctionId id) const {
    return !functions_.IsFrozen(id) &&
           functions_.effects().MayShareDefinition(id) &&
           !excluded_.contains(id) &&
           !(job_.may_be_differentiated &&
             functions_.uses().IsRewrittenByGradients(id));
  }

  // Of equal groups, one that stays anyway is kept, else the first.
  void ChooseKeptVariants() {
    for (const bool staying : {true, false}) {
      for (const FunctionId group : functions_.groups()) {
        if (Stays(group) != staying) continue;
        for (const FunctionId id : library_.variants(group))
          kept_variants_.emplace(classes_.class_of(id), id);
      }
    }
  }

  // Variants go as a whole group or not at all.
  void ShareVariants(FunctionId group) {
    const absl::Span<const FunctionId> variants = library_.variants(group);
    const auto kept = [&](FunctionId id) {
      return kept_variants_.at(classes_.class_of(id));
    };
    if (!std::all_of(variants.begin(), variants.end(), [&](FunctionId id) {
          return kept(id) != id && !Stays(id) && MayShare(id) &&
                 MayShare(kept(id)) && origins_[id].empty() &&
                 entries_[id].empty();
        })) {
      return;
    }
    for (const FunctionId id : variants) {
      calls_.emplace(library_.name(id), library_.name(kept(id)));
      ++job_.changes.merged_functions;
    }
  }

  void Share(const std::vector<FunctionId>& equal) {
    // A function that stays anyway holds the body.
    const auto claim = [&](FunctionId id) {
      return std::pair<bool, bool>(Stays(id), !entries_[id].empty());
    };
    const FunctionId kept = *std::max_element(
        equal.begin(), equal.end(),
        [&](FunctionId a, FunctionId b) { return claim(a) < claim(b); });
    absl::flat_hash_map<std::string_view, FunctionId> first_with_entry = {
        {entries_[kept], kept}, {"", kept}};
    for (const FunctionId id : equal) {
      if (id == kept || Stays(id)) continue;
      const auto [first, is_new] = first_with_entry.emplace(entries_[id], id);
      if (!own_names_.contains(id)) {
        calls_.emplace(library_.name(id), library_.name(kept));
      }
      if (!is_new && !entries_[id].empty())
        objects_.emplace(library_.name(id), library_.name(first->second));
      if (!is_new || (job_.MayAddCalls() && functions_.MayGainCalls(id) &&
                      Forward(functions_.mutable_function(id),
                              library_.function(kept), job_.constants))) {
        ++job_.changes.merged_functions;
      }
    }
  }

  Job& job_;
  StoredLibrary& functions_;
  const Library& library_;
  const FunctionClasses& classes_;
  const absl::flat_hash_set<FunctionId> own_names_;
  const std::vector<std::string> entries_;
  std::vector<std::vector<int>> origins_;
  absl::flat_hash_map<FunctionId, FunctionId> kept_variants_;  // By class.
  absl::flat_hash_set<FunctionId> excluded_;
  Renames calls_;
  Renames objects_;
};

}  // namespace

absl::Status ShareFunctions(Job& job, StoredLibrary& functions,
                            const FunctionClasses& classes) {
  return classes.has_duplicates() ? Sharer(job, functions, classes).Run()
                                  : absl::OkStatus();
}

}  // namespace tf_plugin
