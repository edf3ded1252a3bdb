#include "judge_store/index.h"

#include <gtest/gtest.h>

#include <map>
#include <random>

namespace kjudge {
namespace {

TEST(Index, AProblemWithThousandsOfKernelsKeepsTheLastChangeToEachInOrder) {
  using Timings = std::map<std::pair<uint64_t, std::string>, int64_t>;
  Index index;
  Timings expected;
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same on every run.
  for (int64_t step = 1; step <= 6000; ++step) {
    const uint64_t hash = random() % 1000;
    const std::string host = random() % 2 == 0 ? "a" : "b";
    const bool erase = random() % 4 == 0;
    index.Apply({KeyedMeasurement{.device_class = "class",
                                  .problem = "problem",
                                  .kernel = {.kernel_revision_hash = hash},
                                  .value = {.median_ns = step, .host = host}},
                 erase},
                step);
    expected[{hash, host}] = step;
    if (erase) expected.erase({hash, host});
    if (step % 700 == 0) index.Apply({Ban{"neg", "another kind of record"}}, step);
    if (step % 1500 != 0) continue;
    index.UpdateFollower();
    std::vector<Timings::value_type> found;
    for (const Observation& seen : index.Observations("class", "problem"))
      found.emplace_back(std::pair(seen.kernel->kernel_revision_hash, seen.value.host),
                         seen.value.median_ns);
    EXPECT_EQ(found, std::vector(expected.begin(), expected.end()));
    EXPECT_EQ(index.measurement_count(), std::ssize(expected));
  }
}

}  // namespace
}  // namespace kjudge
