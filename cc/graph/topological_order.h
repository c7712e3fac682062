#pragma once

#include "cc/graph/view.h"

namespace tf_plugin {

// Orders the nodes of `view` after the inputs that `inputs_of` gives them, back
// edges aside. A graph that is in order already keeps that order. A cycle is an
// error.
template <typename InputsOf>
absl::StatusOr<std::vector<NodeId>> TopologicalOrder(const GraphView& view,
                                                     InputsOf inputs_of) {
  enum State : uint8_t { kUnseen, kOpen, kDone };
  std::vector<State> state(view.size(), kUnseen);
  std::vector<NodeId> order;
  order.reserve(view.size());
  // An explicit stack: a chain can be millions of nodes long.
  std::vector<std::pair<NodeId, absl::Span<const Port>>> stack;
  for (NodeId root = 0; root < view.size(); ++root) {
    if (state[root] != kUnseen) continue;
    state[root] = kOpen;
    stack.emplace_back(root, inputs_of(root));
    while (!stack.empty()) {
      auto& [id, pending] = stack.back();
      if (pending.empty()) {
        state[id] = kDone;
        order.push_back(id);
        stack.pop_back();
        continue;
      }
      const Port input = pending.front();
      pending.remove_prefix(1);
      if (state[input.node] == kDone || view.IsBackEdge(input, id)) continue;
      if (state[input.node] == kOpen) {
        return Invalid("node '", view.node(input.node).name(),
                       "' is on a cycle that is not a loop");
      }
      state[input.node] = kOpen;
      stack.emplace_back(input.node, inputs_of(input.node));
    }
  }
  return order;
}

}  // namespace tf_plugin
