// Merges twins that sit in different callees, by inlining the calls between
// them.
//
//   head_a(x) = dense_a(encode(x))         h = encode(x)
//   head_b(x) = dense_b(encode(x))   =>    dense_a(h), dense_b(h)
//
// A trial with every call inlined shows which heavy ops merge. Only the calls
// that those need are inlined for good.
#pragma once

#include "cc/passes/pass.h"
#include "cc/saved_model/stored_library.h"

namespace tf_plugin {

// A callee that nests calls deeper than this stays a call.
inline constexpr int kMostCallDepth = 32;

class CallInliner {
 public:
  CallInliner(Job& job, StoredLibrary& functions);

  // Callees come first. Leaves its result as the library's replacement.
  absl::Status MergeAcrossCalls(FunctionId id, const PassContext& context);

  // Call it for every function, once its body is final.
  void Summarize(FunctionId id);

 private:
  struct Summary {
    bool may_be_inlined = false;
    bool is_heavy = false;
    int64_t flat_size = 0;  // Its nodes, with all calls inlined that may be.
    int depth = 0;          // Of those calls.
  };
  using Paths = absl::flat_hash_set<std::string>;
  struct Outcome {
    int heavy_merges = 0;
    int merges = 0;
    int inlined_calls = 0;
    Paths needed;
  };

  FunctionId InlinableCallee(const NodeDef& node) const;
  bool IsHeavyNode(const NodeDef& node) const;
  int64_t FlatSize(const FunctionDef& function) const;
  absl::StatusOr<Outcome> Try(FunctionId id, const Paths* only,
                              const PassContext& outer);

  Job& job_;
  StoredLibrary& functions_;
  std::vector<Summary> summaries_;
  // How many more inlined nodes it may look at. Any number of functions can
  // call one large one.
  int64_t budget_;
};

}  // namespace tf_plugin
