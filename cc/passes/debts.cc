#include "cc/passes/debts.h"

#include <algorithm>

namespace tf_plugin {
namespace {

// A longer debt is handed on as one node, so that debts stay linear in size.
constexpr size_t kMostHandedOn = 4;

PortSets::Set Only(NodeId id) { return PortSets::Of({id, kControlSlot}); }

}  // namespace

Debts::Debts(const GraphView& view, const ValueClasses& classes)
    : view_(view), classes_(classes) {
  Compute(view.order());
  if (!any_) return;
  // A victim owes nothing that its survivor's inputs owe already. To know that,
  // go through the survivors' inputs first. Control flow hands nothing on, so
  // it can come last, and then no debt crosses from one frame into another.
  std::vector<NodeId> order = view.order();
  const auto rank = [&](NodeId id) {
    return std::pair(IsControlFlow(view.node(id).role()), classes.RankOf(id));
  };
  std::stable_sort(order.begin(), order.end(),
                   [&](NodeId a, NodeId b) { return rank(a) < rank(b); });
  Compute(order);
}

void Debts::Compute(const std::vector<NodeId>& order) {
  owed_.assign(view_.size(), PortSets::kEmpty);
  shortcut_.assign(view_.size(), PortSets::kEmpty);
  covered_for_.assign(view_.size(), kNoNode);
  first_debtor_.clear();
  for (const NodeId id : order) {
    const NodeId survivor = classes_.survivor_of(id);
    const Set debt = survivor == id ? PortSets::kEmpty : DebtOf(id);
    any_ |= debt != PortSets::kEmpty;
    // Past control flow a creditor could be dead or in another frame, so the
    // survivor pays. It is a barrier, so no creditor can come after it.
    const NodeId payer = IsControlFlow(view_.node(id).role()) ? survivor : id;
    if (debt != PortSets::kEmpty) {
      sets_.Add(owed_[payer]);
      sets_.Add(debt);
      owed_[payer] = sets_.TakeUnion();
      if (payer != survivor)
        first_debtor_.emplace(std::pair(survivor, debt), id);
    }
    shortcut_[id] =
        classes_.facts(id).is_alias ? CostOfSkipping(id) : HandedOn(id);
  }
}

NodeId Debts::SourceOf(NodeId id) const {
  const NodeId survivor = classes_.survivor_of(id);
  if (survivor == id || owed_[id] == PortSets::kEmpty) return survivor;
  return first_debtor_.at({survivor, owed_[id]});
}

Debts::Set Debts::HandedOn(NodeId id) const {
  if (classes_.survivor_of(id) == id) return PortSets::kEmpty;
  return sets_.Size(owed_[id]) > kMostHandedOn ? Only(SourceOf(id)) : owed_[id];
}

void Debts::AddWaitFor(NodeId id) {
  sets_.Add(Only(classes_.survivor_of(id)));
  sets_.Add(HandedOn(id));
}

Debts::Set Debts::CostOfSkipping(NodeId alias) {
  sets_.Add(shortcut_[view_.inputs(alias)[0].node]);
  for (const Port input : view_.control_inputs(alias)) AddWaitFor(input.node);
  const Set cost = sets_.TakeUnion();
  if (sets_.Size(cost) <= kMostHandedOn) return cost;
  AddWaitFor(alias);
  return sets_.TakeUnion();
}

Debts::Set Debts::DebtOf(NodeId victim) {
  const NodeId survivor = classes_.survivor_of(victim);
  // Only one input of a Merge arrives, so none of them covers a debt.
  const bool is_merge = view_.node(victim).role() == Role::kMerge;
  covered_for_[survivor] = victim;
  const auto cover = [&](Port creditor) {
    covered_for_[creditor.node] = victim;
  };
  for (const Port input :
       is_merge ? view_.control_inputs(survivor) : view_.inputs(survivor)) {
    covered_for_[classes_.survivor_of(input.node)] = victim;
    sets_.ForEach(shortcut_[input.node], cover);
    sets_.ForEach(HandedOn(input.node), cover);
  }
  for (const Port input : view_.inputs(victim)) {
    if (view_.IsBackEdge(input, victim)) continue;
    if (is_merge || covered_for_[classes_.survivor_of(input.node)] == victim) {
      sets_.Add(HandedOn(input.node));
    } else if (input.is_control()) {
      AddWaitFor(input.node);
    } else {
      sets_.Add(shortcut_[input.node]);
    }
  }
  sets_.ForEach(sets_.TakeUnion(), [&](Port creditor) {
    if (covered_for_[creditor.node] != victim) sets_.Add(Only(creditor.node));
  });
  return sets_.TakeUnion();
}

}  // namespace tf_plugin
