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
  explicit FunctionMerger(const Library& library) : recorded_(library.size()) {}

  Edits RetargetCalls(const GraphView& view, const PassContext& context);

  // Which functions nothing needs any more, because an equal one stays.
  // `groups` are those that were compared, callees first.
  std::vector<bool> FindRedundant(const GraphView& main,
                                  absl::Span<const FunctionId> groups,
                                  const PassContext& context);

  // Call last.
  void RecordRefusals(const PassContext& context) const;

 private:
  void Record(FunctionId victim, FunctionId survivor,
              const PassContext& context);

  std::vector<bool> recorded_;
};

}  // namespace tf_plugin
