// Twins that wait for different reads leave different graphs, depending on
// which one survives. This orders them by structure, so that names and node
// order change nothing. Where the choice makes no difference it prefers
// neither.
#pragma once

#include "cc/analysis/value_numbering.h"

namespace tf_plugin {

// Valid until the next sweep. Its hashes choose among equals, and prove
// nothing.
class TieBreaker {
 public:
  TieBreaker(const GraphView& view, ValueNumbering& numbering);

  bool PrefersNode(NodeId a, NodeId b);
  bool PrefersFrame(FrameId a, FrameId b);

 private:
  // Of nodes, or of frames.
  struct Hashes {
    std::vector<uint64_t> shape;  // Of the ops that lead to it. Free of names.
    std::vector<uint64_t>
        lineage;  // Of their classes. Equal if interchangeable.
    absl::flat_hash_map<uint64_t, int> least_rank;  // By lineage.
  };

  bool Prefers(Hashes& hashes, int a, int b);
  // Slow, and needed only where shapes tie and lineages do not.
  void RankCanonically();

  const GraphView& view_;
  ValueNumbering& numbering_;
  Hashes nodes_;
  Hashes frames_;
  bool ranked_ = false;
};

}  // namespace tf_plugin
