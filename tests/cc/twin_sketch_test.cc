#include "cc/saved_model/twin_sketch.h"

#include "tests/cc/harness.h"

namespace tf_plugin::testing {
namespace {

constexpr std::string_view kCallees = R"(
  function square(x: float) -> (y: float)
    product = MatMul(x, x)
    return product:product:0
  function swap(a: float, b: float) -> (first: float, second: float)
    copy = Identity(b)
    return copy:output:0, a
)";

// `body` has the arguments p and q.
bool Sketch(std::string_view body, std::string_view callees = "") {
  const GraphDef graph = Parse(absl::StrCat(
      kCallees, callees, "function host(p: float, q: float) -> (y: float)\n",
      body, "\nreturn p\n"));
  Library library = Library::Of(graph.library()).value();
  const auto inlined_callee = [&](const NodeDef& node) {
    const AttrValue* callee = FindAttr(node.attr(), "f");
    return callee == nullptr ? kNoFunction
                             : library.Find(callee->func().name());
  };
  const auto is_heavy = [](const NodeDef& node) {
    return node.op() == "MatMul";
  };
  return MayHaveHeavyTwins(library.Find("host"), library,
                           {inlined_callee, is_heavy})
      .value();
}

TEST(TwinSketch, FollowsValuesIntoAndOutOfCalls) {
  const std::string start =
      "s = PartitionedCall(p, q) f=swap\nown = MatMul(q, q)\n";
  EXPECT_TRUE(Sketch(start + "c = PartitionedCall(s:output:0) f=square"));
  EXPECT_FALSE(Sketch(start + "c = PartitionedCall(s:output:1) f=square"));
}

TEST(TwinSketch, AllowsForSwappedOperands) {
  const std::string calls =
      "c = PartitionedCall(a:z:0) f=square\nd = PartitionedCall(b:z:0) "
      "f=square";
  EXPECT_TRUE(Sketch("a = Mul(p, q)\nb = Mul(q, p)\n" + calls));
  EXPECT_FALSE(Sketch("a = Mul(p, q)\nb = Mul(p, p)\n" + calls));
}

TEST(TwinSketch, RulesNothingOutBelowItsDepth) {
  std::string callees;
  std::string inner = "square";
  for (int level = 0; level < 100; ++level) {
    const std::string name = absl::StrCat("level", level);
    absl::StrAppend(&callees, "function ", name, "(x: float) -> (y: float)\n",
                    "c = PartitionedCall(x) f=", inner,
                    "\nreturn c:output:0\n");
    inner = name;
  }
  EXPECT_FALSE(Sketch("c = PartitionedCall(p) f=level9", callees));
  EXPECT_TRUE(Sketch("c = PartitionedCall(p) f=level99", callees));
}

}  // namespace
}  // namespace tf_plugin::testing
