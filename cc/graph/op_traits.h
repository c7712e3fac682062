// What the passes know of an op before they look at a node.
#pragma once

#include "cc/graph/base.h"
#include "cc/graph/reason.h"

namespace tf_plugin {

enum class Role : uint8_t {
  kPlain,
  kIdentity,
  kIdentityN,
  kNoOp,
  kArgument,
  kResult,
  kPlaceholder,
  kCall,  // Does nothing but run its functions: a call, If, Case or While.
  // Control flow. These come last: see IsControlFlow.
  kSwitch,
  kMerge,
  kEnter,
  kExit,
  kNextIteration,
  kLoopCond,
};

inline bool IsControlFlow(Role role) { return role >= Role::kSwitch; }

enum class Effect : uint8_t {
  kPure,
  kReadOnly,  // Reads a variable or a table.
  kBarrier,   // Anything else: reads do not move across it.
};

struct Verdict {
  Effect effect = Effect::kPure;
  Reason never_merged = Reason::kNone;
};

struct OpTraits {
  const OpDef* def = nullptr;  // Null if the op is unknown.
  uint64_t hash = 0;           // Of the name; the same in every process.
  int id = 0;                  // Dense within one Library.
  int output_count = -1;       // -1 if attrs decide.
  Role role = Role::kPlain;
  Verdict verdict;           // Effects::Of refines it by attrs and callees.
  bool is_function = false;  // The op's name is a function's name.
  bool may_name_functions = false;
  bool has_ref_output = false;
  bool may_be_in_place = false;  // An attr can make it so.
  bool is_cudnn_rnn = false;
};

OpTraits TraitsOfOp(std::string_view name);
OpTraits TraitsOfFunction(const OpDef& signature);

// The node's value for an attr, or the op's default, or null.
const AttrValue* FindAttrOrDefault(const NodeDef& node, const OpDef& op,
                                   std::string_view name);

// Whether the node's two operands can be swapped without changing its result.
bool IsCommutative(const NodeDef& node, const OpTraits& op);

// How many tensors `arg` stands for in this node.
absl::StatusOr<int> TensorCount(const NodeDef& node, const OpDef& op,
                                const OpDef::ArgDef& arg);
absl::StatusOr<int> OutputCount(const NodeDef& node, const OpTraits& op);

}  // namespace tf_plugin
