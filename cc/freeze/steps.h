// The steps of freezing. Each is in the file of its name; freeze.cc has their
// order.
#pragma once

#include "cc/freeze/serving_model.h"

namespace tf_plugin {

// Leaves a main graph with its signatures and assets, kRestoreOp and kInitOp.
// Those two run no calls, and placeholders stand for the checkpoint's tensors.
// `key_prefix` goes in front of the keys of those.
absl::Status InlineLoaders(MetaGraphDef& model, const std::string& checkpoint,
                           std::string_view key_prefix, Freezing& freezing);

// Restores the variables that only the source's object graph would.
absl::Status RestoreCaptured(const tensorflow::SavedObjectGraph& objects,
                             const std::string& checkpoint,
                             std::string_view key_prefix, ServingModel& model);

// Makes resource variables of the TF1 variables that only a restore writes.
absl::Status ConvertRefVariables(ServingModel& model);

// Has each body make the handles that it uses, in place of taking them as
// arguments, so that any use of a resource shows which one it is. Constants
// move into callees likewise.
absl::Status SinkHandles(ServingModel& model);
// Makes arguments of the handles again, one for each resource that is used.
absl::Status LiftHandles(ServingModel& model);

// Moves from each variable's restore to the variable which weight it holds.
absl::Status ExtractWeights(ServingModel& model);
// Ties final variables with equal weights, and tables that are filled alike.
absl::Status TieWeights(ServingModel& model);
// Stops loading what nothing reads, and removes all that nothing needs.
absl::Status DropUnread(ServingModel& model);
absl::Status Precompute(ServingModel& model);
absl::Status FoldScales(ServingModel& model);

// Writes the saver, and the collections from which Python makes its variables.
absl::Status AddSaver(ServingModel& model);

}  // namespace tf_plugin
