#include "server/devices/device_queue.h"

namespace kjudge {

DeviceQueue::DeviceQueue(std::chrono::milliseconds idle_after)
    : idle_after_(idle_after), thread_(&DeviceQueue::Serve, this) {}

absl::Status DeviceQueue::Submit(std::deque<Task>& tasks, Task task) {
  {
    const std::lock_guard lock(mutex_);
    if (stopping_) return absl::UnavailableError("the daemon is shutting down");
    if (tasks.size() >= kCapacity) {
      return Error(absl::StatusCode::kResourceExhausted, "the device's queue is at its limit of ",
                   kCapacity, " requests; try again");
    }
    tasks.push_back(std::move(task));
  }
  wake_.notify_one();
  return absl::OkStatus();
}

void DeviceQueue::SetIdleTask(IdleTask task) {
  const std::lock_guard lock(mutex_);
  idle_ = std::move(task);
}

void DeviceQueue::RunUrgentTasks() {
  std::deque<Task> tasks;
  {
    const std::lock_guard lock(mutex_);
    tasks.swap(urgent_);
  }
  for (; !tasks.empty(); tasks.pop_front()) tasks.front()();
}

bool DeviceQueue::HasWaitingTasks() const {
  const std::lock_guard lock(mutex_);
  return !urgent_.empty() || !tuning_.empty();
}

bool DeviceQueue::HasWaitingTuning() const {
  const std::lock_guard lock(mutex_);
  return !tuning_.empty();
}

void DeviceQueue::Stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  if (thread_.joinable()) thread_.join();
}

void DeviceQueue::Serve() {
  for (bool idling = false;;) {
    std::unique_lock lock(mutex_);
    const auto has_tasks = [this] { return !urgent_.empty() || !tuning_.empty(); };
    if (!idling) wake_.wait_for(lock, idle_after_, [&] { return stopping_ || has_tasks(); });
    if (!has_tasks()) {
      if (stopping_) return;
      const IdleTask idle = idle_;
      lock.unlock();
      idling = idle && idle();
      continue;
    }
    idling = false;
    Task tuning;
    if (!tuning_.empty()) {
      tuning = std::move(tuning_.front());
      tuning_.pop_front();
    }
    lock.unlock();
    RunUrgentTasks();
    if (tuning) tuning();
  }
}

}  // namespace kjudge
