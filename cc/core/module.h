// A main graph and its functions, whatever holds them: a live Graph, a GraphDef
// or a file. Passes read it through views and change it through this class
// alone, which holds each change to the contract.
#pragma once

#include <climits>
#include <optional>

#include "cc/analysis/body.h"
#include "cc/analysis/sparse_gradients.h"
#include "cc/core/contract.h"
#include "cc/core/remarks.h"
#include "cc/model/checkpoint_copy.h"
#include "cc/model/constant_store.h"
#include "cc/model/frozen_state.h"
#include "cc/signature/function_classes.h"

namespace tf_plugin {

// What a file has besides its graph.
struct ModelParts {
  MetaGraphDef& model;  // Its functions are in the module's library.
  const ConstantStore& constants;
  FrozenState* frozen = nullptr;  // If it is being frozen.
  // If the module stands for the checkpoint that all MetaGraphs of a file have.
  CheckpointCopy* checkpoint = nullptr;
};

class Module {
 public:
  using VisitBody = absl::FunctionRef<absl::Status(BodyId)>;

  Module(GraphSource& main, Library& library, Terms terms, Remarks& remarks,
         const ModelParts* file = nullptr)
      : main_(main),
        library_(library),
        terms_(std::move(terms)),
        remarks_(remarks),
        file_(file) {}

  // For the driver.

  // Validates the graph, and renews the analyses if functions came or went, or
  // if `anew`. An edit to a body keeps its results, so they hold after one.
  absl::Status Analyse(bool anew = false);
  // Without this, each function is in a class of its own.
  void CompareFunctions() { compares_functions_ = true; }
  // How many changes have been made, less those that were taken back.
  int revision() const { return revision_; }
  // From that revision on, no more bodies are visited.
  void StopAfter(int revision) { last_revision_ = revision; }
  bool has_stopped() const { return revision_ >= last_revision_; }
  int main_size() const { return main_size_; }
  // Moves the functions into `graph`, which has its tables of gradients. That
  // ends the module's use.
  absl::Status MoveFunctionsTo(GraphDef& graph);

  // Reading.

  Library& library() { return library_; }
  Remarks& remarks() { return remarks_; }
  const Terms& terms() const { return terms_; }
  const ModelParts* file() const { return file_; }
  // Only for Use::kFrozen.
  FrozenState& frozen() const { return *file_->frozen; }
  // Empty unless it is a file.
  const MetaGraphDef& model() const {
    return file_ != nullptr ? file_->model : MetaGraphDef::default_instance();
  }

  const Contract& contract() const { return *contract_; }
  const Effects& effects() const { return *effects_; }
  const FunctionUses& uses() const { return *uses_; }
  const FunctionClasses& classes() const { return *classes_; }
  const Cost& cost();
  // Whether a gradient may be taken through it. In a TF2 export that holds for
  // what Python's loader gets, and not for what the main graph alone runs.
  bool MayBeDifferentiated(BodyId body);
  // The nodes that must keep their own gradient rows. `function` is the one in
  // view, or null.
  absl::StatusOr<std::vector<NodeId>> SparseGradientsIn(
      BodyId body, const GraphView& view, const FunctionDef* function);
  const FunctionDef* function(BodyId body) const {
    return body == kMainBody ? nullptr : &library_.function(body);
  }
  // The first variant of each group of functions that can run, callees first.
  const std::vector<FunctionId>& groups() const { return groups_; }
  // Whether the analyses know it. They do not, of one that this pass has added.
  bool IsAnalysed(FunctionId id) const { return id < analysed_functions_; }
  bool main_may_need_guards() const { return main_may_need_guards_; }

  // Valid until the body changes.
  absl::StatusOr<SharedView> View(BodyId body);
  // Likewise, and until the next Analyse. Passes share the main graph's.
  absl::StatusOr<std::shared_ptr<const Body>> Analysed(BodyId body);
  // For the questions of resources.h.
  Program program();
  std::string_view name(BodyId body) const {
    return body == kMainBody ? "" : library_.name(body);
  }
  Remarks::About About(Kind kind, BodyId body, const NodeDef& node);
  Remarks::About About(FunctionId id) const {
    return {Kind::kFunction, "", library_.name(id), ""};
  }

  // All that are known: functions, callees first, then the main graph.
  std::vector<BodyId> Bodies() const;
  // The bodies that may be edited: functions, callees first, then the main
  // graph.
  absl::Status ForEachBody(VisitBody visit);
  // Visits all functions likewise, and puts each in its class after its visit.
  absl::Status ClassifyFunctions(VisitBody visit);

  // Changing.

  // A breach of the contract is an error that names the pass, and changes
  // nothing.
  absl::Status Apply(BodyId body, const Edits& edits);
  // Names it after `stem` and its body, so that two models that are imported
  // into one graph do not give one name to two bodies.
  void NameNewFunction(std::string_view stem, FunctionDef& function) const;
  // Like `name`, but for its number. For functions that are renamed later.
  std::string NewFunctionName(std::string_view name);
  absl::StatusOr<FunctionId> AddFunction(FunctionDef function);
  // Stops running these nodes of a function for their own sake.
  absl::Status DropControlOutputs(FunctionId id, const GraphView& view,
                                  absl::Span<const NodeId> nodes);
  // Gives a function the nodes and results of `body`, which calls an equal one.
  absl::Status Forward(FunctionId id, FunctionDef body);
  // Points the calls of each key at its value, wherever the contract allows.
  // Gives, by function, whether any of its calls changed.
  absl::StatusOr<std::vector<bool>> Redirect(const Renames& renames);
  // The rest get new ids.
  void Drop(const std::vector<bool>& unwanted);
  // For changes that no value and no node's name shows: marks, hints, and names
  // that are private to a function.
  FunctionDef& MutableForCosmetics(FunctionId id);
  MetaGraphDef& MutableModel();

  // Lets a pass try edits to one function, and take them back with its remarks.
  struct Checkpoint {
    FunctionId id;
    Library::Definition definition;
    Remarks::Mark mark;
    int revision;
  };
  Checkpoint Save(FunctionId id) const {
    return {id, library_.definition(id), remarks_.mark(), revision_};
  }
  void Restore(const Checkpoint& checkpoint);

 private:
  void ForgetClasses();
  absl::Status Write(BodyId body, const Edits& edits);
  absl::Status RedirectIn(BodyId body, const Renames& renames,
                          std::vector<bool>& redirected);
  absl::Status InBody(BodyId body, const absl::Status& status) const;
  absl::Status Breach(std::string_view problem) const;

  GraphSource& main_;
  Library& library_;
  const Terms terms_;
  Remarks& remarks_;
  const ModelParts* const file_;

  SharedView main_view_;  // Rebuilt only when it is asked for again.
  std::shared_ptr<const Body> main_body_;  // Of that view.
  int main_size_ = 0;
  bool main_may_need_guards_ = false;
  int function_number_ = 0;
  int revision_ = 0;
  int last_revision_ = INT_MAX;
  bool compares_functions_ = false;
  absl::flat_hash_set<std::string> dropped_;

  bool analysed_ = false;
  int analysed_functions_ = 0;
  size_t classified_ = 0;  // Of `groups_`.
  bool edited_since_classified_ = false;
  std::vector<FunctionId> groups_;
  std::unique_ptr<Effects> effects_;
  std::unique_ptr<FunctionUses> uses_;
  std::unique_ptr<Contract> contract_;
  std::unique_ptr<FunctionClasses> classes_;
  std::optional<Cost> cost_;
  std::optional<SparseGradients> sparse_gradients_;
  std::vector<bool> is_loaded_;  // By function; empty until it is asked for.
};

}  // namespace tf_plugin
