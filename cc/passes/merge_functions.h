// Points calls of equal functions at one definition, and drops the others.
//
// Two things keep equal definitions apart. Callers of one function share its
// kernels, so none may own state. And TFLite's converter mixes up the weights
// of a function that is called with different resources, so functions that take
// resources merge only between calls that pass the same ones.
#pragma once

#include "cc/passes/pass.h"

namespace tf_plugin {

class FunctionMerger {
 public:
  explicit FunctionMerger(const Library& library)
      : merged_into_(library.size(), kNoFunction) {}

  Edits RetargetCalls(const GraphView& view, const PassContext& context);

  // Which functions nothing needs any more, because an equal one stays.
  // `groups` are those that were compared, callees first.
  std::vector<bool> FindRedundant(const GraphView& main,
                                  absl::Span<const FunctionId> groups,
                                  const PassContext& context);

  // Adds the merges and refusals to the statistics. Call it last.
  void Record(const PassContext& context) const;

 private:
  std::vector<FunctionId> merged_into_;
};

}  // namespace tf_plugin
