#include "cc/passes/pipeline.h"

#include <algorithm>
#include <numeric>

#include "cc/graph/function_source.h"
#include "cc/graph/renaming.h"
#include "cc/passes/guards.h"
#include "cc/passes/merge_functions.h"
#include "cc/passes/merge_values.h"
#include "cc/signature/node_facts.h"

namespace tf_plugin {
namespace {

// Rounds after the first find little, and no known graph needs this many.
constexpr int kMostRounds = 8;

// A source with its view, which is rebuilt only when it is asked for again.
class Workpiece {
 public:
  explicit Workpiece(GraphSource& source) : source_(source) {}

  absl::StatusOr<const GraphView*> view() {
    if (!view_) {
      TFP_ASSIGN_OR_RETURN(GraphView fresh, source_.View());
      view_ = std::make_unique<GraphView>(std::move(fresh));
      size_ = view_->size();
      for (NodeId id = 0; id < size_; ++id)
        may_need_guards_ |= MayNeedGuard(view_->node(id));
    }
    return view_.get();
  }

  absl::Status Apply(const Edits& edits) {
    if (edits.empty()) return absl::OkStatus();
    TFP_RETURN_IF_ERROR(edits.Check());
    size_ = edits.size();
    for (NodeId id = 0; id < view_->size(); ++id)
      size_ -= edits.removed(id) ? 1 : 0;
    TFP_RETURN_IF_ERROR(source_.Apply(*view_, edits));
    view_.reset();
    changed_ = true;
    return absl::OkStatus();
  }

  absl::Status Guard(Library& library) {
    if (size_ > 0 && !may_need_guards_) return absl::OkStatus();
    TFP_ASSIGN_OR_RETURN(const GraphView* current, view());
    TFP_ASSIGN_OR_RETURN(const Edits edits, AddGuards(*current, library));
    return Apply(edits);
  }

  int size() const { return size_; }
  bool changed() const { return changed_; }

 private:
  GraphSource& source_;
  std::unique_ptr<GraphView> view_;
  int size_ = 0;
  bool changed_ = false;
  bool may_need_guards_ = false;
};

absl::Status MergeInRounds(Workpiece& graph, const PassContext& context,
                           bool explain_refusals) {
  for (int round = 0; round < kMostRounds; ++round) {
    TFP_ASSIGN_OR_RETURN(const GraphView* view, graph.view());
    TFP_ASSIGN_OR_RETURN(
        const ValueMerges merges,
        MergeValues(*view, context, explain_refusals && round == 0));
    TFP_RETURN_IF_ERROR(graph.Apply(merges.edits));
    if (!merges.worth_repeating) break;
  }
  return absl::OkStatus();
}

class Pipeline {
 public:
  Pipeline(GraphSource& main, Library& library, Stage stage, bool edits_library,
           const Options& options, Statistics& statistics)
      : main_(main),
        library_(library),
        stage_(stage),
        edits_library_(edits_library),
        options_(options),
        statistics_(statistics),
        functions_(library, stage == Stage::kStored),
        merger_(library),
        edits_body_(library.size(), stage == Stage::kStored),
        redundant_(library.size()) {}

  absl::Status Run() {
    TFP_ASSIGN_OR_RETURN(const GraphView* view, main_.view());
    statistics_.nodes_before = statistics_.nodes_after = view->size();
    TFP_RETURN_IF_ERROR(FindFunctions(*view));
    if (const std::optional<Decision> ban = FindBan(*view)) {
      statistics_.refusals.push_back(*ban);
      return absl::OkStatus();
    }
    const bool is_stored = stage_ == Stage::kStored;
    const Effects effects(library_, groups_, is_stored);
    TFP_ASSIGN_OR_RETURN(
        const FunctionUses uses,
        FunctionUses::Of(*view, library_, groups_, effects, is_stored));
    for (FunctionId id = 0; id < library_.size(); ++id) {
      if (uses.IsOverwritten(id) || uses.IsUsedOpaquely(id))
        edits_body_[id] = false;
      if (uses.IsOverwritten(id) && !is_stored) Protect(id);
    }
    PassContext context{options_,   library_,    effects,  uses,
                        functions_, statistics_, is_stored};
    for (const FunctionId group : groups_) {
      TFP_RETURN_IF_ERROR(OptimizeBodies(group, context));
      if (options_.merge_functions) TFP_RETURN_IF_ERROR(functions_.Add(group));
    }
    TFP_RETURN_IF_ERROR(Optimize(main_, context));
    if (statistics_.merged_nodes > 0) TFP_RETURN_IF_ERROR(GuardAll());
    statistics_.nodes_after = main_.size();
    if (edits_library_ && functions_.has_duplicates()) {
      TFP_ASSIGN_OR_RETURN(view, main_.view());
      redundant_ = merger_.FindRedundant(*view, groups_, context);
    }
    merger_.Record(context);
    return absl::OkStatus();
  }

  bool changed() const {
    for (FunctionId id = 0; id < library_.size(); ++id) {
      if (redundant_[id] || library_.replaced(id)) return true;
    }
    return main_.changed();
  }
  bool redundant(FunctionId id) const {
    return id != kNoFunction && redundant_[id];
  }

 private:
  absl::Status FindFunctions(const GraphView& view) {
    std::vector<FunctionId> roots;
    for (NodeId id = 0; id < view.size(); ++id) {
      const Node& node = view.node(id);
      const auto known = static_cast<std::ptrdiff_t>(roots.size());
      TFP_RETURN_IF_ERROR(library_.AppendCallees(*node.def, *node.op, &roots));
      // At run time TensorFlow hands over other bodies as graphs of their own.
      if (node.role() != Role::kCall || node.op->is_partitioned_call) continue;
      for (auto callee = roots.begin() + known; callee != roots.end();
           ++callee) {
        edits_body_[*callee] = true;
      }
    }
    if (stage_ == Stage::kStored) {
      roots.resize(library_.size());
      std::iota(roots.begin(), roots.end(), 0);
    }
    // Of equal functions the first survives, whatever the order of the nodes.
    std::sort(roots.begin(), roots.end());
    TFP_ASSIGN_OR_RETURN(groups_, library_.CalleesFirst(roots));
    return absl::OkStatus();
  }

  // A node that rules out all merges, in the graph or a function it reaches.
  std::optional<Decision> FindBan(const GraphView& view) {
    for (NodeId id = 0; id < view.size(); ++id) {
      const Node& node = view.node(id);
      if (!IsForTpu(*node.op, node.device)) continue;
      return Decision{Kind::kNode,    "", node.def->name(),
                      node.def->op(), "", Reason::kTpu};
    }
    for (const FunctionId group : groups_) {
      for (const FunctionId id : library_.variants(group)) {
        for (const NodeDef& def : library_.function(id).node_def()) {
          if (!IsForTpu(library_.Op(def.op()), def.device())) continue;
          return Decision{Kind::kNode, std::string(library_.name(id)),
                          def.name(),  def.op(),
                          "",          Reason::kTpu};
        }
      }
    }
    return std::nullopt;
  }

  // TensorFlow optimizes a callee on its own later, where the caller's in-place
  // op is out of sight. Two of its results must not become one buffer then.
  void Protect(FunctionId id) {
    const auto& nodes = library_.function(id).node_def();
    if (std::all_of(nodes.begin(), nodes.end(), [](const NodeDef& def) {
          return def.attr().contains(kKeepAttr);
        })) {
      return;
    }
    FunctionDef function = library_.function(id);
    for (NodeDef& def : *function.mutable_node_def()) {
      (*def.mutable_attr())[std::string(kKeepAttr)].set_b(true);
    }
    library_.Replace(id, std::move(function));
  }

  absl::Status GuardAll() {
    for (FunctionId id = 0; edits_library_ && id < library_.size(); ++id) {
      if (!edits_body_[id] || !HasKnownBody(library_.function(id))) continue;
      FunctionSource source(library_, id);
      TFP_RETURN_IF_ERROR(Workpiece(source).Guard(library_));
    }
    return main_.Guard(library_);
  }

  absl::Status OptimizeBodies(FunctionId group, PassContext context) {
    if (!edits_library_) return absl::OkStatus();
    for (const FunctionId id : library_.variants(group)) {
      const FunctionDef& function = library_.function(id);
      if (!HasKnownBody(function) || !edits_body_[id]) continue;
      FunctionSource source(library_, id);
      Workpiece body(source);
      context.body = id;
      TFP_RETURN_IF_ERROR(
          InFunction(library_.name(id), Optimize(body, context)));
    }
    return absl::OkStatus();
  }

  // Values go first. They compare callees by class, so they need no help from
  // retargeted calls, and calls that merge need no retargeting.
  absl::Status Optimize(Workpiece& graph, const PassContext& context) {
    if (options_.merge_values) {
      TFP_RETURN_IF_ERROR(MergeInRounds(graph, context, statistics_.detailed));
    }
    if (!functions_.has_duplicates()) return absl::OkStatus();
    TFP_ASSIGN_OR_RETURN(const GraphView* view, graph.view());
    return graph.Apply(merger_.RetargetCalls(*view, context));
  }

  Workpiece main_;
  Library& library_;
  const Stage stage_;
  const bool edits_library_;
  const Options& options_;
  Statistics& statistics_;
  std::vector<FunctionId> groups_;
  FunctionClasses functions_;
  FunctionMerger merger_;
  std::vector<bool> edits_body_;
  std::vector<bool> redundant_;
};

}  // namespace

absl::StatusOr<std::optional<GraphDef>> OptimizeGraphDef(
    const GraphDef& graph, const Interface& interface, Stage stage,
    const Options& options, Statistics& statistics) {
  TFP_ASSIGN_OR_RETURN(Library library, Library::Of(graph.library()));
  GraphDefSource source(graph, interface, library);
  Pipeline pipeline(source, library, stage, /*edits_library=*/true, options,
                    statistics);
  TFP_RETURN_IF_ERROR(pipeline.Run());
  if (!pipeline.changed()) return std::nullopt;

  GraphDef result = source.ReleaseWithoutLibrary();
  if (!graph.has_library()) return result;
  FunctionDefLibrary& functions = *result.mutable_library();
  absl::flat_hash_set<std::string_view> changed;
  for (FunctionId id = 0; id < library.size(); ++id) {
    if (library.replaced(id)) changed.insert(library.name(id));
    if (!pipeline.redundant(id))
      *functions.add_function() = library.Release(id);
  }
  for (const auto& entry : graph.library().gradient()) {
    if (pipeline.redundant(library.Find(entry.function_name()))) continue;
    *functions.add_gradient() = entry;
  }
  *functions.mutable_registered_gradients() =
      graph.library().registered_gradients();
  if (stage == Stage::kStored) {
    const auto is_changed = [&](const FunctionDef& function) {
      return changed.contains(function.signature().name());
    };
    TFP_RETURN_IF_ERROR(RenameChangedFunctions(is_changed, result).status());
  }
  return result;
}

absl::Status MergeAllValues(GraphSource& source, const PassContext& context) {
  Workpiece graph(source);
  return MergeInRounds(graph, context, /*explain_refusals=*/false);
}

absl::Status AddAllGuards(GraphSource& source, Library& library) {
  return Workpiece(source).Guard(library);
}

absl::StatusOr<bool> OptimizeInPlace(GraphSource& source, Library& library,
                                     const Options& options,
                                     Statistics& statistics) {
  Pipeline pipeline(source, library, Stage::kRunning, /*edits_library=*/false,
                    options, statistics);
  TFP_RETURN_IF_ERROR(pipeline.Run());
  return pipeline.changed();
}

}  // namespace tf_plugin
