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

void RenameFunctions(AttrMap& attrs,
                     absl::FunctionRef<void(std::string&)> rename) {
  // In a fixed order, since the first call seen decides which function stays.
  std::vector<std::pair<std::string_view, AttrValue*>> sorted;
  for (auto& [name, value] : attrs) sorted.emplace_back(name, &value);
  std::sort(sorted.begin(), sorted.end());
  for (const auto& [name, value] : sorted) {
    if (value->has_func()) rename(*value->mutable_func()->mutable_name());
    if (!value->has_list()) continue;
    for (NameAttrList& function : *value->mutable_list()->mutable_func()) {
      rename(*function.mutable_name());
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
  Edits edits(view);
  const Library& library = context.library;
  absl::flat_hash_map<std::pair<FunctionId, std::vector<Port>>, FunctionId>
      called_with;
  for (NodeId id = 0; id < view.size(); ++id) {
    const Node& node = view.node(id);
    if (!node.op->may_name_functions || node.op->def == nullptr ||
        context.options.Excludes(node.def->name())) {
      continue;
    }
    bool changed = false;
    const auto rename = [&](std::string& name) {
      const FunctionId callee = library.Find(name);
      if (callee == kNoFunction ||
          !context.effects.MayShareDefinition(callee)) {
        return;
      }
      FunctionId target = context.functions.class_of(callee);
      if (TakesResources(library.function(callee))) {
        if (node.role() != Role::kCall) return;
        const auto key = std::pair(
            target,
            ResourcesOf(view.data_inputs(id), library.function(callee)));
        target = called_with.emplace(key, callee).first->second;
      }
      if (target == callee) return;
      Record(callee, target, context);
      name = library.name(target);
      changed = true;
    };
    NodeDef def = *node.def;
    if (node.op->is_function) rename(*def.mutable_op());
    RenameFunctions(*def.mutable_attr(), rename);
    if (changed) edits.Redefine(id, std::move(def));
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
  // A function that nothing calls still stays, once. Callers decide first.
  for (auto group = groups.rbegin(); group != groups.rend(); ++group) {
    if (kept.EqualTo(*group) == kNoFunction) {
      kept.Keep(context.functions.class_of(*group));
    }
  }
  std::vector<bool> redundant(library.size());
  for (FunctionId id = 0; id < library.size(); ++id) {
    redundant[id] = !kept.Contains(id);
    if (redundant[id]) {
      Record(id, kept.EqualTo(id), context);
    } else {
      RenamePartners(id, kept, library);
    }
  }
  return redundant;
}

void FunctionMerger::Record(FunctionId victim, FunctionId survivor,
                            const PassContext& context) {
  if (recorded_[victim]) return;
  recorded_[victim] = true;
  ++context.statistics.merged_functions;
  if (!context.statistics.detailed) return;
  context.statistics.merges.push_back(
      {Kind::kFunction, "", std::string(context.library.name(victim)), "",
       std::string(context.library.name(survivor))});
}

void FunctionMerger::RecordRefusals(const PassContext& context) const {
  const Library& library = context.library;
  for (FunctionId id = 0; id < library.size(); ++id) {
    const FunctionId twin = context.functions.class_of(id);
    if (twin == id || recorded_[id] || recorded_[twin]) continue;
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
