#pragma once

#include <algorithm>
#include <list>
#include <map>
#include <memory>

#include "server/sharing/clerk.h"
#include "server/sharing/job_keeper.h"
#include "server/sharing/lease_office.h"
#include "server/sharing/repick.h"
#include "server/sharing/wait.h"
#include "server/tuning/tuner.h"

namespace kjudge {

// Has each problem tuned once, by a device of the daemon's or by a client under a lease, and gives
// everyone who waited the same pick. A call is enrolled, waits, and has its pick stored. The first
// and the last are the clerk's work, and are skipped when the store has it all already, so the
// coordinator's own thread never waits for the store. Nor does it rank a large op's variants, or
// choose batches. Callers that wait hold no thread.
// Thread-safe; every method returns at once. The devices must be stopped before it is destroyed.
class Coordinator final : private Wait::Host {
 public:
  static constexpr size_t kMaxWaiters = 16'384;

  struct Parts {
    const Dispatcher& dispatcher;
    Ledger& ledger;
    Tuner& tuner;
    std::chrono::milliseconds lease_timeout;
    std::chrono::seconds job_time_to_live;
  };
  using Done = std::function<void(const absl::Status&)>;

  explicit Coordinator(const Parts& parts);
  ~Coordinator() override;

  void Choose(Ask ask, const std::shared_ptr<Chooser>& chooser);
  // The chooser's call is over. If it held a lease, that is lost.
  void Leave(std::shared_ptr<Chooser> chooser);
  void RenewLease(uint64_t fence, std::string variant, bool compiles_several, const Done& done);
  // `done` gets the reason why the results are only in memory, which is empty if they are stored.
  void EndLease(uint64_t fence, std::vector<VariantResult> results,
                const std::function<void(const absl::StatusOr<std::string>&)>& done);

  JobKeeper::Attendance Attend(const std::string& job) { return jobs_.Attend(job); }
  JobMeter& meter() { return meter_; }
  void DeleteJob(std::string job, const Done& done);
  void Repick(RepickOrder order,
              const std::function<void(const absl::StatusOr<std::vector<JobPick>>&)>& done);

  // Dismisses every chooser, now and later, and blames no variant.
  void Stop();

  // Clients' tuning runs that were stored.
  int64_t runs() const { return leases_.runs(); }

 private:
  using Clock = TaskLoop::Clock;
  using Waits = std::list<std::shared_ptr<Wait>>;

  // `work` calls `done`, unless it returns an error.
  void Request(std::function<absl::Status()> work, Done done);
  absl::Status Admit(Ask ask, const std::shared_ptr<Chooser>& chooser);
  void Enrol(const std::shared_ptr<Asker>& asker);
  // Answers the chooser if it may not.
  bool MayGoOn(Chooser& chooser, const absl::Status& so_far) const;
  void BeginWait(const AskerPtr& asker);
  void WakeBy(Clock::time_point time) override { next_review_ = std::min(next_review_, time); }
  void Conclude(const AskerPtr& asker, absl::StatusOr<Choice::Standing> standing,
                const Effort& effort) override;
  // These three are for any thread.
  void Settle(const AskerPtr& asker, absl::StatusOr<Choice::Standing> standing,
              const Effort& effort);
  void StorePick(const AskerPtr& asker, Choice::Standing settled, const Effort& effort);
  void Reply(const Asker& asker, absl::StatusOr<Chosen> chosen, const Effort& effort);

  Clock::time_point OnTimer();
  void TellAll(void (Wait::*event)());

  Parts parts_;
  JobKeeper jobs_;
  JobMeter meter_;

  // Only the loop's thread uses these.
  LeaseOffice leases_;
  Waits waits_;  // In order of arrival.
  std::map<const Chooser*, Waits::iterator> by_chooser_;
  bool stopping_ = false;
  Clock::time_point next_review_ = Clock::time_point::max();
  uint64_t reviewed_generation_ = 0;
  Clock::time_point next_look_;

  Clerk clerk_;
  Clerk planner_;
  Clerk ranker_;
  TaskLoop loop_;
};

}  // namespace kjudge
