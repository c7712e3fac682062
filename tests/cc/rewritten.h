#pragma once

#include "cc/rewriter/rewrite.h"
#include "tests/cc/harness.h"

namespace tf_plugin::testing {

// A text graph as a TF2 export: it has an object graph, and every tensor is a
// scalar with its shape on record. A Const named "table..." is 8 kB of its
// value.
MetaGraphDef ExportOf(std::string_view text);

// Rewrites a model. Fails the test unless a second run changes nothing, and
// TensorFlow computes the same bits for "out" before and after.
class Rewritten {
 public:
  explicit Rewritten(MetaGraphDef model, const Options& options = {},
                     bool evaluate = true);

  const MetaGraphDef& model() const { return model_; }
  const FunctionDef& function(std::string_view name) const;
  // In the main graph and all functions.
  int Count(std::string_view op) const;
  // Of one pass and kind, sorted: "name" if it was done, else "name:reason".
  std::vector<std::string> Remarks(std::string_view pass, Kind kind) const;
  const RewriteReport& report() const { return report_; }

 private:
  MetaGraphDef model_;
  RewriteReport report_;
};

}  // namespace tf_plugin::testing
