#include <cstdlib>
#include <filesystem>
#include <numeric>

#include "client/transport/connection.h"
#include "tests/support/client_helpers.h"
#include "tests/support/daemon_process.h"
#include "tests/support/matchers.h"

namespace kjudge {
namespace {

// The parameter is whether the client may use the buffer socket, or only gRPC as a remote one.
class DeviceBufferTest : public testing::TestWithParam<bool> {
 protected:
  void SetUp() override { Start(); }

  void Start() {
    setenv("KJUDGE_TEST_GPUS", "2", 1);  // NOLINT(concurrency-mt-unsafe): no thread reads it yet.
    ASSERT_OK(daemon_.Start({"--worker", SiblingProgram("kjudge-test-worker")}));
    unsetenv("KJUDGE_TEST_GPUS");  // NOLINT(concurrency-mt-unsafe)
    if (GetParam()) return;
    ASSERT_TRUE(std::filesystem::remove(client_.connection().address().BufferSocketPath()));
  }

  DeviceBuffer Holding(const std::string& device, const std::vector<float>& values) const {
    DeviceBuffer buffer = client_.Allocate(device, std::ssize(BytesIn(values))).value();
    EXPECT_OK(buffer.Write(BytesIn(values)));
    return buffer;
  }

  static std::vector<float> ValuesOf(const DeviceBuffer& buffer) {
    std::vector<float> values(buffer.size() / sizeof(float), -1);
    EXPECT_OK(buffer.Read(BytesOut(values)));
    return values;
  }

  absl::StatusOr<Candidate> Run(const std::string& line,
                                const std::vector<const DeviceBuffer*>& inputs,
                                DeviceBuffer& output, const Constraints& constraints = {}) const {
    return client_.Run(Query::Parse(line, constraints).value(), inputs, output);
  }

  int64_t TakenOnFirstCard() const {
    const v1::ListDevicesResponse listed =
        client_.connection().Call(&Connection::Stub::ListDevices, v1::ListDevicesRequest()).value();
    return listed.devices(1).memory_bytes() - listed.devices(1).free_bytes();
  }

  DaemonProcess daemon_;
  Client client_ = daemon_.Connect();
};

INSTANTIATE_TEST_SUITE_P(, DeviceBufferTest, testing::Bool(),
                         [](const auto& info) { return info.param ? "Socket" : "Stream"; });

TEST_P(DeviceBufferTest, AChainOfRunsStaysOnItsDevice) {
  const DeviceBuffer x = Holding("testgpu:1", {1, 2, 3, 4});
  DeviceBuffer sum = client_.Allocate("testgpu:1", 16).value();
  DeviceBuffer product = client_.Allocate("testgpu:1", 16).value();
  for (const auto& ran : {Run("add f32:4 f32:4", {&x, &x}, sum),
                          Run("matmul f32:2x2 f32:2x2:T", {&sum, &x}, product)}) {
    ASSERT_OK(ran);
    EXPECT_EQ(ran->device, "testgpu:1");
    EXPECT_EQ(ran->transfer_ns, 0);
  }
  EXPECT_THAT(ValuesOf(product), testing::ElementsAre(10, 22, 22, 50));
}

TEST_P(DeviceBufferTest, TensorsOnOtherDevicesAreMovedForTheRun) {
  const DeviceBuffer a = Holding("testgpu", {1, 2});
  const DeviceBuffer b = Holding("cpu", {10, 20});
  DeviceBuffer out = Holding("testgpu:1", {0, 0, 7});
  EXPECT_EQ(a.device(), "testgpu:0");
  EXPECT_GT(Run("add f32:2 f32:2", {&a, &b}, out).value().transfer_ns, 0);
  EXPECT_THAT(ValuesOf(out), testing::ElementsAre(11, 22, 7));
  EXPECT_ERROR(Run("mul f32:2 f32:2", {&a, &b}, out), kNotFound, "no kernel for mul");
  EXPECT_EQ(Run("mul f32:2 f32:2", {&a, &b}, out, {.placements = {{"cpu"}}}).value().device, "cpu");
  EXPECT_THAT(ValuesOf(out), testing::ElementsAre(10, 40, 7));
}

TEST_P(DeviceBufferTest, StartsAsZerosAndTakesWritesOfAnySizeAtAnyOffset) {
  std::vector<float> values(1'300'001);
  DeviceBuffer buffer = client_.Allocate("testgpu", std::ssize(BytesIn(values))).value();
  EXPECT_TRUE(ValuesOf(buffer) == values);
  std::iota(values.begin() + 1, values.end(), 1);
  ASSERT_OK(buffer.Write(BytesIn(values).subspan(3), 3));
  EXPECT_TRUE(ValuesOf(buffer) == values);
  const SharedBuffer shared = client_.Allocate(400'000).value();
  ASSERT_OK(buffer.Read(shared.bytes(), 40));
  EXPECT_EQ(reinterpret_cast<const float*>(shared.bytes().data())[99'999], 100'009);
  EXPECT_INVALID(buffer.Write(BytesIn(values), 1), "reach outside");
  EXPECT_TRUE(ValuesOf(client_.Allocate("testgpu", 0).value()).empty());
}

TEST_P(DeviceBufferTest, BadRequestsAreRefusedAndTheNextWorks) {
  EXPECT_ERROR(client_.Allocate("testgpu:7", 4), kNotFound, "available: cpu testgpu:0 testgpu:1");
  EXPECT_INVALID(client_.Allocate("testgpu", 65 << 20), "above the limit of 64");
  EXPECT_INVALID(client_.Allocate("testgpu", -1), "cannot allocate");
  {
    std::vector<DeviceBuffer> most;
    while (most.size() < 4) most.push_back(client_.Allocate("testgpu", 60 << 20).value());
    EXPECT_ERROR(client_.Allocate("testgpu", 60 << 20), kResourceExhausted, "out of device memory");
    most.pop_back();
    EXPECT_OK(client_.Allocate("testgpu", 60 << 20));
  }
  EXPECT_TRUE(Eventually([&] { return TakenOnFirstCard() < 100; }));
  DeviceBuffer x = Holding("testgpu", {1, 2});
  DeviceBuffer y = Holding("testgpu", {0, 0});
  EXPECT_INVALID(Run("neg f32:3", {&x}, y), "needs 12 bytes");
  EXPECT_INVALID(Run("neg f32:2", {&x}, x), "overlaps");
  EXPECT_INVALID(Run("neg f32:2@testgpu:1", {&x}, y), "its buffer is on testgpu:0");
  EXPECT_INVALID(daemon_.Connect().Run(QueryOf("neg f32:2"), std::array{&std::as_const(x)}, y),
                 "another client");
  ASSERT_OK(Run("neg f32:2", {&x}, y));
  EXPECT_THAT(ValuesOf(y), testing::ElementsAre(-1, -2));
}

TEST_P(DeviceBufferTest, ALostDeviceTakesItsOwnBuffersAndNoOthers) {
  const std::vector<float> ones(5000, 1);
  const DeviceBuffer x = Holding("testgpu:0", ones);
  DeviceBuffer y = Holding("testgpu:0", ones);
  const DeviceBuffer elsewhere = Holding("testgpu:1", {5});
  EXPECT_ERROR(Run("neg f32:5000", {&x}, y), kFailedPrecondition, "an illegal memory access");
  EXPECT_ERROR(y.Write(BytesIn(ones)), kFailedPrecondition, "is lost: the worker for testgpu:0");
  EXPECT_THAT(ValuesOf(elsewhere), testing::ElementsAre(5));

  const DeviceBuffer again = Holding("testgpu:0", ones);
  y = Holding("testgpu:0", ones);
  EXPECT_ERROR(Run("neg f32:5000", {&again}, y), kNotFound, "quarantined: lost its device");
  ASSERT_OK(Run("add f32:4 f32:4", {&again, &again}, y));
  EXPECT_EQ(ValuesOf(y)[3], 2);
}

TEST_P(DeviceBufferTest, AStrayWriteIsUndoneAndBlamed) {
  // At the end of the buffer, inside it, and at its start.
  for (const auto& [count, room] : {std::pair(9000, 9000), {9000, 9001}, {9500, 9500}}) {
    const DeviceBuffer x = Holding("testgpu", std::vector<float>(count, 1));
    DeviceBuffer y = Holding("testgpu", std::vector<float>(room, 7));
    const std::string line = absl::StrCat("neg f32:", count);
    EXPECT_ERROR(Run(line, {&x}, y), kNotFound, "past its output");
    EXPECT_EQ(ValuesOf(y).back(), room > count ? 7 : -1);
    EXPECT_OK(Run(absl::StrCat("add f32:", count, " f32:", count), {&x, &x}, y));
    ASSERT_OK(client_.Unban("neg", "test/gpu"));
  }
  // The largest buffer has no room for bands, and can still be had.
  DeviceBuffer largest = client_.Allocate("testgpu", 64 << 20).value();
  const DeviceBuffer x = Holding("testgpu", {1, 2});
  EXPECT_OK(Run("neg f32:2", {&x}, largest));
}

TEST_P(DeviceBufferTest, IsLostWhenTheDaemonRestarts) {
  DeviceBuffer old = Holding("testgpu", {1});
  daemon_.Stop();
  Start();
  EXPECT_THAT(ValuesOf(Holding("testgpu", {2})), testing::ElementsAre(2));
  EXPECT_ERROR(old.Write(BytesIn(std::vector<float>{3})), kFailedPrecondition,
               "lost with its connection");
}

}  // namespace
}  // namespace kjudge
