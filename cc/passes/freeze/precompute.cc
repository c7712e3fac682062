// Stores what depends on weights alone as a variable of its own.
//
//   y = x @ (read(w) + read(a) @ read(b))    =>    y = x @ read(merged)
//
// What frees as many bytes as it takes is always stored. The budget goes to the
// rest, by the work that each byte saves.
#include <queue>
#include <set>

#include "cc/analysis/cost.h"
#include "cc/ir/types.h"
#include "cc/passes/freeze/dead_code.h"
#include "cc/passes/freeze/static_values.h"
#include "tensorflow/core/framework/types.h"

namespace tf_plugin {
namespace {

// See Work::time. From here on, a summary names it as a cause of the gain.
constexpr double kLeastHeavyCost = 100'000;

class Precomputer {
 public:
  Precomputer(Module& module, StaticValues& values)
      : module_(module),
        frozen_(module.frozen()),
        values_(values),
        needs_(values, frozen_.weights) {}

  absl::Status Run() {
    for (const Value value :
         std::set(values_.taken().begin(), values_.taken().end()))
      TFP_RETURN_IF_ERROR(Consider(value));
    while (!waiting_.empty()) {
      const Value value = waiting_.top().second;
      waiting_.pop();
      if (needs_.count(value) == 0) continue;
      TFP_ASSIGN_OR_RETURN(const bool stored,
                           Store(value, frozen_.spare_bytes));
      if (stored) continue;
      if (!failed_.contains(value)) Skip(value, Reason::kOverBudget);
      for (const Value operand : values_[value].operands)
        TFP_RETURN_IF_ERROR(Consider(operand));
    }
    for (const StaticBody& body : values_.bodies())
      TFP_RETURN_IF_ERROR(ReadStoredIn(body));
    return absl::OkStatus();
  }

 private:
  Remarks::About About(Value value) const {
    return module_.About(Kind::kNode, values_[value].body, values_[value].def);
  }

  void Skip(Value value, Reason why) {
    Remarks::About about = About(value);
    about.heavy = true;
    module_.remarks().Skipped(about, why);
  }

  // Grappler folds the transpose of a weight into the product that takes it.
  bool SavesNoTime(const Expression& expression) const {
    const std::string& op = expression.def.op();
    return RowOf(op).kinds.Meets({Is::kFree, Is::kExpanding}) ||
           expression.only_selects ||
           (op == "Transpose" &&
            values_[expression.operands[0]].weight != kNoWeight);
  }

  // Stores it if that is free. Otherwise it waits for the budget, or its
  // operands are tried.
  absl::Status Consider(Value first) {
    std::vector<Value> pending = {first};
    while (!pending.empty()) {
      const Value value = pending.back();
      pending.pop_back();
      const Expression& expression = values_[value];
      if (!expression.is_on_weights || expression.weight != kNoWeight ||
          !considered_.insert(value).second)
        continue;
      TFP_ASSIGN_OR_RETURN(const DataType type, TypeOfValue(value));
      if (!CanBeStored(type)) {
        failed_.insert(value);
        Skip(value, Reason::kNoVariable);
      } else if (!RowOf(expression.def.op()).kinds.Has(Is::kExpanding)) {
        TFP_ASSIGN_OR_RETURN(const bool stored, Store(value, 0));
        if (stored) continue;
      }
      if (SavesNoTime(expression) || failed_.contains(value)) {
        pending.insert(pending.end(), expression.operands.begin(),
                       expression.operands.end());
        continue;
      }
      TFP_ASSIGN_OR_RETURN(const int64_t bytes, BytesOf(value));
      waiting_.emplace(expression.cost / static_cast<double>(bytes + 1), value);
    }
    return absl::OkStatus();
  }

  // Shapes and axes must be constants, for Grappler and for converters.
  static bool BecomesConstant(DataType type, int64_t bytes) {
    constexpr int64_t kMostBytes = 128;
    return bytes <= kMostBytes &&
           (type == tensorflow::DT_INT32 || type == tensorflow::DT_INT64 ||
            type == tensorflow::DT_BOOL);
  }

  // A variable of int32 would stay on the host.
  static bool IsWidened(DataType type) { return type == tensorflow::DT_INT32; }

  // Strings are on the host in any case.
  static bool CanBeStored(DataType type) {
    return type == tensorflow::DT_STRING || IsWidened(type) ||
           CanBeVariableOnDevice(type);
  }

  static NodeDef CastNode(std::string_view name, DataType from, DataType to) {
    NodeDef cast = NoOp(name);
    cast.set_op("Cast");
    (*cast.mutable_attr())["SrcT"].set_type(from);
    (*cast.mutable_attr())["DstT"].set_type(to);
    (*cast.mutable_attr())["Truncate"].set_b(false);
    return cast;
  }

  absl::StatusOr<DataType> TypeOfValue(Value value) {
    const NodeDef& def = values_[value].def;
    TFP_ASSIGN_OR_RETURN(const DataTypes types,
                         OutputTypes(def, *module_.library().Op(def.op()).def));
    return types[value.slot];
  }

  // What it adds to the weights. It is computed if nothing else tells.
  absl::StatusOr<int64_t> BytesOf(Value value) {
    TFP_ASSIGN_OR_RETURN(const DataType type, TypeOfValue(value));
    int64_t bytes = tensorflow::DataTypeSize(type);
    if (const auto* shape = values_.ShapeOf(value); shape && bytes > 0) {
      constexpr int64_t kMost = int64_t{1} << 60;
      for (const auto& dim : shape->dim())
        bytes = dim.size() > 0 && bytes > kMost / dim.size()
                    ? kMost
                    : bytes * dim.size();
    } else {
      TFP_ASSIGN_OR_RETURN(const WeightId weight, values_.Evaluate(value));
      bytes = weight == kNoWeight ? 0 : frozen_.weights[weight].bytes;
    }
    if (BecomesConstant(type, bytes)) return 0;
    return IsWidened(type) ? 2 * bytes : bytes;
  }

  absl::StatusOr<bool> Store(Value value, int64_t most_growth) {
    TFP_ASSIGN_OR_RETURN(const int64_t bytes, BytesOf(value));
    const int64_t growth = bytes - needs_.SetStored(value, true);
    WeightId weight = kNoWeight;
    if (growth <= most_growth) {
      TFP_ASSIGN_OR_RETURN(weight, values_.Evaluate(value));
      if (weight == kNoWeight && failed_.insert(value).second)
        Skip(value, Reason::kFails);
    }
    if (weight == kNoWeight) {
      needs_.SetStored(value, false);
      return false;
    }
    frozen_.spare_bytes -= growth;
    Remarks::About about = About(value);
    about.heavy |= values_[value].cost >= kLeastHeavyCost;
    module_.remarks().Did(about);
    stored_[value] = weight;
    return true;
  }

  absl::StatusOr<Port> AddWidened(Value value, Port old, const StaticBody& body,
                                  Edits& edits) {
    using tensorflow::DT_INT32, tensorflow::DT_INT64;
    TFP_ASSIGN_OR_RETURN(const WeightId wide,
                         values_.Evaluate(values_.Make(
                             CastNode("", DT_INT32, DT_INT64), {value})));
    if (wide == kNoWeight) return old;
    const Port read =
        module_.frozen().AddRead(wide, body.ControlsFor(old), old.node, edits);
    NodeDef cast = CastNode(body.view.name(old.node), DT_INT64, DT_INT32);
    RecordShape(&frozen_.weights[wide].shape, cast);
    return Port{edits.Add(std::move(cast), {read}, old.node), 0};
  }

  absl::StatusOr<Port> AddStored(Value value, Port old, const StaticBody& body,
                                 Edits& edits) {
    const WeightId id = stored_.at(value);
    const Weight& weight = frozen_.weights[id];
    if (!BecomesConstant(weight.dtype, weight.bytes)) {
      if (IsWidened(weight.dtype)) return AddWidened(value, old, body, edits);
      return module_.frozen().AddRead(id, body.ControlsFor(old), old.node,
                                      edits);
    }
    NodeDef constant = Zero(body.view.name(old.node), weight.dtype);
    TFP_ASSIGN_OR_RETURN(*(*constant.mutable_attr())["value"].mutable_tensor(),
                         frozen_.weights.AsProto(id));
    return Port{edits.Add(std::move(constant), body.ControlsFor(old), old.node),
                0};
  }

  absl::Status ReadStoredIn(const StaticBody& body) {
    Edits edits(body.view);
    absl::flat_hash_map<Port, Port> replaced;
    for (NodeId id = 0; id < body.view.size(); ++id) {
      for (const Port input : body.view.data_inputs(id)) {
        const auto value = body.ValueAt(input);
        const auto stored = value ? stored_.find(*value) : stored_.end();
        if (stored == stored_.end() || replaced.contains(input)) continue;
        TFP_ASSIGN_OR_RETURN(const Port read,
                             AddStored(stored->first, input, body, edits));
        replaced[input] = read;
      }
    }
    edits.ReplaceUses(replaced);
    // TFLite's converter fails on a shared body that returns a read as it is.
    for (NodeId id = 0; id < body.view.size(); ++id) {
      if (body.view.node(id).role() != Role::kResult) continue;
      const Port old = body.view.inputs(id)[0];
      const auto read = replaced.find(old);
      const std::optional<Value> value = body.ValueAt(old);
      if (!value || read == replaced.end()) continue;
      const Weight& weight = frozen_.weights[stored_.at(*value)];
      NodeDef alias =
          TypedNode("Identity", body.view.name(old.node), weight.dtype);
      RecordShape(&weight.shape, alias);
      edits.SetInputs(
          id, {{edits.Add(std::move(alias), {read->second}, old.node), 0}});
    }
    return module_.Apply(body.id, edits);
  }

  Module& module_;
  FrozenState& frozen_;
  StaticValues& values_;
  Needs needs_;
  absl::flat_hash_set<Value> considered_;
  absl::flat_hash_set<Value> failed_;
  std::priority_queue<std::pair<double, Value>> waiting_;
  absl::flat_hash_map<Value, WeightId> stored_;
};

}  // namespace

absl::Status Precompute(Module& module) {
  TFP_ASSIGN_OR_RETURN(StaticValues values, StaticValues::Of(module));
  TFP_RETURN_IF_ERROR(Precomputer(module, values).Run());
  return RemoveDeadCode(module);
}

}  // namespace tf_plugin
