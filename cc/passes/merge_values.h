#pragma once

#include "cc/module/module.h"

namespace tf_plugin {

// The value merges of one body, to a fixpoint.
absl::Status MergeValuesIn(BodyId body, Module& module);

}  // namespace tf_plugin
