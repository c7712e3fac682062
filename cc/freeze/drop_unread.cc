#include <algorithm>

#include "cc/freeze/dead_code.h"
#include "cc/freeze/resource_uses.h"
#include "cc/freeze/steps.h"

namespace tf_plugin {
namespace {

// Gives whether it dropped any.
absl::StatusOr<bool> DropFillsOfUnread(ServingModel& model) {
  TFP_ASSIGN_OR_RETURN(const auto uses, FindResourceUses(model));
  TFP_ASSIGN_OR_RETURN(const GraphView view, model.View(kMainBody));
  Edits edits(view);
  for (const ResourceUse& use : uses) {
    if (use.is_read || use.why_not_final != Reason::kNone) continue;
    for (const NodeId fill : use.fills) ReplaceByNoOp(fill, edits);
  }
  const bool dropped = !edits.empty();
  TFP_RETURN_IF_ERROR(model.Apply(kMainBody, edits));
  return dropped;
}

absl::Status ForgetUnreadAssets(ServingModel& model) {
  TFP_ASSIGN_OR_RETURN(const GraphView view, model.View(kMainBody));
  const std::vector<NodeId> unconsumed = UnconsumedNodes(view);
  absl::flat_hash_set<std::string_view> unread;
  for (const NodeId id : unconsumed) unread.insert(view.name(id));
  EraseIf(*model.model().mutable_asset_file_def(), [&](const auto& asset) {
    return unread.contains(NodeNameOf(asset.tensor_info().name()));
  });
  return RemoveDeadCode(model);
}

}  // namespace

absl::Status DropUnread(ServingModel& model) {
  for (bool again = true; again;) {
    TFP_RETURN_IF_ERROR(RemoveDeadCode(model));
    TFP_ASSIGN_OR_RETURN(again, DropFillsOfUnread(model));
  }
  return ForgetUnreadAssets(model);
}

}  // namespace tf_plugin
