#include "cc/passes/freeze/static_values.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/match.h"
#include "cc/analysis/overwrites.h"
#include "cc/analysis/views.h"
#include "cc/ir/types.h"
#include "cc/passes/freeze/dead_code.h"
#include "cc/passes/freeze/resource_uses.h"
#include "cc/signature/labels.h"

namespace tf_plugin {
namespace {

// With batches, the two ops differ on an index that is out of range.
bool IsPlainLookup(const Node& node) {
  const AttrValue* batches = FindAttr(node.def->attr(), "batch_dims");
  return node.def->op() == "ResourceGather" && node.data_count == 2 &&
         (batches == nullptr || batches->i() == 0) &&
         node.def->attr().contains("dtype") &&
         node.def->attr().contains("Tindices");
}

// The same lookup, in the variable's value.
NodeDef AsGather(const NodeDef& lookup) {
  NodeDef gather = NoOp(lookup.name());
  gather.set_op("Gather");
  (*gather.mutable_attr())["Tparams"] = lookup.attr().at("dtype");
  (*gather.mutable_attr())["Tindices"] = lookup.attr().at("Tindices");
  (*gather.mutable_attr())["validate_indices"].set_b(true);
  return gather;
}

}  // namespace

absl::StatusOr<StaticValues> StaticValues::Of(Module& module) {
  TFP_ASSIGN_OR_RETURN(const auto uses, FindSunkUses(module));
  StaticValues values(module);
  std::vector<WeightId> final_weights;
  for (size_t id = 0; id < uses.size(); ++id) {
    const WeightId weight = WeightOf(module.frozen().handles[id].maker);
    const bool is_final =
        FinalWeightOf(module.frozen().handles[id], uses[id]) != kNoWeight &&
        IsShareable(module.frozen().weights[weight].dtype);
    final_weights.push_back(is_final ? weight : kNoWeight);
    if (weight != kNoWeight && !(is_final && uses[id].is_only_read_directly))
      values.held_.push_back(values.OfWeight(weight));
  }
  for (const BodyId body : module.Bodies()) {
    if (body == kMainBody || IsPlainFunction(module.library().function(body)))
      TFP_RETURN_IF_ERROR(values.AddBody(body, final_weights));
  }
  for (const Value value : values.taken_)
    ++values.expressions_[value.node].takers;
  return values;
}

Value StaticValues::OfWeight(WeightId weight) {
  Value value;
  if (Intern(absl::StrCat("weight ", weight), {}, {}, value)) {
    expressions_.back().weight = weight;
    expressions_.back().is_on_weights = true;
    shapes_[value] = module_->frozen().weights[weight].shape;
  }
  return value;
}

bool StaticValues::Intern(std::string_view label, const NodeDef& def,
                          std::vector<Value> operands, Value& value) {
  std::string key;
  for (const Value operand : operands)
    absl::StrAppend(&key, operand.node, ":", operand.slot, " ");
  absl::StrAppend(&key, ";", label);
  const auto [entry, is_new] =
      ids_.emplace(std::move(key), static_cast<int>(expressions_.size()));
  value = {entry->second, 0};
  if (!is_new) return false;
  Expression expression{def, std::move(operands)};
  for (const Value operand : expression.operands) {
    expression.is_on_weights |= (*this)[operand].is_on_weights;
    expression.cost = std::max(expression.cost, (*this)[operand].cost);
    ++expressions_[operand.node].takers;
  }
  expressions_.push_back(std::move(expression));
  return true;
}

Value StaticValues::Make(const NodeDef& def, std::vector<Value> operands) {
  Value value;
  Intern("made " + Serialized(def), def, std::move(operands), value);
  return value;
}

absl::Status StaticValues::AddBody(BodyId id,
                                   const std::vector<WeightId>& final_weights) {
  TFP_ASSIGN_OR_RETURN(const auto shared, module_->View(id));
  const GraphView& view = *shared;
  StaticBody& body = bodies_.emplace_back(StaticBody{id, shared, view});
  const Effects& effects = module_->effects();
  const Contract& contract = module_->contract();
  body.after_effects = FindAfterEffects(view, *module_);
  body.may_change = FindChanging(view, effects);
  std::vector<bool> overwritten = FindOverwritten(view, effects);
  overwritten.resize(view.size());
  body.values.resize(view.size());
  body.sizes = std::make_unique<Shapes>(view, module_->function(id));
  const auto weight_read_by = [&](NodeId reader) {
    const Node& node = view.node(reader);
    if (node.data_count == 0 || !ReadsValues(node)) return kNoWeight;
    const Port handle = ThroughIdentities(view, view.inputs(reader)[0]);
    const HandleId variable =
        module_->frozen().HandleOf(*view.node(handle.node).def);
    return variable == kNoHandle ? kNoWeight : final_weights[variable];
  };
  for (const NodeId each : view.order()) {
    const Node& node = view.node(each);
    std::vector<Value> operands;
    for (const Port input : view.data_inputs(each)) {
      if (const auto value = body.ValueAt(input)) operands.push_back(*value);
    }
    // A guard that is still needed comes back after the last pass.
    const bool may_go = node.pin <= Pin::kName && !overwritten[each] &&
                        view.frames().frame_of(each) == kRootFrame &&
                        !node.is(Is::kQuantizing) &&
                        contract.WhyNotEdit(id) == Reason::kNone &&
                        contract.WhyNotChange(*node.def) == Reason::kNone;
    const bool is_static =
        may_go && static_cast<int>(operands.size()) == node.data_count;
    Value& value = body.values[each];
    const WeightId weight = weight_read_by(each);
    if (weight != kNoWeight && node.op->access == Access::kReadsWhole) {
      (may_go ? value : held_.emplace_back()) = OfWeight(weight);
    } else if (weight != kNoWeight && may_go && IsPlainLookup(node) &&
               operands.size() == 1 &&
               // In empty rows, Gather would let a bad id pass.
               module_->frozen().weights[weight].bytes > 0) {
      TFP_RETURN_IF_ERROR(AddOp(body, each, AsGather(*node.def),
                                {OfWeight(weight), operands[0]}));
    } else if (is_static && node.role() == Role::kIdentity) {
      value = operands[0];
    } else if (is_static && DependsOnInputsAlone(node)) {
      TFP_RETURN_IF_ERROR(AddOp(body, each, *node.def, std::move(operands)));
    } else {
      if (weight != kNoWeight) held_.push_back(OfWeight(weight));
      taken_.insert(taken_.end(), operands.begin(), operands.end());
    }
  }
  return absl::OkStatus();
}

absl::Status StaticValues::AddOp(StaticBody& body, NodeId id,
                                 const NodeDef& def,
                                 std::vector<Value> operands) {
  const Node& node = body.view.node(id);
  const Shapes& sizes = *body.sizes;
  Value& value = body.values[id];
  std::string label = "node ";
  LabelWriter({false}).AppendNode(node, label);
  if (!Intern(label, def, std::move(operands), value)) return absl::OkStatus();
  Expression& expression = expressions_.back();
  expression.cost += WorkOf(id, sizes).time();
  expression.body = body.id;
  expression.only_selects = IsView(id, sizes) || IsPlainLookup(node);
  TFP_ASSIGN_OR_RETURN(const int outputs, OutputCount(*node.def, *node.op));
  for (int slot = 0; slot < outputs; ++slot) {
    if (sizes.IsKnown({id, slot}))
      shapes_[{value.node, slot}] = *sizes.ShapeOf({id, slot});
  }
  return absl::OkStatus();
}

const TensorShapeProto* StaticValues::ShapeOf(Value value) const {
  const auto found = shapes_.find(value);
  return found == shapes_.end() ? nullptr : &found->second;
}

WeightId StaticValues::KnownWeightOf(Value value) const {
  const auto found = evaluated_.find(value);
  return found != evaluated_.end() ? found->second : (*this)[value].weight;
}

std::map<int, int> StaticValues::FindStepsTo(Value value) const {
  std::map<int, int> takers = {{value.node, 1}};
  std::vector<int> pending = {value.node};
  while (!pending.empty()) {
    const Expression& expression = expressions_[pending.back()];
    pending.pop_back();
    for (const Value operand : expression.operands) {
      if (KnownWeightOf(operand) == kNoWeight &&
          takers.emplace(operand.node, 0).second)
        pending.push_back(operand.node);
    }
  }
  for (const auto& step : takers) {
    for (const Value operand : expressions_[step.first].operands) {
      const auto found = takers.find(operand.node);
      if (found != takers.end()) ++found->second;
    }
  }
  return takers;
}

absl::StatusOr<std::vector<tensorflow::Tensor>> StaticValues::RunKernelOf(
    int id, const std::vector<tensorflow::Tensor>& inputs) {
  NodeDef node = expressions_[id].def;
  module_->file()->constants.CopyInto(node);
  EraseKeysIf(*node.mutable_attr(),
              [](const std::string& name) { return name[0] == '_'; });
  return kernels_->Run(std::move(node), inputs);
}

// What others take too is kept on the way, so that a chain is run only once.
absl::StatusOr<WeightId> StaticValues::Evaluate(Value value) {
  if (KnownWeightOf(value) != kNoWeight) return KnownWeightOf(value);
  if ((*this)[value].fails) return kNoWeight;
  Weights& weights = module_->frozen().weights;
  std::map<int, int> takers = FindStepsTo(value);
  absl::flat_hash_map<int, std::vector<tensorflow::Tensor>> results;
  for (const auto& [id, takers_here] : takers) {
    Expression& expression = expressions_[id];
    for (const Value operand : expression.operands)
      expression.fails |= (*this)[operand].fails;
    if (expression.fails) continue;
    std::vector<tensorflow::Tensor> inputs;
    for (const Value operand : expression.operands) {
      if (const auto made = results.find(operand.node); made != results.end()) {
        inputs.push_back(made->second[operand.slot]);
        if (--takers[operand.node] == 0) results.erase(made);
      } else {
        TFP_ASSIGN_OR_RETURN(inputs.emplace_back(),
                             weights.Read(KnownWeightOf(operand)));
      }
    }
    auto outputs = RunKernelOf(id, inputs);
    expression.fails = !outputs.ok();
    if (!outputs.ok()) continue;
    const std::string& op = expression.def.op();
    const bool is_shared = expression.takers > takers_here &&
                           expression.is_on_weights &&
                           !RowOf(op).kinds.Meets({Is::kFree, Is::kExpanding});
    for (int slot = 0; slot < static_cast<int>(outputs->size()); ++slot) {
      const Value output{id, slot};
      (*outputs)[slot].shape().AsProto(&shapes_[output]);
      if (output == value || (is_shared && !evaluated_.contains(output))) {
        TFP_ASSIGN_OR_RETURN(const WeightId weight,
                             weights.AddComputed((*outputs)[slot]));
        evaluated_[output] = weight;
      }
    }
    results[id] = *std::move(outputs);
  }
  return KnownWeightOf(value);
}

Needs::Needs(const StaticValues& values, const Weights& weights)
    : values_(values), weights_(weights) {
  Change(values.taken(), 1);
  Change(values.held(), 1);
}

int Needs::count(Value value) const {
  const auto found = counts_.find(value);
  return found == counts_.end() ? 0 : found->second;
}

void Needs::ChangeOutputsInUse(Value value, int step,
                               std::vector<Value>& pending) {
  const std::vector<Value>& operands = values_[value].operands;
  outputs_in_use_[value.node] += step;
  if (outputs_in_use_[value.node] == (step > 0 ? 1 : 0))
    pending.insert(pending.end(), operands.begin(), operands.end());
}

int64_t Needs::Change(std::vector<Value> pending, int step) {
  int64_t bytes = 0;
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    counts_[value] += step;
    if (counts_[value] != (step > 0 ? 1 : 0) || stored_.contains(value))
      continue;
    if (values_[value].weight != kNoWeight)
      bytes += weights_[values_[value].weight].bytes;
    ChangeOutputsInUse(value, step, pending);
  }
  return bytes;
}

int64_t Needs::SetStored(Value value, bool is_stored) {
  if (is_stored) {
    stored_.insert(value);
  } else {
    stored_.erase(value);
  }
  std::vector<Value> operands;
  ChangeOutputsInUse(value, is_stored ? -1 : 1, operands);
  return Change(std::move(operands), is_stored ? -1 : 1);
}

}  // namespace tf_plugin
