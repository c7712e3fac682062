#include "cc/passes/table.h"

namespace tf_plugin {

const std::vector<Pass>& AllPasses() {
  // Never destroyed: TensorFlow's threads can outlive static destructors.
  static const auto* const passes = new std::vector<Pass>{
      {"mark_overwritten", MarkOverwritten, Phase::kPrepare, Scope::kRunning},
      {"merge_values",
       MergeValues,
       Phase::kRepeat,
       Scope::kAnywhere,
       "Merging equal values",
       {{"merged_values", Kind::kNode}, {"inlined_calls", Kind::kCall}}},
      {"merge_functions",
       MergeFunctions,
       Phase::kRepeat,
       Scope::kAnywhere,
       "Merging equal functions",
       {{"merged_functions", Kind::kFunction}}},
      {"separate_branches", SeparateBranches, Phase::kRepeat, Scope::kFiles},
      {"trim", Trim, Phase::kRepeat, Scope::kFiles,
       "Dropping records that nothing reads"},
      {"share_constants",
       ShareConstants,
       Phase::kRepeat,
       Scope::kFiles,
       "Storing each large constant once",
       {{"shared_constants", Kind::kConstant}}},
      {"outline",
       Outline,
       Phase::kRepeat,
       Scope::kFiles,
       "Outlining repeated blocks",
       {{"outlined_blocks", Kind::kBlock}}},
      {"guard", Guard, Phase::kFinish, Scope::kAnywhere},
  };
  return *passes;
}

}  // namespace tf_plugin
