#pragma once

#include <list>
#include <map>
#include <memory>

#include "server/base/task_loop.h"
#include "server/sharing/job_keeper.h"
#include "server/sharing/lease_office.h"
#include "server/tuning/tuner.h"

namespace kjudge {

// Has each problem tuned once, by a device of the daemon's or by a client under a lease, and gives
// everyone who waited the same pick. All its work is on one thread, and waiters hold none.
// Thread-safe; every method returns at once. The devices must be stopped before it is destroyed.
class Coordinator {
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

  void Choose(Ask ask, std::shared_ptr<Chooser> chooser);
  // The chooser's call is over. If it held a lease, that is lost.
  void Leave(std::shared_ptr<Chooser> chooser);
  void RenewLease(uint64_t fence, std::string variant, Done done);
  void EndLease(uint64_t fence, std::vector<VariantResult> results, Done done);

  JobKeeper::Attendance Attend(const std::string& job) { return jobs_.Attend(job); }
  void DeleteJob(std::string job, Done done);

  // Dismisses every chooser, now and later, and blames no variant.
  void Stop();

  // Clients' tuning runs that were stored.
  int64_t runs() const { return leases_.runs(); }

 private:
  using Clock = TaskLoop::Clock;
  class DeviceWork;

  void Request(std::function<absl::Status()> work, Done done);
  absl::Status Admit(Ask ask, const std::shared_ptr<Chooser>& chooser);
  Clock::time_point OnTimer();

  void Review(const WaiterPtr& waiter);
  // Whether the waiter has to go on waiting.
  absl::StatusOr<bool> AwaitsLease(const WaiterPtr& waiter, const Choice::Standing& standing);
  absl::StatusOr<bool> AwaitsDevice(const WaiterPtr& waiter, const RankedList& list);
  void ReviewUnblocked();
  void WatchOtherDaemons();
  void Dismiss(const WaiterPtr& waiter, const absl::StatusOr<Answer>& answer);

  Parts parts_;
  JobKeeper jobs_;

  // Only the loop's thread uses these.
  LeaseOffice leases_;
  std::list<WaiterPtr> waiters_;  // In order of arrival.
  std::map<const Chooser*, WaiterPtr> by_chooser_;
  bool stopping_ = false;
  Clock::time_point next_review_ = Clock::time_point::max();
  Clock::time_point next_sweep_;
  uint64_t reviewed_generation_ = 0;
  Clock::time_point next_look_;

  TaskLoop loop_;
};

}  // namespace kjudge
