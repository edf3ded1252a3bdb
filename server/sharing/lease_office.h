#pragma once

#include <map>
#include <string>

#include "server/sharing/clerk.h"
#include "server/sharing/lease_records.h"
#include "server/sharing/lease_table.h"
#include "server/sharing/search.h"

namespace kjudge {

class LeaseWait;

// What all of a daemon's LeaseWaits share: who has which lease, and what other daemons are tuning.
// Only the coordinator's thread may use it.
class LeaseOffice {
 public:
  struct Staff {
    Clerk& clerk;    // Waits for the store.
    Clerk& planner;  // Chooses batches. Searches belong to it.
    Clerk& ranker;   // Ranks the variants of large ops.
  };

  LeaseOffice(Ledger& ledger, const Staff& staff, std::chrono::milliseconds term);

  // Returns a fence. Others are kept off from now on, while the store is still to be asked.
  uint64_t Reserve(const LeaseTable::Claim& claim, LeaseWait& holder);
  // Here at once, and in the store when the clerk comes to it.
  void Release(uint64_t fence);
  // Null if there is none.
  LeaseWait* HolderOf(uint64_t fence) const;
  // Whether a lease has ended, or a search has moved on, since the last call.
  bool TakeNews() { return std::exchange(has_news_, false); }
  void NoteNews() { has_news_ = true; }

  // A search lasts while someone takes part in it. Null if there is none.
  std::shared_ptr<Search> SearchOf(const std::string& contest) const;
  // It begins another if the one that runs has other limits.
  std::shared_ptr<Search> JoinSearch(const std::string& contest, const AskerPtr& asker,
                                     const std::string& first_variant);
  std::vector<LeaseWait*> holders() const;

  void NoteElsewhere(const std::string& contest, bool leased);
  // Whether another daemon had it so lately that the store need not be asked.
  bool WasJustElsewhere(const std::string& contest) const;
  // Whether another daemon has lately been found tuning what someone here needs.
  bool WaitsOnOtherDaemons();

  LeaseTable& table() { return table_; }
  const Ledger& ledger() const { return ledger_; }
  Clerk& clerk() const { return staff_.clerk; }
  Clerk& planner() const { return staff_.planner; }
  Clerk& ranker() const { return staff_.ranker; }
  // For work that is given to the clerk.
  LeaseRecords& records() { return records_; }
  std::chrono::milliseconds term() const { return term_; }
  int64_t runs() const { return records_.runs(); }

 private:
  using Clock = std::chrono::steady_clock;

  Ledger& ledger_;
  Staff staff_;
  std::chrono::milliseconds term_;
  LeaseTable table_;
  LeaseRecords records_;
  std::map<uint64_t, LeaseWait*> holders_;
  // When each contest was last found leased by another daemon.
  std::map<std::string, Clock::time_point> elsewhere_;
  std::map<std::string, std::weak_ptr<Search>> searches_;  // By contest.
  bool has_news_ = false;
};

}  // namespace kjudge
