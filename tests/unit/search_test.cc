#include <gmock/gmock.h>

#include <cmath>

#include "kernels/ranking/search/likeness.h"
#include "kernels/ranking/search/parameters.h"
#include "kernels/ranking/search/space.h"

namespace kjudge {
namespace {

TEST(SearchParameters, MatchInAnyOrderCaseOrSpelling) {
  EXPECT_EQ(ParametersIn("BLOCK=64,even=True,scale=2.0"), ParametersIn("scale=2 EVEN=1; block=64"));
  for (const char* printed :
       {"M: 64, order: rows", "M = 64, order = rows", "{'M': 64, 'order': 'rows'}",
        R"({"M": 64, "order": "rows"})", R"({"M":64,"order":"rows"})"})
    EXPECT_EQ(ParametersIn(printed), ParametersIn("m=64,order=rows")) << printed;
  EXPECT_EQ(ParametersIn("M64_num_warps_4"), ParametersIn("m=64,num_warps=4"));
  EXPECT_EQ(ParametersIn("tile-64x128"),
            (Parameters{{"#0", "64"}, {"#1", "128"}, {"#text2", "tile-x"}}));
}

TEST(SearchPrior, CountsForTheVariantsThatAgreeInWhatBothHave) {
  const SearchSpace space(std::vector<std::string>{"m=1,w=4", "m=1,w=8", "m=2,w=4", "m=4,w=4"});
  const auto prior_from = [&](const std::vector<NamedTime>& times) {
    return space.PriorFrom(times);
  };
  EXPECT_THAT(prior_from({{"M=1,x=3", 40}, {"M=1,x=4", 20}, {"M=2,x=3", 10}, {"M=9,x=3", 1}}),
              testing::ElementsAre(0.5F, 0.5F, 1, testing::IsNan()));
  EXPECT_THAT(prior_from({{"other=1", 1}}), testing::IsEmpty());
  EXPECT_THAT(prior_from({{"m=1", INFINITY}}), testing::IsEmpty());
}

TEST(SearchPrior, ComesFromOpsThatMayBeTheSameKernel) {
  EXPECT_TRUE(MayBeTheSameKernel("lib.scan.0123456789ab", "lib.scan.ba9876543210"));
  EXPECT_TRUE(MayBeTheSameKernel("lib.scan.0123456789ab", "triton.scan"));
  EXPECT_FALSE(MayBeTheSameKernel("lib.scan", "other.scan"));
  EXPECT_FALSE(MayBeTheSameKernel("lib.scan", "moe.experts"));
}

TEST(SearchPrior, IsNearerWhereSizesAre) {
  const ProblemSketch own("lib.moe f16:scalar M=511 N=64");
  const auto distance = [&own](const char* line) { return own.DistanceTo(ProblemSketch(line)); };
  EXPECT_EQ(distance("lib.moe f16:scalar M=2047 N=64"), 2);
  EXPECT_LT(distance("moe.experts n=64 tokens=512"), distance("moe.experts n=64 tokens=8"));
}

TEST(SearchPrior, FindsTheTokensOfAnMoeKernelUnderOtherNames) {
  for (const char* line :
       {"lib.moe f16:scalar num_valid_tokens=512 top_k=8", "lib.moe f16:64x4096 f16:8x512"}) {
    const auto distance = [own = ProblemSketch(line)](int tokens) {
      return own.DistanceTo(ProblemSketch("moe.experts n=64 tokens=" + std::to_string(tokens)));
    };
    EXPECT_LT(distance(64), std::min(distance(48), distance(96))) << line;
  }
}

}  // namespace
}  // namespace kjudge
