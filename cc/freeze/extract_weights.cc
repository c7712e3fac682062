#include "cc/freeze/dead_code.h"
#include "cc/freeze/steps.h"

namespace tf_plugin {

absl::Status ExtractWeights(ServingModel& model) {
  TFP_ASSIGN_OR_RETURN(const GraphView view, model.View(kMainBody));
  const std::vector<bool> only_restores = FindOnlyRestoring(view);
  const std::vector<bool> restores =
      FindAncestors(view, {view.Find(kRestoreOp)});
  // By variable: the nodes that take its handle while it is restored.
  std::vector<std::vector<NodeId>> users(model.resources.size());
  bool has_calls = false;
  for (NodeId id = 0; id < view.size(); ++id) {
    if (!restores[id] || view.node(id).role() == Role::kIdentity) continue;
    has_calls |= view.node(id).role() == Role::kCall;
    for (const Port input : view.data_inputs(id)) {
      const ResourceId resource =
          model.ResourceOf(*view.node(ThroughIdentities(view, input).node).def);
      if (resource != kNoResource) users[resource].push_back(id);
    }
  }
  if (has_calls) return absl::OkStatus();  // They may count on the order.
  Edits edits(view);
  for (size_t id = 0; id < users.size(); ++id) {
    if (users[id].size() != 1) continue;
    const NodeId assign = users[id][0];
    if (!only_restores[assign] ||
        view.node(assign).def->op() != "AssignVariableOp" ||
        view.node(assign).data_count != 2)
      continue;
    const Port value = ThroughIdentities(view, view.inputs(assign)[1]);
    const WeightId weight = WeightOf(*view.node(value.node).def);
    if (weight == kNoWeight) continue;
    SetWeight(weight, model.resources[id].maker);
    ReplaceByNoOp(assign, edits);
  }
  TFP_RETURN_IF_ERROR(model.Apply(kMainBody, edits));
  return RemoveDeadCode(model);
}

}  // namespace tf_plugin
