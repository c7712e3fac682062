#include "cc/analysis/lost_ordering.h"

#include <algorithm>

namespace tf_plugin {
namespace {

// A larger set is handed on as one node, so that the total stays linear.
constexpr size_t kMostHandedOn = 4;

PortSets::Set Only(NodeId id) { return PortSets::Of({id, kControlSlot}); }

}  // namespace

LostOrdering::LostOrdering(const GraphView& view, const ValueClasses& classes)
    : view_(view), classes_(classes) {
  Compute(view.order());
  if (!any_) return;
  // A victim need not wait for what its survivor's inputs wait for already. To
  // know that, go through the survivors' inputs first. Control flow hands
  // nothing on, so it can come last, and then no set crosses from one frame
  // into another.
  std::vector<NodeId> order = view.order();
  const auto rank = [&](NodeId id) {
    return std::pair(IsControlFlow(view.node(id).role()), classes.RankOf(id));
  };
  std::stable_sort(order.begin(), order.end(),
                   [&](NodeId a, NodeId b) { return rank(a) < rank(b); });
  Compute(order);
}

void LostOrdering::Compute(const std::vector<NodeId>& order) {
  must_wait_for_.assign(view_.size(), PortSets::kEmpty);
  shortcut_.assign(view_.size(), PortSets::kEmpty);
  covered_for_.assign(view_.size(), kNoNode);
  first_to_wait_.clear();
  for (const NodeId id : order) {
    const NodeId survivor = classes_.survivor_of(id);
    const Set lost = survivor == id ? PortSets::kEmpty : LostBy(id);
    any_ |= lost != PortSets::kEmpty;
    // Past control flow an awaited node could be dead or in another frame, so
    // the survivor waits. It is a barrier, so no awaited node can come after
    // it.
    const NodeId waiter = IsControlFlow(view_.node(id).role()) ? survivor : id;
    if (lost != PortSets::kEmpty) {
      sets_.Add(must_wait_for_[waiter]);
      sets_.Add(lost);
      must_wait_for_[waiter] = sets_.TakeUnion();
      if (waiter != survivor)
        first_to_wait_.emplace(std::pair(survivor, lost), id);
    }
    shortcut_[id] =
        classes_.facts(id).is_alias ? LostBySkipping(id) : HandedOn(id);
  }
}

NodeId LostOrdering::SourceOf(NodeId id) const {
  const NodeId survivor = classes_.survivor_of(id);
  if (survivor == id || must_wait_for_[id] == PortSets::kEmpty) return survivor;
  return first_to_wait_.at({survivor, must_wait_for_[id]});
}

LostOrdering::Set LostOrdering::HandedOn(NodeId id) const {
  if (classes_.survivor_of(id) == id) return PortSets::kEmpty;
  return sets_.Size(must_wait_for_[id]) > kMostHandedOn ? Only(SourceOf(id))
                                                        : must_wait_for_[id];
}

void LostOrdering::AddWaitFor(NodeId id) {
  sets_.Add(Only(classes_.survivor_of(id)));
  sets_.Add(HandedOn(id));
}

LostOrdering::Set LostOrdering::LostBySkipping(NodeId alias) {
  sets_.Add(shortcut_[view_.inputs(alias)[0].node]);
  for (const Port input : view_.control_inputs(alias)) AddWaitFor(input.node);
  const Set cost = sets_.TakeUnion();
  if (sets_.Size(cost) <= kMostHandedOn) return cost;
  AddWaitFor(alias);
  return sets_.TakeUnion();
}

LostOrdering::Set LostOrdering::LostBy(NodeId victim) {
  const NodeId survivor = classes_.survivor_of(victim);
  // Only one input of a Merge arrives, so none of them can be relied on.
  const bool is_merge = view_.node(victim).role() == Role::kMerge;
  covered_for_[survivor] = victim;
  const auto cover = [&](Port awaited) { covered_for_[awaited.node] = victim; };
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
  sets_.ForEach(sets_.TakeUnion(), [&](Port awaited) {
    if (covered_for_[awaited.node] != victim) sets_.Add(Only(awaited.node));
  });
  return sets_.TakeUnion();
}

}  // namespace tf_plugin
