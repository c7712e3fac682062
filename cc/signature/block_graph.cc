#include "cc/signature/block_graph.h"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "cc/signature/bytes.h"
#include "tsl/platform/hash.h"

namespace tf_plugin {
namespace {

bool MayBeInBlock(const Node& node) {
  switch (node.role()) {
    case Role::kArgument:
    case Role::kResult:
    case Role::kPlaceholder:
    case Role::kEnter:
    case Role::kExit:
    case Role::kNextIteration:
    case Role::kLoopCond:
      return false;
    default:
      return node.data_count > 0 ||
             node.op->verdict.never_merged == Reason::kNone;
  }
}

}  // namespace

uint64_t HashOfSet(absl::Span<const NodeId> nodes) {
  uint64_t hash = 0;
  for (const NodeId id : nodes) hash += Scramble(id);
  return hash;
}

BlockGraph::BlockGraph(
    const GraphView& view,
    absl::FunctionRef<bool(NodeId, std::string&)> append_label)
    : view_(view),
      labels_(view.size(), -1),
      hashes_(view.size()),
      depths_(view.size()),
      use_ends_(view.size() + 1) {
  absl::flat_hash_map<std::string, int> numbers;
  std::string label;
  for (const NodeId id : view.order()) {
    const Node& node = view.node(id);
    for (const Port input : view.inputs(id)) {
      ++use_ends_[input.node + 1];
      if (!view.IsBackEdge(input, id))
        depths_[id] = std::max(depths_[id], depths_[input.node] + 1);
    }
    label.clear();
    if (!MayBeInBlock(node) || !append_label(id, label)) continue;
    AppendNumber(node.data_count, label);
    AppendNumber(node.control_count, label);
    labels_[id] = numbers.try_emplace(label, static_cast<int>(numbers.size()))
                      .first->second;
    // A frozen model's weights differ from copy to copy, like any other input.
    if (node.data_count > 0) hashes_[id] = tsl::Hash64(label);
  }
  std::partial_sum(use_ends_.begin(), use_ends_.end(), use_ends_.begin());
  uses_.resize(use_ends_.back());
  std::vector<size_t> next = use_ends_;
  for (NodeId id = 0; id < size(); ++id) {
    int index = 0;
    for (const Port input : view.inputs(id)) {
      const int port = input.is_control() ? kControlSlot : index++;
      const uint64_t kind = Scramble(Scramble(hashes_[id] + port) + input.slot);
      uses_[next[input.node]++] = {kind, id, input.slot, port};
    }
  }
  for (NodeId id = 0; id < size(); ++id) {
    std::sort(uses_.data() + use_ends_[id], uses_.data() + use_ends_[id + 1],
              [](const Use& a, const Use& b) { return a.kind < b.kind; });
  }
}

std::vector<uint64_t> BlockGraph::Widen(const std::vector<uint64_t>& colors,
                                        bool with_uses) const {
  std::vector<uint64_t> wider(size());
  for (NodeId id = 0; id < size(); ++id) {
    if (hashes_[id] == 0) continue;
    uint64_t color = colors[id];
    for (const Port input : view_.data_inputs(id))
      color = Scramble(color) + colors[input.node];
    for (const Use& use : with_uses ? uses(id) : absl::Span<const Use>()) {
      if (use.port != kControlSlot)
        color += Scramble(use.kind + colors[use.consumer]);
    }
    wider[id] = Scramble(color);
  }
  return wider;
}

std::vector<std::vector<NodeId>> BlockGraph::Seeds() const {
  constexpr int kFarthestBack = 8;
  constexpr int kFarthestAround = 3;
  std::vector<std::vector<NodeId>> seeds;
  absl::flat_hash_set<uint64_t> known;
  std::vector<std::tuple<uint64_t, int, NodeId>> sorted;
  for (const bool with_uses : {false, true}) {
    std::vector<uint64_t> colors = hashes_;
    for (int radius = 0;
         radius <= (with_uses ? kFarthestAround : kFarthestBack); ++radius) {
      if (radius > 0) colors = Widen(colors, with_uses);
      sorted.clear();
      for (NodeId id = 0; id < size(); ++id) {
        if (hashes_[id] != 0) sorted.emplace_back(colors[id], depths_[id], id);
      }
      std::sort(sorted.begin(), sorted.end());
      for (size_t first = 0, last = 0; first < sorted.size(); first = last) {
        std::vector<NodeId> nodes;
        for (; last < sorted.size() &&
               std::get<0>(sorted[last]) == std::get<0>(sorted[first]);
             ++last) {
          nodes.push_back(std::get<2>(sorted[last]));
        }
        if (nodes.size() > 1 && known.insert(HashOfSet(nodes)).second)
          seeds.push_back(std::move(nodes));
      }
    }
  }
  return seeds;
}

}  // namespace tf_plugin
