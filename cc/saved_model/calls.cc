#include "cc/saved_model/calls.h"

#include "cc/graph/function_utils.h"
#include "cc/graph/view.h"
#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "tensorflow/core/framework/types.h"
#include "tsl/platform/hash.h"

namespace tf_plugin {

bool IsDifferentiable(DataType type) {
  return tensorflow::DataTypeIsFloating(type) ||
         tensorflow::DataTypeIsComplex(type) ||
         tensorflow::DataTypeIsQuantized(type) ||
         type == tensorflow::DT_RESOURCE || type == tensorflow::DT_VARIANT;
}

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

std::string Serialized(const google::protobuf::MessageLite& message) {
  std::string bytes;
  bytes.reserve(message.ByteSizeLong());
  {
    google::protobuf::io::StringOutputStream stream(&bytes);
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.SetSerializationDeterministic(true);
    message.SerializeWithCachedSizes(&coded);
  }
  return bytes;
}

}  // namespace tf_plugin
