// A pass gets a view and this context, and returns Edits. It never learns what
// kind of graph it has, or who asked.
#pragma once

#include "cc/graph/edits.h"
#include "cc/graph/effects.h"
#include "cc/passes/options.h"
#include "cc/passes/statistics.h"
#include "cc/signature/function_classes.h"

namespace tf_plugin {

struct PassContext {
  const Options& options;
  Library& library;
  const Effects& effects;
  const FunctionClasses& functions;
  Statistics& statistics;
  std::string_view scope;  // The function's name, for the statistics.
  // Nodes to leave alone, besides those that the options exclude.
  const absl::flat_hash_set<std::string>* kept = nullptr;
};

}  // namespace tf_plugin
