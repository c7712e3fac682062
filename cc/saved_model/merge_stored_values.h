// Merges equal values in every function and in the main graph, so that a server
// with no plugin runs each once.
#pragma once

#include "cc/passes/pass.h"
#include "cc/saved_model/stored_library.h"

namespace tf_plugin {

// In the library's current definition of a function. The result is the
// library's replacement for it, until that is committed or reverted.
absl::Status MergeValuesInBody(FunctionId id, PassContext context);

absl::Status MergeValuesInMainGraph(Job& job, const PassContext& context);

// See guards.h.
absl::Status AddStoredGuards(Job& job);

}  // namespace tf_plugin
