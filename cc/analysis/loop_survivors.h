// Loops merge whole or not at all. One merges into another when each of its
// nodes has a twin there. The survivor may compute more besides.
#pragma once

#include "cc/analysis/value_numbering.h"

namespace tf_plugin {

struct LoopChoice {
  FrameId survivor;  // The frame itself if it stays.
  // If it stays although another loop runs equally often: that loop, and why.
  FrameId look_alike = kRootFrame;
  Reason refusal = Reason::kNone;
};

// Chooses within each set of frames that `groups` numbers alike. Larger loops
// become survivors first, then by structure, then the first in the graph.
std::vector<LoopChoice> ChooseSurvivingLoops(
    const GraphView& view, const std::vector<NodeFacts>& facts,
    ValueNumbering& numbering, const std::vector<int>& groups);

}  // namespace tf_plugin
