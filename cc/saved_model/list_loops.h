// TFLite's converter needs the shapes of a loop's tensor lists, and infers them
// only in a function that one place runs. Stacked recurrent layers that shared
// their loop would no longer convert.
#pragma once

#include "cc/saved_model/stored_library.h"

namespace tf_plugin {

// By function: whether the main graph reaches it, and it or a variant of it
// runs a loop or branch over a tensor list, or is the body of one.
absl::StatusOr<std::vector<bool>> ServedListLoops(const GraphDef& graph,
                                                  StoredLibrary& functions);

}  // namespace tf_plugin
