#include "cc/signature/block_growth.h"

#include <algorithm>

#include "cc/signature/bytes.h"

namespace tf_plugin {
namespace {

// Visits what `start` leads to. `expand(id, push)` pushes a node's neighbours.
template <typename Expand>
absl::flat_hash_set<NodeId> Reach(std::vector<NodeId> start, Expand expand) {
  absl::flat_hash_set<NodeId> seen(start.begin(), start.end());
  while (!start.empty()) {
    const NodeId id = start.back();
    start.pop_back();
    expand(id, [&](NodeId next) {
      if (seen.insert(next).second) start.push_back(next);
    });
  }
  return seen;
}

}  // namespace

std::vector<NodeId> Block::Copy(int index) const {
  std::vector<NodeId> copy(size());
  for (int position = 0; position < size(); ++position)
    copy[position] = at(position)[index];
  return copy;
}

void BlockGrower::Take(const Block& block) {
  for (const NodeId id : block.nodes) taken_[id] = true;
}

Block BlockGrower::Grow(absl::Span<const NodeId> seeds) {
  Block block{static_cast<int>(seeds.size()), {}};
  if (block.copies < 2 || !TryAdd(seeds, block)) return {};
  for (int position = 0; position < block.size(); ++position) {
    const NodeId lead = block.at(position)[0];
    for (const BlockGraph::Use& use : graph_.uses(lead)) {
      if (use.port != kControlSlot && places_[use.consumer] < 0 &&
          FollowUse(block, position, use.kind)) {
        TryAdd(step_, block);
      }
    }
    for (int port = 0; port < graph_.view().node(lead).data_count; ++port) {
      if (places_[graph_.view().inputs(lead)[port].node] >= 0) continue;
      step_.clear();
      for (const NodeId id : block.at(position))
        step_.push_back(graph_.view().inputs(id)[port].node);
      TryAdd(step_, block);
    }
  }
  for (const NodeId id : block.nodes) places_[id] = -1;
  return block;
}

// If a node has several consumers of one kind, we cannot tell yet which goes
// with which in the other copies. Growth skips them here, and may reach each
// later as the input of a node that is told apart.
bool BlockGrower::FollowUse(const Block& block, int position, uint64_t kind) {
  step_.clear();
  for (const NodeId id : block.at(position)) {
    ++steps_;
    const auto uses = graph_.uses(id);
    const auto [first, last] = std::equal_range(
        uses.begin(), uses.end(), BlockGraph::Use{kind, kNoNode, 0, 0},
        [](const auto& a, const auto& b) { return a.kind < b.kind; });
    if (last - first != 1) return false;
    step_.push_back(first->consumer);
  }
  return true;
}

bool BlockGrower::TryAdd(absl::Span<const NodeId> nodes, Block& block) {
  const size_t before = block.nodes.size();
  bool fits = graph_.label(nodes[0]) >= 0;
  for (int copy = 0; fits && copy < block.copies; ++copy) {
    const NodeId id = nodes[copy];
    fits = !taken_[id] && places_[id] < 0 &&
           graph_.label(id) == graph_.label(nodes[0]);
    if (!fits) break;
    ListTies(id, copy, block.copies, copy == 0 ? first_ties_ : ties_);
    fits = copy == 0 || ties_ == first_ties_;
    places_[id] = static_cast<int>(block.nodes.size());
    block.nodes.push_back(id);
  }
  for (; !fits && block.nodes.size() > before; block.nodes.pop_back()) {
    places_[block.nodes.back()] = -1;
  }
  return fits;
}

// The edges between a node and its own copy. Hashes do here, since the copies
// are compared exactly in the end.
void BlockGrower::ListTies(NodeId id, int copy, int copies,
                           std::vector<uint64_t>& ties) {
  ties.clear();
  const auto add = [&](NodeId other, int slot, int port, int direction) {
    ++steps_;
    const int place = places_[other];
    if (place < 0 || place % copies != copy) return;
    ties.push_back(Scramble(
        Scramble(Scramble(place / copies * 2 + direction) + slot) + port));
  };
  int port = 0;
  for (const Port input : graph_.view().inputs(id)) {
    add(input.node, input.slot, input.is_control() ? kControlSlot : port++, 0);
  }
  for (const auto& use : graph_.uses(id))
    add(use.consumer, use.slot, use.port, 1);
  std::sort(ties.begin(), ties.end());
}

// Marks the positions that come after a detour through outside nodes, and those
// that come before one.
void BlockGrower::FindDetours(const Block& block, int copy,
                              std::vector<bool>& after,
                              std::vector<bool>& before) {
  const std::vector<NodeId> nodes = block.Copy(copy);
  int deepest = 0;
  for (const NodeId id : nodes) deepest = std::max(deepest, graph_.depth(id));
  const auto inside = [&](NodeId id) {
    return places_[id] >= 0 && places_[id] % block.copies == copy;
  };
  const auto downwards = [&](NodeId id, auto push) {
    for (const auto& use : graph_.uses(id)) {
      ++steps_;
      const int depth = graph_.depth(use.consumer);
      if (depth > graph_.depth(id) && depth <= deepest) push(use.consumer);
    }
  };
  const absl::flat_hash_set<NodeId> below = Reach(nodes, downwards);
  std::vector<NodeId> outside;
  std::copy_if(below.begin(), below.end(), std::back_inserter(outside),
               [&](NodeId id) { return !inside(id); });
  std::vector<NodeId> reentered;
  for (const NodeId id : Reach(outside, downwards)) {
    if (!inside(id)) continue;
    after[places_[id] / block.copies] = true;
    reentered.push_back(id);
  }
  const auto upwards = [&](NodeId id, auto push) {
    for (const Port input : graph_.view().inputs(id)) {
      if (below.contains(input.node) &&
          graph_.depth(input.node) < graph_.depth(id))
        push(input.node);
    }
  };
  std::vector<NodeId> detours;
  for (const NodeId id : Reach(reentered, upwards)) {
    if (!inside(id)) detours.push_back(id);
  }
  for (const NodeId id : Reach(detours, upwards)) {
    if (inside(id)) before[places_[id] / block.copies] = true;
  }
}

Block BlockGrower::MakeConvex(const Block& block) {
  for (size_t i = 0; i < block.nodes.size(); ++i)
    places_[block.nodes[i]] = static_cast<int>(i);
  std::vector<bool> after(block.size());
  std::vector<bool> before(block.size());
  for (int copy = 0; copy < block.copies; ++copy)
    FindDetours(block, copy, after, before);
  for (const NodeId id : block.nodes) places_[id] = -1;

  // Without either side, no detour is left. The smaller goes.
  const auto count = [](const std::vector<bool>& marks) {
    return std::count(marks.begin(), marks.end(), true);
  };
  const std::vector<bool>& dropped =
      count(after) <= count(before) ? after : before;
  Block convex{block.copies, {}};
  for (int position = 0; position < block.size(); ++position) {
    if (dropped[position]) continue;
    convex.nodes.insert(convex.nodes.end(), block.at(position).begin(),
                        block.at(position).end());
  }
  return convex;
}

}  // namespace tf_plugin
