#include "cc/passes/single_output_blocks.h"

#include <algorithm>
#include <numeric>

namespace tf_plugin {
namespace {

constexpr int kNoPart = -1;

}  // namespace

std::vector<SingleOutputBlock> CutIntoSingleOutputBlocks(
    const Block& block, const OutlineGraph& graph) {
  absl::flat_hash_map<NodeId, int> places;
  for (int place = 0; place < static_cast<int>(block.nodes.size()); ++place)
    places[block.nodes[place]] = place;
  std::vector<int> positions(block.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::stable_sort(positions.begin(), positions.end(), [&](int a, int b) {
    return graph.blocks().depth(block.at(a)[0]) <
           graph.blocks().depth(block.at(b)[0]);
  });

  // From the end: a position joins the part that holds all its consumers.
  std::vector<SingleOutputBlock> parts;
  std::vector<int> part_of(block.size(), kNoPart);
  for (auto position = positions.rbegin(); position != positions.rend();
       ++position) {
    absl::flat_hash_set<int> consumers;
    absl::flat_hash_set<int> slots;
    for (int copy = 0; copy < block.copies; ++copy) {
      for (const BlockGraph::Use& use :
           graph.blocks().uses(block.at(*position)[copy])) {
        const auto place = places.find(use.consumer);
        const bool inside =
            place != places.end() && place->second % block.copies == copy;
        consumers.insert(inside ? part_of[place->second / block.copies]
                                : kNoPart);
        slots.insert(use.slot);
      }
    }
    const NodeId lead = block.at(*position)[0];
    if (consumers.size() == 1 && !consumers.contains(kNoPart)) {
      part_of[*position] = *consumers.begin();
    } else if (slots.size() == 1 && !graph.IsPrivateConstant(lead) &&
               IsDifferentiable(graph.TensorAt({lead, *slots.begin()}).type)) {
      part_of[*position] = static_cast<int>(parts.size());
      parts.push_back({{block.copies, {}}, *slots.begin()});
    }
  }
  for (const int position : positions) {
    if (part_of[position] == kNoPart) continue;
    std::vector<NodeId>& nodes = parts[part_of[position]].block.nodes;
    nodes.insert(nodes.end(), block.at(position).begin(),
                 block.at(position).end());
  }
  return parts;
}

}  // namespace tf_plugin
