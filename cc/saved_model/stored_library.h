// A MetaGraph's functions, with what may be done to each.
#pragma once

#include <memory>

#include "cc/graph/effects.h"
#include "cc/saved_model/job.h"

namespace tf_plugin {

bool IsPartitionedCall(const NodeDef& node);

// Whether the op is an If, a Case or a While.
bool HasBranches(const NodeDef& node, const OpTraits& op);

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
  // The first variant of each group, callees first.
  const std::vector<FunctionId>& groups() const { return groups_; }

  FunctionDef& mutable_function(FunctionId id);
  // Makes the library's replacement for a function the model's own.
  void Commit(FunctionId id);

  // Its name or its nodes' names are data, or its body is not known.
  bool IsFrozen(FunctionId id) const { return uses_[id].frozen; }
  // An If, Case or While runs it.
  bool IsBranch(FunctionId id) const { return uses_[id].is_branch; }
  // Its body may gain calls. Converters recognise some bodies as a whole, and
  // gradients of branches and loops are built from the bodies as they stand.
  bool MayGainCalls(FunctionId id) const;

  // The function of a PartitionedCall that is no more than its body, else
  // kNoFunction.
  FunctionId OrdinaryCallee(const NodeDef& node) const;

 private:
  struct Use {
    bool frozen = false;
    bool is_branch = false;
    bool is_attr_of_other_op = false;  // Than a PartitionedCall.
  };

  StoredLibrary(MetaGraphDef& model, Library library)
      : model_(model), library_(std::move(library)), uses_(library_.size()) {}

  void Freeze(std::string_view name);
  void NoteUses(const NodeDef& node);

  MetaGraphDef& model_;
  Library library_;
  std::vector<FunctionId> groups_;
  std::unique_ptr<Effects> effects_;
  std::vector<Use> uses_;
};

}  // namespace tf_plugin
