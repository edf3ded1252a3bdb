#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "server/running/client_buffers.h"
#include "server/running/runner.h"

namespace kjudge {

// One client's side of buffers.proto, whatever carries it. Destroying it frees the client's buffers
// and abandons its run.
class BufferSession {
 public:
  struct Parts {
    const Runner& runner;
    const Devices& devices;
    MemoryBudget& memory;
  };
  using Answer = std::function<void(v1::BufferReply)>;

  // `most_data_bytes` is what the carrier can take in one reply.
  BufferSession(const Parts& parts, int64_t most_data_bytes,
                std::function<bool()> has_hung_up = nullptr);
  ~BufferSession();

  // Answers once, perhaps later and on another thread. One request at a time.
  void Handle(const v1::BufferRequest& request, std::vector<FileDescriptor> attached,
              const Answer& answer);

  static v1::BufferReply ReplyWith(const absl::Status& status);

 private:
  // These answer unless they return an error.
  absl::Status Begin(const v1::BufferRequest& request, std::vector<FileDescriptor>& attached,
                     const Answer& answer);
  absl::Status Allocate(const v1::BufferRequest::Allocate& request, const Answer& answer);
  absl::Status Transfer(const v1::BufferRequest::Transfer& request, bool to_device,
                        const Answer& answer);
  absl::Status Run(const v1::BufferRequest::Run& request, const Answer& answer);

  Parts parts_;
  int64_t most_data_bytes_;
  std::function<bool()> has_hung_up_;
  std::shared_ptr<ClientBuffers> buffers_;  // An allocation under way shares them.
  std::weak_ptr<RunTask> task_;
};

}  // namespace kjudge
