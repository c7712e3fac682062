#include "cc/saved_model/inlining.h"

#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "cc/graph/function_utils.h"
#include "cc/saved_model/calls.h"

namespace tf_plugin {
namespace {

using tensorflow::TensorShapeProto;

bool SaysMore(const TensorShapeProto* shape, const TensorShapeProto* other) {
  if (shape == nullptr || shape->unknown_rank()) return false;
  if (other == nullptr || other->unknown_rank() ||
      other->dim_size() != shape->dim_size())
    return true;
  for (int i = 0; i < shape->dim_size(); ++i) {
    if (shape->dim(i).size() >= 0 && other->dim(i).size() < 0) return true;
  }
  return false;
}

bool IsControl(std::string_view input) { return absl::StartsWith(input, "^"); }

std::string_view ProducerOf(std::string_view input) {
  absl::ConsumePrefix(&input, "^");
  return input.substr(0, input.find(':'));
}

class Inliner {
 public:
  explicit Inliner(const FunctionDef& host) : names_(host) {
    result_.function = host;
    result_.call_of_node.assign(host.node_def_size(), Inlined::kHost);
    for (const NodeDef& node : host.node_def())
      first_names_.push_back(node.name());
  }

  absl::StatusOr<Inlined> Run(ChooseCallee choose) && {
    // New nodes come last, so this reaches nested calls.
    for (int index = 0; index < result_.function.node_def_size(); ++index) {
      const NodeDef& node = result_.function.node_def(index);
      if (!node.attr().contains("f")) continue;
      const int parent = result_.call_of_node[index];
      std::string path = absl::StrCat(
          parent == Inlined::kHost ? "" : result_.calls[parent].path, ":",
          first_names_[index]);
      const FunctionDef* callee = choose(node, path);
      if (callee == nullptr) continue;
      result_.calls.push_back({std::move(path), parent});
      TFP_RETURN_IF_ERROR(
          Replace(*result_.function.mutable_node_def(index), *callee));
    }
    function_utils::ReplaceReferences(outputs_, &result_.function);
    DropUnusedCalls();
    return std::move(result_);
  }

 private:
  // Null if it is not on record.
  const TensorShapeProto* ShapeOf(const std::string& input) {
    const FunctionDef& function = result_.function;
    for (; indexed_ < function.node_def_size(); ++indexed_)
      nodes_[function.node_def(indexed_).name()] = &function.node_def(indexed_);
    const auto moved = outputs_.find(input);
    const auto tensor = function_utils::TensorReference::Parse(
        moved == outputs_.end() ? input : moved->second);
    if (!tensor.ok()) return nullptr;
    if (tensor->output.empty())
      return ShapeOfArgument(
          function, function_utils::FindInputWithName(tensor->node, function));
    const NodeDef& producer = *nodes_.at(tensor->node);
    const bool is_numbered = producer.attr().contains("Tout") ||
                             RecordedShape(producer, 1) == nullptr;
    return is_numbered ? RecordedShape(producer, tensor->position) : nullptr;
  }

  NodeDef& AddNode(std::string_view first_name) {
    result_.call_of_node.push_back(static_cast<int>(result_.calls.size()) - 1);
    first_names_.emplace_back(first_name);
    return *result_.function.add_node_def();
  }

  NodeDef& AddIdentity(std::string_view prefix, DataType type) {
    NodeDef& node = AddNode("");
    node.set_name(names_.Claim(prefix));
    node.set_op("Identity");
    (*node.mutable_attr())["T"].set_type(type);
    return node;
  }

  absl::Status Replace(NodeDef& call, const FunctionDef& callee) {
    const OpDef& signature = callee.signature();
    const auto controls =
        std::find_if(call.input().begin(), call.input().end(), IsControl);
    if (controls - call.input().begin() != signature.input_arg_size()) {
      return Invalid("node '", call.name(),
                     "' has the wrong number of inputs for '", signature.name(),
                     "'");
    }
    // What stands for each of the callee's names, in data and in control edges.
    absl::flat_hash_map<std::string_view, std::string> renamed;
    absl::flat_hash_map<std::string_view, std::string> awaited_as;
    absl::flat_hash_set<std::string_view> awaited;
    for (const NodeDef& node : callee.node_def()) {
      renamed[node.name()] = awaited_as[node.name()] =
          names_.Claim(node.name());
      for (const std::string& input : node.input()) {
        if (IsControl(input)) awaited.insert(ProducerOf(input));
      }
    }
    for (const auto& entry : callee.control_ret()) awaited.insert(entry.second);
    for (int i = 0; i < signature.input_arg_size(); ++i) {
      const auto& arg = signature.input_arg(i);
      renamed[arg.name()] = call.input(i);
      // Some gradients need a shape that only the callee has on record.
      const TensorShapeProto* shape = ShapeOfArgument(callee, i);
      const bool keeps_shape =
          IsShareable(arg.type()) && SaysMore(shape, ShapeOf(call.input(i)));
      // A control edge cannot start at the tensor's producer, which may be a
      // call that is inlined too.
      if (!keeps_shape && !awaited.contains(arg.name())) continue;
      NodeDef& copy = AddIdentity(arg.name(), arg.type());
      copy.add_input(call.input(i));
      awaited_as[arg.name()] = copy.name();
      if (!keeps_shape) continue;
      RecordShape(shape, copy);
      renamed[arg.name()] = OutputOfCall(copy.name(), 0);
    }

    // The callee has a view, so every name in it exists.
    const auto add_input = [&](std::string_view input, NodeDef& node) {
      const std::string_view producer = ProducerOf(input);
      node.add_input(
          IsControl(input)
              ? absl::StrCat("^", awaited_as[producer])
              : absl::StrCat(renamed[producer], input.substr(producer.size())));
    };
    const auto wait_as_call_does = [&](NodeDef& node) {
      node.mutable_input()->Add(controls, call.input().end());
    };
    const auto is_from_node = [](std::string_view input) {
      return absl::StrContains(input, ':');
    };
    for (const NodeDef& original : callee.node_def()) {
      NodeDef& node = AddNode(original.name()) = original;
      node.set_name(renamed[original.name()]);
      node.clear_input();
      for (const std::string& input : original.input()) add_input(input, node);
      if (std::none_of(original.input().begin(), original.input().end(),
                       is_from_node))
        wait_as_call_does(node);
    }

    NodeDef done;
    done.set_name(call.name());
    done.set_op("NoOp");
    for (int slot = 0; slot < signature.output_arg_size(); ++slot) {
      const std::string& source =
          callee.ret().at(signature.output_arg(slot).name());
      NodeDef& output =
          AddIdentity(call.name(), signature.output_arg(slot).type());
      RecordShape(RecordedShape(call, slot), output);
      add_input(source, output);
      if (!is_from_node(source)) wait_as_call_does(output);
      outputs_[OutputOfCall(call.name(), slot)] =
          OutputOfCall(output.name(), 0);
      if (callee.control_ret().empty()) done.add_input("^" + output.name());
    }
    std::set<std::string> control_outputs;
    for (const auto& entry : callee.control_ret())
      control_outputs.insert(awaited_as[entry.second]);
    for (const std::string& name : control_outputs) done.add_input("^" + name);
    wait_as_call_does(done);
    replaced_.insert(done.name());
    call = std::move(done);
    return absl::OkStatus();
  }

  // A call stays as a NoOp only where something waits for it.
  void DropUnusedCalls() {
    auto& nodes = *result_.function.mutable_node_def();
    for (const auto& entry : result_.function.control_ret())
      replaced_.erase(entry.second);
    for (const NodeDef& node : nodes) {
      for (const std::string& input : node.input()) {
        if (IsControl(input)) replaced_.erase(ProducerOf(input));
      }
    }
    int kept = 0;
    for (int index = 0; index < nodes.size(); ++index) {
      if (replaced_.contains(nodes.Get(index).name())) continue;
      result_.call_of_node[kept] = result_.call_of_node[index];
      nodes.SwapElements(kept++, index);
    }
    nodes.DeleteSubrange(kept, nodes.size() - kept);
    result_.call_of_node.resize(kept);
  }

  Inlined result_;
  function_utils::UniqueNames names_;
  std::vector<std::string> first_names_;  // Each node's, in its own function.
  absl::flat_hash_map<std::string, std::string> outputs_;
  absl::flat_hash_set<std::string> replaced_;
  absl::flat_hash_map<std::string, const NodeDef*> nodes_;
  int indexed_ = 0;
};

}  // namespace

absl::StatusOr<Inlined> Inline(const FunctionDef& host, ChooseCallee choose) {
  return Inliner(host).Run(choose);
}

}  // namespace tf_plugin
