#include "cc/analysis/loop_survivors.h"

#include <algorithm>
#include <numeric>

#include "cc/analysis/tie_breaker.h"

namespace tf_plugin {
namespace {

struct Contents {
  std::vector<NodeId> classes;
  std::vector<Port> awaited;  // By its Enter nodes.
  bool has_effects = false;
};

template <typename T>
void MakeSet(std::vector<T>& items) {
  std::sort(items.begin(), items.end());
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

std::vector<Contents> ListContents(const GraphView& view,
                                   const std::vector<NodeFacts>& facts,
                                   const ValueNumbering& numbering) {
  const Frames& frames = view.frames();
  std::vector<Contents> contents(frames.size());
  for (NodeId id = 0; id < view.size(); ++id) {
    if (frames.frame_of(id) == kRootFrame) continue;
    Contents& loop = contents[frames.frame_of(id)];
    const Role role = view.node(id).role();
    loop.has_effects |= facts[id].has_effects;
    // These compute nothing, and work as well in the survivor's frame.
    if (facts[id].is_alias || role == Role::kNoOp) continue;
    loop.classes.push_back(numbering.class_of(id));
    if (role != Role::kEnter) continue;
    numbering.ForEachAwaited(id, [&](Port port) {
      const bool is_feed = facts[port.node].never_merged == Reason::kFed &&
                           view.inputs(port.node).empty();
      if (!is_feed) loop.awaited.push_back(port);
    });
  }
  for (FrameId frame = frames.size() - 1; frame > kRootFrame; --frame) {
    MakeSet(contents[frame].classes);
    MakeSet(contents[frame].awaited);
    contents[frames.frame(frame).parent].has_effects |=
        contents[frame].has_effects;
  }
  return contents;
}

template <typename T>
bool Includes(const std::vector<T>& all, const std::vector<T>& some) {
  return std::all_of(some.begin(), some.end(), [&](const T& item) {
    return std::binary_search(all.begin(), all.end(), item);
  });
}

Reason WhyNot(const Contents& victim, const Contents& survivor) {
  if (victim.has_effects || survivor.has_effects) return Reason::kLoopEffects;
  if (!Includes(survivor.classes, victim.classes)) return Reason::kLoopBodies;
  // A frame stalls until all its Enters arrive. If the survivor's further
  // variables wait for more, that could be the victim's own result.
  if (!Includes(victim.awaited, survivor.awaited)) return Reason::kLoopInputs;
  return Reason::kNone;
}

}  // namespace

std::vector<LoopChoice> ChooseSurvivingLoops(
    const GraphView& view, const std::vector<NodeFacts>& facts,
    ValueNumbering& numbering, const std::vector<int>& groups) {
  const std::vector<Contents> contents = ListContents(view, facts, numbering);
  TieBreaker ties(view, numbering);
  std::vector<FrameId> by_size(contents.size() - 1);
  std::iota(by_size.begin(), by_size.end(), 1);
  std::stable_sort(by_size.begin(), by_size.end(), [&](FrameId a, FrameId b) {
    if (groups[a] != groups[b]) return groups[a] < groups[b];
    const size_t size_a = contents[a].classes.size();
    const size_t size_b = contents[b].classes.size();
    return size_a != size_b ? size_a > size_b : ties.PrefersFrame(a, b);
  });

  std::vector<LoopChoice> choices(contents.size(), {kRootFrame});
  absl::flat_hash_map<int, FrameId> first_of_group;
  absl::flat_hash_map<NodeId, std::vector<FrameId>> survivors_with_class;
  for (const FrameId frame : by_size) {
    const Contents& loop = contents[frame];
    LoopChoice& choice = choices[frame] = {frame};
    const FrameId first =
        first_of_group.emplace(groups[frame], frame).first->second;
    if (first != frame) {
      // Only survivors with its rarest class can hold it.
      const NodeId rarest = *std::min_element(
          loop.classes.begin(), loop.classes.end(), [&](NodeId a, NodeId b) {
            const size_t count = survivors_with_class[a].size();
            return count < survivors_with_class[b].size();
          });
      for (const FrameId survivor : survivors_with_class[rarest]) {
        if (groups[survivor] == groups[frame] &&
            WhyNot(loop, contents[survivor]) == Reason::kNone) {
          choice.survivor = survivor;
          break;
        }
      }
      if (choice.survivor != frame) continue;
      choice = {frame, first, WhyNot(loop, contents[first])};
    }
    for (const NodeId id : loop.classes)
      survivors_with_class[id].push_back(frame);
  }
  return choices;
}

}  // namespace tf_plugin
