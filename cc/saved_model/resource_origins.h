// Which variable or table each resource argument of each function is.
#pragma once

#include "cc/saved_model/stored_library.h"

namespace tf_plugin {

// For each function, a number for each of its resource arguments. Two arguments
// have one number only if they get the same resource on every call.
absl::StatusOr<std::vector<std::vector<int>>> ResourceOrigins(
    const MetaGraphDef& model, StoredLibrary& functions);

}  // namespace tf_plugin
