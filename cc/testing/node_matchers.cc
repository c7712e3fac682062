#include "cc/testing/node_matchers.h"

#include <algorithm>
#include <functional>
#include <optional>
#include <sstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "tensorflow/core/common_runtime/graph_constructor.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/framework/tensor.pb.h"

namespace tf_plugin::testing {
namespace {

using tensorflow::Node;
using tensorflow::Tensor;

// What differs, or nothing if the value matches.
using Mismatch = std::optional<std::string>;

template <typename T>
class Check : public ::testing::MatcherInterface<T> {
 public:
  Check(std::string description, std::function<Mismatch(T)> compare)
      : description_(std::move(description)), compare_(std::move(compare)) {}

  bool MatchAndExplain(
      T value, ::testing::MatchResultListener* listener) const override {
    const Mismatch mismatch = compare_(value);
    if (mismatch) *listener << *mismatch;
    return !mismatch;
  }
  void DescribeTo(std::ostream* out) const override { *out << description_; }

 private:
  std::string description_;
  std::function<Mismatch(T)> compare_;
};

NodeMatcher Property(std::string description,
                     std::function<Mismatch(const Node&)> compare) {
  return NodeMatcher(new Check<const Node*>(
      std::move(description),
      [compare = std::move(compare)](const Node* node) -> Mismatch {
        return node == nullptr ? "there is no such node" : compare(*node);
      }));
}

template <typename T>
Mismatch Explain(const ::testing::Matcher<T>& matcher, const T& value) {
  ::testing::StringMatchResultListener listener;
  if (matcher.MatchAndExplain(value, &listener)) return std::nullopt;
  return listener.str();
}

template <typename T>
std::string Describe(const std::vector<::testing::Matcher<T>>& matchers) {
  std::ostringstream out;
  for (const auto& matcher : matchers) {
    if (&matcher != matchers.data()) out << ", ";
    matcher.DescribeTo(&out);
  }
  return out.str();
}

template <typename Expected, typename Found>
std::string Differs(std::string_view property, const Expected& expected,
                    const Found& found) {
  return absl::StrCat("expected ", property, " ", expected, " but found ",
                      found);
}

NodeMatcher TextProperty(const std::string& property,
                         const std::string& expected,
                         const std::string& (Node::*get)() const) {
  const auto quoted = [](std::string_view text) {
    return absl::StrCat("\"", text, "\"");
  };
  return Property(absl::StrCat(property, " ", quoted(expected)),
                  [=](const Node& node) -> Mismatch {
                    if ((node.*get)() == expected) return std::nullopt;
                    return Differs(property, quoted(expected),
                                   quoted((node.*get)()));
                  });
}

bool SameBits(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  tensorflow::TensorProto first;
  tensorflow::TensorProto second;
  a.AsProtoTensorContent(&first);
  b.AsProtoTensorContent(&second);
  return first.tensor_content() == second.tensor_content();
}

}  // namespace

absl::StatusOr<std::unique_ptr<tensorflow::Graph>> ToGraph(
    const tensorflow::GraphDef& graph_def) {
  auto graph =
      std::make_unique<tensorflow::Graph>(tensorflow::OpRegistry::Global());
  tensorflow::GraphConstructorOptions options;
  options.allow_internal_ops = true;
  absl::Status status =
      tensorflow::ConvertGraphDefToGraph(options, graph_def, graph.get());
  if (!status.ok()) return status;
  // Grappler's graphs come placed, with the device in the NodeDef.
  for (Node* node : graph->op_nodes()) {
    node->set_assigned_device_name(node->requested_device());
  }
  return graph;
}

const Node* FindNodeByName(const tensorflow::Graph& graph,
                           std::string_view name) {
  for (const Node* node : graph.nodes()) {
    if (node->name() == name) return node;
  }
  return nullptr;
}

NodeMatcher internal::WithAll(const std::vector<NodeMatcher>& properties) {
  return Property(
      properties.empty() ? "any node"
                         : absl::StrCat("a node with ", Describe(properties)),
      [=](const Node& node) -> Mismatch {
        for (const NodeMatcher& property : properties) {
          if (const Mismatch mismatch = Explain(property, &node)) {
            return absl::StrCat("at node \"", node.name(), "\": ", *mismatch);
          }
        }
        return std::nullopt;
      });
}

NodeMatcher Name(const std::string& name) {
  return TextProperty("name", name, &Node::name);
}

NodeMatcher Op(const std::string& op) {
  return TextProperty("op", op, &Node::type_string);
}

NodeMatcher AssignedDevice(const std::string& device) {
  return TextProperty("assigned device", device, &Node::assigned_device_name);
}

NodeMatcher internal::WithInputs(const std::vector<OutputMatcher>& inputs) {
  return Property(
      absl::StrCat("inputs (", Describe(inputs), ")"),
      [=](const Node& node) -> Mismatch {
        if (static_cast<size_t>(node.num_inputs()) != inputs.size()) {
          return Differs("input count", inputs.size(), node.num_inputs());
        }
        for (int i = 0; i < node.num_inputs(); ++i) {
          const tensorflow::Edge* edge = nullptr;
          const Mismatch mismatch =
              node.input_edge(i, &edge).ok()
                  ? Explain(inputs[i], Output{edge->src(), edge->src_output()})
                  : "it is not connected";
          if (mismatch) return absl::StrCat("in input ", i, ": ", *mismatch);
        }
        return std::nullopt;
      });
}

NodeMatcher internal::WithControlInputs(
    const std::vector<NodeMatcher>& inputs) {
  const std::string expected = absl::StrCat("{", Describe(inputs), "}");
  return Property(
      "control inputs " + expected, [=](const Node& node) -> Mismatch {
        std::vector<const Node*> found;
        for (const tensorflow::Edge* edge : node.in_edges()) {
          if (edge->IsControlEdge() && edge->src()->IsOp())
            found.push_back(edge->src());
        }
        if (::testing::Value(found,
                             ::testing::UnorderedElementsAreArray(inputs))) {
          return std::nullopt;
        }
        std::vector<std::string> names;
        names.reserve(found.size());
        for (const Node* input : found) names.push_back(input->name());
        std::sort(names.begin(), names.end());
        std::string mismatch =
            Differs("control inputs", expected,
                    absl::StrCat("{", absl::StrJoin(names, ", "), "}"));
        // Say how each input falls short of a matcher that none meets.
        for (const NodeMatcher& matcher : inputs) {
          if (::testing::Value(found, ::testing::Contains(matcher))) continue;
          for (const Node* input : found) {
            absl::StrAppend(&mismatch, "; ",
                            Explain(matcher, input).value_or(""));
          }
        }
        return mismatch;
      });
}

NodeMatcher Attr(const std::string& name) {
  return Property("attr " + name, [=](const Node& node) -> Mismatch {
    if (node.attrs().Find(name) != nullptr) return std::nullopt;
    return Differs("attr", name, "none");
  });
}

NodeMatcher internal::WithAttr(const std::string& name,
                               const tensorflow::AttrValue& value) {
  const std::string expected =
      absl::StrCat(name, " = ", SummarizeAttrValue(value));
  return Property("attr " + expected, [=](const Node& node) -> Mismatch {
    const tensorflow::AttrValue* found = node.attrs().Find(name);
    if (found != nullptr && AreAttrValuesEqual(*found, value))
      return std::nullopt;
    return Differs("attr", expected,
                   found == nullptr ? "none" : SummarizeAttrValue(*found));
  });
}

NodeMatcher ConstantValue(const Tensor& value) {
  constexpr int kElementsShown = 16;
  const std::string expected = value.DebugString(kElementsShown);
  return Property("constant value " + expected,
                  [=](const Node& node) -> Mismatch {
                    Tensor found;
                    if (!node.IsConstant() ||
                        !GetNodeAttr(node.attrs(), "value", &found).ok()) {
                      return Differs("constant value", expected,
                                     "op " + node.type_string());
                    }
                    if (SameBits(found, value)) return std::nullopt;
                    return Differs("constant value", expected,
                                   found.DebugString(kElementsShown));
                  });
}

OutputMatcher Out(int slot, const NodeMatcher& node) {
  return OutputMatcher(new Check<Output>(
      absl::StrCat("output ", slot, " of ", Describe(std::vector{node})),
      [=](Output output) -> Mismatch {
        if (Mismatch mismatch = Explain(node, output.node)) return mismatch;
        if (output.slot == slot) return std::nullopt;
        return Differs("output slot", slot, output.slot);
      }));
}

void PrintTo(const Output& output, std::ostream* out) {
  *out << output.node->name() << ":" << output.slot;
}

}  // namespace tf_plugin::testing

namespace tensorflow {

void PrintTo(const Node* node, std::ostream* out) {
  *out << (node == nullptr ? "no node" : node->DebugString());
}

void PrintTo(Node* node, std::ostream* out) {
  PrintTo(static_cast<const Node*>(node), out);
}

}  // namespace tensorflow
