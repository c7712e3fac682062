// The order that merging would lose.
//
// Twins wait for the same barriers, but not always for the same reads:
//
//   q = read(u);  r1 = read(v);  r2 = read(v) after q;  assign(u) after f(r2)
//
// Sending f(r2) to f(r1) would let the assignment overtake q. So a victim owes
// a wait for whatever it waited for and its survivor does not, and hands that
// debt on to the victims that follow it. Where a debt reaches a node that
// stays, a stand-in for the victim pays it.
#pragma once

#include "cc/signature/value_classes.h"

namespace tf_plugin {

class Debts {
 public:
  Debts(const GraphView& view, const ValueClasses& classes);

  bool any() const { return any_; }

  // Where a node that stays finds what this one gave it: at its survivor, or at
  // the stand-in that twins with equal debts share.
  NodeId SourceOf(NodeId id) const;

  // For a victim, what its consumers must wait for besides its survivor. For a
  // survivor, what it must wait for on behalf of its victims. A creditor is a
  // survivor, or a victim that stands for its own debt.

  template <typename Visit>
  void ForEachCreditor(NodeId id, Visit visit) const {
    sets_.ForEach(owed_[id], [&](Port port) { visit(port.node); });
  }

 private:
  using Set = PortSets::Set;

  void Compute(const std::vector<NodeId>& order);
  Set HandedOn(NodeId id) const;
  void AddWaitFor(NodeId id);
  Set CostOfSkipping(NodeId alias);
  Set DebtOf(NodeId victim);

  const GraphView& view_;
  const ValueClasses& classes_;
  PortSets sets_;
  std::vector<Set> owed_;
  // Owed by one who takes a node's value without waiting for any alias of it.
  std::vector<Set> shortcut_;
  std::vector<NodeId>
      covered_for_;  // The last victim whose survivor waits for it.
  absl::flat_hash_map<std::pair<NodeId, Set>, NodeId> first_debtor_;
  bool any_ = false;
};

}  // namespace tf_plugin
