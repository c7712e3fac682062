// The one table that says what each op is.
#pragma once

#include "cc/ir/base.h"

namespace tf_plugin {

// The plugin's op that ends a variable's copy-on-read mode.
inline constexpr const char* kStopCopiesOp = "_TfPluginStopCopies";

enum class Role : uint8_t {
  kPlain,
  kIdentity,
  kIdentityN,
  kNoOp,
  kArgument,
  kResult,
  kPlaceholder,
  kCall,  // Does nothing but run its functions: a call, If, Case or While.
  // Control flow. These come last: see IsControlFlow.
  kSwitch,
  kMerge,
  kEnter,
  kExit,
  kNextIteration,
  kLoopCond,
};

inline bool IsControlFlow(Role role) { return role >= Role::kSwitch; }

enum class Is : uint8_t {
  kConstant,
  kVariable,  // It makes a resource variable's handle.
  kRefVariable,
  kBranching,  // An If or a Case.
  kLoop,       // A While.
  kCheck,      // It is there to fail when its input is wrong.
  kCheckpointing,
  kForTpu,
  kCudnnRnn,
  kQuantizing,  // Converters read the ranges for quantization from it.
  kParsing,     // Its outputs are what a client sent.
  // Its values can make it fail, as a bad id does, and not only its shapes.
  kFailing,
  kFailingOnIntegers,
  kListingPlaces,  // It gives indices, and none of them twice.

  // What its result can turn out to be: see Flow.
  kSum,
  kProduct,
  kComputing,
  kJoining,         // It puts its inputs side by side.
  kIgnoringValues,  // Only its input's shape counts.
  kLookup,          // Its gradient is a list of rows, not a tensor.

  // f(a) + f(b) is f(a + b), for all its floating-point inputs at once.
  kAdditive,

  // What it costs.
  kHeavy,       // Its work grows faster than its operands, or it is a search.
  kConvolving,  // Each result takes all the weights of one output channel.
  kFactoring,   // It factors its first input before it does more.
  kFree,        // It hands a buffer on, or looks at a shape.
  kSelecting,   // It touches only what it gives.
  kExpanding,   // Its result is larger than what it is made from.

  // What it does with state: see Access.
  kReading,
  kReadingWhole,
  kReadingRows,
  kInspecting,
  kWritingWhole,
  // It may be a barrier, but no variable or table changes through it, and it
  // waits for no other thread.
  kWritingNothing,
  kKeepingNothing,  // A barrier whose kernel carries nothing to its next run.
  // It has state, with no mark, ref, function, seed or shared name to give that
  // away. tests/python/test_op_registry.py holds the review.
  kHidingState,
  kInPlace,
  kCallback,  // Python gets a writable view of each input's buffer.

  // A dense table writes into its buckets, whoever else holds them.
  kDenseTable,
  kAdoptingBuckets,  // Its inputs become the buckets.
  kLendingBuckets,   // Its outputs are the buckets.
  kWritingBuckets,
};

// How the axes of an op's inputs become those of its result. analysis/axes.cc
// works each rule out for a node.
enum class Axes : uint8_t {
  kMixed,      // Any element may depend on any other.
  kBroadcast,  // Element by element, with broadcasting.
  kSameShape,  // Likewise, but each operand has the result's shape, or none.
  kSelect,     // Likewise, but its condition may be one flag for each row.
  kBiasAdd,
  kBatchNorm,
  kBatch,   // Only its first axis is kept.
  kLast,    // It works along its last axis.
  kAlong,   // It works along the axes that its second input names.
  kReduce,  // Likewise, and they go.
  kMatMul,
  kEinsum,
  kGather,
  kFind,  // In a table.
  kConcat,
  kPack,
  kUnpack,
  kSplit,
  kTranspose,
  kReshape,  // The same elements in the same order.
  kEnsureShape,
  kStridedSlice,
  kSlice,
  kPad,
  kTile,
  kBroadcastTo,
  kOneHot,
  kFirstOfMany,  // Its first output is its first input.
};

struct OpRow {
  const char* op;  // A shell pattern.
  EnumSet<Is> kinds;
  Role role = Role::kPlain;
  Axes axes = Axes::kMixed;
  // A bit for each input in which it is linear while the others stay the same.
  unsigned linear_in = 0;
};

// All that the rows which match the name say. For a node, ask its OpTraits.
OpRow RowOf(std::string_view op);

inline bool IsHeavy(std::string_view op) {
  return RowOf(op).kinds.Has(Is::kHeavy);
}

}  // namespace tf_plugin
