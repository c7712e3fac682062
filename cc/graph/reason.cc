#include "cc/graph/reason.h"

namespace tf_plugin {

ReasonText Describe(Reason reason) {
  switch (reason) {
    case Reason::kNone:
      break;
    case Reason::kStateful:
      return {"stateful", "the op is stateful"};
    case Reason::kHiddenState:
      return {"hidden_state",
              "the op has state or effects, though it is not marked stateful"};
    case Reason::kUnknownOp:
      return {"unknown_op",
              "its op, or an input's, is not registered in this process"};
    case Reason::kRefTensor:
      return {"ref_tensor", "it reads or writes a ref tensor"};
    case Reason::kRunsFunction:
      return {"runs_function",
              "the op runs a function in a way that is not analysed"};
    case Reason::kCalleeEffects:
      return {"callee_effects",
              "the function it calls is not proved pure or read-only"};
    case Reason::kPaired:
      return {"paired",
              "Grappler pairs this call with the call of its gradient"};
    case Reason::kCustomGradient:
      return {"custom_gradient",
              "a custom gradient of a sum may not be the sum of the gradients"};
    case Reason::kInPlace:
      return {"in_place", "an in-place op could overwrite a shared buffer"};
    case Reason::kTpu:
      return {"tpu", "the graph is for a TPU"};
    case Reason::kFed:
      return {"fed", "it is fed or a placeholder"};
    case Reason::kExcluded:
      return {"excluded", "its name matches an exclude pattern"};
    case Reason::kPinned:
      return {"pinned", "it must stay as it is"};
    case Reason::kColocated:
      return {"colocated", "it is tied to another node's device"};
    case Reason::kType:
      return {"type",
              "its result is not a tensor, or a list or optional of them"};
    case Reason::kBarriers:
      return {
          "barriers",
          "they wait for different writes, branches, feeds or control inputs"};
    case Reason::kIrregularLoop:
      return {"irregular_loop", "the loop is not in tf.while_loop's form"};
    case Reason::kLoopEffects:
      return {"loop_effects", "the loop has effects"};
    case Reason::kLoopBodies:
      return {"loop_bodies",
              "each loop computes something that the other does not"};
    case Reason::kLoopInputs:
      return {"loop_inputs", "the larger loop waits for more than the smaller"};
    case Reason::kLoopUnsettled:
      return {"loop_unsettled", "the comparison of loops ran past its limit"};
    case Reason::kKernelState:
      return {"kernel_state", "callers would share state that its kernels own"};
    case Reason::kOtherResources:
      return {"other_resources",
              "it is called with other resources, which TFLite would mix up"};
    case Reason::kSummedInBranch:
      return {
          "summed_in_branch",
          "Grappler breaks a branch whose gradient adds a tensor to itself"};
  }
  return {};
}

}  // namespace tf_plugin
