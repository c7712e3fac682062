// Keeps one of each class of equal values (see value_classes.h).
//
//   r1 = read(v)      r2 = read(v)               r1 = read(v)
//   a = MatMul(x, r1) b = MatMul(x, r2)    =>    a = MatMul(x, r1)
//   y = Concat(a, b)                             y = Concat(a, a)
#pragma once

#include "cc/passes/pass.h"

namespace tf_plugin {

struct ValueMerges {
  Edits edits;
  // Whether the edits are of a kind that can reveal further twins.
  bool worth_repeating = false;
};

absl::StatusOr<ValueMerges> MergeValues(const GraphView& view,
                                        const PassContext& context,
                                        bool explain_refusals);

}  // namespace tf_plugin
