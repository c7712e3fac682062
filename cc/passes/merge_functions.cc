#include "cc/passes/merge_functions.h"

#include <algorithm>

namespace tf_plugin {
namespace {

bool TakesResources(const FunctionDef& function) {
  const auto& args = function.signature().input_arg();
  return std::any_of(args.begin(), args.end(), [](const auto& arg) {
    return arg.type() == tensorflow::DT_RESOURCE;
  });
}

// The inputs of a call that `callee` takes as resources. If and Case have one
// input in front of the arguments, so they are matched from the end.
std::vector<Port> ResourcesOf(absl::Span<const Port> inputs,
                              const FunctionDef& callee) {
  const auto& args = callee.signature().input_arg();
  std::vector<Port> resources;
  auto input = inputs.rbegin();
  for (auto arg = args.rbegin(); arg != args.rend() && input != inputs.rend();
       ++arg, ++input) {
    if (arg->type() == tensorflow::DT_RESOURCE) resources.push_back(*input);
  }
  return resources;
}

// Visits the names of the functions that a node runs, and may change them.
void ForEachCallee(NodeDef& node, const OpTraits& op,
                   absl::FunctionRef<void(std::string&)> visit) {
  if (op.is_function) visit(*node.mutable_op());
  for (auto& [name, value] : *node.mutable_attr()) {
    if (value.has_func()) visit(*value.mutable_func()->mutable_name());
    if (!value.has_list()) continue;
    for (NameAttrList& function : *value.mutable_list()->mutable_func()) {
      visit(*function.mutable_name());
    }
  }
}

// The functions that stay, closed under all that they name.
class KeptFunctions {
 public:
  explicit KeptFunctions(const PassContext& context)
      : library_(context.library),
        functions_(context.functions),
        kept_(library_.size()),
        kept_of_class_(library_.size(), kNoFunction) {}

  bool Contains(FunctionId id) const { return kept_[id]; }
  FunctionId EqualTo(FunctionId id) const {
    return kept_of_class_[functions_.class_of(id)];
  }

  void Keep(FunctionId id) {
    Push(id);
    Close();
  }
  void KeepCalleesOf(const NodeDef& node) {
    PushCallees(node);
    Close();
  }

 private:
  void Push(FunctionId id) {
    if (id == kNoFunction || kept_[id]) return;
    for (const FunctionId variant : library_.variants(id)) {
      kept_[variant] = true;
      kept_of_class_[functions_.class_of(variant)] = variant;
      pending_.push_back(variant);
    }
  }

  // Private attrs can name functions too, whatever the op.
  void PushNamed(const AttrMap& attrs) {
    ForEachFunctionName(
        attrs, [&](std::string_view name) { Push(library_.Find(name)); });
  }
  void PushCallees(const NodeDef& node) {
    Push(library_.Find(node.op()));
    PushNamed(node.attr());
  }

  void Close() {
    while (!pending_.empty()) {
      const FunctionDef& function = library_.function(pending_.back());
      pending_.pop_back();
      PushNamed(function.attr());
      for (const NodeDef& node : function.node_def()) PushCallees(node);
    }
  }

  const Library& library_;
  const FunctionClasses& functions_;
  std::vector<bool> kept_;
  std::vector<FunctionId> kept_of_class_;
  std::vector<FunctionId> pending_;
};

void RenamePartners(FunctionId id, const KeptFunctions& kept,
                    Library& library) {
  for (const std::string_view attr : kPartnerAttrs) {
    const AttrValue* name = FindAttr(library.function(id).attr(), attr);
    const FunctionId partner =
        name == nullptr ? kNoFunction : library.Find(name->s());
    if (partner == kNoFunction || kept.Contains(partner)) continue;
    FunctionDef function = library.Release(id);
    (*function.mutable_attr())[std::string(attr)].set_s(
        std::string(library.name(kept.EqualTo(partner))));
    library.Replace(id, std::move(function));
  }
}

}  // namespace

Edits FunctionMerger::RetargetCalls(const GraphView& view,
                                    const PassContext& context) {
  const Library& library = context.library;
  std::vector<std::pair<NodeId, NodeDef>> calls;
  for (NodeId id = 0; id < view.size(); ++id) {
    const Node& node = view.node(id);
    if (node.op->may_name_functions && node.op->def != nullptr &&
        !context.options.Excludes(node.def->name())) {
      calls.emplace_back(id, *node.def);
    }
  }
  // The first function of each class that is called with these resources.
  absl::flat_hash_map<std::pair<FunctionId, std::vector<Port>>, FunctionId>
      called_with;
  const auto target_of = [&](NodeId call, FunctionId callee) {
    if (callee == kNoFunction || !context.effects.MayShareDefinition(callee))
      return callee;
    const FunctionId first = context.functions.class_of(callee);
    const FunctionDef& function = library.function(callee);
    if (!TakesResources(function)) return first;
    if (view.node(call).role() != Role::kCall) return callee;
    const auto key =
        std::pair(first, ResourcesOf(view.data_inputs(call), function));
    FunctionId& least = called_with.emplace(key, callee).first->second;
    return least = std::min(least, callee);
  };
  for (auto& call : calls) {  // Fills `called_with`.
    ForEachCallee(
        call.second, *view.node(call.first).op,
        [&](std::string& name) { target_of(call.first, library.Find(name)); });
  }
  Edits edits(view);
  for (auto& call : calls) {
    bool changed = false;
    ForEachCallee(call.second, *view.node(call.first).op,
                  [&](std::string& name) {
                    const FunctionId callee = library.Find(name);
                    const FunctionId target = target_of(call.first, callee);
                    if (target == callee) return;
                    merged_into_[callee] = target;
                    name = library.name(target);
                    changed = true;
                  });
    if (changed) edits.Redefine(call.first, std::move(call.second));
  }
  return edits;
}

std::vector<bool> FunctionMerger::FindRedundant(
    const GraphView& main, absl::Span<const FunctionId> groups,
    const PassContext& context) {
  Library& library = context.library;
  std::vector<bool> compared(library.size());
  for (const FunctionId group : groups) {
    for (const FunctionId id : library.variants(group)) compared[id] = true;
  }
  KeptFunctions kept(context);
  for (NodeId id = 0; id < main.size(); ++id)
    kept.KeepCalleesOf(*main.node(id).def);
  for (FunctionId id = 0; id < library.size(); ++id) {
    if (!compared[id] || library.is_registered_gradient(id) ||
        !context.effects.MayShareDefinition(id)) {
      kept.Keep(id);
    }
    kept.Keep(library.Find(library.gradient(id)));
  }
  // A function that nothing calls still stays, once. Each class decides at its
  // first member, which is after all its callers have.
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
    if (context.functions.class_of(*group) == *group &&
        kept.EqualTo(*group) == kNoFunction) {
      kept.Keep(*group);
    }
  }
  std::vector<bool> redundant(library.size());
  for (FunctionId id = 0; id < library.size(); ++id) {
    redundant[id] = !kept.Contains(id);
    if (redundant[id]) {
      merged_into_[id] = kept.EqualTo(id);
    } else {
      RenamePartners(id, kept, library);
    }
  }
  return redundant;
}

void FunctionMerger::Record(const PassContext& context) const {
  const Library& library = context.library;
  for (FunctionId id = 0; id < library.size(); ++id) {
    if (merged_into_[id] != kNoFunction) {
      ++context.statistics.merged_functions;
      if (!context.statistics.detailed) continue;
      context.statistics.merges.push_back(
          {Kind::kFunction, "", std::string(library.name(id)), "",
           std::string(library.name(merged_into_[id]))});
      continue;
    }
    const FunctionId twin = context.functions.class_of(id);
    if (!context.statistics.detailed || twin == id || merged_into_[twin] == id)
      continue;
    Reason reason = Reason::kKernelState;
    if (context.effects.MayShareDefinition(id)) {
      if (!TakesResources(library.function(id))) continue;
      reason = Reason::kOtherResources;
    }
    context.statistics.refusals.push_back(
        {Kind::kFunction, "", std::string(library.name(id)), "",
         std::string(library.name(twin)), reason});
  }
}

}  // namespace tf_plugin
