// Python's gradient of an If, Case or While adds outputs to its functions, and
// registers the results under their names plus a suffix. What it adds depends
// on the op, so two ops that share a function collide.
#pragma once

#include "cc/saved_model/references.h"

namespace tf_plugin {

// Whether a gradient can pass through an op that runs this branch or loop body.
bool IsRewrittenByGradients(const FunctionDef& branch);

// Copies such functions for each op but the first. Inlining makes ops share
// them.
absl::Status GiveEachOpItsOwnBranches(MetaGraphDef& model);

}  // namespace tf_plugin
