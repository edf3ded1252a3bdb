#include "judge_store/ledger.h"

#include <future>

#include "judge_store/eviction.h"
#include "judge_store/sqlite/sqlite_store.h"
#include "kernels/base/host.h"
#include "tests/support/catalogues.h"
#include "tests/support/matchers.h"
#include "tests/support/temporary_directory.h"
#include "tests/unit/unreliable_store.h"

namespace kjudge {
namespace {

class LedgerTest : public testing::Test {
 protected:
  void SetUp() override { Reopen(); }

  void Reopen(Ledger::Options options = {}) {
    ledger_.reset();
    ledger_ =
        Ledger::Open(std::make_unique<UnreliableStore>(OpenSqliteStore(path_).value(), faults_),
                     std::move(options))
            .value();
  }

  Change Timed(const std::string& problem, Measurement value,
               const std::string& kernel = "a") const {
    return {KeyedMeasurement{
        catalogue_->class_name(), problem, NegKernel(kernel).id, {}, std::move(value)}};
  }

  std::vector<int64_t> TimesOf(const std::string& problem) const {
    const Ledger::View view = ledger_->Read();
    std::vector<int64_t> times;
    for (const Observation& observation :
         view.index.Observations(catalogue_->class_name(), problem))
      times.push_back(observation.value.median_ns);
    return times;
  }

  int64_t Count() const { return ledger_->Read().index.measurement_count(); }

  TemporaryDirectory directory_;
  std::string path_ = directory_ / kStoreFileName;
  std::shared_ptr<const Catalogue> catalogue_ =
      std::make_shared<const Catalogue>(CatalogueOf({NegKernel("a")}));
  StoreFaults faults_;
  std::unique_ptr<Ledger> ledger_;
};

TEST_F(LedgerTest, KeepsTheLatestForEachKeyAndHostByCounterNotByClock) {
  Measurement from_the_future = TimingOf(10, "a");
  from_the_future.unix_seconds = 4'000'000'000;
  ASSERT_OK(ledger_->Write({Timed("p", from_the_future), Timed("p", TimingOf(20, "b"))}));
  ASSERT_OK(ledger_->Write({Timed("p", TimingOf(30, "a"))}));
  EXPECT_THAT(TimesOf("p"), testing::ElementsAre(30, 20));
  Reopen();
  EXPECT_THAT(TimesOf("p"), testing::ElementsAre(30, 20));
}

TEST_F(LedgerTest, ContendedTimingDoesNotReplaceACleanOne) {
  Measurement contended = TimingOf(99);
  contended.contended = true;
  ASSERT_OK(ledger_->Write({Timed("p", TimingOf(10))}));
  ASSERT_OK(ledger_->Write({Timed("p", contended)}));
  EXPECT_THAT(TimesOf("p"), testing::ElementsAre(10));
}

TEST_F(LedgerTest, ReadersNeverWaitForTheStoreAndSeeOnlyWhatItHas) {
  std::promise<absl::Status> written;
  {
    const std::lock_guard stalled(faults_.gate);
    ledger_->WriteAsync({Timed("p", TimingOf(10))},
                        [&written](const absl::Status& status) { written.set_value(status); });
    EXPECT_EQ(Count(), 0);
  }
  EXPECT_OK(written.get_future().get());
  EXPECT_EQ(Count(), 1);
  ledger_.reset();
}

TEST_F(LedgerTest, FailedWriteChangesNothingButAHeldFactAppliesAndIsStoredLater) {
  faults_.full = true;
  EXPECT_ERROR(ledger_->Write({Timed("p", TimingOf(10))}), kResourceExhausted, "full");
  EXPECT_FALSE(ledger_->WriteOrHold({{Quarantine{NegKernel("a").id, "here", "crashed"}}}).ok());
  EXPECT_FALSE(ledger_->health().ok());
  EXPECT_NE(ledger_->Read().index.standings().QuarantineOf(NegKernel("a").id, "here"), nullptr);
  faults_.full = false;
  Reopen();
  EXPECT_EQ(Count(), 0);
  EXPECT_NE(ledger_->Read().index.standings().QuarantineOf(NegKernel("a").id, "here"), nullptr);
}

TEST_F(LedgerTest, UpdatesNameTheProblemsOrEverything) {
  std::vector<IndexUpdate> updates;
  Reopen({.on_update = [&updates](const IndexUpdate& update) { updates.push_back(update); }});
  ASSERT_OK(ledger_->Write({Timed("p", TimingOf(10)), {Pin{"q", "a"}}}));
  ASSERT_OK(ledger_->Write({{Ban{"neg", "a"}}}));
  ledger_.reset();
  ASSERT_EQ(updates.size(), 2);
  EXPECT_THAT(updates[0].problems, testing::ElementsAre("p", "q"));
  EXPECT_FALSE(updates[0].everything);
  EXPECT_TRUE(updates[1].everything);
  EXPECT_GT(updates[1].generation, updates[0].generation);
}

TEST_F(LedgerTest, ResynchronisesWhenTheStoreIsReplaced) {
  ASSERT_OK(ledger_->Write({Timed("old", TimingOf(10))}));
  std::filesystem::remove(path_);
  ASSERT_OK(ledger_->Write({Timed("new", TimingOf(20))}));
  EXPECT_THAT(TimesOf("old"), testing::IsEmpty());
  EXPECT_THAT(TimesOf("new"), testing::ElementsAre(20));
}

TEST_F(LedgerTest, CapEvictsRetiredRevisionsThenTheLeastUsedButNeverPinned) {
  Reopen({.max_measurements = 10});
  ASSERT_OK(ledger_->Write({{StoredCatalogue::Of(catalogue_, true)}, {Pin{"p0", "a"}}}));
  for (int i = 0; i < 9; ++i)
    ASSERT_OK(ledger_->Write({Timed(absl::StrCat("p", i), TimingOf(10))}));
  TimesOf("p1");
  ASSERT_OK(ledger_->Write({Timed("p8", TimingOf(77), "retired"), Timed("p9", TimingOf(10))}));
  Reopen();
  EXPECT_EQ(Count(), 9);
  EXPECT_THAT(TimesOf("p2"), testing::IsEmpty());
  for (const char* kept : {"p0", "p1", "p3", "p8", "p9"})
    EXPECT_THAT(TimesOf(kept), testing::ElementsAre(10)) << kept;
}

TEST_F(LedgerTest, ClassKeepsABoundedNumberOfCataloguesAndPrefersItsWorkers) {
  ASSERT_OK(ledger_->Write({{StoredCatalogue::Of(catalogue_, true)}}));
  for (int i = 0; i < 40; ++i) {
    ASSERT_OK(ledger_->Write({{StoredCatalogue::Of(
        std::make_shared<const Catalogue>(CatalogueOf({NegKernel(absl::StrCat(i))})), false)}}));
  }
  Reopen();
  const Ledger::View view = ledger_->Read();
  EXPECT_EQ(view.index.classes().at(catalogue_->class_name()).catalogues.size(),
            1 + kMaxCatalogues);
  EXPECT_EQ(view.index.FindCatalogue(catalogue_->class_name(), 0)->id, catalogue_->id());
}

TEST_F(LedgerTest, ConcurrentWritersAndReadersLoseNothing) {
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int t = 0; t < 4; ++t) {
      threads.emplace_back([this, t] {
        for (int i = 0; i < 50; ++i) {
          const std::string problem = absl::StrCat(t, " ", i);
          EXPECT_OK(ledger_->Write({Timed(problem, TimingOf(i + 1))}));
          EXPECT_THAT(TimesOf(problem), testing::ElementsAre(i + 1));
        }
      });
    }
  }
  Reopen();
  EXPECT_EQ(Count(), 200);
}

}  // namespace
}  // namespace kjudge
