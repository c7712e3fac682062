// The order that merging would lose.
//
// Twins wait for the same barriers, but not always for the same reads:
//
//   q = read(u);  r1 = read(v);  r2 = read(v) after q;  assign(u) after f(r2)
//
// Sending f(r2) to f(r1) would let the assignment overtake q. So each victim
// has a set: what it waited for and its survivor does not. Victims that follow
// it inherit the set. Where a node that stays reads such a victim, the victim
// stays too, as an Identity or a NoOp that waits for the set.
#pragma once

#include "cc/analysis/value_classes.h"

namespace tf_plugin {

class LostOrdering {
 public:
  LostOrdering(const GraphView& view, const ValueClasses& classes);

  bool any() const { return any_; }

  // Where a node that stays finds what this one gave it: at its survivor, or at
  // the stand-in that twins with equal sets share.
  NodeId SourceOf(NodeId id) const;

  // For a victim, what its consumers must wait for besides its survivor. For a
  // survivor, what it must wait for on behalf of its victims. Each is a
  // survivor, or a victim that stands for its own set.
  template <typename Visit>
  void ForEachAwaited(NodeId id, Visit visit) const {
    sets_.ForEach(must_wait_for_[id], [&](Port port) { visit(port.node); });
  }

 private:
  using Set = PortSets::Set;

  void Compute(const std::vector<NodeId>& order);
  Set HandedOn(NodeId id) const;
  void AddWaitFor(NodeId id);
  Set LostBySkipping(NodeId alias);
  Set LostBy(NodeId victim);

  const GraphView& view_;
  const ValueClasses& classes_;
  PortSets sets_;
  std::vector<Set> must_wait_for_;
  // By node: what is lost by reading its value from the original producer, past
  // any Identity nodes and their control inputs.
  std::vector<Set> shortcut_;
  // By node: the last victim whose survivor waits for it already.
  std::vector<NodeId> covered_for_;
  absl::flat_hash_map<std::pair<NodeId, Set>, NodeId> first_to_wait_;
  bool any_ = false;
};

}  // namespace tf_plugin
