// A pass gets a view and this context, and returns Edits. It never learns what
// kind of graph it has, or who asked.
#pragma once

#include "cc/graph/edits.h"
#include "cc/graph/function_uses.h"
#include "cc/passes/options.h"
#include "cc/passes/statistics.h"
#include "cc/signature/function_classes.h"

namespace tf_plugin {

struct PassContext {
  const Options& options;
  Library& library;
  const Effects& effects;
  const FunctionUses& uses;
  const FunctionClasses& functions;
  Statistics& statistics;
  bool is_stored;                 // The graph is kept, not about to run.
  FunctionId body = kNoFunction;  // Whose body the view is.

  std::string scope() const {
    return body == kNoFunction ? "" : std::string(library.name(body));
  }
};

}  // namespace tf_plugin
