#pragma once

#include <mutex>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "kernels/base/host.h"
#include "kernels/vulkan/vulkan_device.h"
#include "tests/conformance/conform.h"
#include "tests/support/matchers.h"

namespace kjudge::vulkan {

// Skips without a device. Its devices run under the validation layer, and any message fails the
// test. KJUDGE_VULKAN_VALIDATE=0 is for a machine that lacks the layer.
class VulkanTest : public testing::Test {
 protected:
  using Adjust = std::function<void(Traits&, DeviceApi&)>;

  void SetUp() override {
    const absl::StatusOr<std::vector<std::string>> devices = ListDevices({});
    if (!devices.ok()) GTEST_SKIP() << devices.status().message();
  }

  void TearDown() override { EXPECT_EQ(TakeMessages(), ""); }

  static bool Validates() { return Environment("KJUDGE_VULKAN_VALIDATE") != "0"; }

  // From $KJUDGE_TEST_DEVICE: "1" or "vulkan:1". Another backend's device leaves the first.
  static size_t DeviceIndex() {
    const std::string wanted = Environment("KJUDGE_TEST_DEVICE");
    size_t index = 0;
    return absl::SimpleAtoi(absl::StripPrefix(wanted, "vulkan:"), &index) ? index : 0;
  }

  std::unique_ptr<Device> Open(Adjust adjust = nullptr, std::string cache_directory = "") {
    Options options{.cache_directory = std::move(cache_directory), .adjust = std::move(adjust)};
    if (Validates()) {
      options.on_validation = [this](absl::string_view message) {
        const std::scoped_lock lock(mutex_);
        absl::StrAppend(&messages_, message, "\n");
      };
    }
    return OpenDevice(options, DeviceIndex()).value();
  }

  std::string TakeMessages() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(messages_, {});
  }

  static Kernels KernelsFor(const Device& device, const CheckedProblem& problem) {
    Kernels kernels;
    for (const Kernel& kernel : device.registry().kernels()) {
      if (kernel.info.id.op == problem.op() && kernel.info.id.dtypes == problem.dtypes())
        kernels.push_back(&kernel);
    }
    return kernels;
  }

  // Each must be taken by one kernel at least.
  static void ExpectAllConform(const Device& device, const std::vector<std::string>& lines) {
    for (const std::string& line : lines) {
      const CheckedProblem problem = ProblemOf(line);
      EXPECT_GT(ExpectConform(device, KernelsFor(device, problem), problem, 1), 0) << line;
    }
  }

 private:
  std::mutex mutex_;
  std::string messages_;
};

}  // namespace kjudge::vulkan
