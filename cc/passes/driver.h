// The one loop that runs passes, for live graphs, GraphDefs and files.
#pragma once

#include "cc/passes/options.h"
#include "cc/passes/table.h"

namespace tf_plugin {

// Afterwards the module's remarks hold all that was done, and what the last
// round skipped.
absl::Status RunPasses(Module& module, const Options& options,
                       const Progress& progress = {},
                       absl::Span<const Pass> passes = AllPasses());

}  // namespace tf_plugin
