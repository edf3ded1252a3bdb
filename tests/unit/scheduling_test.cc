#include <future>

#include "server/base/memory_budget.h"
#include "server/devices/device_queue.h"
#include "server/dispatch/demand_queue.h"
#include "server/records/invalidation_hub.h"
#include "tests/support/matchers.h"

namespace kjudge {
namespace {

TEST(DeviceQueue, RunGoesAheadBetweenTheStepsOfTuningAndNeverBesideOne) {
  std::string order;
  std::promise<void> done;
  DeviceQueue queue;
  ASSERT_OK(queue.SubmitTuning([&] {
    EXPECT_OK(queue.SubmitTuning([&] {
      order += "later tuning";
      done.set_value();
    }));
    EXPECT_OK(queue.SubmitUrgent([&] { order += "run, "; }));
    order += "step, ";
    queue.RunUrgentTasks();
    order += "step, ";
  }));
  done.get_future().wait();
  EXPECT_EQ(order, "step, run, step, later tuning");
}

TEST(DeviceQueue, IsBoundedAndRunsEverythingThatItAccepted) {
  std::promise<void> started;
  std::promise<void> release;
  size_t ran = 0;
  DeviceQueue queue;
  ASSERT_OK(queue.SubmitUrgent([&] {
    started.set_value();
    release.get_future().wait();
  }));
  started.get_future().wait();
  for (size_t i = 0; i < DeviceQueue::kCapacity; ++i) EXPECT_OK(queue.SubmitUrgent([&] { ++ran; }));
  EXPECT_ERROR(queue.SubmitUrgent([] {}), kResourceExhausted, "limit of 1024");
  release.set_value();
  queue.Stop();
  EXPECT_EQ(ran, DeviceQueue::kCapacity);
  EXPECT_ERROR(queue.SubmitUrgent([] {}), kUnavailable, "shutting down");
}

TEST(DeviceQueue, DelayedTuningLetsOtherWorkGoFirstAndRunsEvenIfTheQueueStops) {
  std::string order;
  std::promise<void> done;
  DeviceQueue queue;
  ASSERT_OK(queue.SubmitTuning([&] {
    EXPECT_OK(queue.SubmitTuningAfter(std::chrono::hours(1), [&] { order += "at the stop"; }));
    EXPECT_OK(queue.SubmitTuningAfter(std::chrono::milliseconds(20), [&] {
      order += "delayed, ";
      done.set_value();
    }));
    EXPECT_OK(queue.SubmitTuning([&] { order += "prompt, "; }));
  }));
  done.get_future().wait();
  queue.Stop();
  EXPECT_EQ(order, "prompt, delayed, at the stop");
}

std::string MostWanted(const DemandQueue& queue) {
  return queue.Peek("cpu").value_or(Demand{}).problem;
}

TEST(DemandQueue, OrdersByDemandThenAge) {
  DemandQueue queue;
  for (const char* problem : {"a", "b", "c", "c"}) queue.Note({"cpu", problem});
  for (int i = 0; i < 5; ++i) queue.Note({"cuda:0", "elsewhere"});
  for (const char* expected : {"c", "a", "b", ""}) {
    EXPECT_EQ(MostWanted(queue), expected);
    queue.Remove({"cpu", expected});
  }
}

TEST(DemandQueue, WeighsCallsByDoubtAndKernelTime) {
  DemandQueue queue;
  queue.Note({"cpu", "often"}, {.calls = 100, .doubt = 0.5, .kernel_ns = 10});
  queue.Note({"cpu", "slow"}, {.calls = 1, .doubt = 0.5, .kernel_ns = 2000});
  queue.Note({"cpu", "doubtful"}, {.calls = 1, .doubt = 1, .kernel_ns = 1500});
  EXPECT_EQ(MostWanted(queue), "doubtful");
  queue.Note({"cpu", "doubtful"}, {.calls = 0, .doubt = 0.2, .kernel_ns = 1500});
  EXPECT_EQ(MostWanted(queue), "slow");
}

TEST(DemandQueue, AConfidentPickWaitsUntilItsCallsWouldRepayTuning) {
  DemandQueue queue;
  const Need sure{.calls = 30'000, .doubt = 0.1, .kernel_ns = 1'000'000, .confident = true};
  queue.Note({"cpu", "sure"}, sure);
  EXPECT_EQ(MostWanted(queue), "");
  EXPECT_EQ(queue.size(), 0);
  queue.Note({"cpu", "sure"}, sure);
  EXPECT_EQ(MostWanted(queue), "sure");
  EXPECT_EQ(queue.size(), 1);
}

TEST(DemandQueue, IsBoundedAndKeepsWhatIsWanted) {
  DemandQueue queue(3);
  queue.Note({"cpu", "hot"});
  queue.Note({"cpu", "hot"});
  for (int i = 0; i < 100; ++i) queue.Note({"cpu", absl::StrCat(i)});
  EXPECT_EQ(queue.size(), 3);
  EXPECT_EQ(MostWanted(queue), "hot");
}

TEST(MemoryBudget, RefusesAtOnceAndGivesMemoryBack) {
  MemoryBudget budget(100);
  EXPECT_INVALID(budget.Reserve(101), "--max-memory");
  {
    const auto held = budget.Reserve(60);
    EXPECT_ERROR(budget.Reserve(60), kResourceExhausted, "try again");
  }
  EXPECT_OK(budget.Reserve(100));
  EXPECT_EQ(budget.reserved(), 0);
}

struct CountingWatcher final : InvalidationHub::Watcher {
  void Wake() override { ++wakes; }
  void Dismiss() override { dismissed = true; }

  int wakes = 0;
  bool dismissed = false;
};

TEST(InvalidationHub, NewAndSlowWatchersGetOneReset) {
  InvalidationHub hub;
  const auto watcher = std::make_shared<CountingWatcher>();
  const auto take = [&] { return hub.Take(*watcher).value_or(Invalidation{}); };
  ASSERT_OK(hub.Add(watcher, [] { return 5; }));
  EXPECT_TRUE(take().reset);

  hub.Publish({.generation = 6, .keys = {1}});
  hub.Publish({.generation = 7, .keys = {2}});
  EXPECT_THAT(take().keys, testing::ElementsAre(1, 2));

  for (uint64_t i = 8; i <= 5000; ++i) hub.Publish({.generation = i, .keys = {i}});
  const Invalidation caught_up = take();
  EXPECT_TRUE(caught_up.reset && caught_up.keys.empty());
  EXPECT_EQ(caught_up.generation, 5000);
  EXPECT_EQ(watcher->wakes, 3);
  hub.Close();
  EXPECT_TRUE(watcher->dismissed);
}

}  // namespace
}  // namespace kjudge
