// What the passes over one MetaGraph share.
#pragma once

#include "cc/passes/options.h"
#include "cc/saved_model/constant_store.h"
#include "cc/saved_model/references.h"

namespace tf_plugin {

struct Changes {
  int merged_values = 0;
  int inlined_calls = 0;
  int merged_functions = 0;
  int shared_constants = 0;  // Copies that became a reference.
  int outlined_blocks = 0;   // Copies that became a call.

  Changes& operator+=(const Changes& other);
};

struct Job {
  MetaGraphDef& model;
  const Options& options;
  const Interface& named_by_user;
  const ConstantStore& constants;
  bool may_be_differentiated;
  Changes changes;
  bool inlining_hit_limit = false;

  // Without an object graph, TensorFlow cannot differentiate a nested call.
  bool MayAddCalls() const {
    return model.has_object_graph_def() || !may_be_differentiated;
  }

  // The model's own interface, and the user's.
  Interface MainInterface() const;
};

}  // namespace tf_plugin
