#pragma once

#include "cc/report/report.h"

namespace tf_plugin {

// Across the graph and all its functions.
void AddRepeatedConstants(const GraphDef& graph, Report& report);

}  // namespace tf_plugin
