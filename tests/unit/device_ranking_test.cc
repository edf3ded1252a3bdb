#include "server/dispatch/worth_tuning.h"
#include "tests/unit/ranking_world.h"

namespace kjudge {
namespace {

// The CPU takes 20 us and the card 1 us. The 1,000 bytes take 5.1 us over the card's link.
class DeviceRanking : public testing::Test {
 protected:
  DeviceRanking() { AddGpu(world_, {NegKernel("card", 1000, "cuda")}); }

  void OnCard(const std::function<void(Site&)>& change) {
    world_.adjust = [change](Site& site) {
      if (site.device == "cuda:0") change(site);
    };
  }

  int64_t TransferTo(const std::string& device) const {
    const RankedList list = world_.Ranked();
    return std::ranges::find(list.candidates, device, &Candidate::device)->transfer_ns;
  }

  RankingWorld world_{{NegKernel("host", 20'000)}};
};

TEST_F(DeviceRanking, DataPaysForEachLinkThatItCrosses) {
  AddGpu(world_, {NegKernel("card", 1000, "cuda")}, "cuda:1");
  const auto transfers = [&](const std::string& line) {
    world_.problem = ProblemOf(line);
    return std::array{TransferTo("cpu"), TransferTo("cuda:0"), TransferTo("cuda:1")};
  };
  EXPECT_THAT(transfers("neg f32:250"), testing::ElementsAre(0, 5100, 5100));
  EXPECT_THAT(transfers("neg f32:250@cpu"), testing::ElementsAre(0, 5100, 5100));
  EXPECT_THAT(transfers("neg f32:250@cuda"), testing::ElementsAre(5100, 0, 10'200));
  EXPECT_THAT(transfers("neg f32:250@cuda:1"), testing::ElementsAre(5100, 10'200, 0));
}

TEST_F(DeviceRanking, ACardsOwnLinkCountsAndNotItsClasss) {
  const DeviceRates slow{.transfer_latency_ns = 50'000, .transfer_bytes_per_ns = 1};
  EXPECT_EQ(world_.Winner().name, "card");
  OnCard([&](Site& site) { site.link = &slow; });
  EXPECT_EQ(world_.Winner().name, "host");
  EXPECT_EQ(TransferTo("cuda:0"), 51'000);
}

TEST_F(DeviceRanking, ABacklogMovesARunButNeitherAPickNorADeterministicRun) {
  OnCard([](Site& site) { site.queue_ns = 1'000'000; });
  EXPECT_EQ(world_.Winner().name, "card");
  EXPECT_EQ(world_.Winner().queue_ns, 1'000'000);
  world_.to_run = true;
  EXPECT_EQ(world_.Winner().name, "host");
  world_.requirements.deterministic = true;
  EXPECT_EQ(world_.Winner().name, "card");
}

TEST_F(DeviceRanking, ARunNeedsFreeMemoryOnlyForWhatIsNotThereYet) {
  int64_t free_bytes = 1999;
  OnCard([&](Site& site) { site.free_bytes = free_bytes; });
  EXPECT_EQ(world_.Winner().name, "card");
  world_.to_run = true;
  EXPECT_EQ(world_.Order(), Names{"host"});
  EXPECT_THAT(world_.FirstRejection(), testing::HasSubstr("is free on cuda:0"));
  world_.problem = ProblemOf("neg f32:250@cuda:0");
  EXPECT_EQ(world_.Winner().name, "card");
  free_bytes = 0;
  EXPECT_EQ(world_.Order(), Names{"host"});
  world_.output_device = "cuda:0";
  EXPECT_EQ(world_.Winner().name, "card");
}

TEST_F(DeviceRanking, NoTensorMayBeAboveTheLargestBuffer) {
  OnCard([](Site& site) { site.largest_tensor_bytes = 1000; });
  EXPECT_EQ(world_.Winner().name, "card");
  for (const char* line : {"neg f32:251", "neg f32:200:s=2", "neg f32:251:s=0"}) {
    world_.problem = ProblemOf(line);
    EXPECT_EQ(world_.Order(), Names{"host"}) << line;
    EXPECT_THAT(world_.FirstRejection(), testing::HasSubstr("for one tensor, above the limit"));
  }
}

TEST_F(DeviceRanking, TheDecisionNamesTheBestOfAnotherDevice) {
  world_.problem = ProblemOf("neg f32:250@cuda:0");
  EXPECT_THAT(world_.Ranked().decision,
              testing::ContainsRegex("runs on cuda:0, and the best on cpu takes 25.1.*, of which "
                                     "5.1.* is to move its inputs"));
}

TEST_F(DeviceRanking, ADeviceTenTimesBehindIsNotWorthTuning) {
  EXPECT_TRUE(IsWorthTuning(world_.Ranked(), "cpu"));
  world_.Record(NegKernel("host"), TimingOf(600));
  EXPECT_FALSE(IsWorthTuning(world_.Ranked(), "cuda:0"));
  EXPECT_TRUE(IsWorthTuning(world_.Ranked(), "cpu"));
  EXPECT_FALSE(IsWorthTuning(world_.Ranked(), "vulkan:0"));
}

}  // namespace
}  // namespace kjudge
