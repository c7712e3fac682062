// Keeps one of each set of equal functions.
//
// Equal functions become one only if they get the same resources: TFLite's
// converter mixes up the weights of a function that is called with different
// ones, and any function can end up under a signature once the model is loaded
// and saved again. Outlining shares the rest of such bodies, by value.
//
// The object graph keeps captures and structures under a function's name. Where
// those differ, the name stays and its body becomes one call.
#pragma once

#include "cc/saved_model/stored_library.h"
#include "cc/signature/function_classes.h"

namespace tf_plugin {

// Leaves the functions that it replaces in the library, unreachable.
absl::Status ShareFunctions(Job& job, StoredLibrary& functions,
                            const FunctionClasses& classes);

}  // namespace tf_plugin
