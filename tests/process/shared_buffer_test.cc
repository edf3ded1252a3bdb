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
  EXPECT_ERROR(Negate(buffer, 3), kUnavailable, "went away");
  daemon_.Stop(SIGKILL);
  ASSERT_OK(daemon_.Start());
  EXPECT_EQ(Negate(buffer, 5).value(), -5);
  daemon_.Stop();
  ASSERT_OK(daemon_.Start());
  EXPECT_EQ(Negate(buffer, 6).value(), -6);
  EXPECT_EQ(Reserved(), 8);
}

}  // namespace
}  // namespace kjudge
