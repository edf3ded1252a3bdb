#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/sharing/assessment.h"
#include "server/sharing/lease_office.h"
#include "server/sharing/wait.h"

namespace kjudge {

// A wait for an external op to be tuned: by another client, or by this one under a lease. Whatever
// is slow is done by the office's staff, whose reply is its next event.
class LeaseWait final : public Wait {
 public:
  using Done = std::function<void(const absl::Status&)>;
  // As LeaseRecords::Report returns.
  using Reported = std::function<void(const absl::StatusOr<std::string>&)>;

  LeaseWait(AskerPtr asker, Host& host, LeaseOffice& office);

  // The holder of that lease, if it may renew or end it. Otherwise ABORTED.
  static absl::StatusOr<LeaseWait*> Holding(const LeaseOffice& office, uint64_t fence);
  // Each calls `done` once the store has been told, unless it returns an error.
  absl::Status Renew(const std::string& variant, bool compiles_several, const Done& done);
  void Report(std::vector<VariantResult> results, const Reported& done);

  void OnLeaseEnded() override;
  void OnCallerGone() override;

 private:
  enum class State : uint8_t {
    kArrived,
    kWaiting,    // Another has the problem or the device, here or on another daemon.
    kAssessing,  // The ranker is at work.
    kAcquiring,  // Both are reserved here, and the store is being asked.
    kHolding,    // The client is tuning.
    kReporting,  // Its results are being stored.
    kPlanning,   // It has the lease, and its work is being chosen.
    kParked,     // It leads a search, whose remaining batches are with others.
    kOver,
  };

  bool IsReviewable() const override {
    return state_ == State::kArrived || state_ == State::kWaiting || state_ == State::kAssessing ||
           state_ == State::kParked;
  }
  void Advance() override;
  bool Close() override;

  static absl::Status LapsedError();
  const Contest& contest() const { return *choice().contest(); }
  using Assessed = void (LeaseWait::*)(Assessment);
  // It stays in the state `meanwhile` until `then` is called, or it ends.
  void AssessThen(State meanwhile, std::optional<Errand> leased_for, Assessed then);
  void OnAssessed(Assessment found);
  absl::StatusOr<Next> StepFrom(const Assessment& found);
  // Nothing if it may try for the lease.
  std::optional<Next> WaitBehindOthers();
  // A fence, or 0 for none. A lapsed lease is taken from its holder, or else its device is.
  uint64_t LeaseInTheWay();
  bool IsStuckAcquiring() const;
  void Acquire(const LeaseTable::Claim& claim);
  void OnAcquired(LeaseRecords::Acquired acquired);
  void OnAssessedUnderLease(Assessment found);
  void Grant(LeaseOrder order);
  // Work for the clerk: renews this lease and those that it is within, and returns whether this one
  // is still ours.
  std::function<bool()> Renewal() const;
  void SetTuningWithinOuter(bool tuning);
  void OnReported(const absl::Status& stored, bool gives_up, bool tunes_again);
  void Lose(Failure how);
  // Gives the lease back, and waits as any other does.
  void StepDown();
  void Release();

  // Its part in a search, which is in lease_wait_search.cc.
  bool Leads() const { return tenure_.claim == claim_.contest; }
  bool HasLeader(const Search& search) const;
  // Asks for a lease of its own, if another leads a search that has batches to spare.
  bool OfferHelp();
  void WatchHelpers();
  bool IsDoneWithSearch() const;
  void AskForBatch();
  void OnTurn(Search::Turn turn);
  void DropLapsedHelpers();

  LeaseOffice& office_;
  State state_ = State::kArrived;
  LeaseTable::Claim claim_;
  bool can_tune_;
  bool has_led_search_ = false;
  Errand errand_ = Errand::kRetakeAsWell;
  bool missed_news_ = false;            // While another thread was at work for it.
  Next pause_ = Next::kReviewSilently;  // How it last waited.
  Clock::time_point next_assessment_;   // Until then it just waits behind whoever is in its way.
  std::shared_ptr<Search> helped_;      // Kept, in case it is to take the lead.

  // From kAcquiring to kParked.
  struct Tenure {
    uint64_t fence = 0;
    std::string claim;  // Its contest's key, or a helper's.
    Clock::time_point reserved;
    std::shared_ptr<Search> search;
    LeaseRecords::Acquired acquired;
    std::optional<JobPickKey> job_key;
    std::optional<ImplId> jobs_pick;  // As its search began.
    Clock::time_point granted;        // Its latest order.
    bool is_lost = false;
    bool compiles_several = false;
    LeaseOrder order;
    std::chrono::milliseconds term{0};
    const KernelInfo* running = nullptr;  // The variant that the client named last.
    bool tuning_within = false;           // That variant is tuning an op of its own.
    int renewals_in_store = 0;

    // What a loss would be held against.
    const KernelInfo* suspect() const { return tuning_within ? nullptr : running; }
  } tenure_;
};

}  // namespace kjudge
