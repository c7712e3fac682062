// What one run of the passes did, and what it left alone.
#pragma once

#include <vector>

#include "cc/graph/remark.h"

namespace tf_plugin {

using Decision = Remark;

struct Statistics {
  // The lists are filled only on request, since they cost time.
  bool detailed = false;
  std::vector<Remark> merges;
  std::vector<Remark> refusals;

  int nodes_before = 0;  // In the main graph.
  int nodes_after = 0;
  int merged_nodes = 0;  // In function bodies too.
  int merged_loops = 0;
  int merged_functions = 0;

  std::vector<Remark> remarks;  // All that was done, then all that was skipped.

  int tied_gathers = 0;
  int hoisted_nodes = 0;
  int cached_blocks = 0;
};

}  // namespace tf_plugin
