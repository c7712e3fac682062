// The classes of equal values in a graph, loops included, and who survives.
//
// A loop variable depends on itself, so no sweep can prove two of them equal.
// Instead all are assumed equal, and each sweep splits those whose starts, next
// values or predicates came out different. When a sweep splits nothing, the
// assumptions prove themselves by induction over iterations. Then loops that
// cannot merge whole are split too, and the sweeps go on. Classes only ever
// split, so this ends. A graph with no loop takes one sweep.
#pragma once

#include <tuple>

#include "cc/analysis/loop_survivors.h"

namespace tf_plugin {

class ValueClasses {
 public:
  ValueClasses(const GraphView& view, std::vector<NodeFacts> facts,
               const LabelWriter& writer);
  ValueClasses(const ValueClasses&) = delete;
  ValueClasses& operator=(const ValueClasses&) = delete;

  bool found_twins() const { return numbering_.found_twins(); }

  // The member of its class that stays: of those not in a victim loop the
  // shallowest, then a pinned one, then by structure, then the first.
  // Requires found_twins().
  NodeId survivor_of(NodeId id) const {
    return survivors_[numbering_.class_of(id)];
  }

  // Orders twins by their claim to survive, before any tie is broken.
  std::tuple<bool, int, bool> RankOf(NodeId id) const;

  const NodeFacts& facts(NodeId id) const { return facts_[id]; }
  const std::vector<LoopChoice>& loops() const { return loops_; }
  ValueNumbering& numbering() { return numbering_; }
  const ValueNumbering& numbering() const { return numbering_; }

 private:
  bool SettleLoops();
  bool SplitByValues(LoopAssumptions& assumptions) const;
  bool SplitBySurvivors(LoopAssumptions& assumptions);
  void KeepLoopsApart();

  void ChooseSurvivors();

  const GraphView& view_;
  std::vector<NodeFacts> facts_;
  ValueNumbering numbering_;
  std::vector<LoopChoice> loops_;

  std::vector<NodeId> survivors_;  // By class.
};

}  // namespace tf_plugin
