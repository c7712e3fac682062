#include "cc/passes/merge_functions.h"

#include <algorithm>

#include "cc/graph/reachability.h"
#include "cc/graph/renaming.h"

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
void RenameCallees(NodeDef& node, const OpTraits& op,
                   absl::FunctionRef<void(std::string&)> rename) {
  if (op.is_function) rename(*node.mutable_op());
  RenameFunctionsIn(*node.mutable_attr(), rename);
}

bool MayShare(FunctionId id, const PassContext& context) {
  const FunctionUses& uses = context.uses;
  return context.effects.MayShareDefinition(id) && !uses.IsOverwritten(id) &&
         !uses.IsRewrittenByGradients(id) && !uses.IsServedListLoop(id);
}

// The functions that stay, closed under all that they name.
class KeptFunctions {
 public:
  explicit KeptFunctions(const PassContext& context)
      : functions_(context.functions),
        kept_(context.library),
        kept_of_class_(context.library.size(), kNoFunction) {}

  bool Contains(FunctionId id) const { return kept_.Contains(id); }
  FunctionId EqualTo(FunctionId id) {
    for (; indexed_ < kept_.members().size(); ++indexed_) {
      const FunctionId member = kept_.members()[indexed_];
      kept_of_class_[functions_.class_of(member)] = member;
    }
    return kept_of_class_[functions_.class_of(id)];
  }

  void Keep(FunctionId id) { kept_.Add(id); }
  void KeepCalleesOf(const NodeDef& node) { kept_.AddNamedBy(node); }

 private:
  const FunctionClasses& functions_;
  Reachable kept_;
  std::vector<FunctionId> kept_of_class_;
  size_t indexed_ = 0;
};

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
    if (callee == kNoFunction || !MayShare(callee, context)) return callee;
    const FunctionId first = context.functions.class_of(callee);
    if (!MayShare(first, context)) return callee;
    const FunctionDef& function = library.function(callee);
    if (!TakesResources(function)) return first;
    if (view.node(call).role() != Role::kCall) return callee;
    const auto key =
        std::pair(first, ResourcesOf(view.data_inputs(call), function));
    FunctionId& least = called_with.emplace(key, callee).first->second;
    return least = std::min(least, callee);
  };
  for (auto& call : calls) {  // Fills `called_with`.
    RenameCallees(
        call.second, *view.node(call.first).op,
        [&](std::string& name) { target_of(call.first, library.Find(name)); });
  }
  Edits edits(view);
  for (auto& call : calls) {
    bool changed = false;
    RenameCallees(call.second, *view.node(call.first).op,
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
  const Library& library = context.library;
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
    if (redundant[id]) merged_into_[id] = kept.EqualTo(id);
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
