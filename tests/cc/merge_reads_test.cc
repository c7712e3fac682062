#include "tests/cc/harness.h"

namespace tf_plugin::testing {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;

std::string WithVariables(std::string_view text) {
  return absl::StrCat(R"(
    x = Placeholder()
    v = VarHandleOp() shape=[] shared_name=v
    u = VarHandleOp() shape=[] shared_name=u
    one = Const() value=1
    init_v = AssignVariableOp(v, one)
    init = AssignVariableOp(u, one, ^init_v)
  )",
                      text);
}

TEST(MergeReadsTest, ReadsMergeOnEachSideOfAWriteWhichWaitsForTheSurvivor) {
  Optimized result(WithVariables(R"(
    r1 = ReadVariableOp(v)
    r2 = ReadVariableOp(v)
    a = Mul(r1, x)
    b = Mul(r2, x)
    write = AssignVariableOp(v, x, ^r1, ^r2)
    r3 = ReadVariableOp(v, ^write)
    r4 = ReadVariableOp(v, ^write)
    out = Pack(a, b, r3, r4)
  )"),
                   Fetch({"out"}));
  EXPECT_THAT(result.Merges(), ElementsAre("b>a", "r2>r1", "r4>r3"));
  EXPECT_THAT(result.Refusals(), Contains("r3:barriers"));
  EXPECT_THAT(result.node("write"), NodeWith(CtrlDeps(NodeWith(Name("r1")))));
}

TEST(MergeReadsTest, OrderCountsHoweverItArrives) {
  for (const char* late_read : {
           "via = NoOp(^write)\nlate = ReadVariableOp(v, ^via)",
           "via = Identity(v, ^write) T=resource\nlate = ReadVariableOp(via)",
           "via = ReadVariableOp(u, ^write)\nlate = ReadVariableOp(v, ^via)",
           "other = AssignVariableOp(u, x, ^write)\nlate = ReadVariableOp(v, "
           "^other)",
       }) {
    const Optimized result(WithVariables(absl::StrCat(R"(
      r1 = ReadVariableOp(v)
      r2 = ReadVariableOp(v)
      write = AssignVariableOp(v, x, ^r1, ^r2)
      out = Pack(r1, r2, late)
    )",
                                                      late_read)),
                           Fetch({"out"}));
    EXPECT_THAT(result.Merges(), ElementsAre("r2>r1")) << late_read;
  }
}

TEST(MergeReadsTest, AWriterStillWaitsForWhatTheVictimWaitedFor) {
  Optimized result(WithVariables(R"(
    q = ReadVariableOp(u)
    r1 = ReadVariableOp(v)
    r2 = ReadVariableOp(v, ^q)
    a = Mul(r1, x)
    b = Mul(r2, x)
    write = AssignVariableOp(u, b)
    out = Pack(a, q, ^write)
  )"),
                   Fetch({"out"}));
  EXPECT_THAT(result.Merges(), ElementsAre("b>a", "r2>r1"));
  EXPECT_THAT(result.node("write"),
              NodeWith(Inputs(From("u"),
                              Out(NodeWith(Op("Identity"), Inputs(From("a")),
                                           CtrlDeps(NodeWith(Name("q"))))))));
}

TEST(MergeReadsTest, AWaitThatABranchCannotCarryMovesToItsSwitch) {
  Optimized result(WithVariables(R"(
    p = Placeholder() dtype=bool
    q = ReadVariableOp(u)
    r1 = ReadVariableOp(v)
    r2 = ReadVariableOp(v, ^q)
    s1 = Switch(r1, p)
    s2 = Switch(r2, p)
    a = Merge(s1:0, s1:1)
    b = Merge(s2:0, s2:1)
    write = AssignVariableOp(u, b)
    out = Pack(a, q, ^write)
  )"),
                   Fetch({"out"}));
  EXPECT_EQ(result.Count("Merge"), 1);
  EXPECT_THAT(result.node("s1"), NodeWith(CtrlDeps(NodeWith(Name("q")))));
}

TEST(MergeReadsTest, LookupsMergeThoughChained) {
  Optimized result(R"(
    k = Placeholder() dtype=int32
    none = Const() dtype=int32 value=-1
    table = MutableHashTableV2() key_dtype=int32 value_dtype=int32
    f1 = LookupTableFindV2(table, k, none) Tin=int32 Tout=int32
    f2 = LookupTableFindV2(table, k, none, ^f1) Tin=int32 Tout=int32
    insert = LookupTableInsertV2(table, k, k, ^f2) Tin=int32 Tout=int32
    f3 = LookupTableFindV2(table, k, none, ^insert) Tin=int32 Tout=int32
    out = Pack(f1, f2, f3) T=int32
  )",
                   Fetch({"out"}));
  EXPECT_THAT(result.node("out"),
              NodeWith(Inputs(From("f1"), From("f1"), From("f3"))));
}

TEST(MergeReadsTest, AReadBehindABranchOrAFeedStaysApart) {
  const Optimized result(WithVariables(R"(
    p = Placeholder() dtype=bool
    s = Switch(x, p)
    no = Identity(s:0)
    yes = Identity(s:1)
    joined = Merge(no, yes)
    guarded = ReadVariableOp(v, ^joined, ^yes)
    always = ReadVariableOp(v, ^joined)
    twin = ReadVariableOp(v, ^joined)
    free = ReadVariableOp(v)
    after_feed = ReadVariableOp(v, ^x)
    either = Merge(guarded, no)
    out = Pack(either, always, twin, free, after_feed)
  )"),
                         Fetch({"out"}));
  EXPECT_THAT(result.Merges(), ElementsAre("twin>always"));
}

TEST(MergeReadsTest, ReadsBehindManyWritesAreStillToldApart) {
  std::string writes;
  std::string all;
  for (int i = 0; i < 40; ++i) {
    absl::StrAppend(&writes, "w", i, " = AssignAddVariableOp(v, one)\n");
    absl::StrAppend(&all, "^w", i, ", ");
  }
  const Optimized result(
      WithVariables(absl::StrCat(writes, "done = NoOp(", all, R"()
    r1 = ReadVariableOp(v, ^done)
    r2 = ReadVariableOp(v, ^done)
    last = AssignAddVariableOp(v, one, ^r1, ^r2)
    r3 = ReadVariableOp(v, ^done, ^last)
    out = Pack(r1, r2, r3)
  )")),
      Fetch({"out"}));
  EXPECT_THAT(result.Merges(), ElementsAre("r2>r1"));
}

}  // namespace
}  // namespace tf_plugin::testing
