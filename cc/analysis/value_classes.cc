#include "cc/analysis/value_classes.h"

#include <numeric>
#include <tuple>

#include "cc/analysis/tie_breaker.h"

namespace tf_plugin {
namespace {

// A difference moves through one loop variable a sweep. Real loops need a few.
constexpr int kMostSweeps = 64;

size_t CountGroups(const std::vector<int>& groups) {
  return absl::flat_hash_set<int>(groups.begin(), groups.end()).size();
}

// Splits groups whose members differ in `key_of`. Returns whether any did.
template <typename KeyOf>
bool Split(std::vector<int>& groups, KeyOf key_of) {
  const size_t before = CountGroups(groups);
  absl::flat_hash_map<std::pair<int, decltype(key_of(0))>, int> parts;
  for (int i = 0; i < static_cast<int>(groups.size()); ++i) {
    groups[i] = parts.emplace(std::pair(groups[i], key_of(i)), i).first->second;
  }
  return parts.size() > before;
}

}  // namespace

ValueClasses::ValueClasses(const GraphView& view, std::vector<NodeFacts> facts,
                           const LabelWriter& writer)
    : view_(view), facts_(std::move(facts)), numbering_(view, facts_, writer) {
  for (FrameId frame = 0; frame < view.frames().size(); ++frame) {
    loops_.push_back({frame});
  }
  if (!view.frames().has_loops()) {
    numbering_.Sweep({});
  } else if (!SettleLoops()) {
    KeepLoopsApart();
  }
  if (found_twins()) ChooseSurvivors();
}

bool ValueClasses::SettleLoops() {
  const Frames& frames = view_.frames();
  LoopAssumptions assumptions{std::vector<int>(frames.size()),
                              std::vector<int>(frames.heads().size())};
  Split(assumptions.frames, [&](FrameId frame) {
    return frame != kRootFrame && frames.frame(frame).regular ? -1 : frame;
  });
  for (int sweep = 0; sweep < kMostSweeps; ++sweep) {
    numbering_.Sweep(assumptions);
    if (!SplitByValues(assumptions) && !SplitBySurvivors(assumptions))
      return true;
  }
  return false;
}

bool ValueClasses::SplitByValues(LoopAssumptions& assumptions) const {
  const Frames& frames = view_.frames();
  const bool heads_split = Split(assumptions.heads, [&](int index) {
    const LoopHead& head = frames.heads()[index];
    return std::pair(numbering_.class_of(head.merge),
                     numbering_.class_of(head.next));
  });
  const bool frames_split = Split(assumptions.frames, [&](FrameId frame) {
    const NodeId predicate = frames.frame(frame).predicate;
    return predicate == kNoNode ? kNoNode : numbering_.class_of(predicate);
  });
  return heads_split || frames_split;
}

bool ValueClasses::SplitBySurvivors(LoopAssumptions& assumptions) {
  const std::vector<int>& groups = assumptions.frames;
  if (CountGroups(groups) == groups.size()) {
    for (FrameId frame = 0; frame < view_.frames().size(); ++frame)
      loops_[frame].survivor = frame;
    return false;
  }

  const std::vector<LoopChoice> choices =
      ChooseSurvivingLoops(view_, facts_, numbering_, groups);
  for (size_t frame = 0; frame < choices.size(); ++frame) {
    loops_[frame].survivor = choices[frame].survivor;
    if (choices[frame].refusal != Reason::kNone) loops_[frame] = choices[frame];
  }
  return Split(assumptions.frames,
               [&](FrameId frame) { return loops_[frame].survivor; });
}

void ValueClasses::KeepLoopsApart() {
  LoopAssumptions nothing{std::vector<int>(view_.frames().size()),
                          std::vector<int>(view_.frames().heads().size())};
  std::iota(nothing.frames.begin(), nothing.frames.end(), 0);
  std::iota(nothing.heads.begin(), nothing.heads.end(), 0);
  numbering_.Sweep(nothing);
  for (FrameId frame = 1; frame < view_.frames().size(); ++frame) {
    loops_[frame] = {frame, frame, Reason::kLoopUnsettled};
  }
}

// Taking the shallowest keeps every edge pointing deeper, so no cycle can form.
std::tuple<bool, int, bool> ValueClasses::RankOf(NodeId id) const {
  const FrameId frame = view_.frames().frame_of(id);
  return {loops_[frame].survivor != frame, facts_[id].depth,
          view_.node(id).pin == Pin::kNone};
}

void ValueClasses::ChooseSurvivors() {
  TieBreaker ties(view_, numbering_);
  survivors_.assign(view_.size(), kNoNode);
  for (NodeId id = 0; id < view_.size(); ++id) {
    NodeId& survivor = survivors_[numbering_.class_of(id)];
    if (survivor == kNoNode || RankOf(id) < RankOf(survivor) ||
        (RankOf(id) == RankOf(survivor) && ties.PrefersNode(id, survivor))) {
      survivor = id;
    }
  }
}

}  // namespace tf_plugin
