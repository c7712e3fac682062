#include "cc/saved_model/cones.h"

#include <algorithm>
#include <numeric>

#include "cc/saved_model/calls.h"

namespace tf_plugin {
namespace {

constexpr int kNoCone = -1;

}  // namespace

std::vector<Cone> CutIntoCones(const Block& block, const OutlineGraph& graph) {
  absl::flat_hash_map<NodeId, int> places;
  for (int place = 0; place < static_cast<int>(block.nodes.size()); ++place)
    places[block.nodes[place]] = place;
  std::vector<int> positions(block.size());
  std::iota(positions.begin(), positions.end(), 0);
  std::stable_sort(positions.begin(), positions.end(), [&](int a, int b) {
    return graph.blocks().depth(block.at(a)[0]) <
           graph.blocks().depth(block.at(b)[0]);
  });

  // From the end: a position joins the cone that holds all its consumers.
  std::vector<Cone> cones;
  std::vector<int> cone_of(block.size(), kNoCone);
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
        consumers.insert(inside ? cone_of[place->second / block.copies]
                                : kNoCone);
        slots.insert(use.slot);
      }
    }
    const NodeId lead = block.at(*position)[0];
    if (consumers.size() == 1 && !consumers.contains(kNoCone)) {
      cone_of[*position] = *consumers.begin();
    } else if (slots.size() == 1 && !graph.IsPrivateConstant(lead) &&
               IsDifferentiable(graph.TensorAt({lead, *slots.begin()}).type)) {
      cone_of[*position] = static_cast<int>(cones.size());
      cones.push_back({{block.copies, {}}, *slots.begin()});
    }
  }
  for (const int position : positions) {
    if (cone_of[position] == kNoCone) continue;
    std::vector<NodeId>& nodes = cones[cone_of[position]].block.nodes;
    nodes.insert(nodes.end(), block.at(position).begin(),
                 block.at(position).end());
  }
  return cones;
}

}  // namespace tf_plugin
