#include "cc/analysis/value_numbering.h"

#include <algorithm>

#include "tsl/platform/hash.h"

namespace tf_plugin {
namespace {

// A node that waits for more than this becomes a barrier itself. That is always
// safe, and it keeps the sets from growing with the graph.
constexpr size_t kMostAwaited = 16;

// Parts a key's lists. No port packs to it.
constexpr uint64_t kSeparator = 0;

}  // namespace

ValueNumbering::ValueNumbering(const GraphView& view,
                               const std::vector<NodeFacts>& facts,
                               const LabelWriter& writer)
    : view_(view),
      facts_(facts),
      writer_(writer),
      numbers_(view.size()),
      label_of_(view.size(), -1) {
  // A colocation target is no input, so only depth puts it before its follower.
  if (std::any_of(view.colocations().begin(), view.colocations().end(),
                  [&](const Colocation& colocation) {
                    return !view.node(colocation.node).is_placed();
                  })) {
    order_by_depth_ = view.order();
    std::stable_sort(
        order_by_depth_.begin(), order_by_depth_.end(),
        [&](NodeId a, NodeId b) { return facts[a].depth < facts[b].depth; });
  }
}

void ValueNumbering::Sweep(const LoopAssumptions& assumptions) {
  sets_ = {};
  keys_ = SequenceTable(view_.size());
  first_with_key_.clear();
  by_key_and_label_.clear();
  found_twins_ = false;
  for (const NodeId id :
       compares_colocation() ? order_by_depth_ : view_.order()) {
    Number& number = numbers_[id];
    number.leader = id;
    FindAwaited(id);
    if (facts_[id].is_alias) number.value = ValueOf(view_.inputs(id)[0]);
    if (facts_[id].never_merged != Reason::kNone) continue;

    BuildKey(id, assumptions);
    const int key = keys_.Intern(key_);
    if (key == static_cast<int>(first_with_key_.size())) {
      first_with_key_.push_back(id);
      continue;
    }
    if (const NodeId first = std::exchange(first_with_key_[key], kNoNode);
        first != kNoNode) {
      LeaderAmongLookAlikes(key, first);
    }
    number.leader = LeaderAmongLookAlikes(key, id);
    found_twins_ |= number.leader != id;
  }
}

Port ValueNumbering::ValueOf(Port port) const {
  const Number& number = numbers_[port.node];
  return facts_[port.node].is_alias ? number.value
                                    : Port{number.leader, port.slot};
}

void ValueNumbering::FindAwaited(NodeId id) {
  Number& number = numbers_[id];
  number.hides_awaited = facts_[id].is_barrier;
  if (facts_[id].has_effects) return;  // It is compared with nothing.
  for (const Port input : view_.inputs(id)) {
    if (view_.IsBackEdge(input, id)) continue;
    const Number& source = numbers_[input.node];
    if (source.hides_awaited) {
      // Each output of a Switch is live on its own terms.
      const bool by_port = view_.node(input.node).role() == Role::kSwitch;
      sets_.Add(
          PortSets::Of({source.leader, by_port ? input.slot : kControlSlot}));
    } else if (input.is_control() && !facts_[input.node].only_orders) {
      sets_.Add(PortSets::Of({source.leader, kControlSlot}));
    } else {
      sets_.Add(source.awaited);
    }
  }
  number.awaited = sets_.TakeUnion();
  number.hides_awaited |= sets_.Size(number.awaited) > kMostAwaited;
}

void ValueNumbering::AppendOperands(NodeId id,
                                    std::vector<uint64_t>& key) const {
  const Node& node = view_.node(id);
  for (const Port input : view_.data_inputs(id)) {
    key.push_back(PortSets::Of(ValueOf(input)));
  }
  if (node.data_count == 2 && key.back() < key[key.size() - 2] &&
      IsCommutative(*node.def, *node.op)) {
    std::swap(key.back(), key[key.size() - 2]);
  }
}

void ValueNumbering::BuildKey(NodeId id, const LoopAssumptions& assumptions) {
  const Node& node = view_.node(id);
  key_.assign({static_cast<uint64_t>(node.op->id), numbers_[id].awaited});
  const Role role = node.role();
  // An Identity or a NoOp is there for its edges, so those must be equal. So
  // must a Merge's: each input can be dead on its own, and `awaited` holds only
  // their union.
  if (role == Role::kIdentity || role == Role::kNoOp || role == Role::kMerge) {
    AppendExactInputs(id);
  } else {
    AppendOperands(id, key_);
  }
  if (role == Role::kEnter || role == Role::kNextIteration) {
    const int head = view_.frames().head_of(id);
    key_.push_back(kSeparator);
    key_.push_back(assumptions.frames[view_.frames().frame_of(id)]);
    key_.push_back(head < 0 ? -1 : assumptions.heads[head]);
  }
  if (compares_colocation() && !node.is_placed()) AppendColocation(id);
}

void ValueNumbering::AppendExactInputs(NodeId id) {
  for (const Port input : view_.inputs(id)) {
    key_.push_back(view_.IsBackEdge(input, id)
                       ? kSeparator
                       : PortSets::Of({class_of(input.node), input.slot}));
  }
  const auto controls = key_.end() - view_.node(id).control_count;
  std::sort(controls, key_.end());
  key_.erase(std::unique(controls, key_.end()), key_.end());
}

void ValueNumbering::AppendColocation(NodeId id) {
  key_.push_back(kSeparator);
  const auto first = static_cast<std::ptrdiff_t>(key_.size());
  for (const Colocation& colocation : view_.colocations(id)) {
    const NodeId target = colocation.target;
    if (target == kNoNode || target == id) continue;  // It constrains nothing.
    const bool numbered = facts_[target].depth < facts_[id].depth;
    key_.push_back(PortSets::Of({numbered ? class_of(target) : target, 0}));
  }
  std::sort(key_.begin() + first, key_.end());
}

int ValueNumbering::LabelOf(NodeId id) {
  if (label_of_[id] < 0) {
    label_.clear();
    writer_.AppendNode(view_.node(id), label_);
    const auto [entry, is_new] =
        labels_.try_emplace(label_, static_cast<int>(labels_.size()));
    if (is_new) {
      label_hashes_.push_back(tsl::Hash64(label_));
      label_may_merge_.push_back(ExpensiveRefusal(view_.node(id)) ==
                                 Reason::kNone);
    }
    label_of_[id] = entry->second;
  }
  return label_of_[id];
}

uint64_t ValueNumbering::HashOfLabel(NodeId id) {
  const int label = LabelOf(id);
  return label_hashes_[label];
}

NodeId ValueNumbering::LeaderAmongLookAlikes(int key, NodeId id) {
  const int label = LabelOf(id);
  if (!label_may_merge_[label]) return id;
  return by_key_and_label_.emplace(std::pair(key, label), id).first->second;
}

}  // namespace tf_plugin
