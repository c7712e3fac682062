#pragma once

#include "cc/report/report.h"

namespace tf_plugin {

// Equal functions that get the same resources, and repeated blocks in the graph
// and in one function of each kind.
absl::Status AddRepeatedCode(const GraphView& main, Library& library,
                             const Captures& captures, Report& report);

}  // namespace tf_plugin
