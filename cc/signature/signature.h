// Two subgraphs have equal signatures exactly when they are the same up to
// names and node order. Ranks then map each node of one to its twin in the
// other.
#pragma once

#include "cc/signature/indexed_selection.h"

namespace tf_plugin {

struct Signature {
  uint64_t hash = 0;  // The same in every process. Equality ignores it.
  std::string form;
  std::vector<std::string> nodes;  // Names, by rank. A result is "name:return".
  // Such as "0:Mul[i0:o0:1][i0:o0:x0],1:Const": each node's rank and op, then
  // for each input its port, the producer's port and the producer's rank.
  // Control edges use port -1, and tensors from outside are x0, x1 and so on.
  std::string text;

  friend bool operator==(const Signature& a, const Signature& b) {
    return a.form == b.form;
  }
  template <typename Hash>
  friend Hash AbslHashValue(Hash state, const Signature& signature) {
    return Hash::combine(std::move(state), signature.hash);
  }
};

struct SignatureOptions {
  // Compares op types and links alone, as TensorFlow's graph_analyzer does.
  bool ops_only = false;
  // For tests. By default, TensorFlow's Hash64.
  uint64_t (*hash)(std::string_view form) = nullptr;
};

absl::StatusOr<Signature> SignatureOf(const Selection& selection,
                                      const SignatureOptions& options = {});

// A direct call has no op but its function's name, so it shows as "Call".
std::string_view OpName(const Node& node);

// Commutative operands, and the terms of a sum.
bool InputOrderIsMeaningless(const Node& node);

}  // namespace tf_plugin
