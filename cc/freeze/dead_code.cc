#include "cc/freeze/dead_code.h"

#include <algorithm>

namespace tf_plugin {
namespace {

// Whether to run it can matter, though nothing takes its outputs.
bool Matters(NodeId id, const GraphView& view, const Effects& effects,
             const ServingModel& model) {
  const Node& node = view.node(id);
  if (node.role() == Role::kPlaceholder ||
      model.ResourceOf(*node.def) != kNoResource)
    return false;
  const auto inputs = view.data_inputs(id);
  // No control edge can stand for one side of a Switch.
  return IsControlFlow(node.role()) || node.role() == Role::kResult ||
         effects.Of(*node.def, *node.op).effect >= Effect::kChecks ||
         std::any_of(inputs.begin(), inputs.end(), [&](Port input) {
           return IsControlFlow(view.node(input.node).role());
         });
}

enum class Life : uint8_t {
  kDead,
  kAwaited,  // It stays as a NoOp, for the effects before it.
  kLive,
};

std::vector<Life> FindLives(BodyId body, const GraphView& view,
                            const Effects& effects, const ServingModel& model) {
  const std::vector<bool> ordered = FindAfterEffects(view, effects, model);
  std::vector<Life> lives(view.size(), Life::kDead);
  std::vector<NodeId> pending;
  const auto need = [&](NodeId id, Life life) {
    if (life == Life::kAwaited && !ordered[id]) return;
    if (Matters(id, view, effects, model)) life = Life::kLive;
    if (life <= lives[id]) return;
    lives[id] = life;
    pending.push_back(id);
  };
  for (NodeId id = 0; id < view.size(); ++id) {
    const Node& node = view.node(id);
    if (node.pin > Pin::kName || node.role() == Role::kArgument) {
      need(id, Life::kLive);
    } else if (node.pin == Pin::kName ||
               (body != kMainBody && Matters(id, view, effects, model))) {
      need(id, Life::kAwaited);
    }
  }
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    for (const Port input : view.inputs(id))
      need(input.node, input.is_control() ? Life::kAwaited : lives[id]);
  }
  return lives;
}

absl::Status RemoveDeadCodeIn(BodyId body, const Effects& effects,
                              ServingModel& model) {
  TFP_ASSIGN_OR_RETURN(const GraphView view, model.View(body));
  const std::vector<Life> lives = FindLives(body, view, effects, model);
  Edits edits(view);
  std::vector<Port> inputs;
  for (NodeId id = 0; id < view.size(); ++id) {
    if (lives[id] == Life::kDead) {
      edits.Remove(id);
      continue;
    }
    const bool is_live = lives[id] == Life::kLive;
    inputs.clear();
    for (const Port input : view.inputs(id)) {
      if (lives[input.node] != Life::kDead)
        inputs.push_back({input.node, is_live ? input.slot : kControlSlot});
    }
    if (!is_live) {
      std::sort(inputs.begin(), inputs.end());
      inputs.erase(std::unique(inputs.begin(), inputs.end()), inputs.end());
      if (view.node(id).role() != Role::kNoOp)
        edits.Redefine(id, NoOp(view.name(id)));
    }
    if (absl::MakeConstSpan(inputs) != view.inputs(id))
      edits.SetInputs(id, inputs);
  }
  return model.Apply(body, edits);
}

}  // namespace

std::vector<bool> FindAfterEffects(const GraphView& view,
                                   const Effects& effects,
                                   const ServingModel& model) {
  std::vector<bool> ordered(view.size());
  for (const NodeId id : view.order()) {
    ordered[id] = Matters(id, view, effects, model);
    for (const Port input : view.inputs(id))
      ordered[id] = ordered[id] || ordered[input.node];
  }
  return ordered;
}

absl::Status RemoveDeadCode(ServingModel& model) {
  TFP_ASSIGN_OR_RETURN(const std::vector<BodyId> bodies, model.Bodies());
  TFP_ASSIGN_OR_RETURN(const Effects effects, model.FindEffects());
  for (const BodyId body : bodies) {
    if (body == kMainBody || IsPlainFunction(model.library().function(body)))
      TFP_RETURN_IF_ERROR(RemoveDeadCodeIn(body, effects, model));
  }
  return absl::OkStatus();
}

}  // namespace tf_plugin
