#include "kernels/judge/race.h"

#include <random>

#include "tests/support/matchers.h"

namespace kjudge {
namespace {

using Sampler = std::function<Sample(size_t contender, int earlier_samples)>;

// Returns who was sampled, in order.
std::vector<size_t> RunToEnd(Race& race, const Sampler& sampler) {
  std::vector<size_t> order;
  while (const std::optional<size_t> next = race.Next()) {
    race.Record(sampler(*next, static_cast<int>(std::ranges::count(order, *next))));
    order.push_back(*next);
  }
  return order;
}

Sampler Steady(const std::vector<double>& times) {
  return [times](size_t contender, int) { return Sample{times[contender]}; };
}

SampleSummary SummaryIn(const Race& race, size_t contender) {
  return race.SummaryOf(contender).value_or(SampleSummary{});
}

TEST(Race, SamplesEveryoneBeforeRepeatingAndThenInterleaves) {
  Race race(3);
  const std::vector<size_t> order = RunToEnd(race, Steady({100, 101, 102}));
  EXPECT_THAT(std::vector(order.begin(), order.begin() + 9),
              testing::ElementsAre(0, 1, 2, 2, 1, 0, 0, 1, 2));
}

TEST(Race, DropsDistantLosersEarlyAndKeepsTheirRoughTime) {
  Race race(4);
  RunToEnd(race, Steady({100, 1000, 300, 150}));
  EXPECT_EQ(SummaryIn(race, 0).samples, Race::kLeastSamples);
  EXPECT_EQ(SummaryIn(race, 1).samples, 1);
  EXPECT_EQ(SummaryIn(race, 1).kernel_ns, 1000);
  EXPECT_EQ(SummaryIn(race, 2).samples, 2);
  EXPECT_EQ(SummaryIn(race, 3).samples, 4);
}

TEST(Race, StopsOnConfidenceAndSamplesNoisyRivalsLonger) {
  Race quiet(2);
  EXPECT_EQ(RunToEnd(quiet, Steady({100, 101})).size(), 2 * Race::kLeastSamples);
  Race noisy(2);
  RunToEnd(noisy, [](size_t contender, int i) {
    return Sample{100.0 + static_cast<double>(contender) + (i % 2 * 30)};
  });
  EXPECT_EQ(SummaryIn(noisy, 1).samples, Race::kMostRounds);
}

TEST(Race, FindsAFivePercentLeadUnderTenPercentNoise) {
  std::mt19937_64 random(1);
  std::exponential_distribution<double> noise(1 / 10.0);
  int wins = 0;
  for (int trial = 0; trial < 200; ++trial) {
    Race race(2);
    RunToEnd(race, [&](size_t contender, int) {
      return Sample{(contender == 0 ? 105 : 100) + noise(random)};
    });
    wins += SummaryIn(race, 1).kernel_ns < SummaryIn(race, 0).kernel_ns ? 1 : 0;
  }
  EXPECT_GE(wins, 190);
}

TEST(Race, EarlyLoserDoesNotWinBecauseTheMachineSlowedAfterItLeft) {
  Race race(3);
  RunToEnd(race, [](size_t contender, int i) {
    return Sample{std::array{100.0, 102.0, 140.0}[contender] * (i < 4 ? 1 : 2)};
  });
  EXPECT_EQ(SummaryIn(race, 2).samples, 4);
  EXPECT_NEAR(SummaryIn(race, 0).kernel_ns, 200, 1e-6);
  EXPECT_NEAR(SummaryIn(race, 2).kernel_ns, 280, 1e-6);
}

TEST(Race, OnlyCleanSampleOfARoundCountsAsItIs) {
  Race race(2);
  RunToEnd(race, [](size_t contender, int i) {
    return contender == 0 ? Sample{100, 0, i >= 1 && i <= 3} : Sample{i == 0 ? 130.0 : 90.0};
  });
  EXPECT_LT(SummaryIn(race, 1).kernel_ns, SummaryIn(race, 0).kernel_ns);
}

TEST(Race, LoneContenderGetsItsOwnMedian) {
  Race race(1);
  RunToEnd(race, [](size_t, int i) { return Sample{i == 0 ? 900.0 : 100.0 + i}; });
  EXPECT_NEAR(SummaryIn(race, 0).kernel_ns, 106, 1e-6);
}

TEST(Race, CloseRivalsStopAtTheAllowance) {
  constexpr double kCallNs = 1e7;
  Race race(8);
  double spent_ns = 0;
  RunToEnd(race, [&](size_t, int i) {
    const double time = kCallNs * (i % 2 == 0 ? 0.8 : 1.2);
    race.Charge(time);
    spent_ns += time;
    return Sample{time};
  });
  EXPECT_GE(spent_ns, Race::kAllowanceNs + (0.8 * Race::kAllowanceCalls * kCallNs));
  EXPECT_LE(spent_ns, 1e9 + (300 * kCallNs));
}

TEST(Race, LeaderGetsAFewSamplesWhateverVerificationCost) {
  Race race(2);
  race.Charge(1e12);
  RunToEnd(race, Steady({100, 101}));
  EXPECT_EQ(SummaryIn(race, 0).samples, Race::kFewestSamples);
}

TEST(Race, LayoutCopiesCountTowardsTheLead) {
  Race race(2);
  RunToEnd(race,
           [](size_t contender, int) { return contender == 0 ? Sample{10, 900} : Sample{100}; });
  EXPECT_EQ(SummaryIn(race, 0).samples, 1);
  EXPECT_EQ(SummaryIn(race, 0).layout_ns, 900);
}

TEST(Race, ContendedSamplesAreIgnoredOnceACleanOneExists) {
  Race race(2);
  RunToEnd(race, [](size_t contender, int i) {
    return contender == 1 && i < 3 ? Sample{9000, 0, true} : Sample{100};
  });
  EXPECT_EQ(SummaryIn(race, 1).kernel_ns, 100);
  EXPECT_FALSE(SummaryIn(race, 1).contended);
}

TEST(Race, ContendedSampleIsRetakenAtMostThreeTimes) {
  Race race(2);
  RunToEnd(race, [](size_t contender, int) {
    return contender == 1 ? Sample{9000, 0, true} : Sample{100};
  });
  EXPECT_EQ(SummaryIn(race, 1).samples, 4);
  EXPECT_TRUE(SummaryIn(race, 1).contended);
}

TEST(Race, CleanSamplesAreNeverRankedAgainstAnothersContendedOnes) {
  Race race(2);
  RunToEnd(race, [](size_t contender, int i) {
    return contender == 1 || i > 0 ? Sample{contender == 1 ? 400.0 : 600.0, 0, true} : Sample{300};
  });
  EXPECT_TRUE(SummaryIn(race, 0).contended);
  EXPECT_EQ(SummaryIn(race, 0).kernel_ns, 600);
}

TEST(Race, DisqualifiedContenderHasNoTime) {
  Race race(2);
  race.Disqualify(0);
  EXPECT_THAT(RunToEnd(race, Steady({1, 100})), testing::Each(1));
  EXPECT_FALSE(race.SummaryOf(0).has_value());
}

}  // namespace
}  // namespace kjudge
