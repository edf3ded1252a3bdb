#include "server/sharing/job_rules.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace kjudge {
namespace {

TEST(JobRules, OnlyIdleJobsOfLaunchesAreCrowdedOutAndTheOldestFirst) {
  Index index;
  int64_t revision = 0;
  for (const Job& job :
       {Job{"mine", 1, 0, 1}, Job{"slurm-7.0.0", 1, 0, 3}, Job{"launch-a", 1, 0, 4},
        Job{"launch-b", 1, 0, 2}, Job{"launch-running", 1, 0, 9}}) {
    index.Apply({job}, ++revision);
    index.Apply({JobPick{.job = job.name, .key = {.problem = "neg f32:8"}}}, ++revision);
  }
  const auto names = [&index](size_t most_jobs, size_t most_picks) {
    std::vector<std::string> found;
    for (const JobEntry* entry : JobsCrowdedOut(index, most_jobs, most_picks, 5))
      found.push_back(entry->job.name);
    return found;
  };
  EXPECT_THAT(names(5, 5), testing::IsEmpty());
  EXPECT_THAT(names(4, 5), testing::ElementsAre("launch-b"));
  EXPECT_THAT(names(5, 3), testing::ElementsAre("launch-b", "slurm-7.0.0"));
  EXPECT_THAT(names(0, 0), testing::ElementsAre("launch-b", "slurm-7.0.0", "launch-a"));
}

}  // namespace
}  // namespace kjudge
