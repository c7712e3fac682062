#include "cc/passes/freeze/resource_uses.h"

#include "absl/strings/match.h"
#include "cc/analysis/overwrites.h"

namespace tf_plugin {
namespace {

bool Fills(std::string_view op) {
  return op == "AssignVariableOp" || op == "LookupTableImportV2" ||
         absl::StartsWith(op, "InitializeTable");
}

class UseFinder {
 public:
  explicit UseFinder(Module& module)
      : module_(module),
        effects_(module.effects()),
        uses_(module.frozen().handles.size()) {
    for (size_t id = 0; id < uses_.size(); ++id)
      by_name_.emplace(SharedNameOf(module.frozen().handles[id].maker), id);
  }

  absl::Status AddBody(BodyId body) {
    TFP_ASSIGN_OR_RETURN(const auto view, module_.View(body));
    std::vector<bool> loads(view->size());
    std::vector<Runner> runners(view->size(), Runner::kSignature);
    if (body == kMainBody) {
      loads = FindLoading(*view);
      runners = FindRunners(*view);
    }
    const auto serves = [&](NodeId id) {
      return runners[id] == Runner::kSignature;
    };
    std::vector<bool> overwritten = FindOverwritten(*view, effects_);
    overwritten.resize(view->size());
    bool has_writing_loader = false;
    for (NodeId id = 0; id < view->size(); ++id)
      has_writing_loader |= NoteOverwriter(view->node(id), serves(id));
    std::vector<HandleId> given(view->size(), kNoHandle);
    for (const NodeId id : view->order()) {
      const Node& node = view->node(id);
      given[id] = GivenBy(id, *view, given);
      NoteNode(node, given[id]);
      const bool is_adopted = has_writing_loader && overwritten[id];
      // Its body may hand out any variable's buffer.
      if (is_adopted && node.role() == Role::kCall) for_all_ = Reason::kInPlace;
      if (given[id] != kNoHandle) continue;
      for (int i = 0; i < node.data_count; ++i) {
        const Port input = view->inputs(id)[i];
        if (given[input.node] == kNoHandle) continue;
        SunkUse& use = uses_[given[input.node]];
        if (i == 0 && !serves(id) && Fills(node.def->op())) {
          use.fills.push_back(id);
          if (runners[id] == Runner::kInit) NoteIfExcluded(*node.def, use);
        } else if (node.op->verdict.effect == Effect::kReadOnly ||
                   node.op->access == Access::kInspects) {
          use.is_read = true;
          if (is_adopted) use.why_not_final = Reason::kInPlace;
          use.is_read_by_loader |= loads[id];
          use.is_only_read_directly &=
              ReadsValues(node) &&
              view->inputs(ThroughIdentities(*view, input).node).empty();
        } else {
          const bool is_plain =
              node.role() == Role::kPlain && !node.op->may_name_functions;
          use.why_not_final = is_plain ? Reason::kNotFinal : Reason::kUntraced;
        }
      }
    }
    return absl::OkStatus();
  }

  std::vector<SunkUse> Finish() && {
    for (size_t id = 0; id < uses_.size(); ++id) {
      SunkUse& use = uses_[id];
      if (for_all_ != Reason::kNone && use.is_read)
        use.why_not_final = for_all_;
      NoteIfExcluded(module_.frozen().handles[id].maker, use);
    }
    return std::move(uses_);
  }

 private:
  void NoteIfExcluded(const NodeDef& node, SunkUse& use) const {
    const Reason why = module_.contract().WhyNotChange(node);
    if (why != Reason::kNone) use.why_not_final = why;
  }

  // The resource whose handle the node makes or hands on.
  HandleId GivenBy(NodeId id, const GraphView& view,
                   const std::vector<HandleId>& given) const {
    const Role role = view.node(id).role();
    if (role == Role::kIdentity || role == Role::kEnter ||
        role == Role::kSwitch)
      return given[view.inputs(id)[0].node];
    return module_.frozen().HandleOf(*view.node(id).def);
  }

  // A read shares its variable's buffer. Gives true for a loader's node, such
  // as the one that fills a dense table: all that it takes is in view.
  bool NoteOverwriter(const Node& node, bool serves) {
    if (!effects_.Of(*node.def, *node.op).overwrites_inputs) return false;
    if (!serves && !node.op->may_name_functions) return true;
    for_all_ = Reason::kInPlace;
    return false;
  }

  void NoteNode(const Node& node, HandleId given) {
    if (given != kNoHandle) {
      if (node.pin > Pin::kName) uses_[given].why_not_final = Reason::kPinned;
    } else if (node.def->attr().contains("shared_name")) {
      const auto same = by_name_.find(SharedNameOf(*node.def));
      if (same != by_name_.end())
        uses_[same->second].why_not_final = Reason::kUntraced;
    }
  }

  Module& module_;
  const Effects& effects_;
  std::vector<SunkUse> uses_;
  absl::flat_hash_map<std::string, size_t> by_name_;
  Reason for_all_ = Reason::kNone;
};

}  // namespace

absl::StatusOr<std::vector<SunkUse>> FindSunkUses(Module& module) {
  if (module.frozen().handles.empty()) return std::vector<SunkUse>();
  UseFinder finder(module);
  for (const BodyId body : module.Bodies())
    TFP_RETURN_IF_ERROR(finder.AddBody(body));
  return std::move(finder).Finish();
}

WeightId FinalWeightOf(const SunkHandle& resource, const SunkUse& use) {
  return use.fills.empty() && use.why_not_final == Reason::kNone
             ? WeightOf(resource.maker)
             : kNoWeight;
}

}  // namespace tf_plugin
