#include "cc/testing/node_matchers.h"

#include "tests/cc/harness.h"

namespace tf_plugin::testing {
namespace {

using ::testing::_;
using ::testing::HasSubstr;

class NodeMatchersTest : public ::testing::Test {
 protected:
  const tensorflow::Node* node(std::string_view name) {
    return FindNodeByName(*graph_, name);
  }

  std::string Failure(std::string_view name, const NodeMatcher& matcher) {
    ::testing::StringMatchResultListener listener;
    EXPECT_FALSE(matcher.MatchAndExplain(node(name), &listener));
    return listener.str();
  }

  std::unique_ptr<tensorflow::Graph> graph_ = *ToGraph(Parse(R"(
    x = Placeholder()
    zero = Const() value=0
    pair = Const() dtype=int32 value=[1,2]
    unique = Unique(pair) T=int32
    index = Neg(unique:1) T=int32
    sum = AddV2(x, zero, ^pair, ^index) device=/device:CPU:0
    product = MatMul(sum, x) transpose_a=true
  )"));
};

TEST_F(NodeMatchersTest, MatchEveryProperty) {
  EXPECT_THAT(
      node("sum"),
      NodeWith(Name("sum"), Op("AddV2"), AssignedDevice("/device:CPU:0"),
               Inputs(Out(NodeWith(Name("x"))), Const(0.0f)), Attr("T"),
               Attr("T", tensorflow::DT_FLOAT)));
  EXPECT_THAT(node("index"),
              NodeWith(Inputs(Out(1, NodeWith(Inputs(Const({1, 2})))))));
  EXPECT_THAT(node("product"),
              NodeWith(Attr("transpose_a", true), Inputs(_, _)));
  EXPECT_THAT(node("x"), NodeWith(Inputs(), CtrlDeps()));
}

TEST(NodeMatchersManualTest, Example) {
  const GraphDef graph_def =
      Parse("x = Placeholder()\none = Const() value=1\nsum = AddV2(one, x)");
  const auto graph = *ToGraph(graph_def);
  EXPECT_THAT(
      FindNodeByName(*graph, "sum"),
      NodeWith(Op("AddV2"), Inputs(Const(1.0f), Out(0, NodeWith(Name("x"))))));
}

TEST_F(NodeMatchersTest, ControlInputsMatchInAnyOrderButEachOnlyOnce) {
  const NodeMatcher pair = NodeWith(Name("pair"));
  const NodeMatcher index = NodeWith(Name("index"));
  EXPECT_THAT(node("sum"), NodeWith(CtrlDeps(pair, index)));
  EXPECT_THAT(node("sum"), NodeWith(CtrlDeps(index, pair)));
  EXPECT_THAT(Failure("sum", NodeWith(CtrlDeps(pair, pair))),
              HasSubstr("but found {index, pair}"));
  EXPECT_THAT(
      Failure("sum", NodeWith(CtrlDeps(pair, NodeWith(Op("Abs"))))),
      HasSubstr(R"(at node "index": expected op "Abs" but found "Neg")"));
}

TEST_F(NodeMatchersTest, FailuresSayWhatWasExpectedAndFound) {
  const std::tuple<const char*, NodeMatcher, const char*> rows[] = {
      {"x", Name("y"), R"(expected name "y" but found "x")"},
      {"x", AssignedDevice("/GPU:0"),
       R"(expected assigned device "/GPU:0" but found "")"},
      {"sum", Inputs(_), "expected input count 1 but found 2"},
      {"index", Inputs(Out(0, _)),
       "in input 0: expected output slot 0 but found 1"},
      {"x", Attr("T"), "expected attr T but found none"},
      {"product", Attr("transpose_a", false),
       "expected attr transpose_a = false but found true"},
      {"x", ConstantValue(1), "but found op Placeholder"},
      {"zero", ConstantValue(0), "but found Tensor<type: float"},
      {"zero", ConstantValue(-0.0f), "values: -0> but found"},
      {"zero", ConstantValue({0.0f}), "shape: [1]"},
      {"pair", ConstantValue({1, 3}), "values: 1 2>"},
      {"absent", Name("absent"), "there is no such node"},
  };
  for (const auto& [name, property, message] : rows) {
    EXPECT_THAT(Failure(name, NodeWith(property)), HasSubstr(message));
  }
}

TEST_F(NodeMatchersTest, FailuresLeadThroughNestedInputs) {
  EXPECT_EQ(
      Failure("product",
              NodeWith(Inputs(
                  Out(NodeWith(Inputs(_, Out(NodeWith(Op("Fill")))))), _))),
      R"(at node "product": in input 0: at node "sum": in input 1: )"
      R"(at node "zero": expected op "Fill" but found "Const")");
}

TEST_F(NodeMatchersTest, MatchersAndNodesPrint) {
  EXPECT_EQ(
      ::testing::DescribeMatcher<const tensorflow::Node*>(
          NodeWith(Op("Neg"), Inputs(From("x", 1)))),
      R"(a node with op "Neg", inputs (output 1 of a node with name "x"))");
  EXPECT_THAT(::testing::PrintToString(node("index")),
              HasSubstr("Neg[T=DT_INT32](unique:1)"));
  EXPECT_EQ(::testing::PrintToString(node("absent")), "no node");
}

TEST(ToGraphTest, ReportsABadGraph) {
  EXPECT_THAT(ToGraph(Parse("y = Neg(x)")).status().message(),
              HasSubstr("'x'"));
}

}  // namespace
}  // namespace tf_plugin::testing
