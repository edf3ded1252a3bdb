#pragma once

#include <utility>

#include "server/base/task_loop.h"

namespace kjudge {

// The thread that waits for the store on the coordinator's behalf. Work is done in the order given,
// so each piece sees all that earlier ones stored, and one daemon's writes to a job never conflict.
class Clerk : public TaskLoop {
 public:
  Clerk(TaskLoop& home, Timer timer) : TaskLoop(std::move(timer)), home_(home) {}

  // Calls `then` on the home thread with what `work` returned.
  template <typename Work, typename Then>
  void Do(Work work, Then then) {
    Post([&home = home_, work = std::move(work), then = std::move(then)]() mutable {
      home.Post([then = std::move(then), result = work()] { then(result); });
    });
  }

 private:
  TaskLoop& home_;
};

}  // namespace kjudge
