// Loops merge whole or not at all. A guest merges into a host when every node
// of the guest has a twin in the host, which may compute more besides.
#pragma once

#include "cc/signature/value_numbering.h"

namespace tf_plugin {

struct LoopChoice {
  FrameId host;  // The frame itself if it stays.
  // If it stays although another loop runs equally often: that loop, and why.
  FrameId look_alike = kRootFrame;
  Reason refusal = Reason::kNone;
};

// Chooses within each set of frames that `groups` numbers alike. Larger loops
// become hosts first, then by structure, then the first in the graph.
std::vector<LoopChoice> ChooseHosts(const GraphView& view,
                                    const std::vector<NodeFacts>& facts,
                                    ValueNumbering& numbering,
                                    const std::vector<int>& groups);

}  // namespace tf_plugin
