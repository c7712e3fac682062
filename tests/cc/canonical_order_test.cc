#include "cc/signature/canonical_order.h"

#include <numeric>
#include <random>

#include "gmock/gmock.h"

namespace tf_plugin {
namespace {

using Arcs = std::vector<std::tuple<int, int, uint64_t>>;

ColoredGraph Plain(int size, const Arcs& arcs) {
  ColoredGraph graph{std::vector<int>(size), {}};
  for (const auto& [from, to, color] : arcs)
    graph.arcs.push_back({from, to, color});
  return graph;
}

ColoredGraph Rings(std::vector<int> sizes, bool both_ways) {
  Arcs arcs;
  int first = 0;
  for (const int size : sizes) {
    for (int i = 0; i < size; ++i) {
      arcs.emplace_back(first + i, first + (i + 1) % size, 0);
      if (both_ways) arcs.emplace_back(first + (i + 1) % size, first + i, 0);
    }
    first += size;
  }
  return Plain(first, arcs);
}

// The arcs after renumbering the vertices by `names` and then by rank.
Arcs Canonical(ColoredGraph graph, const std::vector<int>& names) {
  for (auto& arc : graph.arcs)
    arc = {names[arc.from], names[arc.to], arc.color};
  const auto order = CanonicalOrder(graph, DefaultSearchBudget(graph));
  EXPECT_TRUE(order.ok()) << order.status();
  if (!order.ok()) return {};
  std::vector<int> rank(names.size());
  for (size_t i = 0; i < rank.size(); ++i)
    rank[(*order)[i]] = static_cast<int>(i);
  Arcs arcs;
  for (const auto& arc : graph.arcs)
    arcs.emplace_back(rank[arc.from], rank[arc.to], arc.color);
  std::sort(arcs.begin(), arcs.end());
  return arcs;
}

std::vector<int> InOrder(const ColoredGraph& graph) {
  std::vector<int> names(graph.colors.size());
  std::iota(names.begin(), names.end(), 0);
  return names;
}

TEST(CanonicalOrderTest, EveryPermutationOfASmallGraphGivesOneFormOfItsOwn) {
  const ColoredGraph graphs[] = {
      Rings({6}, false),
      Rings({6}, true),
      Rings({3, 3}, false),
      Rings({3, 3}, true),
      Rings({1, 2, 3}, false),
      Plain(6, {{0, 1, 0}, {1, 2, 0}, {2, 3, 0}, {3, 4, 0}, {4, 5, 0}}),
      // One op with many inputs: on one port, then on ports of their own.
      Plain(5, {{1, 0, 0}, {2, 0, 0}, {3, 0, 0}, {4, 0, 0}}),
      Plain(5, {{1, 0, 0}, {2, 0, 1}, {3, 0, 2}, {4, 0, 3}}),
      // Straight, crossed and parallel links.
      Plain(4, {{0, 2, 0}, {1, 2, 1}, {0, 3, 0}, {1, 3, 1}}),
      Plain(4, {{0, 2, 0}, {1, 2, 1}, {0, 3, 1}, {1, 3, 0}}),
      Plain(4, {{0, 2, 0}, {0, 2, 0}, {1, 3, 0}, {1, 3, 0}}),
      Plain(4, {{0, 2, 0}, {1, 2, 0}, {0, 3, 0}, {1, 3, 0}}),
  };
  std::set<Arcs> forms;
  for (const ColoredGraph& graph : graphs) {
    std::vector<int> names = InOrder(graph);
    const Arcs form = Canonical(graph, names);
    EXPECT_TRUE(forms.insert(form).second);
    while (std::next_permutation(names.begin(), names.end())) {
      ASSERT_EQ(Canonical(graph, names), form) << "graph " << &graph - graphs;
    }
  }
}

// All vertices have the same degrees, so refinement alone splits nothing.
ColoredGraph Regular(int size, int degree, std::mt19937& random) {
  Arcs arcs;
  std::vector<int> targets(size);
  std::iota(targets.begin(), targets.end(), 0);
  for (int round = 0; round < degree; ++round) {
    std::shuffle(targets.begin(), targets.end(), random);
    for (int i = 0; i < size; ++i) {
      arcs.emplace_back(i, targets[i], 0);
      arcs.emplace_back(targets[i], i, 0);
    }
  }
  return Plain(size, arcs);
}

ColoredGraph AllPairs(int features) {
  Arcs arcs;
  int next = features;
  for (int a = 0; a < features; ++a) {
    for (int b = 0; b < a; ++b, ++next) {
      arcs.emplace_back(a, next, 0);
      arcs.emplace_back(b, next, 0);
    }
  }
  return Plain(next, arcs);
}

TEST(CanonicalOrderTest, TiesThatRefinementLeavesAreBrokenBySearch) {
  std::mt19937 random(1);
  std::vector<ColoredGraph> graphs = {Rings({6, 3, 3}, false),
                                      Rings({6, 3, 3}, true),
                                      Rings({500}, true), AllPairs(25)};
  for (int i = 0; i < 200; ++i)
    graphs.push_back(Regular(4 + i % 12, 1 + i % 3, random));
  for (const ColoredGraph& graph : graphs) {
    std::vector<int> names = InOrder(graph);
    const Arcs form = Canonical(graph, names);
    for (int i = 0; i < 5; ++i) {
      std::shuffle(names.begin(), names.end(), random);
      ASSERT_EQ(Canonical(graph, names), form)
          << "graph " << &graph - graphs.data();
    }
  }
}

TEST(CanonicalOrderTest, RefusesPastItsBudget) {
  const absl::Status status = CanonicalOrder(AllPairs(25), 5000).status();
  EXPECT_TRUE(absl::IsResourceExhausted(status));
  EXPECT_THAT(status.message(), ::testing::HasSubstr("budget of 5000 steps"));
}

}  // namespace
}  // namespace tf_plugin
