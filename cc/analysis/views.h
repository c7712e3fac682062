// Ops whose kernels copy nothing, for the shapes that they have.
#pragma once

#include "cc/analysis/shapes.h"

namespace tf_plugin {

// Whether it hands on its first input's buffer, or a run of aligned rows in it:
// `stack([w])`, `w[None]` and `w[1:]`. It is for costs, and proves nothing.
bool IsView(NodeId id, const Shapes& shapes);

}  // namespace tf_plugin
