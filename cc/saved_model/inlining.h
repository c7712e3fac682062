// Replaces calls in a function by their callees' bodies.
#pragma once

#include "absl/functional/function_ref.h"
#include "cc/graph/base.h"

namespace tf_plugin {

struct Inlined {
  static constexpr int kHost = -1;

  // One call that was replaced. Its path names it, whichever others were.
  struct Call {
    std::string path;
    int parent;
  };

  FunctionDef function;
  std::vector<Call> calls;
  std::vector<int> call_of_node;  // The call that brought each node, or kHost.
};

// Gives the function to put in a node's place, or null.
using ChooseCallee = absl::FunctionRef<const FunctionDef*(
    const NodeDef& node, const std::string& path)>;

// Reaches the calls inside callees too. As in TensorFlow's own inliner, a body
// starts after its call's control inputs, and a control edge from the call
// waits for the body's control outputs.
absl::StatusOr<Inlined> Inline(const FunctionDef& host, ChooseCallee choose);

}  // namespace tf_plugin
