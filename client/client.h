#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "client/query.h"
#include "kernels/core/ranked_list.h"

namespace kjudge {

struct ClientOptions {
  // "unix:PATH" or "HOST:PORT". Empty takes KJUDGE_SERVER, then where a daemon without flags
  // listens.
  std::string server;
  // The deadline of each call but Tune and Run, and how long those wait for a connection.
  std::chrono::milliseconds timeout{10'000};
  // Whether calls wait, within `timeout`, for a daemon that is starting or restarting.
  bool wait_for_daemon = true;
  size_t cache_capacity = 16'384;
};

struct TuneResult {
  RankedList list;
  int timed = 0;  // How many kernels this very request had timed.
};

struct TuneOptions {
  // Shared among the problems. Without one, each takes up to about five seconds.
  std::optional<std::chrono::duration<double>> budget;
  bool force = false;  // Time again what is already measured.
  std::optional<std::chrono::milliseconds> timeout;
  std::stop_token stop;  // Cancels the call from another thread.
  // Both get the problem's index, on the calling thread.
  std::function<void(size_t, const std::string& kernel)> on_progress;
  std::function<void(size_t, const TuneResult&)> on_result;
};

struct RunOptions {
  std::string kernel;  // Run the candidate with this name, and no other.
  std::optional<std::chrono::milliseconds> timeout;
};

// A whole buffer, before its operand's offset.
using InputBuffer = std::span<const std::byte>;
// At least DenseBytes(problem.output()).
using OutputBuffer = std::span<std::byte>;

class Connection;
class Picker;

// A connection to a daemon, which is restored by itself when the daemon returns. Thread-safe, and
// copies share it. It does not survive fork. UNAVAILABLE means that the daemon is away.
class Client {
 public:
  // Does not wait for the daemon; it fails only on a bad address.
  static absl::StatusOr<Client> Connect(const ClientOptions& options = {});

  // The ranked candidates, never empty: NOT_FOUND says what is available instead. A repeated
  // query is answered from a cache that the daemon keeps fresh, with no call and no allocation.
  // While the daemon is away, the last answer is given.
  absl::StatusOr<std::shared_ptr<const RankedList>> Pick(const Query& query) const;

  // A list for each problem, uncached. One without a kernel has `no_kernel` set.
  absl::StatusOr<std::vector<RankedList>> Rank(std::span<const CheckedProblem> problems,
                                               const Constraints& constraints = {},
                                               Detail detail = Detail::kRejections) const;

  // Measures what is missing.
  absl::StatusOr<std::vector<TuneResult>> Tune(std::span<const CheckedProblem> problems,
                                               const Constraints& constraints = {},
                                               const TuneOptions& options = {}) const;

  // Runs the pick on the daemon, and returns the kernel that ran.
  absl::StatusOr<Candidate> Run(const Query& query, std::span<const InputBuffer> inputs,
                                OutputBuffer output, const RunOptions& options = {}) const;

  // `dtypes` are the inputs', then the outputs'.
  absl::StatusOr<bool> Supports(absl::string_view op, const DTypes& dtypes) const;

  // For kjudge's own tools; not part of the API.
  Connection& connection() const { return *connection_; }

 private:
  Client(std::shared_ptr<Connection> connection, std::shared_ptr<Picker> picker)
      : connection_(std::move(connection)), picker_(std::move(picker)) {}

  std::shared_ptr<Connection> connection_;
  std::shared_ptr<Picker> picker_;
};

}  // namespace kjudge
