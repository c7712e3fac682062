#include "cc/passes/inlining_filter.h"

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
bool MayHaveTwins(std::string_view body, std::string_view callees = "") {
  const GraphDef graph = Parse(absl::StrCat(
      kCallees, callees, "function caller(p: float, q: float) -> (y: float)\n",
      body, "\nreturn p\n"));
  Library library = Library::Of(graph.library()).value();
  const auto inlined_callee = [&](const NodeDef& node) {
    const AttrValue* callee = FindAttr(node.attr(), "f");
    return callee == nullptr ? kNoFunction
                             : library.Find(callee->func().name());
  };
  const Cost cost(library, *library.AllCalleesFirst());
  return MayHaveHeavyTwins(library.Find("caller"), library, cost,
                           inlined_callee)
      .value();
}

TEST(InliningFilterTest, FollowsValuesIntoAndOutOfCalls) {
  const std::string start =
      "s = PartitionedCall(p, q) f=swap\nown = MatMul(q, q)\n";
  EXPECT_TRUE(MayHaveTwins(start + "c = PartitionedCall(s:output:0) f=square"));
  EXPECT_FALSE(
      MayHaveTwins(start + "c = PartitionedCall(s:output:1) f=square"));
}

TEST(InliningFilterTest, AllowsForSwappedOperands) {
  const std::string calls =
      "c = PartitionedCall(a:z:0) f=square\nd = PartitionedCall(b:z:0) "
      "f=square";
  EXPECT_TRUE(MayHaveTwins("a = Mul(p, q)\nb = Mul(q, p)\n" + calls));
  EXPECT_FALSE(MayHaveTwins("a = Mul(p, q)\nb = Mul(p, p)\n" + calls));
}

TEST(InliningFilterTest, RulesNothingOutBelowItsDepth) {
  std::string callees;
  std::string inner = "square";
  for (int level = 0; level < 100; ++level) {
    const std::string name = absl::StrCat("level", level);
    absl::StrAppend(&callees, "function ", name, "(x: float) -> (y: float)\n",
                    "c = PartitionedCall(x) f=", inner,
                    "\nreturn c:output:0\n");
    inner = name;
  }
  EXPECT_FALSE(MayHaveTwins("c = PartitionedCall(p) f=level9", callees));
  EXPECT_TRUE(MayHaveTwins("c = PartitionedCall(p) f=level99", callees));
}

}  // namespace
}  // namespace tf_plugin::testing
