#include "cc/graph/calls.h"

#include "cc/graph/view.h"

namespace tf_plugin {

const TensorShapeProto* RecordedShape(const NodeDef& node, int slot) {
  const AttrValue* shapes = FindAttr(node.attr(), kShapesAttr);
  if (shapes == nullptr || slot >= shapes->list().shape_size()) return nullptr;
  return &shapes->list().shape(slot);
}

void RecordShape(const TensorShapeProto* shape, NodeDef& node) {
  if (shape == nullptr) return;
  *(*node.mutable_attr())[std::string(kShapesAttr)]
       .mutable_list()
       ->add_shape() = *shape;
}

const TensorShapeProto* ShapeOfArgument(const FunctionDef& function,
                                        int index) {
  const auto attrs = function.arg_attr().find(index);
  const AttrValue* own = attrs == function.arg_attr().end()
                             ? nullptr
                             : FindAttr(attrs->second.attr(), kShapesAttr);
  if (own != nullptr && own->list().shape_size() == 1)
    return &own->list().shape(0);
  const AttrValue* all = FindAttr(function.attr(), kInputShapesAttr);
  return all != nullptr && index < all->list().shape_size()
             ? &all->list().shape(index)
             : nullptr;
}

NodeDef CallOf(const FunctionDef& callee, std::string name) {
  const OpDef& signature = callee.signature();
  NodeDef call;
  call.set_name(std::move(name));
  call.set_op(signature.is_stateful() ? "StatefulPartitionedCall"
                                      : "PartitionedCall");
  AttrMap& attrs = *call.mutable_attr();
  attrs["f"].mutable_func()->set_name(signature.name());
  AttrValue::ListValue& inputs = *attrs["Tin"].mutable_list();
  for (const auto& arg : signature.input_arg()) inputs.add_type(arg.type());
  AttrValue::ListValue& outputs = *attrs["Tout"].mutable_list();
  for (const auto& arg : signature.output_arg()) outputs.add_type(arg.type());
  return call;
}

NodeDef NoOp(std::string_view name) {
  NodeDef node;
  node.set_name(std::string(name));
  node.set_op("NoOp");
  return node;
}

NodeDef Zero(std::string_view name, DataType type) {
  NodeDef node = NoOp(name);
  node.set_op("Const");
  (*node.mutable_attr())["dtype"].set_type(type);
  TensorProto& value = *(*node.mutable_attr())["value"].mutable_tensor();
  value.set_dtype(type);
  value.mutable_tensor_shape();
  return node;
}

NodeDef TypedNode(std::string_view op, std::string_view name, DataType type) {
  NodeDef node;
  node.set_name(std::string(name));
  node.set_op(std::string(op));
  (*node.mutable_attr())["T"].set_type(type);
  return node;
}

}  // namespace tf_plugin
