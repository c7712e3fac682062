#include "cc/analysis/sizes.h"

#include <algorithm>

#include "cc/analysis/branches.h"
#include "cc/graph/renaming.h"
#include "cc/graph/types.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/framework/tensor.h"
#include "tensorflow/core/public/version.h"

namespace tf_plugin {
namespace {

const TensorShapeProto* FirstListed(const NodeDef& node,
                                    std::string_view attr) {
  const AttrValue* shapes = FindAttr(node.attr(), attr);
  return shapes == nullptr || shapes->list().shape_size() == 0
             ? nullptr
             : &shapes->list().shape(0);
}

const TensorShapeProto* ShapeOfInput(const NodeDef& node, int index,
                                     const FunctionDef* function) {
  const bool is_handle = TypeAttr(node) == tensorflow::DT_RESOURCE;
  if (function == nullptr)
    return FirstListed(node, is_handle ? "_handle_shapes" : kShapesAttr);
  if (!is_handle) return ShapeOfArgument(*function, index);
  const auto& held = function->signature().input_arg(index).handle_data();
  return held.empty() ? nullptr : &held[0].shape();
}

// Null unless it is a Const that could be a shape or an axis.
const TensorProto* SmallIntegers(const Node& node, int64_t elements) {
  constexpr int kMost = 16;
  const AttrValue* value = FindAttr(node.def->attr(), "value");
  return node.def->op() == "Const" && node.pin != Pin::kFed &&
                 value != nullptr && elements <= kMost &&
                 tensorflow::DataTypeIsInteger(value->tensor().dtype())
             ? &value->tensor()
             : nullptr;
}

}  // namespace

Sizes::Sizes(const GraphView& view, const FunctionDef* function)
    : view_(view), shapes_(view.size()) {
  for (const NodeId id : view.order()) {
    const Node& node = view.node(id);
    const NodeDef& def = *node.def;
    auto& shapes = shapes_[id];
    const AttrValue* recorded = FindAttr(def.attr(), kShapesAttr);
    const bool passes_on = node.role() == Role::kIdentity ||
                           IsControlFlow(node.role()) ||
                           node.op->access == Access::kReadsWhole;
    if (node.pin == Pin::kFed && node.role() != Role::kPlaceholder &&
        node.role() != Role::kArgument)
      continue;
    if (node.role() == Role::kArgument) {
      shapes.push_back(ShapeOfInput(def, id, function));
    } else if (def.op() == "VarHandleOp" && def.attr().contains("shape")) {
      shapes.push_back(&def.attr().at("shape").shape());
    } else if (def.op() == "Const" && def.attr().contains("value")) {
      shapes.push_back(&def.attr().at("value").tensor().tensor_shape());
    } else if (recorded != nullptr &&
               TypeAttr(def) != tensorflow::DT_RESOURCE) {
      for (const auto& shape : recorded->list().shape())
        shapes.push_back(&shape);
    } else if (node.role() == Role::kMerge) {
      shapes.push_back(AfterMerge(id));
    } else if (passes_on && node.data_count > 0) {
      shapes.assign(node.role() == Role::kSwitch ? 2 : 1,
                    ShapeOf(view.inputs(id)[0]));
    } else if (node.op->def != nullptr && !node.op->is_function &&
               (node.op->verdict.effect != Effect::kBarrier ||
                node.role() == Role::kPlaceholder)) {
      Infer(id);
    }
  }
}

const TensorShapeProto* Sizes::AfterMerge(NodeId id) const {
  const Frames& frames = view_.frames();
  const int head = frames.head_of(id);
  if (head >= 0 && SwitchIfPassed(view_, frames.heads()[head]) == kNoNode)
    return nullptr;
  const TensorShapeProto* common = nullptr;
  for (const Port input : view_.data_inputs(id)) {
    if (head >= 0 && view_.IsBackEdge(input, id)) continue;
    const TensorShapeProto* shape = ShapeOf(input);
    if (shape == nullptr ||
        (common != nullptr && Serialized(*common) != Serialized(*shape)))
      return nullptr;
    common = shape;
  }
  return common;
}

// By the op's own shape function.
void Sizes::Infer(NodeId id) {
  const Node& node = view_.node(id);
  const tensorflow::OpRegistrationData* op = nullptr;
  if (!tensorflow::OpRegistry::Global()->LookUp(node.def->op(), &op).ok() ||
      !op->shape_inference_fn)
    return;
  std::vector<tensorflow::PartialTensorShape> inputs(node.data_count);
  std::vector<tensorflow::Tensor> constants(node.data_count);
  std::vector<const tensorflow::Tensor*> values(node.data_count);
  for (int i = 0; i < node.data_count; ++i) {
    const Port input = view_.inputs(id)[i];
    const TensorShapeProto* shape = ShapeOf(input);
    if (shape == nullptr) continue;
    if (!tensorflow::PartialTensorShape::BuildPartialTensorShape(*shape,
                                                                 &inputs[i])
             .ok())
      return;
    const TensorProto* value =
        SmallIntegers(view_.node(input.node), ElementsOf(input));
    if (value != nullptr && constants[i].FromProto(*value))
      values[i] = &constants[i];
  }
  NodeDef def = *node.def;
  tensorflow::AddDefaultsToNodeDef(op->op_def, &def);
  tensorflow::shape_inference::InferenceContext context(
      TF_GRAPH_DEF_VERSION, def, op->op_def, inputs, values, {}, {});
  if (!context.construction_status().ok() ||
      !context.Run(op->shape_inference_fn).ok())
    return;
  for (int slot = 0; slot < context.num_outputs(); ++slot) {
    context.ShapeHandleToProto(context.output(slot), &inferred_.emplace_back());
    shapes_[id].push_back(&inferred_.back());
  }
}

const TensorShapeProto* Sizes::ShapeOf(Port port) const {
  const auto& shapes = shapes_[port.node];
  const TensorShapeProto* shape =
      port.slot >= 0 && port.slot < static_cast<int>(shapes.size())
          ? shapes[port.slot]
          : nullptr;
  return shape == nullptr || shape->unknown_rank() ? nullptr : shape;
}

int64_t Sizes::ElementsOf(Port port) const {
  constexpr int64_t kMost = int64_t{1} << 31;  // So that no product overflows.
  int64_t elements = 1;
  if (const TensorShapeProto* shape = ShapeOf(port)) {
    for (const auto& dim : shape->dim()) {
      if (dim.size() >= 0)
        elements = std::min(kMost, elements * std::min(kMost, dim.size()));
    }
  }
  return elements;
}

bool Sizes::IsKnown(Port port) const {
  const TensorShapeProto* shape = ShapeOf(port);
  return shape != nullptr &&
         std::all_of(shape->dim().begin(), shape->dim().end(),
                     [](const auto& dim) { return dim.size() >= 0; });
}

bool Sizes::IsCostly(NodeId id, const Cost& cost, int64_t elements) const {
  const NodeDef& def = *view_.node(id).def;
  if (IsFree(def.op()) || Expands(def.op())) return false;
  if (ElementsOf({id, 0}) >= elements) return true;
  if (Selects(def.op())) return false;
  const auto inputs = view_.data_inputs(id);
  return cost.IsHeavy(def) ||
         (view_.node(id).role() != Role::kCall &&
          std::any_of(inputs.begin(), inputs.end(), [&](Port input) {
            return ElementsOf(input) >= elements;
          }));
}

}  // namespace tf_plugin
