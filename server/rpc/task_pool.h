#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "kernels/core/status.h"

namespace kjudge {

// Threads for calls that are long or wait for the store, which would hold up Rank on gRPC's own.
class TaskPool {
 public:
  static constexpr size_t kCapacity = 4096;

  explicit TaskPool(int threads) {
    for (int i = 0; i < threads; ++i)
      threads_.emplace_back([this](const std::stop_token& stop) { Serve(stop); });
  }

  absl::Status Submit(std::function<void()> task) {
    {
      const std::lock_guard lock(mutex_);
      if (tasks_.size() >= kCapacity) {
        return Error(absl::StatusCode::kResourceExhausted, "the daemon is at its limit of ",
                     kCapacity, " waiting calls; try again");
      }
      tasks_.push_back(std::move(task));
    }
    wake_.notify_one();
    return absl::OkStatus();
  }

 private:
  void Serve(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (wake_.wait(lock, stop, [this] { return !tasks_.empty(); })) {
      const std::function<void()> task = std::move(tasks_.front());
      tasks_.pop_front();
      lock.unlock();
      task();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<std::function<void()>> tasks_;
  std::vector<std::jthread> threads_;
};

}  // namespace kjudge
