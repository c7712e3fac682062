// GoogleMock matchers for the nodes of a tensorflow::Graph.
//
//   EXPECT_THAT(FindNodeByName(graph, "sum"),
//               NodeWith(Op("AddV2"),
//                        Inputs(Const(1.0f), Out(NodeWith(Name("x"))))));
//
// A failure names the property that differed, what was expected and what was
// found, through any depth of inputs.
#pragma once

#include <memory>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "gmock/gmock.h"
#include "tensorflow/core/framework/attr_value_util.h"
#include "tensorflow/core/framework/graph.pb.h"
#include "tensorflow/core/framework/tensor.h"
#include "tensorflow/core/graph/graph.h"

namespace tf_plugin::testing {

// One output of a node, as another node's input.
struct Output {
  const tensorflow::Node* node;
  int slot;
};

using NodeMatcher = ::testing::Matcher<const tensorflow::Node*>;
using OutputMatcher = ::testing::Matcher<Output>;

absl::StatusOr<std::unique_ptr<tensorflow::Graph>> ToGraph(
    const tensorflow::GraphDef& graph_def);

// Null if absent, which no matcher matches.
const tensorflow::Node* FindNodeByName(const tensorflow::Graph& graph,
                                       std::string_view name);

namespace internal {

NodeMatcher WithAll(const std::vector<NodeMatcher>& properties);
NodeMatcher WithInputs(const std::vector<OutputMatcher>& inputs);
NodeMatcher WithControlInputs(const std::vector<NodeMatcher>& inputs);
NodeMatcher WithAttr(const std::string& name,
                     const tensorflow::AttrValue& value);

}  // namespace internal

template <typename... Properties>
NodeMatcher NodeWith(Properties... properties) {
  return internal::WithAll({std::move(properties)...});
}

NodeMatcher Name(const std::string& name);
NodeMatcher Op(const std::string& op);
NodeMatcher AssignedDevice(const std::string& device);

// All data inputs, in order.
template <typename... Outputs>
NodeMatcher Inputs(Outputs... inputs) {
  return internal::WithInputs({std::move(inputs)...});
}

// All control inputs, in any order.
template <typename... Nodes>
NodeMatcher CtrlDeps(Nodes... inputs) {
  return internal::WithControlInputs({std::move(inputs)...});
}

// With any value.
NodeMatcher Attr(const std::string& name);

template <typename T>
NodeMatcher Attr(const std::string& name, const T& value) {
  tensorflow::AttrValue attr;
  tensorflow::SetAttrValue(value, &attr);
  return internal::WithAttr(name, attr);
}

// A Const with this dtype, shape and bits. Takes a Tensor, a scalar or a list.
NodeMatcher ConstantValue(const tensorflow::Tensor& value);

template <typename T>
NodeMatcher ConstantValue(const T& scalar) {
  return ConstantValue(tensorflow::Tensor(scalar));
}

template <typename T>
NodeMatcher ConstantValue(std::initializer_list<T> elements) {
  tensorflow::Tensor value(tensorflow::DataTypeToEnum<T>::value,
                           {static_cast<int64_t>(elements.size())});
  std::copy(elements.begin(), elements.end(), value.flat<T>().data());
  return ConstantValue(value);
}

OutputMatcher Out(int slot, const NodeMatcher& node);
inline OutputMatcher Out(const NodeMatcher& node) { return Out(0, node); }

template <typename T>
OutputMatcher Const(const T& value) {
  return Out(NodeWith(ConstantValue(value)));
}

template <typename T>
OutputMatcher Const(std::initializer_list<T> elements) {
  return Out(NodeWith(ConstantValue(elements)));
}

void PrintTo(const Output& output, std::ostream* out);

}  // namespace tf_plugin::testing

// GoogleTest looks for printers in the namespace of the type.
namespace tensorflow {

void PrintTo(const Node* node, std::ostream* out);
void PrintTo(Node* node, std::ostream* out);

}  // namespace tensorflow
