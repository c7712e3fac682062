// What a model does with each of its resources, once the handles have sunk.
// This is the one meaning of "final".
#pragma once

#include "cc/core/module.h"

namespace tf_plugin {

struct SunkUse {
  // Nodes of the main graph that fill it, and that only loaders run.
  std::vector<NodeId> fills;
  // Why it may change in any other way.
  Reason why_not_final = Reason::kNone;
  bool is_read = false;
  bool is_read_by_loader = false;
  // All its readers are ReadsValues, and take the handle as it is.
  bool is_only_read_directly = true;
};

// Of the variable that is its first input: all of them, or some rows.
inline bool ReadsValues(const Node& node) {
  return node.op->access == Access::kReadsWhole ||
         node.op->access == Access::kReadsRows;
}

// By resource.
absl::StatusOr<std::vector<SunkUse>> FindSunkUses(Module& module);

// The weight that a variable always holds, or kNoWeight.
WeightId FinalWeightOf(const SunkHandle& resource, const SunkUse& use);

}  // namespace tf_plugin
