#pragma once

#include "cc/analysis/value_classes.h"

namespace tf_plugin {

// A gradient that is built later gets no guards (see guard.cc). The gradient of
// a sum is that of each term, so merged terms would add it to itself. Gives the
// twins that are terms of one lowered branch's result, or with `in_branch`, of
// the view's.
std::vector<NodeId> TwinTermsOfBranches(const GraphView& view,
                                        const ValueClasses& classes,
                                        bool in_branch);

}  // namespace tf_plugin
