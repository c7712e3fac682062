#include "cc/analysis/effects.h"

#include <algorithm>
#include <array>

#include "absl/strings/match.h"
#include "cc/ir/call_site.h"
#include "cc/ir/function_utils.h"
#include "cc/ir/types.h"
#include "cc/ir/view.h"

namespace tf_plugin {
namespace {

// Whether a barrier's state all arrives through its inputs, or is seeded anew
// by every kernel, so that two callers may use one kernel.
bool KernelIsStateless(const NodeDef& node, const OpTraits& op) {
  if (op.is(Is::kKeepingNothing)) return true;
  if (op.verdict.never_merged != Reason::kStateful || op.may_name_functions) {
    return false;
  }
  const OpDef& def = *op.def;
  if (HasArgOfType(def.output_arg(), tensorflow::DT_RESOURCE) ||
      HasArgOfType(def.output_arg(), tensorflow::DT_VARIANT) ||
      def.is_distributed_communication() ||
      FindAttrOrDefault(node, def, "shared_name") != nullptr) {
    return false;
  }
  if (const AttrValue* seed = FindAttrOrDefault(node, def, "seed")) {
    const AttrValue* seed2 = FindAttrOrDefault(node, def, "seed2");
    return seed->i() == 0 && seed2 != nullptr && seed2->i() == 0;
  }
  // A list of handles can be empty, and then it brings no state.
  return std::any_of(def.input_arg().begin(), def.input_arg().end(),
                     [](const OpDef::ArgDef& arg) {
                       return arg.type() == tensorflow::DT_RESOURCE &&
                              arg.number_attr().empty();
                     });
}

// When Grappler swaps such a function for a variant, it changes the outputs of
// the call, and finds that call by following the last input of the backward
// call.
bool IsForwardVariant(const FunctionDef& function) {
  return function.attr().contains(kApiImplements) &&
         function.attr().contains("backward_function_name");
}

// DT_INVALID if the node does not say.
DataType TypeOfVariable(const NodeDef& node) {
  constexpr int kTypesInASet = 64;
  const AttrValue* type = FindAttr(node.attr(), "dtype");
  return type != nullptr && type->type() > 0 && type->type() < kTypesInASet
             ? type->type()
             : tensorflow::DT_INVALID;
}

// Batch norm's reserve space is empty but for cuDNN's half-precision kernels.
bool FillsReserveForLater(const NodeDef& node, const OpTraits& op,
                          std::string_view device) {
  return FillsReserve(node, op, device) &&
         (op.is(Is::kCudnnRnn) || TypeAttr(node) == tensorflow::DT_HALF ||
          TypeAttr(node) == tensorflow::DT_BFLOAT16);
}

bool RefersToReserve(const FunctionDef& function) {
  const auto is_reserve = [](std::string_view reference) {
    const auto tensor = function_utils::TensorReference::Parse(reference);
    return tensor.ok() && IsReserveOutput(tensor->output);
  };
  for (const NodeDef& node : function.node_def()) {
    if (std::any_of(node.input().begin(), node.input().end(), is_reserve))
      return true;
  }
  return std::any_of(function.ret().begin(), function.ret().end(),
                     [&](const auto& ret) { return is_reserve(ret.second); });
}

}  // namespace

void Effects::Summary::Include(const Summary& other) {
  effect = std::max(effect, other.effect);
  kernels_own_state |= other.kernels_own_state;
  has_custom_gradient |= other.has_custom_gradient;
  overwrites |= other.overwrites;
  uses_reserve |= other.uses_reserve;
  fills_reserve |= other.fills_reserve;
  variant_fills_reserve |= other.variant_fills_reserve;
  checks |= other.checks;
  writes_state |= other.writes_state;
  lends_state |= other.lends_state;
  writes.Include(other.writes);
}

void Writes::Include(const Writes& other) {
  anything |= other.anything;
  in_place |= other.in_place;
  types.Include(other.types);
}

bool Writes::MayReach(const Node& reader) const {
  if (anything || types.empty()) return anything;
  const DataType type = TypeOfVariable(*reader.def);
  return reader.role() == Role::kCall || type == tensorflow::DT_INVALID ||
         types.Has(type);
}

Writes Effects::WritesOf(const NodeDef& node, const OpTraits& op) const {
  Writes writes;
  if (op.is(Is::kWritingNothing) || Of(node, op).effect != Effect::kBarrier)
    return writes;
  if (op.role == Role::kCall) writes = OfCallees(node, op).writes;
  writes.in_place = WritesState(node, op);
  const DataType type = TypeOfVariable(node);
  if (op.access == Access::kWritesWhole && type != tensorflow::DT_INVALID) {
    writes.types = {type};
  } else if (op.role != Role::kCall) {
    writes.anything = true;
  }
  return writes;
}

bool MayHaveDenseTables(const GraphView& main, Library& library,
                        absl::Span<const FunctionId> groups) {
  for (NodeId id = 0; id < main.size(); ++id) {
    const Node& node = main.node(id);
    if (node.op->is(Is::kDenseTable)) return true;
    if (node.role() != Role::kArgument && node.role() != Role::kPlaceholder)
      continue;
    const auto type = TypeOf(main, {id, 0});
    if (!type.ok() || *type == tensorflow::DT_RESOURCE) return true;
  }
  for (const FunctionId group : groups) {
    for (const FunctionId id : library.variants(group)) {
      for (const NodeDef& node : library.function(id).node_def()) {
        if (library.Op(node.op()).is(Is::kDenseTable)) return true;
      }
    }
  }
  return false;
}

Effects::Effects(Library& library, absl::Span<const FunctionId> groups,
                 bool may_be_differentiated, bool merges_asserts,
                 bool has_dense_tables)
    : library_(library),
      may_be_differentiated_(may_be_differentiated),
      merges_asserts_(merges_asserts),
      has_dense_tables_(has_dense_tables),
      summaries_(library.size()) {
  for (const FunctionId group : groups) {
    Summary summary{Effect::kPure, false};
    // Grappler swaps a forward variant only for another, and those alone hand
    // out their reserve space.
    std::array<bool, 2> uses_reserve = {};
    absl::InlinedVector<bool, 2> fills;
    for (const FunctionId id : library.variants(group)) {
      const FunctionDef& function = library.function(id);
      summary.uses_reserve = summary.fills_reserve = false;
      if (!HasKnownBody(function)) summary.Include({});
      summary.writes.anything |= !HasKnownBody(function);
      summary.has_custom_gradient |= !library.gradient(id).empty();
      bool fills_reserve = false;
      for (const NodeDef& node : function.node_def()) {
        const OpTraits& op = library.Op(node.op());
        summary.Include(InBody(node, op));
        fills_reserve |= FillsReserve(node, op, node.device());
        summary.has_custom_gradient |=
            may_be_differentiated && node.attr().contains(kGradientAttr);
        summary.fills_reserve |= FillsReserveForLater(node, op, node.device());
        summary.writes.Include(WritesOf(node, op));
        summary.checks |= Checks(node, op);
        summary.writes_state |= WritesState(node, op);
        summary.lends_state |= LendsState(node, op);
      }
      fills.push_back(summary.fills_reserve);
      summary.variant_fills_reserve |= summary.fills_reserve;
      uses_reserve[IsForwardVariant(function)] |=
          summary.uses_reserve || (fills_reserve && RefersToReserve(function));
    }
    auto own = fills.begin();
    for (const FunctionId id : library.variants(group)) {
      summaries_[id] = summary;
      summaries_[id].fills_reserve = *own++;
      summaries_[id].uses_reserve =
          uses_reserve[IsForwardVariant(library.function(id))];
    }
  }
}

// A merged node would get the sum of its twins' gradients, and a custom
// gradient need not be linear: it may clip.
Verdict Effects::Of(const NodeDef& node, const OpTraits& op) const {
  Verdict verdict = OfForwardPass(node, op);
  if (may_be_differentiated_ && verdict.never_merged == Reason::kNone &&
      (node.attr().contains(kGradientAttr) ||
       (op.role == Role::kCall && OfCallees(node, op).has_custom_gradient))) {
    verdict.never_merged = Reason::kCustomGradient;
  }
  return verdict;
}

bool Effects::MayFillReserve(const Node& node, bool or_variant) const {
  if (!may_be_differentiated_) return false;
  if (node.role() != Role::kCall)
    return FillsReserveForLater(*node.def, *node.op, node.device);
  const Summary callees = OfCallees(*node.def, *node.op);
  return or_variant ? callees.variant_fills_reserve : callees.fills_reserve;
}

bool Effects::Checks(const NodeDef& node, const OpTraits& op) const {
  return op.may_name_functions ? OfCallees(node, op).checks : op.is(Is::kCheck);
}

bool Effects::WritesState(const NodeDef& node, const OpTraits& op) const {
  return op.has_ref_input ||
         (has_dense_tables_ &&
          (op.is(Is::kWritingBuckets) || op.is(Is::kAdoptingBuckets))) ||
         (op.may_name_functions && OfCallees(node, op).writes_state);
}

bool Effects::LendsState(const NodeDef& node, const OpTraits& op) const {
  return op.has_ref_output ||
         (has_dense_tables_ && op.is(Is::kLendingBuckets)) ||
         (op.may_name_functions && OfCallees(node, op).lends_state);
}

Verdict Effects::OfForwardPass(const NodeDef& node, const OpTraits& op) const {
  if (has_dense_tables_ && op.is(Is::kAdoptingBuckets))
    return {Effect::kBarrier, op.verdict.never_merged, true};
  if (IsInPlace(node, op)) return {Effect::kBarrier, Reason::kInPlace, true};
  if (IsCudnnRun(op)) {  // Its only state is the generator for dropout.
    const AttrValue* dropout = FindAttrOrDefault(node, *op.def, "dropout");
    if (dropout != nullptr && dropout->f() == 0) return {};
  }
  if (merges_asserts_ && node.op() == "Assert") return {Effect::kChecks};
  if (!op.may_name_functions) return op.verdict;
  const Summary callees = OfCallees(node, op);
  if (op.verdict.effect == Effect::kBarrier) {
    return {Effect::kBarrier, op.verdict.never_merged,
            op.verdict.overwrites_inputs || callees.overwrites};
  }
  const Effect effect = callees.effect;
  if (effect == Effect::kBarrier)
    return {effect, Reason::kCalleeEffects, callees.overwrites};
  const FunctionId id = CallSite::Of(node, op, library_).called;
  const bool paired =
      id != kNoFunction && IsForwardVariant(library_.function(id));
  return {effect, paired ? Reason::kPaired : Reason::kNone};
}

Effects::Summary Effects::OfCallees(const NodeDef& node,
                                    const OpTraits& op) const {
  Summary summary{Effect::kPure, false};
  bool found = false;
  const auto include = [&](std::string_view name) {
    const FunctionId id = library_.Find(name);
    const bool is_known =
        id != kNoFunction && id < static_cast<int>(summaries_.size());
    summary.Include(is_known ? summaries_[id] : Summary{});
    summary.writes.anything |= !is_known;
    found = true;
  };
  if (op.is_function) include(node.op());
  ForEachFunctionName(node.attr(), include);
  return found ? summary : Summary{};
}

Effects::Summary Effects::InBody(const NodeDef& node,
                                 const OpTraits& op) const {
  if (op.role == Role::kCall && op.verdict.effect != Effect::kBarrier) {
    return OfCallees(node, op);
  }
  const Verdict verdict = OfForwardPass(node, op);
  if (op.is(Is::kCheck)) return {Effect::kChecks, false};
  if (verdict.never_merged != Reason::kNone) {
    return {Effect::kBarrier, !KernelIsStateless(node, op), false,
            verdict.overwrites_inputs};
  }
  const bool shareable = CreatesOnlyShareableValues(node, op);
  return {shareable ? verdict.effect : Effect::kBarrier, false};
}

bool IsForTpu(const OpTraits& op, std::string_view device) {
  return op.verdict.never_merged == Reason::kTpu ||
         absl::StrContains(device, "TPU:") || absl::StrContains(device, "TPU_");
}

}  // namespace tf_plugin
