#include "cc/signature/signature.h"

#include "tests/cc/harness.h"

namespace tf_plugin::testing {
namespace {

// Rings of loop variables, each of which takes the value of the one before it.
GraphDef Rings(const std::vector<int>& sizes) {
  std::string text = "x = Placeholder()\ne = Enter(x) frame_name=loop\n";
  int first = 0;
  for (const int size : sizes) {
    for (int i = 0; i < size; ++i) {
      absl::StrAppend(&text, "m", first + i, " = Merge(e, n",
                      first + (i + 1) % size, ")\n", "n", first + i,
                      " = NextIteration(m", first + i, ")\n");
    }
    first += size;
  }
  return Parse(text);
}

TEST(SignatureTest, AHashThatAlwaysCollidesChangesNoAnswer) {
  SignatureOptions options;
  options.hash = [](std::string_view) { return uint64_t{7}; };
  absl::flat_hash_set<Signature> distinct;
  for (const std::vector<int>& sizes : {std::vector{6, 3, 3},
                                        {3, 6, 3},
                                        {3, 3, 6},
                                        {6, 6},
                                        {3, 3, 3, 3},
                                        {12}}) {
    const GraphDef graph = Rings(sizes);
    const absl::StatusOr<Signature> signature = SignatureOf({&graph}, options);
    ASSERT_TRUE(signature.ok()) << signature.status();
    EXPECT_EQ(signature->hash, 7);
    distinct.insert(*signature);
  }
  EXPECT_EQ(distinct.size(), 4);
}

TEST(SignatureTest, EveryOrderOfTheNodesGivesTheSameRanks) {
  GraphDef graph = Parse(R"(
    x = Placeholder()
    u = Unique(x)
    a = Sub(u, u:1)
    b = Sub(u:1, u)
    c = Neg(a, ^b)
    sum = AddN(a, b, c, c)
  )");
  const Signature expected = *SignatureOf({&graph});
  auto& nodes = *graph.mutable_node();
  const auto by_name = [](const NodeDef* a, const NodeDef* b) {
    return a->name() < b->name();
  };
  std::sort(nodes.pointer_begin(), nodes.pointer_end(), by_name);
  do {
    const Signature signature = *SignatureOf({&graph});
    ASSERT_TRUE(signature == expected);
    ASSERT_EQ(signature.nodes, expected.nodes);
  } while (std::next_permutation(nodes.pointer_begin(), nodes.pointer_end(),
                                 by_name));
}

}  // namespace
}  // namespace tf_plugin::testing
