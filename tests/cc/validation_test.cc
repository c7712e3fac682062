// Bad input, bad edits and extreme sizes.
#include "cc/grappler/optimizer.h"
#include "tensorflow/core/grappler/grappler_item.h"
#include "tests/cc/harness.h"

namespace tf_plugin::testing {
namespace {

using ::testing::HasSubstr;

TEST(ValidationTest,
     AMalformedGraphIsAnErrorThatNamesTheNodeAndPassesThroughGrappler) {
  const std::pair<const char*, const char*> rows[] = {
      {"", ""},
      {"bad = Neg(nowhere)", "'nowhere', which does not exist"},
      {"bad = Neg(x, ^nowhere)", "'nowhere', which does not exist"},
      {"bad = Neg(x)\nbad = Abs(x)", "two nodes"},
      {"bad = Neg(x:1)", "output 1"},
      {"bad = Neg(x:-1)", "'x:-1'"},
      {"bad = Neg(x:99999999999)", "does not exist"},
      {"u = Unpack(x) num=2\nbad = Neg(u:2)", "output 2"},
      {"bad = Unpack(x) num=-1\nn = Neg(bad)", "num = -1"},
      {"bad = Mul(x, ^x, x)", "after a control input"},
      {"bad = Identity()", "0 data inputs"},
      {"bad = Neg(bad)", "cycle"},
      {"bad = Merge(x, n)\nn = Neg(bad)", "cycle"},
      {"bad = PartitionedCall(x) f=absent Tout=[float]", "not in the library"},
      {"function f(x: float) -> (y: float)\nbad = f(x)\nreturn bad:y:0\nc = "
       "f(x)",
       "recursively"},
      {"function f(x: float) -> (y: float)\nn = Neg(x)\nbad = "
       "Neg(n:z:0)\nreturn bad:y:0\nc = f(x)",
       "in function 'f'"},
      {"bad = Exit(x)", "in no loop"},
      {"bad = Enter(x)", "names no frame"},
      {"e = Enter(x) frame_name=w\nbad = Mul(e, x)", "different frames"},
      {"e = Enter(x) frame_name=w\nbad = Enter(e) frame_name=w",
       "another parent"},
      {"e = Enter(x) frame_name=w\nn = NextIteration(e)\nbad = Merge(x, n)",
       "another frame"},
  };
  for (const auto& [text, problem] : rows) {
    SCOPED_TRACE(text);
    tensorflow::grappler::GrapplerItem item;
    item.graph = Parse(absl::StrCat(
        "x = Placeholder()\na = Square(x)\nb = Square(x)\n", text));
    item.fetch = {"a", "b"};
    Optimizer optimizer(Optimizer::Mode::kCustom);
    ASSERT_TRUE(optimizer.Init(nullptr).ok());
    GraphDef output;
    ::testing::internal::CaptureStderr();
    const absl::Status in_grappler = optimizer.Optimize(nullptr, item, &output);
    const std::string warnings = ::testing::internal::GetCapturedStderr();
    if (*text == '\0') {  // The control: without the fault, the twins merge.
      EXPECT_TRUE(in_grappler.ok());
      continue;
    }
    EXPECT_TRUE(absl::IsAborted(in_grappler));
    EXPECT_EQ(std::count(warnings.begin(), warnings.end(), '\n'), 1)
        << warnings;

    Statistics statistics;
    const absl::Status status = OptimizeGraphDef(item.graph, {item.fetch},
                                                 Stage::kStored, {}, statistics)
                                    .status();
    EXPECT_TRUE(absl::IsInvalidArgument(status));
    EXPECT_THAT(status.message(), HasSubstr("'bad'"));
    EXPECT_THAT(status.message(), HasSubstr(problem));
  }
}

TEST(ValidationTest, EditsAreCheckedBeforeTheyAreApplied) {
  const GraphDef graph = Parse("x = Placeholder()\na = Neg(x)\nb = Neg(a)");
  const Interface interface{{"b"}};
  Library library;
  const GraphView view = *GraphDefSource(graph, interface, library).View();

  Edits dangling(view);
  dangling.Remove(1);
  EXPECT_THAT(dangling.Check().message(), HasSubstr("lose its input 'a'"));
  dangling.SetInputs(2, {Port{0, 0}});
  EXPECT_TRUE(dangling.Check().ok());

  Edits cyclic(view);
  cyclic.SetInputs(1, {Port{2, 0}});
  EXPECT_THAT(cyclic.Check().message(), HasSubstr("cycle"));

  Edits unpinned(view);
  unpinned.Remove(2);
  EXPECT_THAT(unpinned.Check().message(), HasSubstr("pinned node 'b'"));
}

TEST(ValidationTest, AChainOfAMillionNodesOverflowsNoStack) {
  constexpr int kLength = 1'000'000;
  GraphDef graph = Parse("n0 = Placeholder()\ntwin = Neg(n0)");
  NodeDef link = graph.node(1);
  // Consumers first, so that ordering goes all the way down.
  for (int i = kLength; i > 0; --i) {
    link.set_name(absl::StrCat("n", i));
    link.set_input(0, absl::StrCat("n", i - 1));
    *graph.add_node() = link;
  }
  Statistics statistics;
  const auto result = OptimizeGraphDef(graph, {{absl::StrCat("n", kLength)}},
                                       Stage::kStored, {}, statistics);
  ASSERT_TRUE(result.ok()) << result.status();
  EXPECT_EQ(statistics.nodes_after, kLength + 1);
}

}  // namespace
}  // namespace tf_plugin::testing
