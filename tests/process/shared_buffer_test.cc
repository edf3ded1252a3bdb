#include <algorithm>
#include <filesystem>
#include <fstream>

#include "client/transport/connection.h"
#include "tests/support/client_helpers.h"
#include "tests/support/daemon_process.h"
#include "tests/support/matchers.h"

namespace kjudge {
namespace {

class SharedBufferTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(daemon_.Start()); }

  int64_t Reserved() const {
    return client_.connection()
        .Call(&Connection::Stub::GetStatus, v1::GetStatusRequest())
        ->reserved_bytes();
  }

  // The input is the buffer's first float, and the output its second.
  absl::StatusOr<float> Negate(const SharedBuffer& buffer, float value,
                               const RunOptions& options = {}) const {
    auto* floats = reinterpret_cast<float*>(buffer.bytes().data());
    floats[0] = value;
    const std::array<InputBuffer, 1> inputs = {buffer.bytes().first(4)};
    KJ_RETURN_IF_ERROR(
        client_.Run(QueryOf("neg f32:1"), inputs, buffer.bytes().subspan(4, 4), options).status());
    return floats[1];
  }

  DaemonProcess daemon_;
  Client client_ = daemon_.Connect({.timeout = std::chrono::seconds(2)});
};

TEST_F(SharedBufferTest, IsSharedByItsFirstRunAndFreedWithItself) {
  {
    const SharedBuffer buffer = client_.Allocate(1000).value();
    EXPECT_EQ(Reserved(), 0);
    EXPECT_EQ(Negate(buffer, 3).value(), -3);
    EXPECT_EQ(Negate(buffer, 4).value(), -4);
    EXPECT_EQ(Reserved(), 1000);
  }
  EXPECT_TRUE(Eventually([&] { return Reserved() == 0; }));
}

TEST_F(SharedBufferTest, ARunThatAlsoUsesOtherMemoryIsCopied) {
  const SharedBuffer buffer = client_.Allocate(8).value();
  const std::vector<float> x = {1, -2};
  ASSERT_OK(client_.Run(QueryOf("neg f32:2"), std::array{BytesIn(x)}, buffer.bytes()));
  EXPECT_EQ(reinterpret_cast<const float*>(buffer.bytes().data())[1], 2);
  EXPECT_TRUE(Eventually([&] { return Reserved() == 0; }));
}

TEST_F(SharedBufferTest, OutlivesAFrozenDaemonAndARestart) {
  const SharedBuffer buffer = client_.Allocate(8).value();
  EXPECT_EQ(Negate(buffer, 3).value(), -3);
  daemon_.Halt(SIGSTOP);
  EXPECT_ERROR(Negate(buffer, 3, {.timeout = std::chrono::milliseconds(50)}), kDeadlineExceeded,
               "timeout");
  EXPECT_ERROR(Negate(client_.Allocate(8).value(), 3), kUnavailable, "went away");
  daemon_.Stop(SIGKILL);
  ASSERT_OK(daemon_.Start());
  EXPECT_EQ(Negate(buffer, 5).value(), -5);
  daemon_.Stop();
  ASSERT_OK(daemon_.Start());
  EXPECT_EQ(Negate(buffer, 6).value(), -6);
}

TEST_F(SharedBufferTest, IsSharedAgainAfterARestart) {
  const SharedBuffer buffer = client_.Allocate(8).value();
  EXPECT_EQ(Negate(buffer, 3).value(), -3);
  daemon_.Stop();
  ASSERT_OK(daemon_.Start());
  EXPECT_EQ(Negate(buffer, 6).value(), -6);
  EXPECT_EQ(Reserved(), 8);
}

TEST_F(SharedBufferTest, ARefusedRunLeavesTheClientWorking) {
  const SharedBuffer buffer = client_.Allocate(8).value();
  const SharedBuffer huge = client_.Allocate(int64_t{1} << 40).value();
  EXPECT_INVALID(Negate(huge, 3), "--max-memory");
  EXPECT_FALSE(Negate(buffer, 3, {.kernel = "no/such"}).ok());
  EXPECT_EQ(Negate(buffer, 3).value(), -3);
  EXPECT_EQ(Reserved(), 8);
}

// The parameter is how many floats lie on either side of the output in its buffer.
class LateWriteTest : public testing::TestWithParam<size_t> {
 protected:
  static constexpr size_t kCount = 5000;

  void SetUp() override {
    // NOLINTBEGIN(concurrency-mt-unsafe): no thread reads them yet.
    setenv("KJUDGE_TEST_KERNELS", "waits-late", 1);
    setenv("KJUDGE_TEST_FUSE", fuse_.c_str(), 1);
    ASSERT_OK(daemon_.Start({"--worker", SiblingProgram("kjudge-test-worker")}));
    unsetenv("KJUDGE_TEST_KERNELS");
    unsetenv("KJUDGE_TEST_FUSE");
    // NOLINTEND(concurrency-mt-unsafe)
  }

  static std::span<float> FloatsOf(const SharedBuffer& buffer) {
    return {reinterpret_cast<float*>(buffer.bytes().data()), buffer.bytes().size() / 4};
  }

  TemporaryDirectory directory_;
  std::string fuse_ = directory_ / "fuse";
  DaemonProcess daemon_;
  Client client_ = daemon_.Connect({.timeout = std::chrono::seconds(2)});
};

INSTANTIATE_TEST_SUITE_P(, LateWriteTest, testing::Values(0, 100));

TEST_P(LateWriteTest, NoWorkerWritesTheOutputOfARunThatLostItsDaemon) {
  const SharedBuffer x = client_.Allocate(4 * kCount).value();
  const SharedBuffer y = client_.Allocate(4 * (kCount + (2 * GetParam()))).value();
  std::ranges::fill(FloatsOf(x), 1);
  std::ranges::fill(FloatsOf(y), 7);
  const std::span<float> output = FloatsOf(y).subspan(GetParam(), kCount);
  const auto run = [&] {
    return client_.Run(QueryOf("neg f32:5000"), std::array<InputBuffer, 1>{x.bytes()},
                       std::as_writable_bytes(output));
  };
  std::ofstream(fuse_) << "lit";
  std::jthread freezer([&] {
    EXPECT_TRUE(Eventually([&] { return output.back() == 42; }));
    daemon_.Halt(SIGSTOP);
  });
  EXPECT_ERROR(run(), kUnavailable, "went away");
  freezer.join();
  // The worker is still writing, every millisecond.
  EXPECT_THAT(output, testing::Each(42));
  std::ranges::fill(output, 7);
  std::this_thread::sleep_for(std::chrono::milliseconds(100));
  EXPECT_THAT(FloatsOf(y), testing::Each(7));

  std::filesystem::remove(fuse_);
  kill(daemon_.pid(), SIGCONT);
  ASSERT_OK(run());
  EXPECT_THAT(output, testing::Each(-1));
  EXPECT_EQ(std::ranges::count(FloatsOf(y), 7), 2 * GetParam());
}

TEST_F(LateWriteTest, NorThatOfARunOrAReadThatWasStillWaiting) {
  const SharedBuffer x = client_.Allocate(4 * kCount).value();
  const SharedBuffer y = client_.Allocate(4 * kCount).value();
  const std::span<float> output = FloatsOf(y);
  const auto run = [&](const RunOptions& options) {
    return client_.Run(QueryOf("neg f32:5000"), std::array<InputBuffer, 1>{x.bytes()},
                       std::as_writable_bytes(output), options);
  };
  ASSERT_OK(run({}));
  daemon_.Halt(SIGSTOP);
  EXPECT_ERROR(run({.timeout = std::chrono::milliseconds(20)}), kDeadlineExceeded, "timeout");
  std::ranges::fill(FloatsOf(y), 7);
  kill(daemon_.pid(), SIGCONT);

  constexpr int64_t kBytes = 1 << 20;
  const DeviceBuffer zeros = client_.Allocate("cpu", kBytes).value();
  const SharedBuffer z = client_.Allocate(kBytes + 4).value();
  ASSERT_OK(zeros.Read(z.bytes().first(kBytes)));
  daemon_.Halt(SIGSTOP);
  EXPECT_ERROR(zeros.Read(z.bytes().first(kBytes)), kUnavailable, "went away");
  std::ranges::fill(FloatsOf(z), 7);
  kill(daemon_.pid(), SIGCONT);
  // The device does one thing at a time, so this waits for the others.
  ASSERT_OK(client_.Allocate("cpu", 4));
  EXPECT_THAT(FloatsOf(y), testing::Each(7));
  EXPECT_THAT(FloatsOf(z), testing::Each(7));
}

}  // namespace
}  // namespace kjudge
