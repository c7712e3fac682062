// Runs the passes over a graph and the functions that it reaches. The result is
// deterministic, and a second run changes nothing.
#pragma once

#include <optional>

#include "cc/graph/graph_def_source.h"
#include "cc/passes/pass.h"

namespace tf_plugin {

enum class Stage : uint8_t {
  // The user keeps the graph, and may differentiate it or call any function.
  kStored,
  // TensorFlow is about to run it.
  kRunning,
};

// Gives nothing if there is nothing to change. A malformed graph is an
// InvalidArgument error that names the node.
absl::StatusOr<std::optional<GraphDef>> OptimizeGraphDef(
    const GraphDef& graph, const Interface& interface, Stage stage,
    const Options& options, Statistics& statistics);

// The value merges alone, in one graph or body.
absl::Status MergeAllValues(GraphSource& source, const PassContext& context);

// Call it once any value in the model has merged. See guards.h.
absl::Status AddAllGuards(GraphSource& source, Library& library);

// For a graph that is about to run. Its functions are at most marked.
// Every set of edits is checked before it is applied. Returns whether any was.
absl::StatusOr<bool> OptimizeInPlace(GraphSource& source, Library& library,
                                     const Options& options,
                                     Statistics& statistics);

}  // namespace tf_plugin
