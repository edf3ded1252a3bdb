#include "server/sharing/lease_table.h"
#include "server/sharing/loss_history.h"
#include "tests/support/matchers.h"

namespace kjudge {
namespace {

LeaseTable::Time AtSecond(int second) { return LeaseTable::Time(std::chrono::seconds(second)); }

constexpr std::chrono::seconds kTerm{10};

TEST(LeaseTable, OneLeaseForAContestAndOneOnADevice) {
  LeaseTable table(7);
  const uint64_t fence = table.Grant({"p", "gpu0"}, AtSecond(0), kTerm);
  EXPECT_EQ(table.InTheWayOf({"p", "gpu1"}), fence);
  EXPECT_EQ(table.InTheWayOf({"q", "gpu0"}), fence);
  EXPECT_EQ(table.InTheWayOf({"q", "gpu1"}), 0);
  table.Release(fence);
  EXPECT_EQ(table.InTheWayOf({"p", "gpu0"}), 0);
  EXPECT_GT(table.Grant({"p", "gpu0"}, AtSecond(0), kTerm), fence);
}

TEST(LeaseTable, ALeaseLapsesATermAfterItsLastRenewal) {
  LeaseTable table(1);
  const uint64_t fence = table.Grant({"p", "gpu0"}, AtSecond(0), kTerm);
  table.Renew(fence, AtSecond(9));
  EXPECT_FALSE(table.HasLapsed(fence, AtSecond(18)));
  EXPECT_TRUE(table.HasLapsed(fence, AtSecond(19)));
}

TEST(LeaseTable, AnInnerLeaseSharesTheDeviceAndKeepsTheOuterAlive) {
  LeaseTable table(1);
  const uint64_t outer = table.Grant({"p", "gpu0"}, AtSecond(0), kTerm);
  ASSERT_EQ(table.InTheWayOf({"q", "gpu0", outer}), 0);
  const uint64_t inner = table.Grant({"q", "gpu0", outer}, AtSecond(0), 10 * kTerm);
  EXPECT_EQ(table.InTheWayOf({"r", "gpu0", inner}), 0);
  EXPECT_FALSE(table.HasLapsed(outer, AtSecond(99)));
  table.Renew(inner, AtSecond(99));
  table.Release(inner);
  EXPECT_FALSE(table.HasLapsed(outer, AtSecond(108)));
}

TEST(LeaseTable, ALeaseCannotBeWithinItself) {
  LeaseTable table(1);
  const uint64_t fence = table.Grant({"p", "gpu0", /*within=*/1}, AtSecond(0), kTerm);
  table.Renew(fence, AtSecond(1));
  EXPECT_TRUE(table.HasLapsed(fence, AtSecond(11)));
}

TEST(LeaseTable, ARestKeepsEveryoneOffForItsTerm) {
  LeaseTable table(1);
  table.Rest({"p", "gpu0"}, AtSecond(0), kTerm);
  table.DropRested(AtSecond(9));
  EXPECT_NE(table.InTheWayOf({"q", "gpu0"}), 0);
  table.DropRested(AtSecond(10));
  EXPECT_EQ(table.InTheWayOf({"p", "gpu0"}), 0);
}

TEST(LossHistory, LeasesThatAreLostTogetherCountOnce) {
  LossHistory history;
  const ImplId variant{.op = "a.b"};
  EXPECT_FALSE(history.NoteLoss(variant, /*granted=*/AtSecond(0), AtSecond(5)));
  EXPECT_FALSE(history.NoteLoss(variant, /*granted=*/AtSecond(1), AtSecond(6)));
  EXPECT_TRUE(history.NoteLoss(variant, /*granted=*/AtSecond(7), AtSecond(8)));
  history.Forget(variant);
  EXPECT_FALSE(history.NoteLoss(variant, /*granted=*/AtSecond(9), AtSecond(10)));
}

}  // namespace
}  // namespace kjudge
