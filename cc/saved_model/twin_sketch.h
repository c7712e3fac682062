// Tells whether inlining could bring two equal heavy ops together, without the
// memory that inlining takes. It hashes only ops and edges, so it merely rules
// twins out.
#pragma once

#include "cc/graph/library.h"

namespace tf_plugin {

struct SketchRules {
  // The function to put in a node's place, or kNoFunction.
  absl::FunctionRef<FunctionId(const NodeDef&)> inlined_callee;
  absl::FunctionRef<bool(const NodeDef&)> is_heavy;
};

absl::StatusOr<bool> MayHaveHeavyTwins(FunctionId id, Library& library,
                                       const SketchRules& rules);

}  // namespace tf_plugin
