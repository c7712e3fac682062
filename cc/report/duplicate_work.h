// What the plugin takes out of the graph that stock Grappler would execute, and
// what repeats there that it leaves. Both graphs come from real runs of the
// optimizers, so nothing is promised that would not happen.
#pragma once

#include "cc/grappler/plugin.h"

namespace tf_plugin {

struct DuplicateWork {
  // "twins", "invariant", "tied_table", "weights", "scales", "dropout" or
  // "backward".
  std::string kind;
  // Of stock's graph. Where there are twins, each node has its own.
  std::vector<std::string> nodes;
  std::vector<std::string> twins;
  std::string scope;
  std::string twin_scope;
  int heavy_ops = 0;
  std::vector<std::pair<std::string, int>> ops;  // Heavy ones first.
  Reason refusal = Reason::kNone;
};

struct Savings {
  std::vector<DuplicateWork> work;
  std::vector<std::string> stock_nodes;
  int stock_heavy_ops = 0;
  int64_t cached_bytes = 0;  // Values and their weights, as far as shapes tell.
  bool has_effects = false;  // It writes, draws, prints or calls out.
};

// `runs` are the plugin's on one graph, in order, with the cache on.
absl::StatusOr<Savings> FindSavings(const GraphDef& stock,
                                    const std::vector<Run>& runs);

// The merges and refusals in each body of `graph`, with no baseline.
absl::StatusOr<std::vector<DuplicateWork>> FindTwins(const GraphDef& graph);

// TensorFlow would take too long to inline calls that nest past its limits.
absl::Status CheckInlining(const GraphDef& graph);

}  // namespace tf_plugin
