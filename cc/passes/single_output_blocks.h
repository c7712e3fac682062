// Cuts a repeated block into parts that one call can stand for.
#pragma once

#include "cc/passes/outline_graph.h"
#include "cc/signature/block_growth.h"

namespace tf_plugin {

// A block from which only one floating-point tensor leaves, that of its last
// position. With a second, the call's gradient would pass zeros through an
// output that has none, which can give NaN, or zeros for None, or an error.
// One way out also means that no set of calls can form a cycle.
struct SingleOutputBlock {
  Block block;  // In order of execution.
  int output_slot = 0;
};

std::vector<SingleOutputBlock> CutIntoSingleOutputBlocks(
    const Block& block, const OutlineGraph& graph);

}  // namespace tf_plugin
