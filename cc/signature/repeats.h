// Finds large, convex, non-overlapping repeats in one graph, from structure
// alone.
#pragma once

#include "cc/signature/block_growth.h"

namespace tf_plugin {

struct Repeats {
  // The copies of each block have equal signatures. They are in order of depth.
  std::vector<Block> blocks;
  // False if the search stopped at its limit, with smaller blocks unreported.
  bool complete = true;
};

absl::StatusOr<Repeats> FindRepeatedBlocks(const BlockGraph& graph,
                                           size_t most_blocks);

// The few largest, with any node allowed in a block.
absl::StatusOr<Repeats> FindRepeatedBlocks(const GraphView& view,
                                           const LabelWriter& writer);

}  // namespace tf_plugin
