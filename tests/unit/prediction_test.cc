#include <cmath>
#include <random>

#include "server/dispatch/worth_tuning.h"
#include "server/records/followed_shapes.h"
#include "tests/unit/ranking_world.h"

namespace kjudge {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr double kFails = std::numeric_limits<double>::infinity();

// An external op's variants on a real index.
struct PredictionWorld : RankingWorld {
  explicit PredictionWorld(const Names& names) : RankingWorld({}) {
    Declaration declaration{{"cpu", "test", "isa"}, "team.op", {DType::kF32}, "python"};
    for (const std::string& name : names) declaration.variants.push_back({name, 1});
    devices[0].second = CatalogueOf(declaration).value();
  }

  PredictionWorld& At(const std::string& rest) {
    problem = ProblemOf("team.op f32:" + rest);
    return *this;
  }
  PredictionWorld& At(int64_t length) { return At(absl::StrCat(length)); }

  // In declared order; 0 is not tried.
  void Measure(const std::vector<double>& times) {
    for (size_t i = 0; i < times.size(); ++i) {
      if (times[i] == 0) continue;
      Record(devices[0].second.kernels()[i],
             times[i] == kFails ? Measurement{.failure = Failure::kError, .host = "here"}
                                : TimingOf(std::llround(times[i])));
    }
  }

  // The first wins below 1,000, and the second above.
  void MeasureCrossover(int64_t from = 4, int64_t to = 1 << 18) {
    for (int64_t n = from; n <= to; n *= 2) At(n).Measure({(10.0 * n) + 100, (5.0 * n) + 5100});
  }
};

TEST(Prediction, FollowsACrossoverAndGivesTheTime) {
  PredictionWorld world({"small", "large"});
  world.MeasureCrossover();
  for (const auto& [length, name, ns] :
       {std::tuple(96, "small", 1060), {24'576, "large", 127'980}}) {
    const Candidate pick = world.At(length).Winner();
    EXPECT_EQ(pick.name, name);
    EXPECT_EQ(pick.evidence, Evidence::kPredicted);
    EXPECT_NEAR(pick.total_ns, ns, ns * 0.2);
    EXPECT_TRUE(IsConfident(pick)) << pick.confidence;
    EXPECT_FALSE(pick.verified);
    EXPECT_LT(world.Ranked().candidates[1].confidence, 0.1);
  }
}

TEST(Prediction, IsUnsureFarAwayAndOfFewMeasurements) {
  PredictionWorld world({"small", "large"});
  world.MeasureCrossover(16, 64);
  EXPECT_FALSE(IsConfident(world.At(48).Winner()));
  world.MeasureCrossover();
  EXPECT_TRUE(IsConfident(world.At(48).Winner()));
  EXPECT_FALSE(IsConfident(world.At(1 << 24).Winner()));
  EXPECT_EQ(world.Winner().name, "large");
  EXPECT_FALSE(IsConfident(world.At("48:s=2").Winner()));
}

TEST(Prediction, AVariantThatNobodyTriedLeavesNoConfidence) {
  PredictionWorld world({"small", "large", "new"});
  world.MeasureCrossover();
  EXPECT_THAT(world.At(96).Order(), ElementsAre("small", "large", "new"));
  EXPECT_EQ(world.Winner().confidence, 0);
  EXPECT_EQ(world.Ranked().candidates[2].evidence, Evidence::kNone);
}

TEST(Prediction, ExplainsWhatItRestsOn) {
  PredictionWorld world({"small", "large"});
  world.MeasureCrossover();
  const RankedList list = world.At(80).Ranked();
  EXPECT_THAT(list.decision, HasSubstr("predicted from neighbours such as team.op f32:64"));
  const Neighbour nearest = list.candidates[1].provenance.neighbours.at(0);
  EXPECT_EQ(nearest.problem, "team.op f32:64");
  EXPECT_NEAR(nearest.distance, std::log2(80.0 / 64), 1e-4);
  EXPECT_NEAR(nearest.total_ns, 5420, 1);
  EXPECT_NEAR(nearest.over_best, 5420.0 / 740, 1e-3);
}

TEST(Prediction, UsesAttributesLayoutsAlignmentAndDivisibility) {
  const std::vector<std::pair<std::string, std::string>> pairs = {
      {"%dx64 window=16", "%dx64 window=4096"},
      {"%dx64 causal=true", "%dx64 causal=false"},
      {"%dx64", "%dx64:T"},
      {"%dx64", "%dx64:o=1"},
      {"%dx64", "%dx63"}};
  for (const auto& [first, second] : pairs) {
    PredictionWorld world({"first", "second"});
    const auto with = [](const std::string& form, int length) {
      return absl::StrCat(length, form.substr(2));
    };
    for (int length = 16; length < 5000; length *= 2) {
      world.At(with(first, length)).Measure({1e4, 2e4});
      world.At(with(second, length)).Measure({2e4, 1e4});
    }
    EXPECT_EQ(world.At(with(first, 400)).Winner().name, "first") << second;
    EXPECT_EQ(world.At(with(second, 400)).Winner().name, "second") << second;
  }
}

TEST(Prediction, SharesNothingBetweenDTypesClassesOrRevisions) {
  PredictionWorld world({"small", "large"});
  world.MeasureCrossover();
  const Declaration measured{{"cpu", "test", "isa"}, "team.op", {DType::kF32}, "python", 0,
                             {{"small", 1}}};
  std::vector<Declaration> others(3, measured);
  others[0].dtypes = {DType::kF16};
  others[1].device_class.model = "another";
  others[2].variants[0].revision = 2;
  for (const Declaration& other : others) {
    world.devices[0].second = CatalogueOf(other).value();
    world.problem = ProblemOf(absl::StrCat("team.op ", NameOf(other.dtypes[0]), ":96"));
    EXPECT_EQ(world.Winner().evidence, Evidence::kNone);
  }
}

TEST(Prediction, AvoidsAVariantWhereItFailsAndTakesItElsewhere) {
  PredictionWorld world({"safe", "fragile"});
  for (int64_t n = 4; n <= 1 << 18; n *= 2) world.At(n).Measure({2e3, n > 1000 ? kFails : 1e3});
  EXPECT_EQ(world.At(24).Winner().name, "fragile");
  EXPECT_EQ(world.At(48'000).Winner().name, "safe");
}

TEST(Prediction, ReadsARaggedNoisyTable) {
  constexpr int kVariants = 40;
  Names names;
  for (int i = 0; i < kVariants; ++i) names.push_back(absl::StrCat(i));
  PredictionWorld world(names);
  // Each variant is best at its own size.
  const auto behind = [](int variant, double octaves) {
    return 0.1 * std::abs(octaves - (variant / 3.0));
  };
  std::mt19937_64 random(1);
  for (double octaves = 3; octaves < 13; octaves += 0.07) {
    std::vector<double> times(kVariants);
    for (int i = 0; i < kVariants; ++i) {
      const double noise = std::normal_distribution(0.0, 0.03)(random);
      if (random() % 4 == 0) times[i] = 1e4 * std::exp((octaves / 2) + behind(i, octaves) + noise);
    }
    world.At(std::llround(std::exp2(octaves)) * 32).Measure(times);
  }
  double regret = 0;
  for (int octaves = 4; octaves < 13; ++octaves)
    regret += behind(std::stoi(world.At((32 << octaves) + 16).Winner().name), octaves) / 9;
  EXPECT_LT(regret, 0.058);  // Timing a random quarter, as each row did, loses 0.059.
}

TEST(Prediction, DoesNotPassAProblemsOwnWinnerWithoutAClearLead) {
  PredictionWorld world({"a", "b"});
  for (int64_t n = 16; n < 5000; n *= 2) world.At(n).Measure({0, 100});
  world.At(100).Measure({9000, 0});
  EXPECT_THAT(world.Order(), ElementsAre("a", "b"));
  for (int64_t n = 16; n < 5000; n *= 2) world.At(n).Measure({1000, 100});
  EXPECT_THAT(world.At(100).Order(), ElementsAre("b", "a"));
  EXPECT_LT(world.Winner().total_ns, 4500);
}

TEST(Prediction, DependsOnlyOnWhatIsMeasuredNow) {
  std::vector<std::pair<int, int>> shapes;
  for (int m = 1; m <= 30; ++m) {
    for (int n = 1; n <= 30; ++n) shapes.emplace_back(m * 8, n * 8);
  }
  const auto fill = [&shapes](PredictionWorld& world, double twist) {
    for (const auto& [m, n] : shapes)
      world.At(absl::StrCat(m, "x", n))
          .Measure({twist * (m * n + 999), (900.0 * m) + (n * n % 777)});
  };
  PredictionWorld in_order({"a", "b"});
  fill(in_order, 1);
  PredictionWorld shuffled({"a", "b"});
  std::ranges::shuffle(shapes, std::mt19937_64(2));
  fill(shuffled, 50);
  shuffled.At("100x100").Measure({1, 1});
  for (const Observation& seen :
       std::vector(shuffled.Observations().begin(), shuffled.Observations().end()))
    shuffled.index.Apply(Erasure("cpu/test/isa", ProblemKey(shuffled.problem), seen), 1);
  fill(shuffled, 1);
  for (const char* shape : {"100x100", "12x12", "1x999", "128x130"})
    EXPECT_EQ(in_order.At(shape).Ranked(), shuffled.At(shape).Ranked()) << shape;
}

TEST(Prediction, ABuiltInKernelKeepsItsLimitsAndItsEstimateFarAway) {
  KernelInfo limited = NegKernel("limited", 900);
  limited.shape_limits = {AtMost("output_bytes", 4096)};
  const KernelInfo general = NegKernel("general", 500);
  RankingWorld world({general, limited});
  for (const int size : {256, 512, 1024}) {
    world.problem = ProblemOf(absl::StrCat("neg f32:", size));
    world.Record(general, TimingOf(3000));
    world.Record(limited, TimingOf(1000));
  }
  world.problem = ProblemOf("neg f32:1008");
  EXPECT_THAT(world.Order(), ElementsAre("limited", "general"));
  world.problem = ProblemOf("neg f32:1040");
  EXPECT_THAT(world.Order(), ElementsAre("general"));
  EXPECT_EQ(world.Winner().evidence, Evidence::kPredicted);
  world.problem = ProblemOf("neg f32:4194304");
  EXPECT_EQ(world.Winner().evidence, Evidence::kEstimated);
}

// Tiles pad the length, overheads differ, and a timing is 2% off.
TEST(Prediction, AStreamOfLengthsStopsBeingTunedAndLosesLittle) {
  const auto times = [](int64_t length) {
    std::vector<double> all;
    for (const auto& [tile, rate] : {std::pair(16, 3.0), {64, 1.5}, {128, 1.15}, {512, 1.0}})
      all.push_back(3000.0 + (100 * rate * tile * std::ceil(static_cast<double>(length) / tile)));
    return all;
  };
  PredictionWorld world({"0", "1", "2", "3"});
  std::mt19937_64 random(3);
  int tuned = 0;
  double ours = 0;
  double best = 0;
  for (int call = 0; call < 2000; ++call) {
    const int64_t length =
        std::llround(std::exp2(std::uniform_real_distribution(0.0, 13.0)(random)));
    Candidate pick = world.At(length).Ranked(Detail::kRetained).candidates[0];
    if (pick.evidence != Evidence::kMeasured && !IsConfident(pick)) {
      std::vector<double> noisy = times(length);
      for (double& time : noisy) time *= std::lognormal_distribution(0.0, 0.02)(random);
      world.Measure(noisy);
      pick = world.Winner();
      ++tuned;
    }
    ours += times(length)[std::stoi(pick.name)];
    best += std::ranges::min(times(length));
  }
  EXPECT_LE(tuned, 200);
  EXPECT_LT(ours / best, 1.03);
}

TEST(ShapeTree, FindsWhatASearchOfEveryRowWould) {
  std::mt19937_64 random(4);
  const auto point = [&random] {
    const auto step = [&random](int count) { return static_cast<float>(random() % count); };
    return Coordinates{step(40), step(9), step(2), step(2), 0, step(3)};
  };
  ShapeTree tree;
  std::map<std::string, Coordinates> rows;
  for (int i = 0; i < 6000; ++i) {
    const std::string name = absl::StrCat(random() % 1500);
    if (const auto old = rows.extract(name)) tree.Erase(old.mapped(), name);
    if (i % 5 > 0) tree.Insert(rows[name] = point(), {name, {{}}});
  }
  ASSERT_EQ(tree.size(), rows.size());
  for (int i = 0; i < 20; ++i) {
    const Coordinates from = point();
    std::vector<std::pair<float, std::string>> all;
    for (const auto& [name, at] : rows) {
      float distance = at[5] == from[5] ? 0 : kOtherFormDistance;
      for (int axis = 0; axis < 5; ++axis) distance += std::abs(at[axis] - from[axis]);
      all.emplace_back(distance, name);
    }
    std::ranges::sort(all);
    all.resize(48);
    std::vector<std::pair<float, std::string>> found;
    for (const NearRow& near : tree.Nearest(from, 48, {0, 0}, [](const ShapeRow&) { return true; }))
      found.emplace_back(near.distance, near.row->problem);
    EXPECT_EQ(found, all);
  }
}

}  // namespace
}  // namespace kjudge
