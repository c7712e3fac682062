#include "cc/analysis/tie_breaker.h"

#include <numeric>

#include "cc/signature/ancestry.h"
#include "cc/signature/canonical_form.h"

namespace tf_plugin {

TieBreaker::TieBreaker(const GraphView& view, ValueNumbering& numbering)
    : view_(view), numbering_(numbering) {
  nodes_.shape =
      HashAncestry(view, [&](NodeId id) { return view.node(id).op->hash; });
  nodes_.lineage = HashAncestry(
      view, [&](NodeId id) { return Scramble(numbering.class_of(id)); });
  frames_.shape.resize(view.frames().size());
  frames_.lineage.resize(view.frames().size());
  for (NodeId id = 0; view.frames().has_loops() && id < view.size(); ++id) {
    const FrameId frame = view.frames().frame_of(id);
    const int pin = static_cast<int>(view.node(id).pin);
    frames_.shape[frame] += Scramble(nodes_.shape[id] + pin);
    frames_.lineage[frame] += Scramble(nodes_.lineage[id] + pin);
  }
}

bool TieBreaker::PrefersNode(NodeId a, NodeId b) {
  return Prefers(nodes_, a, b);
}

bool TieBreaker::PrefersFrame(FrameId a, FrameId b) {
  return Prefers(frames_, a, b);
}

bool TieBreaker::Prefers(Hashes& hashes, int a, int b) {
  if (hashes.shape[a] != hashes.shape[b])
    return hashes.shape[a] < hashes.shape[b];
  if (hashes.lineage[a] == hashes.lineage[b]) return false;
  if (!std::exchange(ranked_, true)) RankCanonically();
  const int rank_of_a = hashes.least_rank[hashes.lineage[a]];
  return rank_of_a < hashes.least_rank[hashes.lineage[b]];
}

void TieBreaker::RankCanonically() {
  std::vector<NodeId> all(view_.size());
  std::iota(all.begin(), all.end(), 0);
  const auto append_label = [&](NodeId id, std::string& out) {
    AppendNumber(static_cast<int64_t>(numbering_.HashOfLabel(id)), out);
    AppendNumber(static_cast<int>(view_.node(id).pin), out);
  };

  const absl::StatusOr<CanonicalForm> form = Canonicalize(
      view_, all, append_label, OperandsCommute, /*with_colocation=*/false);
  if (!form.ok()) return;  // Then the first in the graph survives.
  for (int rank = 0; rank < view_.size(); ++rank) {
    const NodeId id = form->nodes[rank];
    nodes_.least_rank.emplace(nodes_.lineage[id], rank);
    frames_.least_rank.emplace(frames_.lineage[view_.frames().frame_of(id)],
                               rank);
  }
}

}  // namespace tf_plugin
