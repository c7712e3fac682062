#include "cc/passes/refusals.h"

namespace tf_plugin {
namespace {

// Nobody expects these to merge, and they cost nothing to run.
bool IsPlumbing(const Node& node) {
  return node.role() != Role::kPlain && node.role() != Role::kCall;
}

Reason WhyApart(const GraphView& view, const ValueClasses& classes, NodeId a,
                NodeId b) {
  for (const Reason reason :
       {classes.facts(a).never_merged, classes.facts(b).never_merged,
        CloserLook(view.node(a))}) {
    if (reason != Reason::kNone) return reason;
  }
  return classes.numbering().WaitAlike(a, b) ? Reason::kColocated
                                             : Reason::kBarriers;
}

}  // namespace

void RecordRefusals(const GraphView& view, ValueClasses& classes,
                    const PassContext& context) {
  std::vector<Decision>& refusals = context.statistics.refusals;
  const std::string scope = context.scope();
  const Frames& frames = view.frames();
  ValueNumbering& numbering = classes.numbering();
  SequenceTable keys;
  std::vector<NodeId> first_with_key;
  std::vector<uint64_t> key;
  for (const NodeId id : view.order()) {
    const Node& node = view.node(id);
    if (IsPlumbing(node) || numbering.class_of(id) != id) continue;
    // Each branch and loop has constants of its own.
    if (node.def->op() == "Const" && node.control_count > 0) continue;
    key.assign({static_cast<uint64_t>(numbering.LabelOf(id))});
    numbering.AppendOperands(id, key);
    const size_t index = keys.Intern(key);
    if (index == first_with_key.size()) {
      first_with_key.push_back(id);
      continue;
    }
    const NodeId twin = first_with_key[index];
    refusals.push_back({Kind::kNode, scope, node.def->name(), node.def->op(),
                        view.node(twin).def->name(),
                        WhyApart(view, classes, id, twin)});
  }
  for (FrameId frame = 1; frame < frames.size(); ++frame) {
    const LoopChoice& loop = classes.loops()[frame];
    const Reason reason =
        frames.frame(frame).regular ? loop.refusal : Reason::kIrregularLoop;
    if (loop.host != frame || reason == Reason::kNone) continue;
    const FrameId twin =
        loop.look_alike == frame ? kRootFrame : loop.look_alike;
    refusals.push_back({Kind::kLoop, scope,
                        std::string(frames.frame(frame).name), "",
                        std::string(frames.frame(twin).name), reason});
  }
}

}  // namespace tf_plugin
