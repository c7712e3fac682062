// Which nodes may turn out to be one of their inputs. A Reshape hands on its
// input's buffer, and stock Grappler drops the `* 1` of `x * 1`.
#pragma once

#include "cc/graph/view.h"

namespace tf_plugin {

// Whether only the shape of its input counts, so that it may become a constant.
bool IgnoresValues(const Node& node);

class Forwarding {
 public:
  explicit Forwarding(const GraphView& view);

  bool MayForward(NodeId id) const { return may_forward_[id]; }

 private:
  std::vector<bool> may_forward_;
};

}  // namespace tf_plugin
