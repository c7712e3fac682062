// Lookups in a variable that may be trained keep their twins and their repeated
// rows, and so does all that follows them (see sparse_gradients.h). But a
// server runs a TF2 export's main graph, through which no gradient is taken. So
// that gets its own copy of each function on the way to those, and there they
// go.
//
//   main -> signature -> model       main -> signature' -> model'
//   object graph ---^           =>   object graph -> signature -> model
#include <algorithm>

#include "cc/core/module.h"

namespace tf_plugin {
namespace {

class ServingCopier {
 public:
  explicit ServingCopier(Module& module)
      : module_(module), library_(module.library()), gains_(library_.size()) {}

  absl::Status Run() {
    for (const Remark& remark : module_.remarks().skipped) {
      const FunctionId id = library_.Find(remark.function);
      if (id == kNoFunction || gains_[id]) continue;
      gains_[id] = remark.refusal == Reason::kGradient;
      if (remark.refusal != Reason::kSparseGradient || !remark.heavy) continue;
      // Stock has no pass for repeated rows or loop invariants, only for twins.
      const bool is_about_twins = !remark.twin.empty();
      gains_[id] = !is_about_twins || StopsStockCse(id, remark.op);
    }
    if (std::count(gains_.begin(), gains_.end(), true) == 0)
      return absl::OkStatus();
    for (const FunctionId id : module_.groups()) {
      for (const NodeDef& node : library_.function(id).node_def())
        ForEachCallee(node, library_, [&](FunctionId callee) {
          if (gains_[callee]) gains_[id] = true;
        });
      // A copy has kernels of its own, and none of the ties of a name.
      const Reason why_not = module_.contract().WhyNotEdit(id);
      gains_[id] =
          gains_[id] && module_.MayBeDifferentiated(id) &&
          IsPlainFunction(library_.function(id)) &&
          module_.effects().MayShareDefinition(id) &&
          (why_not == Reason::kNone || why_not == Reason::kNamedExternally);
    }
    TFP_ASSIGN_OR_RETURN(const auto main, module_.View(kMainBody));
    Edits edits(*main);
    for (NodeId id = 0; id < main->size(); ++id) {
      const Node& node = main->node(id);
      if (node.role() != Role::kCall ||
          module_.contract().WhyNotChange(*node.def) != Reason::kNone)
        continue;
      NodeDef call = *node.def;
      TFP_ASSIGN_OR_RETURN(const bool changed, CallCopies(call));
      if (changed) edits.Redefine(id, std::move(call));
    }
    return module_.Apply(kMainBody, edits);
  }

 private:
  // Stock CSE merges pure twins when the model loads, up to the first stateful
  // one.
  bool StopsStockCse(FunctionId id, std::string_view lookup) {
    const auto is_stateful = [&](std::string_view op) {
      const OpDef* def = library_.Op(op).def;
      return def == nullptr || def->is_stateful();
    };
    const auto& nodes = library_.function(id).node_def();
    return is_stateful(lookup) ||
           std::any_of(nodes.begin(), nodes.end(), [&](const NodeDef& node) {
             return module_.cost().IsHeavy(node) && is_stateful(node.op());
           });
  }

  // Gives whether the node changed.
  absl::StatusOr<bool> CallCopies(NodeDef& node) {
    std::vector<FunctionId> callees;
    ForEachCallee(node, library_, [&](FunctionId id) {
      if (gains_[id]) callees.push_back(id);
    });
    std::sort(callees.begin(), callees.end());
    for (const FunctionId id : callees) {
      if (copies_.contains(library_.name(id))) continue;
      FunctionDef copy = library_.function(id);
      for (NodeDef& inner : *copy.mutable_node_def())
        TFP_RETURN_IF_ERROR(CallCopies(inner).status());
      module_.NameNewFunction("serving", copy);
      TFP_ASSIGN_OR_RETURN(const FunctionId added,
                           module_.AddFunction(std::move(copy)));
      copies_.emplace(library_.name(id), library_.name(added));
      module_.remarks().Did(module_.About(added));
    }
    return !callees.empty() && RenameCallees(copies_, node);
  }

  Module& module_;
  Library& library_;
  std::vector<bool> gains_;  // By function: whether more would merge in a copy.
  Renames copies_;
};

}  // namespace

absl::Status CopyForServing(Module& module) {
  return module.model().has_object_graph_def() ? ServingCopier(module).Run()
                                               : absl::OkStatus();
}

}  // namespace tf_plugin
