#pragma once

#include "cc/report/report.h"

namespace tf_plugin {

// Runs the optimizer on each entry, and gathers its remarks into findings.
// Constants and arithmetic on shapes are left out: Grappler folds those.
absl::Status AddDuplicateWork(const GraphDef& graph,
                              const std::vector<Entry>& entries,
                              Report& report);

}  // namespace tf_plugin
