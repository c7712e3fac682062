#include "cc/saved_model/calls.h"

#include "cc/graph/function_utils.h"
#include "cc/graph/view.h"
#include "tsl/platform/hash.h"

namespace tf_plugin {

const tensorflow::TensorShapeProto* RecordedShape(const NodeDef& node,
                                                  int slot) {
  const AttrValue* shapes = FindAttr(node.attr(), kShapesAttr);
  if (shapes == nullptr || slot >= shapes->list().shape_size()) return nullptr;
  return &shapes->list().shape(slot);
}

void RecordShape(const tensorflow::TensorShapeProto* shape, NodeDef& node) {
  if (shape == nullptr) return;
  *(*node.mutable_attr())[std::string(kShapesAttr)]
       .mutable_list()
       ->add_shape() = *shape;
}

const tensorflow::TensorShapeProto* ShapeOfArgument(const FunctionDef& function,
                                                    int index) {
  const auto attrs = function.arg_attr().find(index);
  const AttrValue* own = attrs == function.arg_attr().end()
                             ? nullptr
                             : FindAttr(attrs->second.attr(), kShapesAttr);
  if (own != nullptr && own->list().shape_size() == 1)
    return &own->list().shape(0);
  const AttrValue* all = FindAttr(function.attr(), "_input_shapes");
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

std::string OutputOfCall(std::string_view call, int slot) {
  return function_utils::TensorReference{call, "output", slot}.ToString();
}

void NameNewFunction(std::string_view stem,
                     absl::flat_hash_set<std::string>& taken,
                     FunctionDef& function) {
  // Python's loader takes the prefix and the number off a name of this form.
  std::string name = absl::StrCat("__inference_", stem, "_",
                                  tsl::Hash64(Serialized(function)) >> 24);
  while (!taken.insert(name).second) name += '0';
  function.mutable_signature()->set_name(std::move(name));
}

absl::flat_hash_set<std::string> FunctionNames(const GraphDef& graph) {
  absl::flat_hash_set<std::string> names;
  for (const FunctionDef& function : graph.library().function())
    names.insert(function.signature().name());
  return names;
}

}  // namespace tf_plugin
