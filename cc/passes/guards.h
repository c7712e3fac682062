// Keeps merges from leading TensorFlow into faults of its own.
//
// Stock Grappler turns `s:1 + s:1` into `2 * s:1`, and ties the 2 to port 0 of
// the Switch s, so that the branch gives no result. Any merge can lead there, a
// round or two later, once Grappler has regrouped sums and merged Switches. So
// where two values that enter a branch or a loop body may meet in a sum, they
// pass through a guard: an Identity that Grappler may not remove or merge.
//
//   Switch(a):1 + Switch(a):1   =>   guard(Switch(a):1) + guard(Switch(a):1)
//   If(p, a, b), adding them    =>   If(p, a, guard(b))
//
// Grappler also turns `(a - b) * (a - b)` into a SquaredDifference, which takes
// no integers but int32 and int64, so a product of other integers gets a guard.
//
// And Python's gradient of an If or a Case tells its arguments apart by the
// tensors passed, so a tensor that is passed again gets a guard too.
#pragma once

#include "cc/graph/edits.h"
#include "cc/graph/library.h"
#include "cc/signature/value_classes.h"

namespace tf_plugin {

absl::StatusOr<Edits> AddGuards(const GraphView& view, Library& library);

// Whether AddGuards could find anything to do at this node.
bool MayNeedGuard(const Node& node);

// A gradient that is built later gets no guards. The gradient of a sum is that
// of each term, so merged terms would add it to itself. Gives the twins that
// are terms of one lowered branch's result, or with `in_branch`, of the view's.
std::vector<NodeId> TwinTermsOfBranches(const GraphView& view,
                                        const ValueClasses& classes,
                                        bool in_branch);

}  // namespace tf_plugin
