#include "cc/saved_model/stored_library.h"

#include <algorithm>
#include <numeric>

#include "absl/strings/match.h"

namespace tf_plugin {
namespace {

// Edits by text need one reference for each tensor. Python writes no others.
bool RefersToWholeLists(const FunctionDef& function) {
  const auto is_list = [](const std::string& text) {
    return std::count(text.begin(), text.end(), ':') == 1;
  };
  for (const NodeDef& node : function.node_def()) {
    if (std::any_of(node.input().begin(), node.input().end(), is_list))
      return true;
  }
  return std::any_of(
      function.ret().begin(), function.ret().end(),
      [&](const auto& result) { return is_list(result.second); });
}

bool IsOrdinaryAttr(std::string_view name, const AttrValue& value) {
  if (name == "_XlaMustCompile") return !value.b();
  if (name == "_collective_manager_ids") return value.list().i_size() == 0;
  return name == kShapesAttr || name == "_input_shapes" ||
         name == "_construction_context" ||
         name == "_read_only_resource_inputs";
}

}  // namespace

bool IsPartitionedCall(const NodeDef& node) {
  return node.op() == "PartitionedCall" ||
         node.op() == "StatefulPartitionedCall";
}

bool IsOrdinary(const NodeDef& node) {
  return std::all_of(node.attr().begin(), node.attr().end(),
                     [](const auto& attr) {
                       return !absl::StartsWith(attr.first, "_") ||
                              IsOrdinaryAttr(attr.first, attr.second);
                     });
}

bool IsOrdinary(const FunctionDef& function) {
  return std::all_of(
      function.attr().begin(), function.attr().end(),
      [](const auto& attr) { return IsOrdinaryAttr(attr.first, attr.second); });
}

absl::StatusOr<std::unique_ptr<StoredLibrary>> StoredLibrary::Of(Job& job) {
  const GraphDef& graph = job.model.graph_def();
  TFP_ASSIGN_OR_RETURN(Library library, Library::Of(graph.library()));
  std::unique_ptr<StoredLibrary> result(
      new StoredLibrary(job.model, std::move(library)));
  std::vector<FunctionId> all(result->library_.size());
  std::iota(all.begin(), all.end(), 0);
  TFP_ASSIGN_OR_RETURN(result->groups_, result->library_.CalleesFirst(all));
  result->effects_ = std::make_unique<Effects>(
      result->library_, result->groups_, job.may_be_differentiated);

  for (const FunctionDef& function : graph.library().function()) {
    if (!HasKnownBody(function) || RefersToWholeLists(function))
      result->Freeze(function.signature().name());
  }
  for (const auto& object : job.model.object_graph_def().nodes()) {
    result->Freeze(object.captured_tensor().concrete_function());
  }
  for (const auto& entry : graph.library().gradient()) {
    result->Freeze(entry.function_name());
    result->Freeze(entry.gradient_func());
  }
  for (const auto& entry : graph.library().registered_gradients())
    result->Freeze(entry.gradient_func());
  TFP_ASSIGN_OR_RETURN(const GraphView main,
                       GraphDefSource(graph, {}, result->library_).View());
  TFP_ASSIGN_OR_RETURN(FunctionUses uses,
                       FunctionUses::Of(main, result->library_, result->groups_,
                                        *result->effects_, /*is_stored=*/true));
  result->uses_ = std::make_unique<FunctionUses>(std::move(uses));
  return result;
}

void StoredLibrary::Freeze(std::string_view name) {
  const FunctionId id = library_.Find(name);
  if (id != kNoFunction) frozen_[id] = true;
}

FunctionDef& StoredLibrary::mutable_function(FunctionId id) {
  return *model_.mutable_graph_def()->mutable_library()->mutable_function(id);
}

void StoredLibrary::Commit(FunctionId id) {
  if (!library_.replaced(id)) return;
  FunctionDef replacement = library_.Release(id);
  library_.Revert(id);
  // The library points into the signature, which has not changed.
  mutable_function(id).mutable_node_def()->Swap(replacement.mutable_node_def());
  mutable_function(id).mutable_ret()->swap(*replacement.mutable_ret());
}

bool StoredLibrary::MayGainCalls(FunctionId id) const {
  return !IsFrozen(id) && !uses_->IsAttrOfOtherOp(id) &&
         !effects_->Overwrites(id) && IsOrdinary(library_.function(id));
}

FunctionId StoredLibrary::OrdinaryCallee(const NodeDef& node) const {
  if (!IsPartitionedCall(node) || !node.device().empty() || !IsOrdinary(node))
    return kNoFunction;
  const AttrValue* callee = FindAttr(node.attr(), "f");
  const AttrValue* executor = FindAttr(node.attr(), "executor_type");
  if (callee == nullptr || (executor != nullptr && !executor->s().empty()))
    return kNoFunction;
  const FunctionId id = library_.Find(callee->func().name());
  const bool ordinary =
      id != kNoFunction && !IsFrozen(id) && IsOrdinary(library_.function(id));
  return ordinary ? id : kNoFunction;
}

}  // namespace tf_plugin
