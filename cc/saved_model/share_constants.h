// Stores each large constant once.
//
// Copies in functions become calls of a function that returns the constant.
// TensorFlow inlines those, and so folds and fuses as it did before. Passing
// the constant as a captured argument would hide its value from Grappler, and
// would make Python differentiate with respect to it.
#pragma once

#include "cc/saved_model/job.h"

namespace tf_plugin {

absl::Status ShareConstants(Job& job);

}  // namespace tf_plugin
