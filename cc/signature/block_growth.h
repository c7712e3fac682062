// Grows the copies of a block in step, from one look-alike node in each.
//
// A step follows one edge in every copy at once. It holds if it leads to free
// nodes with one label, tied to their own copies by the same edges. So the
// copies stay identical, and never overlap. In a chain of layers they meet at
// the seams, which the first copy's start and the last copy's end put in the
// right place.
#pragma once

#include "cc/signature/block_graph.h"

namespace tf_plugin {

struct Block {
  int copies = 0;
  std::vector<NodeId> nodes;  // Each position's nodes, one for each copy.

  int size() const {
    return copies == 0 ? 0 : static_cast<int>(nodes.size()) / copies;
  }
  absl::Span<const NodeId> at(int position) const {
    return absl::MakeConstSpan(nodes).subspan(
        static_cast<size_t>(position) * copies, copies);
  }
  std::vector<NodeId> Copy(int index) const;
  // The nodes gone once each copy is a call of one function.
  int Saving() const { return (copies - 1) * size() - copies; }
};

class BlockGrower {
 public:
  explicit BlockGrower(const BlockGraph& graph)
      : graph_(graph), taken_(graph.size()), places_(graph.size(), -1) {}

  Block Grow(absl::Span<const NodeId> seeds);

  // Drops positions until no path leaves a copy and comes back into it.
  Block MakeConvex(const Block& block);

  // Puts nodes out of the reach of later growth.
  void Take(const Block& block);
  bool IsTaken(NodeId id) const { return taken_[id]; }

  // The nodes and edges looked at so far.
  int64_t steps() const { return steps_; }

 private:
  bool TryAdd(absl::Span<const NodeId> nodes, Block& block);
  void ListTies(NodeId id, int copy, int copies, std::vector<uint64_t>& ties);
  bool FollowUse(const Block& block, int position, uint64_t kind);
  void FindDetours(const Block& block, int copy, std::vector<bool>& after,
                   std::vector<bool>& before);

  const BlockGraph& graph_;
  std::vector<bool> taken_;
  std::vector<int> places_;  // An index into the nodes of the current block.
  std::vector<NodeId> step_;
  std::vector<uint64_t> first_ties_;
  std::vector<uint64_t> ties_;
  int64_t steps_ = 0;
};

}  // namespace tf_plugin
