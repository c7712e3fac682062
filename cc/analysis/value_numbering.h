// Finds the nodes of a graph that compute the same values, in one sweep.
//
// Two nodes are in one class if they have equal labels, take equal values, and
// wait for the same things. What a node waits for is the nearest barrier on
// each path back from it. So two reads of a variable are equal when no write,
// branch or feed comes before one and not the other:
//
//     a = read(v);  b = read(v);  assign(v) after a, b;  c = read(v) after that
//     a and b wait for {}, and c waits for {assign}.
//
// A sweep cuts the back edges of loops and takes the caller's word for which
// loops and loop variables are equal. value_classes.h checks that word.
#pragma once

#include "cc/analysis/node_facts.h"
#include "cc/analysis/port_sets.h"
#include "cc/signature/labels.h"

namespace tf_plugin {

// Equal numbers stand for "assumed equal".
struct LoopAssumptions {
  std::vector<int> frames;  // By FrameId.
  std::vector<int> heads;   // By index in Frames::heads().
};

class ValueNumbering {
 public:
  ValueNumbering(const GraphView& view, const std::vector<NodeFacts>& facts,
                 const LabelWriter& writer);

  void Sweep(const LoopAssumptions& assumptions);

  // The first member of the node's class.
  NodeId class_of(NodeId id) const { return numbers_[id].leader; }
  bool found_twins() const { return found_twins_; }

  // The class and slot of a tensor, looking through aliases.
  Port ValueOf(Port port) const;
  // Appends the values that a node takes, commutative ones in a fixed order.
  void AppendOperands(NodeId id, std::vector<uint64_t>& key) const;

  template <typename Visit>
  void ForEachAwaited(NodeId id, Visit visit) const {
    sets_.ForEach(numbers_[id].awaited, visit);
  }
  bool WaitAlike(NodeId a, NodeId b) const {
    return numbers_[a].awaited == numbers_[b].awaited;
  }

  // Equal numbers mean equal labels. Computed on first use.
  int LabelOf(NodeId id);
  uint64_t HashOfLabel(NodeId id);

  // Whether some class depends on which nodes are colocated.
  bool compares_colocation() const { return !order_by_depth_.empty(); }

 private:
  struct Number {
    NodeId leader = kNoNode;
    bool hides_awaited = false;  // Later nodes wait for it, not for its set.
    Port value;                  // Of an alias.
    PortSets::Set awaited = PortSets::kEmpty;
  };

  void FindAwaited(NodeId id);
  void BuildKey(NodeId id, const LoopAssumptions& assumptions);
  void AppendExactInputs(NodeId id);
  void AppendColocation(NodeId id);
  NodeId LeaderAmongLookAlikes(int key, NodeId id);

  const GraphView& view_;
  const std::vector<NodeFacts>& facts_;
  const LabelWriter& writer_;
  std::vector<NodeId> order_by_depth_;
  std::vector<Number> numbers_;
  PortSets sets_;
  bool found_twins_ = false;

  // Labels are slow to build, so they are left out of the key, and only nodes
  // with equal keys get one. A key's first node waits here until a second
  // comes.
  SequenceTable keys_;
  std::vector<NodeId> first_with_key_;
  absl::flat_hash_map<std::pair<int, int>, NodeId> by_key_and_label_;
  std::vector<uint64_t> key_;

  std::vector<int> label_of_;
  absl::flat_hash_map<std::string, int> labels_;
  std::vector<bool> label_may_merge_;
  std::vector<uint64_t> label_hashes_;
  std::string label_;
};

}  // namespace tf_plugin
