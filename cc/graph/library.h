// The functions that a graph can call, and the ops that it can use.
#pragma once

#include <deque>
#include <memory>

#include "absl/functional/function_ref.h"
#include "cc/graph/op_traits.h"

namespace tf_plugin {

using FunctionId = int;
inline constexpr FunctionId kNoFunction = -1;

inline constexpr std::string_view kApiImplements = "api_implements";
// String attrs of a function that hold another function's name.
inline constexpr std::string_view kPartnerAttrs[] = {"forward_function_name",
                                                     "backward_function_name"};

// Calls `visit` with each function name in `attrs`, nested ones too.
void ForEachFunctionName(const AttrMap& attrs,
                         absl::FunctionRef<void(std::string_view)> visit);

// A stub has no nodes, and a template's nodes are not known until it is called.
bool HasKnownBody(const FunctionDef& function);

// Borrows the definitions that it is given. Not thread-safe.
class Library {
 public:
  static absl::StatusOr<Library> Of(const FunctionDefLibrary& library);

  Library() = default;
  Library(Library&&) = default;
  Library& operator=(Library&&) = default;

  // Add every function before the first call to Op.
  absl::Status Add(const FunctionDef& function);
  void SetGradient(std::string_view function, std::string_view gradient);

  // For graphs that are only described: a call of a function that is not here
  // is then no error, nor is a cycle of nodes.
  void AllowFragments() { allows_fragments_ = true; }
  bool allows_fragments() const { return allows_fragments_; }

  int size() const { return static_cast<int>(functions_.size()); }
  FunctionId Find(std::string_view name) const;
  const FunctionDef& function(FunctionId id) const {
    return *functions_[id].current;
  }
  std::string_view name(FunctionId id) const {
    return functions_[id].original->signature().name();
  }
  // The name of its entry in `library.gradient`, or empty.
  std::string_view gradient(FunctionId id) const {
    return functions_[id].gradient;
  }
  // Whether `registered_gradients` names it, which makes it live with no
  // caller.
  bool is_registered_gradient(FunctionId id) const {
    return functions_[id].is_registered_gradient;
  }
  // All that Grappler may run in its place: the functions with its
  // `api_implements` name, itself included.
  absl::Span<const FunctionId> variants(FunctionId id) const {
    return groups_[functions_[id].group];
  }

  // The signature must stay as it is.
  void Replace(FunctionId id, FunctionDef function);
  bool replaced(FunctionId id) const { return functions_[id].owned != nullptr; }
  // Hands over the current definition; it is not valid here afterwards.
  FunctionDef Release(FunctionId id);
  // Goes back to the borrowed definition.
  void Revert(FunctionId id);

  const OpTraits& Op(std::string_view name);

  // Appends the functions that `node` runs. A missing one is an error.
  absl::Status AppendCallees(const NodeDef& node, const OpTraits& op,
                             std::vector<FunctionId>* callees);

  // The first variant of each group that `roots` reach, callees first.
  // Recursion is an error.
  absl::StatusOr<std::vector<FunctionId>> CalleesFirst(
      absl::Span<const FunctionId> roots);

 private:
  struct Entry {
    const FunctionDef* original;
    const FunctionDef* current;
    int group;
    std::unique_ptr<FunctionDef> owned;
    std::string gradient;
    bool is_registered_gradient = false;
  };
  struct Call {
    FunctionId callee;
    FunctionId caller;
    const NodeDef* node;
  };

  absl::StatusOr<std::vector<Call>> CallsFromGroup(FunctionId member);

  bool allows_fragments_ = false;
  std::vector<Entry> functions_;
  absl::flat_hash_map<std::string_view, FunctionId> ids_;
  std::vector<absl::InlinedVector<FunctionId, 1>> groups_;
  absl::flat_hash_map<std::string_view, int> group_of_api_;
  std::deque<OpTraits> ops_;
  absl::flat_hash_map<std::string, const OpTraits*> op_of_name_;
};

// Says in which function an error lies.
absl::Status InFunction(std::string_view function, const absl::Status& status);

}  // namespace tf_plugin
