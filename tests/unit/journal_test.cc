// A ledger with a journal and a local copy, on a store that it shares and that can be away.

#include <filesystem>
#include <fstream>
#include <map>

#include "judge_store/ledger.h"
#include "judge_store/sqlite/copied_store.h"
#include "judge_store/sqlite/sqlite_journal.h"
#include "judge_store/sqlite/sqlite_store.h"
#include "tests/support/matchers.h"
#include "tests/support/temporary_directory.h"
#include "tests/unit/unreliable_store.h"

namespace kjudge {
namespace {

using PinsByProblem = std::map<std::string, std::string>;

class SharedStoreTest : public testing::Test {
 protected:
  static constexpr int kHistory = 8;

  void SetUp() override { Restart(); }

  std::unique_ptr<Store> OpenShared() const {
    return OpenSqliteStore(shared_, {.history = kHistory}).value();
  }

  absl::Status TryRestart() {
    ledger_.reset();
    faults_.records_read = 0;
    KJ_ASSIGN_OR_RETURN(
        ledger_,
        Ledger::Open(WithLocalCopy(std::make_unique<UnreliableStore>(OpenShared(), faults_),
                                   {copy_, name_, [this](const absl::Status&) { ++failures_; }}),
                     {.poll_period = std::chrono::hours(1),
                      .journal = MakeSqliteJournal(journal_),
                      .store_name = name_}));
    return absl::OkStatus();
  }
  void Restart() { ASSERT_OK(TryRestart()); }

  static PinsByProblem PinsIn(const Ledger& ledger) {
    const Ledger::View view = ledger.Read();
    return {view.index.standings().pins.begin(), view.index.standings().pins.end()};
  }
  PinsByProblem Pins() const { return PinsIn(*ledger_); }
  PinsByProblem StoredPins() const { return PinsIn(*Ledger::Open(OpenShared(), {}).value()); }
  PinsByProblem PinsAfterAStartInAnOutage() {
    faults_.away = true;
    Restart();
    return Pins();
  }

  absl::Status Hold(const std::string& problem, const std::string& name) const {
    return ledger_->WriteOrHoldInOutage({{Pin{problem, name}}});
  }
  void Reconnect() {
    faults_.away = false;
    ASSERT_OK(ledger_->Write({}));
  }
  void AnotherWrites(const Change& change) const {
    ASSERT_OK(Ledger::Open(OpenShared(), {}).value()->Write({change}));
  }
  // So that the store forgets its tokens and tombstones.
  void MuchTimePasses() const {
    const std::unique_ptr<Ledger> other = Ledger::Open(OpenShared(), {}).value();
    for (int i = 0; i < 2 * kHistory; ++i) ASSERT_OK(other->Write({{Ban{"neg", "a"}}}));
  }
  size_t JournalEntries() const { return MakeSqliteJournal(journal_)->Read().value().size(); }

  static void Scramble(const std::string& path, const std::string& text) {
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    const std::string bytes(std::istreambuf_iterator<char>(file), {});
    ASSERT_NE(bytes.find(text), std::string::npos);
    file.seekp(static_cast<std::streamoff>(bytes.find(text))).put('?');
  }

  TemporaryDirectory directory_;
  std::string shared_ = directory_ / "shared";
  std::string name_ = "first";
  std::string copy_ = directory_ / kCopyFileName;
  std::string journal_ = directory_ / kJournalFileName;
  StoreFaults faults_;
  std::atomic<int> failures_ = 0;
  std::unique_ptr<Ledger> ledger_;
};

using JournalTest = SharedStoreTest;

TEST_F(JournalTest, OutlivesARestartAndIsSentInOrderBeforeAnythingLater) {
  faults_.away = true;
  for (const char* name : {"a", "b", "c"}) ASSERT_OK(Hold("p", name));
  ASSERT_OK(Hold("q", "a"));
  EXPECT_ERROR(ledger_->Write({{Pin{"r", "a"}}}), kUnavailable, "");
  EXPECT_EQ(PinsAfterAStartInAnOutage(), (PinsByProblem{{"p", "c"}, {"q", "a"}}));
  EXPECT_EQ(ledger_->progress().unstored, 4);
  EXPECT_EQ(ledger_->progress().only_in_memory, 0);
  faults_.away = false;
  ASSERT_OK(ledger_->Write({{Pin{"q", "later"}}}));
  EXPECT_EQ(StoredPins(), (PinsByProblem{{"p", "c"}, {"q", "later"}}));
  EXPECT_EQ(Pins(), StoredPins());
  EXPECT_EQ(JournalEntries(), 0);
}

TEST_F(JournalTest, CrashBeforeTheTrimReplaysNothingHoweverLongTheDaemonIsDown) {
  faults_.away = true;
  for (const char* problem : {"replaced", "erased", "kept"}) ASSERT_OK(Hold(problem, "old"));
  std::filesystem::copy_file(journal_, directory_ / "untrimmed");
  Reconnect();
  ledger_.reset();
  std::filesystem::rename(directory_ / "untrimmed", journal_);
  AnotherWrites({Pin{"replaced", "new"}});
  AnotherWrites({.fact = Pin{"erased"}, .erase = true});
  MuchTimePasses();
  PinsAfterAStartInAnOutage();
  ASSERT_OK(Hold("since", "new"));
  Reconnect();
  EXPECT_EQ(StoredPins(), (PinsByProblem{{"kept", "old"}, {"replaced", "new"}, {"since", "new"}}));
  EXPECT_EQ(Pins(), StoredPins());
  EXPECT_EQ(JournalEntries(), 0);
}

TEST_F(JournalTest, WriteWhoseReplyWasLostIsNotMadeTwice) {
  for (const bool restarts : {false, true}) {
    faults_.lose_next_reply = true;
    ASSERT_OK(Hold("p", "old"));
    ASSERT_OK(Hold("q", "held"));
    if (restarts) ledger_.reset();
    AnotherWrites({Pin{"p", "new"}});
    faults_.away = false;
    if (restarts) Restart();
    Reconnect();
    EXPECT_EQ(StoredPins(), (PinsByProblem{{"p", "new"}, {"q", "held"}})) << restarts;
    EXPECT_EQ(Pins(), StoredPins()) << restarts;
  }
}

TEST_F(JournalTest, SendWhoseReplyWasLostIsNotMadeTwice) {
  PinsAfterAStartInAnOutage();
  ASSERT_OK(Hold("p", "old"));
  faults_.lose_next_reply = true;
  faults_.away = false;
  EXPECT_ERROR(ledger_->Write({}), kUnavailable, "");
  AnotherWrites({Pin{"p", "new"}});
  MuchTimePasses();
  Reconnect();
  EXPECT_EQ(StoredPins(), (PinsByProblem{{"p", "new"}}));
  EXPECT_EQ(Pins(), StoredPins());
}

TEST_F(JournalTest, WhatItCannotTakeIsNotAcknowledged) {
  std::filesystem::create_directory(journal_);
  faults_.away = true;
  EXPECT_ERROR(Hold("refused", "a"), kInternal, "the journal cannot be written");
  EXPECT_ERROR(ledger_->WriteOrHold({{Pin{"needed", "a"}}}), kInternal, "the journal cannot");
  EXPECT_EQ(Pins(), (PinsByProblem{{"needed", "a"}}));
  EXPECT_EQ(ledger_->progress().only_in_memory, 1);
  std::filesystem::remove(journal_);
  EXPECT_ERROR(ledger_->Write({}), kUnavailable, "");
  EXPECT_EQ(ledger_->progress().only_in_memory, 0);
  EXPECT_EQ(PinsAfterAStartInAnOutage(), (PinsByProblem{{"needed", "a"}}));
}

TEST_F(JournalTest, WaitsForItsOwnStoreUnderAnyName) {
  faults_.away = true;
  ASSERT_OK(Hold("p", "a"));
  const std::string own = std::exchange(shared_, directory_ / "other");
  name_ = "other";
  EXPECT_EQ(PinsAfterAStartInAnOutage(), PinsByProblem{});
  ASSERT_OK(Hold("q", "b"));
  Reconnect();
  EXPECT_EQ(StoredPins(), (PinsByProblem{{"q", "b"}}));
  EXPECT_EQ(ledger_->progress().for_other_stores, 1);
  shared_ = own;
  name_ = "promoted standby";
  Restart();
  Reconnect();
  EXPECT_EQ(StoredPins(), (PinsByProblem{{"p", "a"}}));
  EXPECT_EQ(JournalEntries(), 0);
}

TEST_F(JournalTest, DamagedOneIsRefused) {
  faults_.away = true;
  ASSERT_OK(Hold("a-long-problem", "a"));
  ledger_.reset();
  Scramble(journal_, "a-long-problem");
  EXPECT_ERROR(TryRestart(), kDataLoss, "Move it away to start without its records");
}

using LocalCopyTest = SharedStoreTest;

TEST_F(LocalCopyTest, StartReadsOnlyWhatIsNewAndWorksInAnOutage) {
  for (const char* problem : {"kept", "replaced", "erased"}) ASSERT_OK(Hold(problem, "old"));
  ledger_.reset();
  AnotherWrites({Pin{"replaced", "new"}});
  AnotherWrites({.fact = Pin{"erased"}, .erase = true});
  Restart();
  EXPECT_EQ(faults_.records_read, 2);
  const PinsByProblem expected{{"kept", "old"}, {"replaced", "new"}};
  EXPECT_EQ(Pins(), expected);
  EXPECT_EQ(PinsAfterAStartInAnOutage(), expected);
  EXPECT_ERROR(ledger_->health(), kUnavailable, "");
  Reconnect();
  EXPECT_EQ(faults_.records_read, 0);
  EXPECT_EQ(failures_, 0);
}

TEST_F(LocalCopyTest, TakesALongTransaction) {
  std::vector<Change> pins;
  pins.reserve(10'001);
  for (int i = 0; i < 10'001; ++i) pins.push_back({Pin{absl::StrCat(i), "a"}});
  ASSERT_OK(ledger_->Write(std::move(pins)));
  EXPECT_EQ(PinsAfterAStartInAnOutage().size(), 10'001);
  EXPECT_EQ(failures_, 0);
}

TEST_F(LocalCopyTest, LosesWhatWasErasedLongAgo) {
  ASSERT_OK(Hold("erased", "a"));
  ledger_.reset();
  AnotherWrites({.fact = Pin{"erased"}, .erase = true});
  MuchTimePasses();
  Restart();
  EXPECT_EQ(Pins(), PinsByProblem{});
  EXPECT_EQ(PinsAfterAStartInAnOutage(), PinsByProblem{});
}

TEST_F(LocalCopyTest, FollowsAnEarlierHistoryThatWasRestored) {
  ASSERT_OK(Hold("early", "a"));
  ledger_.reset();
  std::filesystem::copy_file(shared_, directory_ / "backup");
  Restart();
  ASSERT_OK(Hold("undone", "a"));
  ledger_.reset();
  std::filesystem::rename(directory_ / "backup", shared_);
  AnotherWrites({Pin{"same revision", "a"}});
  PinsAfterAStartInAnOutage();
  Reconnect();
  const PinsByProblem expected{{"early", "a"}, {"same revision", "a"}};
  EXPECT_EQ(Pins(), expected);
  EXPECT_EQ(PinsAfterAStartInAnOutage(), expected);
}

TEST_F(LocalCopyTest, IsNotUsedForAnotherStore) {
  ASSERT_OK(Hold("p", "a"));
  shared_ = directory_ / "made anew";
  Restart();
  EXPECT_EQ(Pins(), PinsByProblem{});
  ASSERT_OK(Hold("q", "a"));
  name_ = "other";
  EXPECT_EQ(PinsAfterAStartInAnOutage(), PinsByProblem{});
}

TEST_F(LocalCopyTest, DamagedOneIsMadeAgain) {
  const PinsByProblem expected{{"a-long-problem", "a"}};
  ASSERT_OK(Hold("a-long-problem", "a"));
  for (const char* part : {"a-long-problem", "SQLite format"}) {
    ledger_.reset();
    Scramble(copy_, part);
    faults_.away = false;
    Restart();
    EXPECT_EQ(failures_.exchange(0), 1);
    EXPECT_EQ(Pins(), expected);
    EXPECT_EQ(PinsAfterAStartInAnOutage(), expected);
  }
}

TEST_F(LocalCopyTest, OneThatCannotBeWrittenFailsNothingAndCatchesUp) {
  copy_ = directory_ / "missing/copy";
  Restart();
  ASSERT_OK(Hold("p", "a"));
  EXPECT_OK(ledger_->health());
  EXPECT_GT(failures_, 0);
  std::filesystem::create_directory(directory_ / "missing");
  for (int waits = 0; waits < 6000 && !std::filesystem::exists(copy_); ++waits) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    Reconnect();
  }
  EXPECT_EQ(PinsAfterAStartInAnOutage(), (PinsByProblem{{"p", "a"}}));
}

}  // namespace
}  // namespace kjudge
