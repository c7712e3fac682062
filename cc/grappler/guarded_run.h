// What all adapters share: the options in force, timing, recording and logging,
// and the promise that no failure reaches TensorFlow.
#pragma once

#include "absl/functional/function_ref.h"
#include "cc/grappler/plugin.h"

namespace tf_plugin {

// Null while the plugin is disabled.
std::shared_ptr<const Options> OptionsInForce();
void SetOptionsInForce(std::shared_ptr<const Options> options);

// Gives the graph as it is at that moment. Called only when recording.
using Snapshot = absl::FunctionRef<GraphDef()>;

// `optimize` and this give whether the graph changed. A failure gives one
// warning and false.
bool RunGuarded(std::string_view adapter, std::string_view graph_name,
                const Options& options,
                absl::FunctionRef<absl::StatusOr<bool>(Statistics&)> optimize,
                Snapshot before, Snapshot after);

void LogChange(std::string_view graph_name, const Statistics& statistics);
void Warn(std::string_view message);

}  // namespace tf_plugin
