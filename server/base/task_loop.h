#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

namespace kjudge {

// One thread that runs tasks in order, and a timer between them. It finishes the tasks that are
// waiting before it is destroyed.
class TaskLoop {
 public:
  using Clock = std::chrono::steady_clock;
  // Called after each batch of tasks, and by the time that it last returned.
  using Timer = std::function<Clock::time_point()>;

  explicit TaskLoop(Timer timer)
      : timer_(std::move(timer)), thread_([this](const std::stop_token& stop) { Serve(stop); }) {}

  void Post(std::function<void()> task) {
    {
      const std::lock_guard lock(mutex_);
      tasks_.push_back(std::move(task));
    }
    wake_.notify_one();
  }

  // Returns when the waiting tasks are done. Later ones are never run.
  void Finish() { thread_ = {}; }

  size_t backlog() const {
    const std::lock_guard lock(mutex_);
    return tasks_.size();
  }

 private:
  void Serve(const std::stop_token& stop) {
    for (;;) {
      const Clock::time_point due = timer_();
      std::unique_lock lock(mutex_);
      wake_.wait_until(lock, stop, due, [this] { return !tasks_.empty(); });
      if (tasks_.empty() && stop.stop_requested()) return;
      std::deque<std::function<void()>> batch = std::exchange(tasks_, {});
      lock.unlock();
      for (; !batch.empty(); batch.pop_front()) batch.front()();
    }
  }

  Timer timer_;
  mutable std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<std::function<void()>> tasks_;
  std::jthread thread_;
};

}  // namespace kjudge
