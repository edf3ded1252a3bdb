#include "kernels/ranking/plan.h"

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "kernels/base/limits.h"
#include "kernels/core/op_fusion.h"
#include "kernels/ranking/fusion/cast_rules.h"
#include "tests/support/matchers.h"
#include "tests/unit/plan_world.h"

namespace kjudge {
namespace {

class Planning : public testing::Test {
 protected:
  // Semicolons stand for line ends.
  GraphPlan PlanOf(const std::string& lines, Fusion fusion) {
    return world_.Plan(absl::StrReplaceAll(lines, {{";", "\n"}}), fusion).value();
  }

  // "h=cast(x) y=neg(h):f32", with the dtype where it changed.
  std::string Outline(const std::string& lines, Fusion fusion) {
    return absl::StrJoin(PlanOf(lines, fusion).nodes, " ",
                         [](std::string* out, const PlannedNode& node) {
                           absl::StrAppend(out, node.value, "=", ProblemOf(node.list.problem).op(),
                                           "(", absl::StrJoin(node.inputs, ","), ")");
                           if (node.dtype != node.written_dtype)
                             absl::StrAppend(out, ":", NameOf(node.dtype));
                         });
  }
  std::string Exact(const std::string& lines) { return Outline(lines, Fusion::kExact); }
  std::string Relaxed(const std::string& lines) { return Outline(lines, Fusion::kRelaxed); }

  PlanWorld world_;
};

constexpr const char* kRoundedNeg = "x = f32:4; h = cast x to=bf16; y = neg h";
constexpr const char* kWidenedWeights =
    "x = f32:2x4; w = bf16:4x3; c = cast w to=f32; y = matmul x c";
constexpr const char* kWidenCost = "cast bf16:4x3 to=f32";
constexpr const char* kNarrowProduct = "matmul f32:2x4 bf16:4x3";

TEST(CastRules, FollowFromEachOpsDefinition) {
  std::vector<std::string> keep_their_casts;
  for (const OpDefinition& op : BuiltInOps()) {
    if (!AbsorbsCasts(op)) keep_their_casts.emplace_back(op.name);
    EXPECT_EQ(IsCast(op), op.name == "cast") << op.name;
  }
  EXPECT_EQ(absl::StrJoin(keep_their_casts, " "),
            "linear softmax layer_norm rms_norm attention conv2d cast copy where");
  EXPECT_EQ(IdentityOp().name, "copy");
}

TEST(CastRules, LosslessPairsAreExactlyThese) {
  const std::map<std::string, std::string> wider = {
      {"f64", ""},
      {"f32", "f64"},
      {"f16", "f64 f32"},
      {"bf16", "f64 f32"},
      {"f8e4m3", "f64 f32 f16 bf16"},
      {"f8e5m2", "f64 f32 f16 bf16"},
      {"f4", "f64 f32 f16 bf16 f8e4m3 f8e5m2"},
      {"i64", ""},
      {"i32", "f64 i64"},
      {"i16", "f64 f32 i64 i32"},
      {"i8", "f64 f32 f16 bf16 i64 i32 i16"},
      {"u32", "f64 i64"},
      {"u8", "f64 f32 f16 bf16 i64 i32 i16 u32"},
      {"bool", "f64 f32 f16 bf16 f8e4m3 f8e5m2 f4 i64 i32 i16 i8 u32 u8"}};
  ASSERT_EQ(wider.size(), kDTypeCount);
  for (const auto& [name, expected] : wider) {
    const DType from = ParseDType(name).value();
    DTypes found;
    for (int number = 1; number <= kDTypeCount; ++number) {
      const auto to = static_cast<DType>(number);
      if (to != from && IsLossless(from, to)) found.push_back(to);
    }
    EXPECT_EQ(FormatDTypes(found), expected) << name;
  }
}

TEST_F(Planning, OffKeepsEvenAnIdentityCast) {
  EXPECT_EQ(Outline("x = f32:4; h = cast x to=f32; y = neg h", Fusion::kOff), "h=cast(x) y=neg(h)");
}

TEST_F(Planning, ExactKeepsRounding) {
  EXPECT_EQ(Exact(kRoundedNeg), "h=cast(x) y=neg(h)");
  for (const char* middle : {"f16", "bf16", "i32", "bool"}) {
    EXPECT_EQ(Exact(absl::StrCat("x = f32:4; a = cast x to=", middle, "; y = cast a to=f32")),
              "a=cast(x) y=cast(a)");
  }
}

TEST_F(Planning, IdentityCastsGoAndTheirConsumersSeeTheSourcesLayout) {
  const GraphPlan plan =
      PlanOf("x = f32:4x3:T; a = cast x to=f32; b = cast a to=f32; y = add a b", Fusion::kExact);
  ASSERT_EQ(plan.nodes.size(), 1);
  EXPECT_EQ(plan.nodes[0].list.problem, "add f32:4x3:T f32:4x3:T");
  EXPECT_THAT(plan.dropped, testing::ElementsAre(testing::FieldsAre("a", 2, "x is already f32"),
                                                 testing::FieldsAre("b", 3, "x is already f32")));
}

TEST_F(Planning, IdentityCastStaysIfItsConsumerNeedsItsLayout) {
  world_.rejected = {"neg f32:4x3:T"};
  EXPECT_EQ(Exact("x = f32:4x3:T; a = cast x to=f32; y = neg a"), "a=cast(x) y=neg(a)");
}

TEST_F(Planning, LosslessRoundTripsGoWhateverTheirLength) {
  EXPECT_EQ(Exact("x = f16:4; a = cast x to=f64; b = cast a to=f32; c = cast b to=f16; y = neg c"),
            "y=neg(x)");
  EXPECT_EQ(Exact("x = i32:4; a = cast x to=f64; b = cast a to=i32; y = add b b"), "y=add(x,x)");
}

TEST_F(Planning, RoundTripKeepsAMiddleValueThatOthersUse) {
  EXPECT_EQ(Exact("x = bf16:4; a = cast x to=f32; b = cast a to=bf16; y = neg b; z = relu a"),
            "a=cast(x) y=neg(x) z=relu(a)");
}

TEST_F(Planning, RedundantOutputIsProducedByItsSourcesNode) {
  EXPECT_EQ(Exact("x = f16:4; n = neg x; a = cast n to=f32; y = cast a to=f16"), "y=neg(x)");
}

TEST_F(Planning, RedundantOutputIsCopiedFromAnInputOrASharedValue) {
  EXPECT_EQ(Exact("x = f16:4; a = cast x to=f32; y = cast a to=f16"), "y=copy(x)");
  EXPECT_EQ(Exact("x = f16:4; n = neg x; y = cast n to=f16; z = cast n to=f16"),
            "n=neg(x) y=copy(n) z=copy(n)");
  world_.unsupported = {"copy f16 f16"};
  EXPECT_EQ(Exact("x = f16:4; y = cast x to=f16"), "y=cast(x)");
}

TEST_F(Planning, WideningFoldsOnlyWhenPricedBelowTheCastAndTheWideKernel) {
  world_.prices[kNarrowProduct] = 199;
  EXPECT_EQ(Exact(kWidenedWeights), "y=matmul(x,w)");
  world_.prices[kNarrowProduct] = 200;
  EXPECT_EQ(Exact(kWidenedWeights), "c=cast(w) y=matmul(x,c)");
}

TEST_F(Planning, FoldNeedsAKernelWithAPrice) {
  world_.unsupported = {"matmul f32 bf16 f32"};
  EXPECT_EQ(Exact(kWidenedWeights), "c=cast(w) y=matmul(x,c)");
  EXPECT_FALSE(world_.ranked.contains(kNarrowProduct));
  world_ = {.rejected = {kNarrowProduct}};
  EXPECT_EQ(Exact(kWidenedWeights), "c=cast(w) y=matmul(x,c)");
  world_ = {.evidence = Evidence::kNone};
  EXPECT_EQ(Exact(kWidenedWeights), "c=cast(w) y=matmul(x,c)");
}

TEST_F(Planning, FoldReplacesACastThatHasNoKernel) {
  world_ = {.rejected = {kWidenCost}, .prices = {{kNarrowProduct, 1'000'000}}};
  EXPECT_EQ(Exact(kWidenedWeights), "y=matmul(x,w)");
}

TEST_F(Planning, FoldNeverChangesAnOutputsDType) {
  EXPECT_EQ(Exact("x = bf16:4; c = cast x to=f32; y = neg c"), "c=cast(x) y=neg(c)");
}

TEST_F(Planning, SharedCastIsSavedOnceAndOnlyIfEveryConsumerFolds) {
  const std::string two_products = absl::StrCat(kWidenedWeights, "; z = matmul x c");
  world_.prices[kNarrowProduct] = 149;
  EXPECT_EQ(Exact(two_products), "y=matmul(x,w) z=matmul(x,w)");
  EXPECT_EQ(Exact(two_products + "; n = neg c"), "c=cast(w) y=matmul(x,c) z=matmul(x,c) n=neg(c)");
  world_.prices[kNarrowProduct] = 150;
  EXPECT_EQ(Exact(two_products), "c=cast(w) y=matmul(x,c) z=matmul(x,c)");
}

TEST_F(Planning, FasterNarrowKernelIsTakenThoughTheCastStays) {
  world_.prices[kNarrowProduct] = 99;
  EXPECT_EQ(Exact(absl::StrCat(kWidenedWeights, "; n = neg c")),
            "c=cast(w) y=matmul(x,w) n=neg(c)");
}

TEST_F(Planning, FoldIsPricedOverTheSourcesLayoutAndDevice) {
  world_.prices["matmul f32:2x4 bf16:4x3:T@cuda:0"] = 500;
  EXPECT_EQ(Exact("x = f32:2x4; w = bf16:4x3:T@cuda:0; c = cast w to=f32; y = matmul x c"),
            "c=cast(w) y=matmul(x,c)");
  EXPECT_TRUE(world_.ranked.contains("matmul f32:2x4 f32:4x3"));
}

TEST_F(Planning, ComparisonFoldsBothItsCastsTogether) {
  const std::string graph =
      "a = f16:4; b = f16:4; c = cast a to=f32; d = cast b to=f32; y = lt c d";
  world_.prices["lt f16:4 f16:4"] = 299;
  EXPECT_EQ(Exact(graph), "y=lt(a,b)");
  world_.prices["lt f16:4 f16:4"] = 300;
  EXPECT_EQ(Exact(graph), "c=cast(a) d=cast(b) y=lt(c,d)");
}

TEST_F(Planning, LinearFoldsItsWeightsAndItsBias) {
  EXPECT_EQ(Exact("x = f32:2x4; w = bf16:4x3; b = bf16:3; c = cast w to=f32; d = cast b to=f32;"
                  "y = linear x c d act=relu"),
            "y=linear(x,w,b)");
}

TEST_F(Planning, WideningFoldsIntoACastUnlessThatWouldLoseASaturation) {
  EXPECT_EQ(Exact("x = f16:4; a = cast x to=f32; y = cast a to=bf16"), "y=cast(x)");
  EXPECT_EQ(Exact("x = i32:4; a = cast x to=f64; y = cast a to=i8"), "a=cast(x) y=cast(a)");
}

TEST_F(Planning, RelaxedDropsACastWithOneConsumerAtAnyPrice) {
  world_.prices = {{"neg f32:4", 1'000'000}, {kNarrowProduct, 1'000'000}};
  EXPECT_EQ(Relaxed(kRoundedNeg), "y=neg(x):f32");
  EXPECT_EQ(Relaxed(kWidenedWeights), "y=matmul(x,w)");
  EXPECT_EQ(Relaxed("x = bf16:4; h = cast x to=f32; y = mul h h"), "y=mul(x,x):bf16");
}

TEST_F(Planning, RelaxedKeepsACastWithTwoConsumersOrNone) {
  EXPECT_EQ(Relaxed(absl::StrCat(kRoundedNeg, "; z = relu h")), "h=cast(x) y=neg(h) z=relu(h)");
  EXPECT_EQ(Relaxed("x = f32:4; y = cast x to=bf16"), "y=cast(x)");
}

TEST_F(Planning, RelaxedNeedsAKernelAtTheSourcesDType) {
  world_.unsupported = {"neg f32 f32"};
  EXPECT_EQ(Relaxed(kRoundedNeg), "h=cast(x) y=neg(h)");
}

TEST_F(Planning, RelaxedFusesOnlyIntoFuelsOps) {
  EXPECT_EQ(Relaxed("x = f32:4; h = cast x to=bf16; y = softmax h"), "h=cast(x) y=softmax(h)");
  EXPECT_EQ(Relaxed("x = f32:4; h = cast x to=bf16; y = copy h"), "h=cast(x) y=copy(h)");
  EXPECT_EQ(Relaxed("x = f32:4; h = cast x to=bf16; y = sum h"), "y=sum(x):f32");
}

TEST_F(Planning, RelaxedDropsBothCastsOfABinaryOpOrNeither) {
  EXPECT_EQ(Relaxed("a = f32:4; b = f32:4; c = cast a to=f16; d = cast b to=f16; y = add c d"),
            "y=add(a,b):f32");
  EXPECT_EQ(Relaxed("a = f32:4; d = f16:4; c = cast a to=f16; y = add c d"),
            "c=cast(a) y=add(c,d)");
}

TEST_F(Planning, RelaxedListsEachChangedValueUpToTheNextCast) {
  EXPECT_EQ(Relaxed(absl::StrCat(kRoundedNeg, "; s = softmax y; z = cast s to=f16")),
            "y=neg(x):f32 s=softmax(y):f32 z=cast(s)");
}

TEST_F(Planning, RelaxedKeepsACastThatALaterNodeNeeds) {
  EXPECT_EQ(Relaxed(absl::StrCat(kRoundedNeg, "; b = bf16:4; r = relu y; z = add r b")),
            "h=cast(x) y=neg(h) r=relu(y) z=add(r,b)");
  world_.rejected = {"softmax f32:4"};
  EXPECT_EQ(Relaxed(absl::StrCat(kRoundedNeg, "; z = softmax y")),
            "h=cast(x) y=neg(h) z=softmax(y)");
}

TEST_F(Planning, RelaxedDropsALaterCastThatBecomesAnIdentity) {
  world_.unsupported = {"cast f32 f32"};
  EXPECT_EQ(Relaxed(absl::StrCat(kRoundedNeg, "; z = cast y to=f32")), "z=neg(x)");
}

TEST_F(Planning, RelaxedKeepsIntegerCastsAndWideningsThatProtectRange) {
  const std::vector<std::pair<std::string, std::string>> kept = {
      {"f16", "f32"}, {"f16", "bf16"}, {"f16", "f64"}, {"f32", "f64"}, {"bf16", "f64"},
      {"i32", "f32"}, {"f32", "i32"},  {"i64", "i32"}, {"i32", "i64"}, {"bool", "f32"}};
  for (const auto& [from, to] : kept) {
    EXPECT_EQ(Relaxed(absl::StrCat("x = ", from, ":4; c = cast x to=", to, "; y = add c c")),
              "c=cast(x) y=add(c,c)")
        << from << " to " << to;
  }
}

TEST_F(Planning, RelaxedUnwindsAChainOnlyAsFarAsItsProtectingCast) {
  EXPECT_EQ(Relaxed("x = f32:4; a = cast x to=bf16; b = cast a to=f32; y = neg b"), "y=neg(x)");
  EXPECT_EQ(Relaxed("x = f16:4; a = cast x to=f32; b = cast a to=bf16; y = neg b"),
            "a=cast(x) y=neg(a):f32");
  EXPECT_EQ(Relaxed("x = f16:4; a = cast x to=bf16; b = cast a to=f32; y = neg b"),
            "a=cast(x) y=neg(a):bf16");
}

TEST_F(Planning, RelaxedKeepsACastThatProtectedRangeAsWritten) {
  EXPECT_EQ(Relaxed("x = bf16:4; a = cast x to=f16; n = neg a; b = cast n to=f32; y = relu b"),
            "n=neg(x):bf16 b=cast(n) y=relu(b)");
}

TEST_F(Planning, ResultsStayOnTheDeviceOfTheirPick) {
  world_.device = "cuda:1";
  EXPECT_EQ(PlanOf(kRoundedNeg, Fusion::kOff).nodes[1].list.problem, "neg bf16:4@cuda:1");
  world_.device = "My card";
  EXPECT_EQ(PlanOf(kRoundedNeg, Fusion::kOff).nodes[1].list.problem, "neg bf16:4");
}

TEST_F(Planning, NodeWithoutAKernelStaysWithItsLine) {
  world_.unsupported = {"neg bf16 bf16"};
  const GraphPlan plan = PlanOf(kRoundedNeg, Fusion::kExact);
  ASSERT_EQ(plan.nodes.size(), 2);
  EXPECT_EQ(plan.nodes[1].line, 3);
  EXPECT_EQ(plan.nodes[1].list.no_kernel, "no kernel");
}

TEST_F(Planning, RankingErrorFailsThePlan) {
  const KernelOracle oracle{
      .supports = [](absl::string_view, const DTypes&) { return true; },
      .rank = [](const CheckedProblem&) { return absl::NotFoundError("no such class"); }};
  const Graph graph = ParseGraph("x = f32:4\ny = neg x", "g.txt").value();
  EXPECT_ERROR(PlanGraph(graph, Fusion::kExact, oracle), kNotFound, "no such class");
}

TEST_F(Planning, WorkIsLinearAtTheLimitAndEachProblemIsRankedOnce) {
  const std::vector<std::string> steps = {
      "v$1 = cast v$0 to=bf16; c$1 = cast v$1 to=f32",           // One chain.
      "c$1 = cast w to=f32; v$1 = matmul v$0 c$1",               // Many folds.
      "v$1 = matmul v$0 wide; c$1 = cast wide to=bf16",          // One shared cast.
      "c$1 = cast v$0 to=bf16; v$1 = neg c$1",                   // Each drop retypes.
      "c$1 = cast v0 to=bf16; n$1 = neg c$1; v$1 = add n$1 w"};  // Each drop fails.
  for (const std::string& step : steps) {
    std::string text = "v0 = f32:4x4; w = bf16:4x4; wide = cast w to=f32";
    const size_t nodes_each = std::ranges::count(step, ';') + 1;
    for (size_t i = 0; i < (kMaxGraphNodes - 1) / nodes_each; ++i) {
      text +=
          ";" + absl::StrReplaceAll(step, {{"$0", absl::StrCat(i)}, {"$1", absl::StrCat(i + 1)}});
    }
    world_ = {};
    EXPECT_FALSE(PlanOf(text, Fusion::kRelaxed).nodes.empty());
    EXPECT_LT(world_.questions, 10 * kMaxGraphNodes) << step;
    EXPECT_THAT(world_.ranked, testing::Each(testing::Pair(testing::_, 1)));
  }
}

}  // namespace
}  // namespace kjudge
