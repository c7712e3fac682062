// A graph as the search for repeated blocks sees it.
#pragma once

#include "absl/functional/function_ref.h"
#include "cc/signature/labels.h"

namespace tf_plugin {

// The same for any order of the nodes.
uint64_t HashOfSet(absl::Span<const NodeId> nodes);

class BlockGraph {
 public:
  // An edge, from its producer's side.
  struct Use {
    uint64_t kind;  // Of its two ports and the consumer's label.
    NodeId consumer;
    int slot;
    int port;
  };

  // `append_label` returns false for a node that no block may hold.
  BlockGraph(const GraphView& view,
             absl::FunctionRef<bool(NodeId, std::string&)> append_label);

  const GraphView& view() const { return view_; }
  int size() const { return view_.size(); }

  // Equal for nodes that can be each other's copy; -1 for those that are never
  // part of a block: inputs, results, resources and the frames of loops.
  int label(NodeId id) const { return labels_[id]; }
  int depth(NodeId id) const { return depths_[id]; }

  // Sorted by kind, which does not depend on names or node order.
  absl::Span<const Use> uses(NodeId id) const {
    return {uses_.data() + use_ends_[id], use_ends_[id + 1] - use_ends_[id]};
  }

  // Sets of two or more nodes that look alike, along with their surroundings up
  // to some distance. Sorted in a way that does not depend on names.
  std::vector<std::vector<NodeId>> Seeds() const;

 private:
  std::vector<uint64_t> Widen(const std::vector<uint64_t>& colors,
                              bool with_uses) const;

  const GraphView& view_;
  std::vector<int> labels_;
  std::vector<uint64_t> hashes_;
  std::vector<int> depths_;
  std::vector<Use> uses_;
  std::vector<size_t> use_ends_;
};

}  // namespace tf_plugin
