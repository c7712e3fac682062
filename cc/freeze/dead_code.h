// Removes what no result and no effect needs. TensorFlow makes every read a
// control output, so a control edge alone does not keep a node.
#pragma once

#include "cc/freeze/serving_model.h"

namespace tf_plugin {

// By node: whether it is or follows an effect, a check, a branch or a loop.
// What takes its place must wait for it.
std::vector<bool> FindAfterEffects(const GraphView& view,
                                   const Effects& effects,
                                   const ServingModel& model);

absl::Status RemoveDeadCode(ServingModel& model);

}  // namespace tf_plugin
