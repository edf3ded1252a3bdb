#include "client/picks/pick_cache.h"

#include <thread>

#include "tests/support/matchers.h"

namespace kjudge {
namespace {

class PickCacheTest : public testing::Test {
 protected:
  static constexpr uint64_t kDaemon = 7;

  PickCacheTest() { cache_.Reset({kDaemon, 10}); }

  // The query's number is also its watch key.
  void Reply(uint64_t query, uint64_t count, uint64_t instance = kDaemon) {
    cache_.Insert({query, 0},
                  std::make_shared<const RankedList>(RankedList{.decision = absl::StrCat(count)}),
                  {instance, count}, query);
  }
  bool IsFresh(uint64_t query) const { return cache_.FindFresh({query, 0}) != nullptr; }

  PickCache cache_{4};
};

TEST_F(PickCacheTest, InvalidationOutdatesOnlyItsProblem) {
  Reply(1, 10);
  Reply(2, 10);
  cache_.Invalidate({kDaemon, 11}, 1);
  EXPECT_FALSE(IsFresh(1));
  EXPECT_TRUE(IsFresh(2));
}

TEST_F(PickCacheTest, LateReplyCannotUndoAnInvalidation) {
  cache_.Invalidate({kDaemon, 12}, 1);
  Reply(1, 11);
  EXPECT_FALSE(IsFresh(1));
  Reply(1, 12);
  Reply(1, 11);
  ASSERT_TRUE(IsFresh(1));
  EXPECT_EQ(cache_.FindFresh({1, 0})->decision, "12");
}

TEST_F(PickCacheTest, ResetLeavesEntriesStaleButUsable) {
  Reply(1, 10);
  cache_.Reset({kDaemon, 11});
  EXPECT_FALSE(IsFresh(1));
  EXPECT_NE(cache_.FindAny({1, 0}), nullptr);
}

TEST_F(PickCacheTest, NothingIsFreshWithoutAWatch) {
  Reply(1, 10);
  cache_.Disconnect();
  EXPECT_FALSE(IsFresh(1));
}

TEST_F(PickCacheTest, RevisionsOfAnotherDaemonNeverCompare) {
  Reply(1, 500);
  cache_.Invalidate({kDaemon, 500}, 2);
  cache_.Reset({kDaemon + 1, 1});
  EXPECT_FALSE(IsFresh(1));
  Reply(2, 1, kDaemon + 1);
  EXPECT_TRUE(IsFresh(2));
}

TEST_F(PickCacheTest, IsBoundedUnderConcurrentUse) {
  {
    const std::jthread invalidator([this] {
      for (uint64_t i = 0; i < 1000; ++i) cache_.Invalidate({kDaemon, 10}, i);
    });
    for (uint64_t i = 0; i < 1000; ++i) Reply(i, 10);
  }
  EXPECT_EQ(cache_.size(), 4);
  EXPECT_TRUE(IsFresh(999));
}

TEST(Query, KeyCoversTheProblemAndEveryConstraint) {
  std::set<Query::Key> keys = {Query::Parse("neg f32:5")->key()};
  for (const Constraints& constraints : std::vector<Constraints>{{},
                                                                 {{.max_error = 0.5}},
                                                                 {{.deterministic = true}},
                                                                 {{.max_workspace_bytes = 0}},
                                                                 {{.threads = 4000}},
                                                                 {{}, {{"cpu"}}},
                                                                 {{}, {{"", "cpu"}}},
                                                                 {{}, {{"", "cpu", 1}}}}) {
    EXPECT_TRUE(keys.insert(Query::Parse("neg f32:4", constraints)->key()).second);
  }
  EXPECT_EQ(Query::Parse("NEG float32:4")->key(), Query::Parse("neg f32:4")->key());
}

}  // namespace
}  // namespace kjudge
