#pragma once

#include "cc/graph/base.h"

namespace tf_plugin {

// The part of `graph` that `outputs` need, with calls inlined by TensorFlow's
// own rules: what the optimizer would be given at run time. Fails on unknown
// ops.
absl::StatusOr<GraphDef> InlineCalls(const GraphDef& graph,
                                     const std::vector<std::string>& outputs);

}  // namespace tf_plugin
