// What a model does with each of its resources, once the handles have sunk.
// This is the one meaning of "final".
#pragma once

#include "cc/freeze/serving_model.h"

namespace tf_plugin {

struct ResourceUse {
  // Nodes of the main graph that fill it, and that only loaders run.
  std::vector<NodeId> fills;
  // Why it may change in any other way.
  Reason why_not_final = Reason::kNone;
  bool is_read = false;
  bool is_read_by_loader = false;
  // All its reads are ReadVariableOps that take the handle as it is.
  bool is_only_read_whole = true;
};

// By resource.
absl::StatusOr<std::vector<ResourceUse>> FindResourceUses(ServingModel& model);

// The weight that a variable always holds, or kNoWeight.
WeightId FinalWeightOf(const Resource& resource, const ResourceUse& use);

}  // namespace tf_plugin
