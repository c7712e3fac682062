// How large a graph's tensors are, and so which of its nodes take time. The
// shapes are those on record, or what the ops' own shape functions make of
// those.
#pragma once

#include "cc/analysis/cost.h"
#include "cc/graph/calls.h"
#include "cc/graph/view.h"

namespace tf_plugin {

class Sizes {
 public:
  // `function` is the one whose body is in view, or null.
  Sizes(const GraphView& view, const FunctionDef* function);

  // Null if the rank is unknown. A variable's handle has the variable's shape.
  const TensorShapeProto* ShapeOf(Port port) const;
  // What is unknown counts as 1.
  int64_t ElementsOf(Port port) const;
  bool IsKnown(Port port) const;
  // Whether it is heavy, or computes on at least that many elements.
  bool IsCostly(NodeId id, const Cost& cost, int64_t elements) const;

 private:
  const TensorShapeProto* AfterMerge(NodeId id) const;
  void Infer(NodeId id);

  const GraphView& view_;
  std::vector<absl::InlinedVector<const TensorShapeProto*, 1>> shapes_;
  std::deque<TensorShapeProto> inferred_;
};

}  // namespace tf_plugin
