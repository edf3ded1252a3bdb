#pragma once

#include <utility>

#include "server/base/task_loop.h"

namespace kjudge {

// A thread that does slow work on the coordinator's behalf. Work is done in the order given. So for
// the one that waits for the store, each piece sees all that earlier ones stored, and one daemon's
// writes to a job never conflict.
class Clerk : public TaskLoop {
 public:
  Clerk(TaskLoop& home, Timer timer) : TaskLoop(std::move(timer)), home_(home) {}

  // Calls `then` on the home thread with what `work` returned.
  template <typename Work, typename Then>
  void Do(Work work, Then then) {
    Post([&home = home_, work = std::move(work), then = std::move(then)]() mutable {
      home.Post([then = std::move(then), result = work()]() mutable { then(std::move(result)); });
    });
  }

  // These leave quick work to the calling thread, which does it at once.
  template <typename Work, typename Then>
  void DoIf(bool is_slow, Work work, Then then) {
    is_slow ? Do(std::move(work), std::move(then)) : then(work());
  }
  void PostIf(bool is_slow, std::function<void()> work) {
    is_slow ? Post(std::move(work)) : work();
  }

 private:
  TaskLoop& home_;
};

}  // namespace kjudge
