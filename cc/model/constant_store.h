// Holds a model's large constants while it is rewritten. Each Const keeps a
// short reference in place of its elements, equal only for equal bits. So
// passes copy and compare nodes freely, and no weight is ever in memory twice.
#pragma once

#include <deque>

#include "cc/signature/tensor_bits.h"

namespace tf_plugin {

class ConstantStore {
 public:
  static constexpr int kNoReference = -1;

  static int ReferenceOf(const NodeDef& node);

  void TakeFrom(GraphDef& graph);
  // Call it once, last.
  void GiveBackTo(GraphDef& graph);

  // Gives one node a copy of what its reference stands for.
  void CopyInto(NodeDef& node) const;
  const TensorProto& tensor(int reference) const { return tensors_[reference]; }

  // The bytes that a node's reference stands for.
  int64_t BytesOf(const NodeDef& node) const;
  int64_t BytesOf(const GraphDef& graph) const;

  // Of a constant's bits. The same in every process.
  uint64_t HashOf(int reference) const;

 private:
  std::deque<TensorProto> tensors_;
};

}  // namespace tf_plugin
