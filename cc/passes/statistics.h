// What one run of the pipeline merged, and what it refused to.
#pragma once

#include <string>
#include <vector>

#include "cc/graph/reason.h"

namespace tf_plugin {

enum class Kind : uint8_t { kNode, kLoop, kFunction };

inline std::string_view NameOf(Kind kind) {
  if (kind == Kind::kNode) return "node";
  return kind == Kind::kLoop ? "loop" : "function";
}

struct Decision {
  Kind kind;
  std::string function;  // Whose body it is in; empty in the main graph.
  std::string name;
  std::string op;    // Of a node.
  std::string twin;  // What it merged into, or looks like.
  Reason refusal = Reason::kNone;
};

struct Statistics {
  // The lists are filled only on request, since they cost time.
  bool detailed = false;
  std::vector<Decision> merges;
  std::vector<Decision> refusals;

  int nodes_before = 0;  // In the main graph.
  int nodes_after = 0;
  int merged_nodes = 0;  // In function bodies too.
  int merged_loops = 0;
  int merged_functions = 0;
};

}  // namespace tf_plugin
