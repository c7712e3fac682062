// Whether a node is pure, read-only or a barrier. A call is as bad as the worst
// node that it can reach: op names and `is_stateful` prove nothing about it.
#pragma once

#include "cc/graph/library.h"

namespace tf_plugin {

class Effects {
 public:
  // `groups` comes from Library::CalleesFirst. Other functions are barriers.
  // With `merges_asserts`, an Assert counts as a call that runs it would.
  Effects(Library& library, absl::Span<const FunctionId> groups,
          bool may_be_differentiated = false, bool merges_asserts = false);

  Verdict Of(const NodeDef& node, const OpTraits& op) const;

  // Callers of one function share its kernels, so a function whose kernels own
  // state cannot stand in for an equal one.
  bool MayShareDefinition(FunctionId id) const {
    return !summaries_[id].kernels_own_state;
  }

  // Whether it, or a function that it reaches, has one.
  bool HasCustomGradient(FunctionId id) const {
    return summaries_[id].has_custom_gradient;
  }

  // Whether it can reach an op that writes into its inputs.
  bool Overwrites(FunctionId id) const { return summaries_[id].overwrites; }

  // Whether it can reach an op whose reserve space is in use.
  bool UsesReserve(FunctionId id) const { return summaries_[id].uses_reserve; }
  bool CalleeUsesReserve(const NodeDef& node, const OpTraits& op) const {
    return op.role == Role::kCall && OfCallees(node, op).uses_reserve;
  }

  bool may_be_differentiated() const { return may_be_differentiated_; }

 private:
  struct Summary {
    Effect effect = Effect::kBarrier;
    bool kernels_own_state = true;
    bool has_custom_gradient = false;
    bool overwrites = false;
    bool uses_reserve = false;

    void Include(const Summary& other);
  };

  Verdict OfForwardPass(const NodeDef& node, const OpTraits& op) const;
  Summary OfCallees(const NodeDef& node, const OpTraits& op) const;
  Summary InBody(const NodeDef& node, const OpTraits& op) const;

  const Library& library_;
  const bool may_be_differentiated_;
  const bool merges_asserts_;
  std::vector<Summary> summaries_;
};

// Such a node rules out every merge in its graph.
bool IsForTpu(const OpTraits& op, std::string_view device);

}  // namespace tf_plugin
