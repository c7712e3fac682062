#pragma once

#include "cc/saved_model/references.h"

namespace tf_plugin {

// Inlining makes ops share their functions. This copies those that gradients
// rewrite (see FunctionUses) for each op but the first.
absl::Status GiveEachOpItsOwnBranches(MetaGraphDef& model);

}  // namespace tf_plugin
