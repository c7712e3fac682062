// Rewrites a stored model with stock ops only, and keeps its whole interface.
// The result is deterministic and never larger, and a second run changes
// nothing.
#pragma once

#include <functional>

#include "cc/saved_model/job.h"

namespace tf_plugin {

struct RewriteRequest {
  Options options;
  // Nodes of the main graph to keep, besides those that the model names.
  Interface interface;
  bool signatures_only = false;
  std::function<void(std::string_view)>
      progress;  // Told of each step as it starts.
};

struct RewriteReport {
  Changes changes;
  std::vector<std::string> notes;  // What was left alone, and why.
};

// After an error the model is not to be used. A malformed graph is an
// InvalidArgument error that names the node.
absl::StatusOr<RewriteReport> RewriteMetaGraph(MetaGraphDef& model,
                                               const RewriteRequest& request);

}  // namespace tf_plugin
