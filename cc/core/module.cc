#include "cc/core/module.h"

#include <algorithm>

#include "cc/analysis/forwarding.h"
#include "cc/ir/function_source.h"
#include "tsl/platform/hash.h"

namespace tf_plugin {

absl::Status Module::Analyse(bool anew) {
  if (analysed_ && !anew) return absl::OkStatus();
  TFP_ASSIGN_OR_RETURN(const SharedView main, View(kMainBody));
  std::vector<FunctionId> called;
  for (NodeId id = 0; id < main->size(); ++id) {
    const Node& node = main->node(id);
    TFP_RETURN_IF_ERROR(library_.AppendCallees(*node.def, *node.op, &called));
  }
  // Of equal functions the first survives, whatever the order of the nodes.
  std::sort(called.begin(), called.end());
  TFP_ASSIGN_OR_RETURN(groups_, terms_.is_stored()
                                    ? library_.AllCalleesFirst()
                                    : library_.CalleesFirst(called));
  effects_ = std::make_unique<Effects>(
      library_, groups_, terms_.may_be_differentiated(), terms_.is_frozen(),
      MayHaveDenseTables(*main, library_, groups_));
  TFP_ASSIGN_OR_RETURN(FunctionUses uses,
                       FunctionUses::Of(*main, library_, groups_, *effects_,
                                        terms_.is_stored()));
  uses_ = std::make_unique<FunctionUses>(std::move(uses));
  contract_ = std::make_unique<Contract>(terms_, model(), *main, library_,
                                         *effects_, *uses_);
  ForgetClasses();
  cost_.reset();
  main_body_.reset();
  sparse_gradients_.reset();
  is_loaded_.clear();
  analysed_ = true;
  analysed_functions_ = library_.size();
  return absl::OkStatus();
}

void Module::ForgetClasses() {
  classes_ = std::make_unique<FunctionClasses>(library_,
                                               terms_.may_be_differentiated());
  classified_ = 0;
}

const Cost& Module::cost() {
  return cost_ ? *cost_ : cost_.emplace(library_, groups_);
}

bool Module::MayBeDifferentiated(BodyId body) {
  if (!terms_.may_be_differentiated() || !model().has_object_graph_def())
    return terms_.may_be_differentiated();
  if (body == kMainBody) return false;
  if (is_loaded_.empty()) {
    Reachable loaded(library_);
    AddLoadedFunctions(model(), library_, loaded);
    is_loaded_.resize(library_.size());
    for (const FunctionId id : loaded.members()) is_loaded_[id] = true;
  }
  return body >= static_cast<int>(is_loaded_.size()) || is_loaded_[body];
}

absl::StatusOr<std::vector<NodeId>> Module::SparseGradientsIn(
    BodyId body, const GraphView& view, const FunctionDef* function) {
  if (!MayBeDifferentiated(body)) return std::vector<NodeId>();
  if (!sparse_gradients_) {
    SparseGradients::Trainable trainable;
    if (model().has_object_graph_def()) {
      trainable.emplace();
      for (const auto& object : model().object_graph_def().nodes()) {
        if (object.variable().trainable())
          trainable->push_back(object.variable().shape());
      }
    }
    TFP_ASSIGN_OR_RETURN(
        sparse_gradients_,
        SparseGradients::Of(library_, groups_, std::move(trainable)));
  }
  return sparse_gradients_->In(view, function);
}

absl::StatusOr<SharedView> Module::View(BodyId body) {
  if (body != kMainBody) {
    TFP_ASSIGN_OR_RETURN(GraphView view,
                         ViewOfFunction(library_.function(body), library_));
    return std::make_shared<const GraphView>(std::move(view));
  }
  if (main_view_ == nullptr) {
    TFP_ASSIGN_OR_RETURN(GraphView view, main_.View());
    main_size_ = view.size();
    for (NodeId id = 0; id < view.size(); ++id)
      main_may_need_guards_ |= MayNeedGuard(view.node(id));
    main_body_.reset();
    main_view_ = std::make_shared<const GraphView>(std::move(view));
  }
  return main_view_;
}

absl::StatusOr<std::shared_ptr<const Body>> Module::Analysed(BodyId body) {
  TFP_ASSIGN_OR_RETURN(SharedView view, View(body));
  if (body == kMainBody && main_body_ != nullptr) return main_body_;
  auto made =
      std::make_shared<const Body>(std::move(view), function(body), *effects_);
  if (body == kMainBody) main_body_ = made;
  return made;
}

Program Module::program() {
  return {library_, groups_, CapturesOf(model().object_graph_def()),
          [this](BodyId body) { return View(body); }};
}

Remarks::About Module::About(Kind kind, BodyId body, const NodeDef& node) {
  return {kind, name(body), node.name(), node.op(),
          remarks_.detailed() && cost().IsHeavy(node)};
}

absl::Status Module::InBody(BodyId body, const absl::Status& status) const {
  return body == kMainBody ? status : InFunction(name(body), status);
}

std::vector<BodyId> Module::Bodies() const {
  std::vector<BodyId> bodies;
  for (const FunctionId group : groups_) {
    for (const FunctionId id : library_.variants(group)) {
      if (HasKnownBody(library_.function(id))) bodies.push_back(id);
    }
  }
  bodies.push_back(kMainBody);
  return bodies;
}

absl::Status Module::ForEachBody(VisitBody visit) {
  for (const BodyId body : Bodies()) {
    if (!has_stopped() && contract().WhyNotEdit(body) == Reason::kNone)
      TFP_RETURN_IF_ERROR(InBody(body, visit(body)));
  }
  return absl::OkStatus();
}

absl::Status Module::ClassifyFunctions(VisitBody visit) {
  // A function that has become faster must not merge into a slow twin.
  if (edited_since_classified_) ForgetClasses();
  for (; classified_ < groups_.size(); ++classified_) {
    for (const FunctionId id : library_.variants(groups_[classified_])) {
      if (!has_stopped()) TFP_RETURN_IF_ERROR(InBody(id, visit(id)));
    }
    if (compares_functions_)
      TFP_RETURN_IF_ERROR(classes_->Add(groups_[classified_]));
  }
  edited_since_classified_ = false;
  return absl::OkStatus();
}

absl::Status Module::Breach(std::string_view problem) const {
  return absl::InternalError(absl::StrCat("pass '", remarks_.pass(),
                                          "' broke its contract: ", problem));
}

absl::Status Module::Apply(BodyId body, const Edits& edits) {
  if (edits.empty()) return absl::OkStatus();
  const absl::Status allowed = contract().Check(body, edits);
  return allowed.ok() ? Write(body, edits) : Breach(allowed.message());
}

absl::Status Module::Write(BodyId body, const Edits& edits) {
  if (edits.empty()) return absl::OkStatus();
  if (body == kMainBody) {
    TFP_RETURN_IF_ERROR(main_.Apply(edits.view(), edits));
    main_size_ = 0;
    for (NodeId id = 0; id < edits.size(); ++id)
      main_size_ += edits.removed(id) ? 0 : 1;
    main_view_.reset();
  } else {
    TFP_ASSIGN_OR_RETURN(
        FunctionDef edited,
        EditedFunction(library_.function(body), edits, library_));
    library_.Replace(body, std::move(edited));
    edited_since_classified_ = true;
  }
  ++revision_;
  return absl::OkStatus();
}

void Module::NameNewFunction(std::string_view stem,
                             FunctionDef& function) const {
  // Python's loader takes the prefix and the number off a name of this form.
  std::string name = absl::StrCat("__inference_", stem, "_",
                                  tsl::Hash64(Serialized(function)) >> 24);
  while (library_.Find(name) != kNoFunction) name += '0';
  function.mutable_signature()->set_name(std::move(name));
}

std::string Module::NewFunctionName(std::string_view name) {
  const std::string_view stem =
      name.substr(0, name.find_last_not_of("0123456789") + 1);
  std::string fresh;
  do {
    fresh = absl::StrCat(stem, ++function_number_);
  } while (library_.Find(fresh) != kNoFunction);
  return fresh;
}

absl::StatusOr<FunctionId> Module::AddFunction(FunctionDef function) {
  if (!terms_.owns_functions) return Breach("others share the library");
  const auto owned = std::make_shared<FunctionDef>(std::move(function));
  TFP_RETURN_IF_ERROR(library_.Add({owned.get(), owned}));
  analysed_ = false;
  return library_.size() - 1;
}

absl::Status Module::DropControlOutputs(FunctionId id, const GraphView& view,
                                        absl::Span<const NodeId> nodes) {
  absl::flat_hash_set<std::string> names;
  for (const NodeId each : nodes) {
    const Reason why = contract().WhyNotReplace(view.node(each));
    if (why != Reason::kNone)
      return InBody(id, Breach(Describe(why).explanation));
    names.emplace(view.name(each));
  }
  FunctionDef& function = MutableForCosmetics(id);
  auto& outputs = *function.mutable_control_ret();
  EraseKeysIf(outputs, [&](const std::string& key) {
    return names.contains(outputs.at(key));
  });
  EraseIf(*function.mutable_signature()->mutable_control_output(),
          [&](const std::string& key) { return !outputs.contains(key); });
  return absl::OkStatus();
}

absl::Status Module::Forward(FunctionId id, FunctionDef body) {
  const Reason why = contract().WhyNotForward(id);
  if (why != Reason::kNone)
    return InBody(id, Breach(Describe(why).explanation));
  library_.Replace(id, std::move(body));
  ++revision_;
  analysed_ = false;
  return absl::OkStatus();
}

absl::Status Module::RedirectIn(BodyId body, const Renames& renames,
                                std::vector<bool>& redirected) {
  const auto note_callees = [&](const NodeDef& node) {
    bool calls_one = false;
    ForEachCallee(node, library_, [&](FunctionId callee) {
      if (renames.contains(library_.name(callee)))
        redirected[callee] = calls_one = true;
    });
    return calls_one;
  };
  if (body != kMainBody) {
    AttrMap attrs = library_.function(body).attr();
    if (RenameInFunctionAttrs(renames, attrs))
      *MutableForCosmetics(body).mutable_attr() = attrs;
    const auto& nodes = library_.function(body).node_def();
    if (std::none_of(nodes.begin(), nodes.end(), note_callees))
      return absl::OkStatus();
  }
  TFP_ASSIGN_OR_RETURN(const SharedView view, View(body));
  Edits edits(*view);
  for (NodeId id = 0; id < view->size(); ++id) {
    const Node& node = view->node(id);
    if (!node.op->may_name_functions || !note_callees(*node.def)) continue;
    NodeDef call = *node.def;
    RenameCallees(renames, call);
    edits.Redefine(id, std::move(call));
  }
  return Write(body, edits);
}

absl::StatusOr<std::vector<bool>> Module::Redirect(const Renames& renames) {
  std::vector<bool> redirected(library_.size());
  if (renames.empty()) return redirected;
  for (const auto& [from, to] : renames) {
    for (const std::string& function : {from, to}) {
      const Reason why = contract().WhyNotShare(library_.Find(function));
      if (why != Reason::kNone)
        return InFunction(function, Breach(Describe(why).explanation));
    }
  }
  for (BodyId body = kMainBody; body < library_.size(); ++body) {
    if (contract().WhyNotRedirectIn(body) == Reason::kNone)
      TFP_RETURN_IF_ERROR(InBody(body, RedirectIn(body, renames, redirected)));
  }
  analysed_ = false;
  return redirected;
}

void Module::Drop(const std::vector<bool>& unwanted) {
  if (std::count(unwanted.begin(), unwanted.end(), true) == 0) return;
  for (FunctionId id = 0; id < library_.size(); ++id) {
    if (unwanted[id]) dropped_.emplace(library_.name(id));
  }
  main_view_.reset();
  library_.Erase(unwanted);
  ++revision_;
  analysed_ = false;
}

FunctionDef& Module::MutableForCosmetics(FunctionId id) {
  ++revision_;
  return library_.Mutable(id);
}

MetaGraphDef& Module::MutableModel() {
  main_view_.reset();  // The model says which nodes are pinned.
  return file_->model;
}

void Module::Restore(const Checkpoint& checkpoint) {
  library_.SetDefinition(checkpoint.id, checkpoint.definition);
  remarks_.ForgetSince(checkpoint.mark);
  revision_ = checkpoint.revision;
}

absl::Status Module::MoveFunctionsTo(GraphDef& graph) {
  if (library_.size() == 0 && !graph.has_library()) return absl::OkStatus();
  FunctionDefLibrary& functions = *graph.mutable_library();
  std::vector<bool> changed;
  for (FunctionId id = 0; id < library_.size(); ++id) {
    changed.push_back(library_.replaced(id));
    *functions.add_function() = library_.Release(id);
  }
  EraseIf(*functions.mutable_gradient(), [&](const auto& entry) {
    return dropped_.contains(entry.function_name());
  });
  // Python's loader gives an object graph's functions new names itself.
  if (!terms_.is_stored() || model().has_object_graph_def())
    return absl::OkStatus();
  TFP_ASSIGN_OR_RETURN(const Renames renames,
                       RenameChangedFunctions(changed, graph));
  for (const auto& [name, new_name] : renames) {
    if (!model().meta_info_def().function_aliases().contains(name)) continue;
    auto& aliases =
        *MutableModel().mutable_meta_info_def()->mutable_function_aliases();
    aliases[new_name] = std::string(aliases.at(name));
    aliases.erase(name);
  }
  return absl::OkStatus();
}

}  // namespace tf_plugin
