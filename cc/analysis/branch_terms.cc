#include "cc/analysis/branch_terms.h"

#include <algorithm>
#include <optional>

#include "cc/analysis/forwarding.h"
#include "cc/graph/types.h"

namespace tf_plugin {

std::vector<NodeId> TwinTermsOfBranches(const GraphView& view,
                                        const ValueClasses& classes,
                                        bool in_branch) {
  // Results that share a term count as one sum. Each sum goes by one of its
  // nodes.
  std::vector<NodeId> sum_of(view.size(), kNoNode);
  const auto find = [&](NodeId id) {
    while (sum_of[id] != id) id = sum_of[id] = sum_of[sum_of[id]];
    return id;
  };
  std::vector<bool> is_term(view.size());
  std::optional<Forwarding> forwarding;
  for (auto each = view.order().rbegin(); each != view.order().rend(); ++each) {
    const NodeId id = *each;
    const Node& node = view.node(id);
    if (in_branch && node.role() == Role::kResult) {
      sum_of[id] = sum_of[view.size() - 1] = view.size() - 1;
    } else if (node.role() == Role::kMerge && view.frames().head_of(id) < 0) {
      if (sum_of[id] == kNoNode) sum_of[id] = id;
    } else if (sum_of[id] == kNoNode || IsControlFlow(node.role())) {
      continue;
    }
    if (!forwarding) forwarding.emplace(view);
    if (IgnoresValues(node) ||
        (node.op->flow != Flow::kSum && !forwarding->MayForward(id)))
      continue;
    for (const Port input : view.data_inputs(id)) {
      const Node& term = view.node(input.node);
      if (term.data_count == 0 || view.IsBackEdge(input, id)) continue;
      is_term[input.node] = true;
      sum_of[sum_of[input.node] == kNoNode ? input.node : find(input.node)] =
          find(id);
    }
  }
  absl::flat_hash_map<std::pair<NodeId, NodeId>, int> counts;
  const auto key = [&](NodeId id) {
    return std::pair(find(id), classes.numbering().class_of(id));
  };
  for (NodeId id = 0; id < view.size(); ++id) {
    if (is_term[id]) ++counts[key(id)];
  }
  std::vector<NodeId> twins;
  for (NodeId id = 0; id < view.size(); ++id) {
    if (!is_term[id] || counts[key(id)] < 2) continue;
    const auto types = OutputTypes(*view.node(id).def, *view.node(id).op->def);
    if (types.ok() &&
        std::any_of(types->begin(), types->end(), IsDifferentiable))
      twins.push_back(id);
  }
  return twins;
}

}  // namespace tf_plugin
