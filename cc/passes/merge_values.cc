#include "cc/passes/merge_values.h"

#include <algorithm>

#include "cc/graph/overwrites.h"
#include "cc/graph/types.h"
#include "cc/passes/debts.h"
#include "cc/passes/guards.h"
#include "cc/passes/refusals.h"

namespace tf_plugin {
namespace {

// How much of a node must remain. Each includes those before it.
enum class Need : uint8_t {
  kNothing,
  kDebt,     // A victim, as a NoOp that waits for its creditors.
  kControl,  // That waits for its survivor too.
  kOutputs,  // A victim as an Identity; a survivor whole.
};

absl::StatusOr<NodeDef> StandIn(const Node& victim, Need need) {
  NodeDef def;
  def.set_name(victim.def->name());
  def.set_device(victim.def->device());
  if (victim.def->has_experimental_debug_info()) {
    *def.mutable_experimental_debug_info() =
        victim.def->experimental_debug_info();
  }
  DataTypes types;
  if (need == Need::kOutputs) {
    TFP_ASSIGN_OR_RETURN(types, OutputTypes(*victim.def, *victim.op->def));
  }
  if (types.empty()) {
    def.set_op("NoOp");
    return def;
  }
  if (victim.def->has_experimental_type()) {
    *def.mutable_experimental_type() = victim.def->experimental_type();
  }
  if (const AttrValue* shapes = FindAttr(victim.def->attr(), kShapesAttr)) {
    (*def.mutable_attr())[std::string(kShapesAttr)] = *shapes;
  }
  AttrValue& type = (*def.mutable_attr())["T"];
  if (types.size() == 1) {
    def.set_op("Identity");
    type.set_type(types[0]);
  } else {
    def.set_op("IdentityN");
    for (const DataType each : types) type.mutable_list()->add_type(each);
  }
  return def;
}

class Rewrite {
 public:
  Rewrite(const GraphView& view, const ValueClasses& classes)
      : view_(view),
        classes_(classes),
        debts_(view, classes),
        needs_(view.size(), Need::kNothing),
        edits_(view) {}

  absl::StatusOr<ValueMerges> Plan() && {
    FindNeeds();
    for (NodeId id = 0; id < view_.size(); ++id) {
      if (needs_[id] == Need::kNothing) {
        edits_.Remove(id);
      } else if (IsVictim(id)) {
        TFP_RETURN_IF_ERROR(ReplaceByStandIn(id));
      } else {
        Rewire(id);
      }
    }
    RewriteColocation();
    return ValueMerges{std::move(edits_),
                       debts_.any() ||
                           classes_.numbering().compares_colocation() ||
                           view_.frames().has_loops()};
  }

 private:
  bool IsVictim(NodeId id) const { return classes_.survivor_of(id) != id; }

  void Require(NodeId id, Need need) {
    if (needs_[id] == Need::kNothing) pending_.push_back(id);
    needs_[id] = std::max(needs_[id], need);
    if (IsVictim(id) && need >= Need::kControl) {
      Require(classes_.survivor_of(id), Need::kOutputs);
    }
  }

  // All survivors stay, but for aliases and NoOps that only victims used.
  void FindNeeds() {
    std::vector<bool> consumed(view_.size());
    for (NodeId id = 0; id < view_.size(); ++id) {
      for (const Port input : view_.inputs(id)) {
        consumed[classes_.survivor_of(input.node)] = true;
      }
    }
    for (const Colocation& colocation : view_.colocations()) {
      if (colocation.target == kNoNode) continue;
      Require(classes_.survivor_of(colocation.target), Need::kOutputs);
    }
    for (NodeId id = 0; id < view_.size(); ++id) {
      const Node& node = view_.node(id);
      const NodeFacts& facts = classes_.facts(id);
      const bool only_serves_others =
          consumed[id] && facts.never_merged == Reason::kNone &&
          (facts.is_alias ||
           (node.role() == Role::kNoOp && node.def->attr().empty()));
      if (node.pin != Pin::kNone) {
        Require(id, node.pin == Pin::kName ? Need::kControl : Need::kOutputs);
      } else if (!IsVictim(id) && !only_serves_others) {
        Require(id, Need::kOutputs);
      }
    }
    while (!pending_.empty()) {
      const NodeId id = pending_.back();
      pending_.pop_back();
      debts_.ForEachCreditor(
          id, [&](NodeId creditor) { Require(creditor, Need::kDebt); });
      if (IsVictim(id)) continue;
      for (const Port input : view_.inputs(id)) {
        Require(debts_.SourceOf(input.node),
                input.is_control() ? Need::kControl : Need::kOutputs);
      }
    }
  }

  void AppendCreditors(NodeId id) {
    debts_.ForEachCreditor(id, [&](NodeId creditor) {
      inputs_.push_back({creditor, kControlSlot});
    });
  }

  void Rewire(NodeId id) {
    inputs_.clear();
    for (const Port input : view_.inputs(id)) {
      inputs_.push_back({debts_.SourceOf(input.node), input.slot});
    }
    AppendCreditors(id);
    if (absl::MakeConstSpan(inputs_) == view_.inputs(id)) return;
    const auto controls = inputs_.begin() + view_.node(id).data_count;
    std::sort(controls, inputs_.end());
    inputs_.erase(std::unique(controls, inputs_.end()), inputs_.end());
    edits_.SetInputs(id, inputs_);
  }

  absl::Status ReplaceByStandIn(NodeId id) {
    const Node& victim = view_.node(id);
    const NodeId survivor = classes_.survivor_of(id);
    TFP_ASSIGN_OR_RETURN(NodeDef def, StandIn(victim, needs_[id]));
    inputs_.clear();
    if (def.op() != "NoOp") {
      TFP_ASSIGN_OR_RETURN(const int count,
                           OutputCount(*victim.def, *victim.op));
      for (int slot = 0; slot < count; ++slot)
        inputs_.push_back({survivor, slot});
    }
    // A call's outputs need not wait for its checks.
    if (needs_[id] >= Need::kControl &&
        (inputs_.empty() || classes_.facts(id).checks))
      inputs_.push_back({survivor, kControlSlot});
    AppendCreditors(id);
    edits_.Redefine(id, std::move(def));
    edits_.SetInputs(id, inputs_);
    return absl::OkStatus();
  }

  void RewriteColocation() {
    NodeId done = kNoNode;
    for (const Colocation& entry : view_.colocations()) {
      const NodeId id = entry.node;
      if (id == done || IsVictim(id) || needs_[id] == Need::kNothing ||
          entry.target == kNoNode || !IsVictim(entry.target)) {
        continue;
      }
      NodeDef def = *view_.node(id).def;
      auto& names =
          *(*def.mutable_attr())[std::string(kColocationAttr)].mutable_list();
      int index = 0;
      for (const Colocation& each : view_.colocations(id)) {
        if (each.target != kNoNode) {
          names.set_s(
              index, absl::StrCat(
                         kColocationPrefix,
                         view_.node(classes_.survivor_of(each.target)).name()));
        }
        ++index;
      }
      edits_.Redefine(id, std::move(def));
      done = id;
    }
  }

  const GraphView& view_;
  const ValueClasses& classes_;
  const Debts debts_;
  std::vector<Need> needs_;
  std::vector<NodeId> pending_;
  std::vector<Port> inputs_;
  Edits edits_;
};

void RecordMerges(const GraphView& view, const ValueClasses& classes,
                  const PassContext& context) {
  Statistics& statistics = context.statistics;
  const std::string scope = context.scope();
  for (NodeId id = 0; id < view.size(); ++id) {
    const NodeId survivor = classes.survivor_of(id);
    if (survivor == id) continue;
    ++statistics.merged_nodes;
    if (!statistics.detailed) continue;
    const NodeDef& def = *view.node(id).def;
    statistics.merges.push_back({Kind::kNode, scope, def.name(), def.op(),
                                 view.node(survivor).def->name()});
  }
  for (FrameId frame = 1; frame < view.frames().size(); ++frame) {
    const FrameId host = classes.loops()[frame].host;
    if (host == frame) continue;
    ++statistics.merged_loops;
    if (!statistics.detailed) continue;
    statistics.merges.push_back(
        {Kind::kLoop, scope, std::string(view.frames().frame(frame).name), "",
         std::string(view.frames().frame(host).name)});
  }
}

// By node: why its place in the graph keeps it apart, if it does.
std::vector<Reason> FindKept(const GraphView& view,
                             const PassContext& context) {
  std::vector<Reason> kept(view.size(), Reason::kNone);
  const std::vector<bool> overwritten = FindOverwritten(view, context.effects);
  std::vector<NodeId> returned;
  for (NodeId id = 0; id < view.size(); ++id) {
    const Node& node = view.node(id);
    if (!overwritten.empty() && overwritten[id]) kept[id] = Reason::kInPlace;
    if (context.options.Excludes(node.def->name()))
      kept[id] = Reason::kExcluded;
    if (node.role() == Role::kResult)
      returned.push_back(view.inputs(id)[0].node);
  }
  // Python's gradient needs a tensor for each result, as in all that it traces.
  if (context.is_stored && returned.size() > 1) {
    for (const NodeId id : returned) kept[id] = Reason::kPinned;
  }
  return kept;
}

}  // namespace

absl::StatusOr<ValueMerges> MergeValues(const GraphView& view,
                                        const PassContext& context,
                                        bool explain_refusals) {
  TensorPool pool;
  const LabelWriter writer(context.functions.RulesForCallers(&pool));
  std::vector<Reason> kept = FindKept(view, context);
  std::optional<ValueClasses> classes;
  classes.emplace(view, GatherFacts(view, context.effects, kept), writer);
  if (classes->found_twins() && context.effects.may_be_differentiated()) {
    const std::vector<NodeId> terms = TwinTermsOfBranches(
        view, *classes,
        context.body != kNoFunction && context.uses.RunsInBranch(context.body));
    for (const NodeId id : terms) kept[id] = Reason::kSummedInBranch;
    if (!terms.empty())
      classes.emplace(view, GatherFacts(view, context.effects, kept), writer);
  }
  if (explain_refusals) RecordRefusals(view, *classes, context);
  if (!classes->found_twins()) return ValueMerges{Edits(view)};
  RecordMerges(view, *classes, context);
  return Rewrite(view, *classes).Plan();
}

}  // namespace tf_plugin
