// The coordinator over a real store whose calls can be held up.

#include <condition_variable>
#include <future>

#include "judge_store/sqlite/sqlite_store.h"
#include "server/sharing/coordinator.h"
#include "tests/support/catalogues.h"
#include "tests/support/matchers.h"
#include "tests/support/temporary_directory.h"

namespace kjudge {
namespace {

// For what should happen, and for what should not.
constexpr std::chrono::seconds kPatience{30};
constexpr std::chrono::milliseconds kAWhile{100};

template <typename T>
bool Comes(const std::future<T>& future, std::chrono::milliseconds within = kPatience) {
  return future.wait_for(within) == std::future_status::ready;
}

class Barrier {
 public:
  void Set(bool closed) {
    const std::lock_guard lock(mutex_);
    closed_ = closed;
    changed_.notify_all();
  }
  void Pass() {
    std::unique_lock lock(mutex_);
    holding_ = true;
    changed_.notify_all();
    changed_.wait(lock, [this] { return !closed_; });
    holding_ = false;
  }
  bool HoldsACall() {
    std::unique_lock lock(mutex_);
    return changed_.wait_for(lock, kPatience, [this] { return holding_; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  bool closed_ = false;
  bool holding_ = false;
};

class BarredStore final : public Store {
 public:
  BarredStore(std::unique_ptr<Store> real, Barrier& commits, Barrier& leases)
      : real_(std::move(real)), commits_(commits), leases_(leases) {}

  absl::StatusOr<int64_t> Append(uint64_t token, std::span<const RecordWrite> writes) override {
    commits_.Pass();
    return real_->Append(token, writes);
  }
  absl::StatusOr<Cursor> Snapshot(Visitor visit) override { return real_->Snapshot(visit); }
  absl::StatusOr<Cursor> ReadSince(const Cursor& cursor, Visitor visit) override {
    return real_->ReadSince(cursor, visit);
  }
  absl::StatusOr<LeaseGrant> AcquireLease(const std::string& key,
                                          std::chrono::milliseconds term) override {
    leases_.Pass();
    return real_->AcquireLease(key, term);
  }
  absl::Status RenewLease(const std::string& key, uint64_t fence, std::chrono::milliseconds term,
                          const std::string& note) override {
    leases_.Pass();
    return real_->RenewLease(key, fence, term, note);
  }
  absl::Status ReleaseLease(const std::string& key, uint64_t fence) override {
    leases_.Pass();
    return real_->ReleaseLease(key, fence);
  }

 private:
  std::unique_ptr<Store> real_;
  Barrier& commits_;
  Barrier& leases_;
};

class TestRank final : public Chooser {
 public:
  bool abandoned() const override { return gone; }
  void OnWaiting() override {
    if (++heartbeats_ == 2) second_heartbeat_.set_value();
  }
  void OnLease(const LeaseOrder& order) override { fence_.set_value(order.fence); }
  void OnChosen(const absl::StatusOr<Chosen>& answer) override {
    pick_.set_value(answer.ok() ? answer->list.candidates[0].name : answer.status().ToString());
  }

  std::string Pick() { return Comes(pick) ? pick.get() : "no answer"; }
  uint64_t Fence() { return Comes(fence) ? fence.get() : 0; }

 private:
  int heartbeats_ = 0;
  std::promise<void> second_heartbeat_;
  std::promise<uint64_t> fence_;
  std::promise<std::string> pick_;

 public:
  std::atomic<bool> gone = false;
  std::future<void> second_heartbeat = second_heartbeat_.get_future();
  std::future<uint64_t> fence = fence_.get_future();
  std::future<std::string> pick = pick_.get_future();
};

class ChooseTest : public testing::Test {
 protected:
  void SetUp() override { Start(std::chrono::minutes(1), std::chrono::hours(1)); }
  void TearDown() override {
    commits_.Set(false);
    leases_.Set(false);
  }

  void Start(std::chrono::milliseconds lease_term, std::chrono::seconds job_time_to_live) {
    coordinator_.reset();
    coordinator_ = std::make_unique<Coordinator>(
        Coordinator::Parts{dispatcher_, *ledger_, tuner_, lease_term, job_time_to_live});
  }

  // With no time to wait, it takes what is known.
  std::shared_ptr<TestRank> Asks(const std::string& job, int size, std::chrono::seconds wait = {}) {
    const CheckedProblem problem = ProblemOf(absl::StrCat("test.op f32:", size));
    auto rank = std::make_shared<TestRank>();
    coordinator_->Choose({.problem = problem,
                          .constraints = {.requirements = {.threads = 1}},
                          .job = {job},
                          .wait = wait,
                          .declaration = Declaration{.device_class = {"cpu", "test", "isa"},
                                                     .op = "test.op",
                                                     .dtypes = problem.dtypes(),
                                                     .source = "test",
                                                     .variants = {{"slow", 1}, {"fast", 2}}},
                          .host = "here",
                          .device_uuid = "the cpu",
                          .can_tune = true,
                          .context = 0},
                         rank);
    return rank;
  }

  static std::future<absl::Status> Call(absl::FunctionRef<void(const Coordinator::Done&)> start) {
    const auto result = std::make_shared<std::promise<absl::Status>>();
    std::future<absl::Status> future = result->get_future();
    start([result](const absl::Status& status) { result->set_value(status); });
    return future;
  }

  std::future<absl::Status> ReportFastAsFaster(uint64_t fence) {
    return Call([&](const Coordinator::Done& done) {
      coordinator_->EndLease(fence, {{"slow", TimingOf(9000)}, {"fast", TimingOf(1000)}},
                             [done](const auto& stored) { done(stored.status()); });
    });
  }

  void Dies(const std::shared_ptr<TestRank>& rank) {
    rank->gone = true;
    coordinator_->Leave(rank);
  }

  size_t StoredPicks(const std::string& job) const {
    const Ledger::View view = ledger_->Read();
    const JobEntry* entry = view.index.sharing().FindJob(job);
    return entry == nullptr ? 0 : entry->picks.size();
  }

  TemporaryDirectory directory_;
  Barrier commits_;
  Barrier leases_;
  std::unique_ptr<Ledger> ledger_ =
      Ledger::Open(std::make_unique<BarredStore>(OpenSqliteStore(directory_ / "store").value(),
                                                 commits_, leases_),
                   {})
          .value();
  Devices devices_;
  NullKeyProvider keys_;
  MemoryBudget memory_{0};
  Dispatcher dispatcher_{{*ledger_, devices_, keys_, "here", 0}};
  DemandTracker demand_{{dispatcher_, *ledger_, nullptr, false, nullptr}};
  Tuner tuner_{{dispatcher_, *ledger_, memory_, std::chrono::minutes(1)}, demand_};
  std::unique_ptr<Coordinator> coordinator_;
};

TEST_F(ChooseTest, AnotherJobIsAnsweredWhileACommitIsHeldUp) {
  ASSERT_EQ(Asks("other", 1)->Pick(), "slow");
  ASSERT_EQ(Asks("held", 1)->Pick(), "slow");
  commits_.Set(true);
  const std::vector held = {Asks("held", 2), Asks("held", 2), Asks("new", 2)};
  ASSERT_TRUE(commits_.HoldsACall());
  std::future<absl::Status> deleted =
      Call([&](const Coordinator::Done& done) { coordinator_->DeleteJob("other", done); });

  EXPECT_EQ(Asks("other", 1)->Pick(), "slow");
  EXPECT_EQ(Asks("held", 1)->Pick(), "slow");
  EXPECT_EQ(Asks("", 3)->Pick(), "slow");
  for (const auto& rank : held) EXPECT_FALSE(Comes(rank->pick, kAWhile));
  EXPECT_EQ(StoredPicks("held"), 1);

  commits_.Set(false);
  for (const auto& rank : held) EXPECT_EQ(rank->Pick(), "slow");
  EXPECT_EQ(StoredPicks("held"), 2);
  EXPECT_EQ(StoredPicks("new"), 1);
  EXPECT_OK(deleted.get());
}

TEST_F(ChooseTest, RanksAgreeWhenOneGivesUpWhileResultsAreHeldUp) {
  ASSERT_EQ(Asks("other", 1)->Pick(), "slow");
  const auto holder = Asks("j", 2, kPatience);
  const uint64_t fence = holder->Fence();
  const auto waiter = Asks("j", 2, kPatience);
  commits_.Set(true);
  std::future<absl::Status> reported = ReportFastAsFaster(fence);
  ASSERT_TRUE(commits_.HoldsACall());
  const auto impatient = Asks("j", 2);  // It ranks while the default is still first.

  EXPECT_EQ(Asks("other", 1)->Pick(), "slow");
  EXPECT_TRUE(Comes(waiter->second_heartbeat));
  EXPECT_FALSE(Comes(reported, {}));

  commits_.Set(false);
  EXPECT_OK(reported.get());
  EXPECT_EQ(StoredPicks("j"), 1);
  for (const auto& rank : {holder, waiter, impatient}) EXPECT_EQ(rank->Pick(), "fast");
  EXPECT_FALSE(Comes(waiter->fence, {}));
}

TEST_F(ChooseTest, ACallerThatGoesWhileTheStoreIsAskedLeavesTheLeaseToTheNext) {
  ASSERT_EQ(Asks("other", 1)->Pick(), "slow");
  leases_.Set(true);
  const auto first = Asks("", 2, kPatience);
  ASSERT_TRUE(leases_.HoldsACall());
  const auto second = Asks("", 2, kPatience);
  // Nobody is tuning, so it is left to time out as the first does, and not after it.
  EXPECT_FALSE(Comes(second->second_heartbeat, std::chrono::milliseconds(1500)));
  Dies(first);
  EXPECT_THAT(first->Pick(), testing::HasSubstr("the caller is gone"));
  EXPECT_EQ(Asks("other", 1)->Pick(), "slow");

  leases_.Set(false);
  EXPECT_OK(ReportFastAsFaster(second->Fence()).get());
  EXPECT_EQ(second->Pick(), "fast");
  EXPECT_FALSE(Comes(first->fence, {}));
}

TEST_F(ChooseTest, ALeaseDoesNotLapseWhileItsRenewalIsHeldUp) {
  Start(std::chrono::milliseconds(300), std::chrono::hours(1));
  const auto holder = Asks("", 2, kPatience);
  const uint64_t fence = holder->Fence();
  leases_.Set(true);
  std::future<absl::Status> renewed = Call([&](const Coordinator::Done& done) {
    coordinator_->RenewLease(fence, "fast", /*compiles_several=*/false, done);
  });
  ASSERT_TRUE(leases_.HoldsACall());
  const auto waiter = Asks("", 2, kPatience);
  ASSERT_TRUE(Comes(waiter->second_heartbeat));
  EXPECT_FALSE(Comes(holder->pick, {}));

  Dies(waiter);
  leases_.Set(false);
  EXPECT_OK(renewed.get());
  EXPECT_OK(ReportFastAsFaster(fence).get());
  EXPECT_EQ(holder->Pick(), "fast");
}

TEST_F(ChooseTest, ARankDoesNotGetThePickOfAJobThatIsExpiring) {
  ASSERT_EQ(Asks("j", 2)->Pick(), "slow");
  const auto tuner = Asks("", 2, kPatience);
  ASSERT_OK(ReportFastAsFaster(tuner->Fence()).get());
  commits_.Set(true);
  Start(std::chrono::minutes(1), std::chrono::seconds(1));
  ASSERT_TRUE(commits_.HoldsACall());
  const auto early = Asks("j", 2);
  EXPECT_EQ(Asks("", 2)->Pick(), "fast");

  commits_.Set(false);
  EXPECT_EQ(early->Pick(), "fast");
  EXPECT_EQ(Asks("j", 2)->Pick(), "fast");
}

}  // namespace
}  // namespace kjudge
