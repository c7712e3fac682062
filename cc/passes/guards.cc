#include "cc/passes/guards.h"

#include <algorithm>
#include <numeric>

#include "cc/graph/forwarding.h"
#include "cc/graph/function_source.h"
#include "cc/graph/reachability.h"
#include "cc/graph/types.h"
#include "tensorflow/core/framework/types.h"

namespace tf_plugin {
namespace {

DataType TypeAttr(const Node& node) {
  const AttrValue* type = FindAttr(node.def->attr(), "T");
  return type == nullptr ? tensorflow::DT_INVALID : type->type();
}

bool CarriesNumbers(const Node& node) {
  const DataType type = TypeAttr(node);
  return IsShareable(type) && type != tensorflow::DT_BOOL &&
         type != tensorflow::DT_STRING;
}

bool IsGuard(const Node& node) {
  return node.role() == Role::kIdentity &&
         node.def->attr().contains(kPreserveAttr);
}

NodeDef AsGuard(NodeDef identity) {
  (*identity.mutable_attr())[std::string(kPreserveAttr)].set_b(true);
  return identity;
}

Port AddGuard(Port port, DataType type, NodeId neighbour, Edits& edits) {
  NodeDef identity;
  identity.set_name("guard");
  identity.set_op("Identity");
  (*identity.mutable_attr())["T"].set_type(type);
  return {edits.Add(AsGuard(std::move(identity)), {port}, neighbour), 0};
}

// By node: whether it lies between an entry and a sum that two entries, or one
// twice, may become terms of. A call may hold such a sum.
std::vector<bool> PathsToSums(const GraphView& view,
                              absl::FunctionRef<bool(Port)> is_entry) {
  std::vector<int> terms(view.size());
  for (const NodeId id : view.order()) {
    const Node& node = view.node(id);
    if (node.op->flow == Flow::kComputes || IsControlFlow(node.role()) ||
        node.op->verdict.effect != Effect::kPure || IsGuard(node) ||
        IgnoresValues(node))
      continue;
    for (const Port input : view.data_inputs(id))
      terms[id] =
          std::min(2, terms[id] + (is_entry(input) ? 1 : terms[input.node]));
  }
  std::vector<bool> on_path(view.size());
  for (auto id = view.order().rbegin(); id != view.order().rend(); ++id) {
    const Node& node = view.node(*id);
    if (terms[*id] == 2 &&
        (node.op->flow == Flow::kSum || node.role() == Role::kCall))
      on_path[*id] = true;
    if (!on_path[*id]) continue;
    for (const Port input : view.data_inputs(*id)) {
      if (terms[input.node] > 0) on_path[input.node] = true;
    }
  }
  return on_path;
}

void GuardSwitches(const GraphView& view, Edits& edits) {
  const auto is_entry = [&](Port port) {
    const Node& node = view.node(port.node);
    return node.role() == Role::kSwitch && port.slot > 0 &&
           CarriesNumbers(node);
  };
  const std::vector<bool> on_path = PathsToSums(view, is_entry);
  absl::flat_hash_map<Port, Port> guards;
  for (NodeId id = 0; id < view.size(); ++id) {
    const absl::Span<const Port> old = view.inputs(id);
    if (!on_path[id] || std::none_of(old.begin(), old.end(), is_entry))
      continue;
    if (view.node(id).role() == Role::kIdentity) {
      edits.Redefine(id, AsGuard(*view.node(id).def));
      continue;
    }
    std::vector<Port> inputs(old.begin(), old.end());
    for (Port& input : inputs) {
      if (!is_entry(input)) continue;
      const auto [guard, is_new] = guards.try_emplace(input);
      if (is_new)
        guard->second =
            AddGuard(input, TypeAttr(view.node(input.node)), input.node, edits);
      input = guard->second;
    }
    edits.SetInputs(id, inputs);
  }
}

bool MultipliesRareIntegers(const Node& node) {
  if (node.op->flow != Flow::kProduct || node.def->op() != "Mul" ||
      node.data_count != 2)
    return false;
  const DataType type = TypeAttr(node);
  return tensorflow::DataTypeIsInteger(type) && type != tensorflow::DT_INT32 &&
         type != tensorflow::DT_INT64;
}

void GuardFactor(NodeId id, const GraphView& view, Edits& edits) {
  const absl::Span<const Port> old = edits.inputs(id);
  for (const Port factor : old.subspan(0, 2)) {
    if (edits.added(factor.node) || IsGuard(view.node(factor.node)) ||
        view.node(factor.node).data_count == 0)
      return;
  }
  std::vector<Port> inputs(old.begin(), old.end());
  inputs[0] = AddGuard(inputs[0], TypeAttr(view.node(id)), id, edits);
  edits.SetInputs(id, inputs);
}

// The positions of the arguments that may meet in a sum.
absl::StatusOr<std::vector<int>> SummedArguments(FunctionId branch,
                                                 Library& library) {
  std::vector<int> summed;
  if (!HasKnownBody(library.function(branch))) return summed;
  TFP_ASSIGN_OR_RETURN(const GraphView view,
                       ViewOfFunction(library.function(branch), library));
  const auto is_entry = [&](Port port) {
    const Node& node = view.node(port.node);
    return node.role() == Role::kArgument && CarriesNumbers(node);
  };
  const std::vector<bool> on_path = PathsToSums(view, is_entry);
  for (NodeId id = 0; id < view.size(); ++id) {
    for (const Port input : view.data_inputs(id)) {
      if (on_path[id] && is_entry(input)) summed.push_back(input.node);
    }
  }
  std::sort(summed.begin(), summed.end());
  summed.erase(std::unique(summed.begin(), summed.end()), summed.end());
  return summed;
}

absl::Status GuardArguments(NodeId id, const GraphView& view, Library& library,
                            Edits& edits) {
  const NodeDef& def = *view.node(id).def;
  const AttrValue* listed = FindAttr(def.attr(), "Tin");
  // A While has no such list. Stock CSE never merges loop variables.
  if (listed == nullptr ||
      listed->list().type_size() + 1 != view.node(id).data_count)
    return absl::OkStatus();
  const auto& types = listed->list();
  std::vector<bool> is_summed(types.type_size());
  std::vector<FunctionId> branches;
  ForEachCallee(def, library,
                [&](FunctionId branch) { branches.push_back(branch); });
  for (const FunctionId branch : branches) {
    TFP_ASSIGN_OR_RETURN(const std::vector<int> summed,
                         SummedArguments(branch, library));
    for (const int position : summed) {
      if (summed.size() > 1 && position < types.type_size())
        is_summed[position] = true;
    }
  }
  const absl::Span<const Port> old = edits.inputs(id);
  std::vector<Port> inputs(old.begin(), old.end());
  absl::flat_hash_set<Port> passed;
  absl::flat_hash_set<DataType> summed_types;
  bool changed = false;
  for (int i = 0; i < types.type_size(); ++i) {
    Port& input = inputs[i + 1];  // The first input chooses the branch.
    const bool is_guard =
        edits.added(input.node) || IsGuard(view.node(input.node));
    const bool follows_a_term =
        is_summed[i] && !summed_types.insert(types.type(i)).second;
    if (passed.insert(input).second && (is_guard || !follows_a_term)) continue;
    const NodeId neighbour = edits.added(input.node) ? id : input.node;
    input = AddGuard(input, types.type(i), neighbour, edits);
    changed = true;
  }
  if (changed) edits.SetInputs(id, inputs);
  return absl::OkStatus();
}

}  // namespace

bool MayNeedGuard(const Node& node) {
  return node.role() == Role::kSwitch || node.op->has_branches ||
         MultipliesRareIntegers(node);
}

absl::StatusOr<Edits> AddGuards(const GraphView& view, Library& library) {
  Edits edits(view);
  GuardSwitches(view, edits);
  for (NodeId id = 0; id < view.size(); ++id) {
    if (MultipliesRareIntegers(view.node(id))) GuardFactor(id, view, edits);
    if (view.node(id).op->has_branches)
      TFP_RETURN_IF_ERROR(GuardArguments(id, view, library, edits));
  }
  return edits;
}

std::vector<NodeId> TwinTermsOfBranches(const GraphView& view,
                                        const ValueClasses& classes,
                                        bool in_branch) {
  // Results that share a term count as one sum. Each sum goes by one of its
  // nodes.
  std::vector<NodeId> sum_of(view.size(), kNoNode);
  const auto find = [&](NodeId id) {
    while (sum_of[id] != id) id = sum_of[id] = sum_of[sum_of[id]];
    return id;
  };
  std::vector<bool> is_term(view.size());
  std::optional<Forwarding> forwarding;
  for (auto each = view.order().rbegin(); each != view.order().rend(); ++each) {
    const NodeId id = *each;
    const Node& node = view.node(id);
    if (in_branch && node.role() == Role::kResult) {
      sum_of[id] = sum_of[view.size() - 1] = view.size() - 1;
    } else if (node.role() == Role::kMerge && view.frames().head_of(id) < 0) {
      if (sum_of[id] == kNoNode) sum_of[id] = id;
    } else if (sum_of[id] == kNoNode || IsControlFlow(node.role())) {
      continue;
    }
    if (!forwarding) forwarding.emplace(view);
    if (IgnoresValues(node) ||
        (node.op->flow != Flow::kSum && !forwarding->MayForward(id)))
      continue;
    for (const Port input : view.data_inputs(id)) {
      const Node& term = view.node(input.node);
      if (term.data_count == 0 || view.IsBackEdge(input, id)) continue;
      is_term[input.node] = true;
      sum_of[sum_of[input.node] == kNoNode ? input.node : find(input.node)] =
          find(id);
    }
  }
  absl::flat_hash_map<std::pair<NodeId, NodeId>, int> counts;
  const auto key = [&](NodeId id) {
    return std::pair(find(id), classes.numbering().class_of(id));
  };
  for (NodeId id = 0; id < view.size(); ++id) {
    if (is_term[id]) ++counts[key(id)];
  }
  std::vector<NodeId> twins;
  for (NodeId id = 0; id < view.size(); ++id) {
    if (!is_term[id] || counts[key(id)] < 2) continue;
    const auto types = OutputTypes(*view.node(id).def, *view.node(id).op->def);
    if (types.ok() &&
        std::any_of(types->begin(), types->end(), IsDifferentiable))
      twins.push_back(id);
  }
  return twins;
}

}  // namespace tf_plugin
