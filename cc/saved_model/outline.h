// Gives a block that repeats, within or across functions, one function.
//
//   a = tanh(x @ read(v)) + x             a = block(x, read(v))
//   b = tanh(a @ read(w)) + a      =>     b = block(a, read(w))
//
// Reads stay in the caller: see share_functions.h. TensorFlow inlines the calls
// before it optimizes, so it runs the graph that it ran before.
#pragma once

#include "cc/saved_model/job.h"

namespace tf_plugin {

// Takes only blocks whose calls save both bytes and nodes.
absl::Status Outline(Job& job);

}  // namespace tf_plugin
