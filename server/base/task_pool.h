#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "kernels/base/status.h"

namespace kjudge {

// Threads for calls that are long or wait for the store, which would hold up Rank on gRPC's own.
// Lanes take turns, so a long queue in one delays the others by a task at a time.
class TaskPool {
 public:
  static constexpr size_t kCapacity = 4096;

  explicit TaskPool(int threads) {
    for (int i = 0; i < threads; ++i)
      threads_.emplace_back([this](const std::stop_token& stop) { Serve(stop); });
  }

  absl::Status Submit(std::function<void()> task, const void* lane = nullptr) {
    {
      const std::lock_guard lock(mutex_);
      if (waiting_ >= kCapacity) {
        return Error(absl::StatusCode::kResourceExhausted, "the daemon is at its limit of ",
                     kCapacity, " waiting calls; try again");
      }
      std::deque<std::function<void()>>& tasks = lanes_[lane];
      if (tasks.empty()) turns_.push_back(lane);
      tasks.push_back(std::move(task));
      ++waiting_;
    }
    wake_.notify_one();
    return absl::OkStatus();
  }

 private:
  void Serve(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (wake_.wait(lock, stop, [this] { return waiting_ > 0; })) {
      std::function<void()> task = TakeNext();
      lock.unlock();
      std::exchange(task, nullptr)();
      lock.lock();
    }
  }

  std::function<void()> TakeNext() {
    const auto lane = lanes_.find(turns_.front());
    turns_.pop_front();
    std::function<void()> task = std::move(lane->second.front());
    lane->second.pop_front();
    --waiting_;
    if (lane->second.empty()) {
      lanes_.erase(lane);
    } else {
      turns_.push_back(lane->first);
    }
    return task;
  }

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::map<const void*, std::deque<std::function<void()>>> lanes_;
  std::deque<const void*> turns_;  // Each lane that has tasks, once.
  size_t waiting_ = 0;
  std::vector<std::jthread> threads_;
};

}  // namespace kjudge
