// The values of a model that depend on final weights and constants alone. Equal
// ones are one expression, in whichever bodies they stand.
#pragma once

#include <optional>

#include "cc/core/module.h"
#include "cc/model/kernels.h"

namespace tf_plugin {

// One output of an expression.
using Value = Port;

struct Expression {
  NodeDef def;
  std::vector<Value> operands;
  WeightId weight = kNoWeight;  // If it is one, and so has no op.
  bool is_on_weights = false;
  bool only_selects = false;  // It is a view, or a lookup in a variable.
  double cost = 0;            // Of all its ops, in rough multiply-adds.
  BodyId body = kMainBody;    // Where it first stands.
  int takers = 0;             // Other expressions, and other nodes.
  bool fails = false;         // As far as it has been tried.
};

struct StaticBody {
  BodyId id;
  SharedView shared_view;
  const GraphView& view;
  std::unique_ptr<const Shapes> sizes;
  std::vector<bool> after_effects;
  std::vector<bool> may_change;  // The body may write into the node's output.
  std::vector<Value> values;     // By node, of its first output.

  std::optional<Value> ValueAt(Port port) const {
    const Value first = values[port.node];
    if (first.node == kNoNode || port.is_control()) return std::nullopt;
    return Value{first.node, first.slot + port.slot};
  }
  // What a node must wait for, if it is to stand for `port`.
  std::vector<Port> ControlsFor(Port port) const {
    if (!after_effects[port.node]) return {};
    return {{port.node, kControlSlot}};
  }
};

class StaticValues {
 public:
  // The handles must have sunk.
  static absl::StatusOr<StaticValues> Of(Module& module);

  const std::deque<StaticBody>& bodies() const { return bodies_; }
  const Expression& operator[](Value value) const {
    return expressions_[value.node];
  }
  // Those that other nodes take, each once for every such input.
  const std::vector<Value>& taken() const { return taken_; }
  // The weights that are needed whatever becomes of the expressions.
  const std::vector<Value>& held() const { return held_; }

  // Null unless it is known in full.
  const TensorShapeProto* ShapeOf(Value value) const;
  Value Make(const NodeDef& def, std::vector<Value> operands);
  // kNoWeight if an op fails.
  absl::StatusOr<WeightId> Evaluate(Value value);

 private:
  explicit StaticValues(Module& module) : module_(&module) {}

  Value OfWeight(WeightId weight);
  // Gives whether it is new.
  bool Intern(std::string_view label, const NodeDef& def,
              std::vector<Value> operands, Value& value);
  absl::Status AddBody(BodyId id, const std::vector<WeightId>& final_weights);
  // Of a node of the body, which `def` stands for.
  absl::Status AddOp(StaticBody& body, NodeId id, const NodeDef& def,
                     std::vector<Value> operands);
  WeightId KnownWeightOf(Value value) const;
  // The expressions to run, operands first, each with its takers among them.
  std::map<int, int> FindStepsTo(Value value) const;
  absl::StatusOr<std::vector<tensorflow::Tensor>> RunKernelOf(
      int id, const std::vector<tensorflow::Tensor>& inputs);

  Module* module_;
  std::unique_ptr<Kernels> kernels_ = std::make_unique<Kernels>();
  std::deque<StaticBody> bodies_;
  std::deque<Expression> expressions_;
  absl::flat_hash_map<std::string, int> ids_;
  std::map<Value, TensorShapeProto> shapes_;
  absl::flat_hash_map<Value, WeightId> evaluated_;
  std::vector<Value> taken_;
  std::vector<Value> held_;
};

// Counts who needs each value, and so tells which weights a change would free.
class Needs {
 public:
  Needs(const StaticValues& values, const Weights& weights);

  int count(Value value) const;
  // Each gives the bytes of the weights that come to be needed, or cease to.
  int64_t Add(Value value) { return Change({value}, 1); }
  int64_t Remove(Value value) { return Change({value}, -1); }
  // A stored value needs no operands. Only a needed one may change.
  int64_t SetStored(Value value, bool is_stored);

 private:
  int64_t Change(std::vector<Value> pending, int step);
  void ChangeOutputsInUse(Value value, int step, std::vector<Value>& pending);

  const StaticValues& values_;
  const Weights& weights_;
  absl::flat_hash_map<Value, int> counts_;
  absl::flat_hash_map<int, int> outputs_in_use_;
  absl::flat_hash_set<Value> stored_;
};

}  // namespace tf_plugin
