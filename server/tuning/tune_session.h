#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/tuning/tuner.h"

namespace kjudge {

// dispatch.proto's TuneRequest says what each field means.
struct TuneList {
  std::vector<CheckedProblem> problems;
  Constraints constraints;
  JobEpoch job;
  bool force = false;
  std::chrono::nanoseconds budget{0};  // For all of them; 0 for none.
  std::chrono::steady_clock::time_point started;
};

struct TunedProblem {
  Answer answer;
  int timed = 0;
  std::string not_stored;  // Why timings are held in memory, if they are.
};

// Whoever asked for a list to be tuned. Its methods must not block.
class TuneListener {
 public:
  virtual ~TuneListener() = default;
  virtual bool abandoned() const = 0;
  virtual void OnProgress(size_t problem, const std::string& kernel, int steps) = 0;
  // Nothing more happens until `resume` is called, so a slow listener holds one result.
  virtual void OnResult(size_t problem, const TunedProblem& tuned,
                        std::function<void()> resume) = 0;
  virtual void OnEnd(const absl::Status& status) = 0;
};

// Tunes each problem on each device in turn. A forced external problem is only marked for the next
// client to time, and for that this waits for the store. An error means that nothing was started.
absl::Status StartTuneSession(Tuner& tuner, TuneList list, std::shared_ptr<TuneListener> listener);

}  // namespace kjudge
