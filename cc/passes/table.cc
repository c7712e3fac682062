#include "cc/passes/table.h"

namespace tf_plugin {

const std::vector<Pass>& AllPasses() {
  // Never destroyed: TensorFlow's threads can outlive static destructors.
  static const auto* const passes = new std::vector<Pass>{
      {"mark_overwritten", MarkOverwritten, Phase::kPrepare, Scope::kRunning},
      {"tie_tables",
       TieTables,
       Phase::kRepeat,
       Scope::kRunningOrFiles,
       "Gathering from tied tables without copies",
       {{"tied_gathers", Kind::kNode}},
       /*buys_time=*/true},
      {"merge_values",
       MergeValues,
       Phase::kRepeat,
       Scope::kAnywhere,
       "Merging equal values",
       {{"merged_values", Kind::kNode}, {"inlined_calls", Kind::kCall}}},
      {"hoist",
       Hoist,
       Phase::kRepeat,
       Scope::kAnywhere,
       "Moving invariant work out of loops",
       {{"hoisted_nodes", Kind::kNode}},
       /*buys_time=*/true},
      {"merge_functions",
       MergeFunctions,
       Phase::kRepeat,
       Scope::kAnywhere,
       "Merging equal functions",
       {{"merged_functions", Kind::kFunction}}},
      {"flatten", Flatten, Phase::kRepeat, Scope::kFrozen,
       "Inlining the calls of a frozen model", {}, /*buys_time=*/true},
      {"separate_branches", SeparateBranches, Phase::kRepeat, Scope::kAnywhere},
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
      {"cache",
       Cache,
       Phase::kFinish,
       Scope::kRunning,
       "Keeping work on weights between calls, if cache_mb is set",
       {},
       /*buys_time=*/true},
      {"guard", Guard, Phase::kFinish, Scope::kAnywhere},
      {"share_tensors", nullptr, Phase::kFinish, Scope::kWeights,
       "Storing equal tensors of a checkpoint once",
       {{"shared_tensors", Kind::kConstant}}},
      {"tie_weights", nullptr, Phase::kFinish, Scope::kWeights,
       "Tying equal variables and tables of a frozen model",
       {{"tied_weights", Kind::kNode}}},
      {"precompute", nullptr, Phase::kFinish, Scope::kWeights,
       "Storing the work on a frozen model's weights",
       {{"precomputed_values", Kind::kNode}}},
      {"fold_scales", nullptr, Phase::kFinish, Scope::kWeights,
       "Folding batch norm and scales into a frozen model's kernels",
       {{"folded_scales", Kind::kNode}}},
      {"drop_unread", nullptr, Phase::kFinish, Scope::kWeights, "",
       {{"dropped_weights", Kind::kNode}}},
  };
  return *passes;
}

Options MergesOnly(Options options) {
  for (const Pass& pass : AllPasses()) {
    if (pass.buys_time) options.Turn(pass.name, false);
  }
  return options;
}

}  // namespace tf_plugin
