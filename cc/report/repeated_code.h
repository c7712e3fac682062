#pragma once

#include "cc/graph/library.h"
#include "cc/graph/view.h"
#include "cc/report/report.h"

namespace tf_plugin {

// Equal functions, and repeated blocks in the graph and in one function of each
// kind.
absl::Status AddRepeatedCode(const GraphView& main, Library& library,
                             Report& report);

}  // namespace tf_plugin
