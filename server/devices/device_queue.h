#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "kernels/base/status.h"

namespace kjudge {

// The one thread that uses a device, so that nothing runs beside a measurement. Urgent tasks (runs
// and checks) go first, then tuning, then idle work.
class DeviceQueue {
 public:
  using Task = std::function<void()>;
  // Returns whether it found something to do.
  using IdleTask = std::function<bool()>;

  static constexpr size_t kCapacity = 1024;

  // Idle work starts once there has been no task for `idle_after`.
  explicit DeviceQueue(std::chrono::milliseconds idle_after = std::chrono::seconds(1));
  ~DeviceQueue() { Stop(); }

  // An accepted task always runs, even if the queue is stopped meanwhile.
  absl::Status SubmitUrgent(Task task) { return Submit(urgent_, std::move(task)); }
  absl::Status SubmitTuning(Task task) { return Submit(tuning_, std::move(task)); }
  // For tuning that has to wait, while the thread does other work. It starts no idle work
  // meanwhile.
  absl::Status SubmitTuningAfter(std::chrono::milliseconds delay, Task task);
  void SetIdleTask(IdleTask task);

  // For a long task, between its steps. It runs only the tasks already waiting, so that a stream
  // of them cannot starve the caller.
  void RunUrgentTasks();
  bool HasWaitingTasks() const;
  bool HasWaitingTuning() const;

  // Returns when the accepted tasks are done.
  void Stop();

 private:
  using Clock = std::chrono::steady_clock;

  absl::Status Submit(std::deque<Task>& tasks, Task task);
  void Serve();
  void AdmitDelayed();

  std::chrono::milliseconds idle_after_;
  mutable std::mutex mutex_;
  std::condition_variable wake_;
  std::deque<Task> urgent_;
  std::deque<Task> tuning_;
  std::multimap<Clock::time_point, Task> delayed_;
  IdleTask idle_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace kjudge
