// Why two things that look alike stay apart.
#pragma once

#include <cstdint>
#include <string_view>

namespace tf_plugin {

enum class Reason : uint8_t {
  kNone,
  kStateful,
  kHiddenState,
  kUnknownOp,
  kRefTensor,
  kRunsFunction,
  kCalleeEffects,
  kPaired,
  kCustomGradient,
  kInPlace,
  kTpu,
  kFed,
  kExcluded,
  kPinned,
  kColocated,
  kType,
  kBarriers,
  kIrregularLoop,
  kLoopEffects,
  kLoopBodies,
  kLoopInputs,
  kLoopUnsettled,
  kKernelState,
  kOtherResources,
  kSummedInBranch,
};

struct ReasonText {
  std::string_view code;  // Stable: programs may compare it.
  std::string_view explanation;
};

ReasonText Describe(Reason reason);

}  // namespace tf_plugin
