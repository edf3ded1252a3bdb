#pragma once

#include <list>
#include <memory>

#include "server/sharing/choice.h"
#include "server/sharing/job_keeper.h"
#include "server/sharing/lease_table.h"

namespace kjudge {

// Someone who asked for a pick. Its methods must not block.
class Chooser {
 public:
  virtual ~Chooser() = default;
  virtual bool abandoned() const = 0;
  virtual void OnWaiting() = 0;
  virtual void OnLease(const LeaseOrder& order) = 0;
  // The last call.
  virtual void OnChosen(const absl::StatusOr<Answer>& answer) = 0;
};

// A chooser until it has its pick. Only the coordinator's thread changes it.
struct Waiter {
  Choice choice;
  std::shared_ptr<Chooser> chooser;
  JobKeeper::Attendance attendance;
  LeaseTable::Time deadline;
  LeaseTable::Time next_review;
  std::list<std::shared_ptr<Waiter>>::iterator place;
  bool dismissed = false;

  // For an external op.
  LeaseTable::Claim claim;
  bool can_tune = false;
  Errand errand = Errand::kRetakeAsWell;
  LeaseOrder lease;  // Its fence is 0 unless it holds one.
  LeaseTable::Time granted;
  std::chrono::milliseconds term{0};
  const KernelInfo* trying = nullptr;  // The variant that it is running under that.
  bool tuning_within = false;          // That variant is tuning an op of its own.

  // For a built-in op.
  bool tuning_started = false;
  int tuning_runs_left = 0;
  bool checking = false;
};

using WaiterPtr = std::shared_ptr<Waiter>;

}  // namespace kjudge
