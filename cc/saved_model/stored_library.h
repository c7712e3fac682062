// A MetaGraph's functions, with what may be done to each.
#pragma once

#include <memory>

#include "cc/graph/function_uses.h"
#include "cc/saved_model/job.h"

namespace tf_plugin {

bool IsPartitionedCall(const NodeDef& node);

// Whether the node has no private attr that asks something of a compiler, a
// placer or a gradient, so that it can move to another function.
bool IsOrdinary(const NodeDef& node);

// The same of a function: a call of it is no more than its body.
bool IsOrdinary(const FunctionDef& function);

// Bodies may be edited in place while this lives. Adding or dropping a function
// ends its use.
class StoredLibrary {
 public:
  static absl::StatusOr<std::unique_ptr<StoredLibrary>> Of(Job& job);

  Library& library() { return library_; }
  const Effects& effects() const { return *effects_; }
  const FunctionUses& uses() const { return *uses_; }
  // The first variant of each group, callees first.
  const std::vector<FunctionId>& groups() const { return groups_; }

  FunctionDef& mutable_function(FunctionId id);
  // Makes the library's replacement for a function the model's own.
  void Commit(FunctionId id);

  // Its name or its nodes' names are data, its results are overwritten, or its
  // body is not known.
  bool IsFrozen(FunctionId id) const {
    return frozen_[id] || uses_->IsOverwritten(id) || uses_->IsUsedOpaquely(id);
  }
  // Its body may gain calls. Converters recognise some bodies as a whole, and
  // gradients of branches and loops are built from the bodies as they stand.
  bool MayGainCalls(FunctionId id) const;

  // The function of a PartitionedCall that is no more than its body, else
  // kNoFunction.
  FunctionId OrdinaryCallee(const NodeDef& node) const;

 private:
  StoredLibrary(MetaGraphDef& model, Library library)
      : model_(model), library_(std::move(library)), frozen_(library_.size()) {}

  void Freeze(std::string_view name);

  MetaGraphDef& model_;
  Library library_;
  std::vector<FunctionId> groups_;
  std::unique_ptr<Effects> effects_;
  std::unique_ptr<FunctionUses> uses_;
  std::vector<bool> frozen_;
};

}  // namespace tf_plugin
