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

#include "client/device_buffer.h"
#include "client/query.h"
#include "client/shared_buffer.h"
#include "kernels/core/graph_plan.h"
#include "kernels/core/ranked_list.h"

namespace kjudge {

// What a client does about a new problem while the daemon is away.
enum class OnUnreachable : uint8_t {
  kFallback,  // An Op takes its default variant, and warns. The default outside a job.
  kStrict,    // Fails at the deadline.
  kAgree,     // Waits up to `tuning_timeout`, and then fails. The default in a job.
};

struct ClientOptions {
  // "unix:PATH" or "HOST:PORT", or several with commas between them, to fail over in that order.
  // Empty takes KJUDGE_SERVER, then where a daemon without flags listens.
  std::string server;
  // The deadline of each call but Tune and Run, and how long those wait for a connection. In a
  // list, each daemon gets this long.
  std::chrono::milliseconds timeout{10'000};
  // Whether calls wait, within `timeout`, for a daemon that is absent. One that says that it is
  // starting is always waited for, up to five minutes.
  bool wait_for_daemon = true;
  size_t cache_capacity = 16'384;
  // Unless they are set, these three come from KJUDGE_JOB, KJUDGE_LOCK and KJUDGE_ON_UNREACHABLE.
  // Every client of a job gets the same picks. Empty is no job.
  std::optional<std::string> job;
  // Takes picks from this file, which `kjudge job export` wrote, and not from the daemon.
  std::optional<std::string> lock_file;
  std::optional<OnUnreachable> on_unreachable;
  // How long a job's pick or an Op waits for tuning before it takes the best that is known, and
  // with kAgree for a daemon that is away.
  std::chrono::milliseconds tuning_timeout = std::chrono::minutes(5);
  // Files for a HOST:PORT, read once. Any of them turns TLS on. Empty takes KJUDGE_TLS_CA, then the
  // system's authorities.
  std::string tls_ca;
  // If all three are empty: KJUDGE_TLS_CERT, KJUDGE_TLS_KEY, and KJUDGE_TOKEN_FILE or KJUDGE_TOKEN.
  std::string tls_cert;
  std::string tls_key;
  std::string token_file;
};

struct TuneResult {
  RankedList list;
  int timed = 0;  // How many kernels this very request had timed.
  // Why its timings are only in the daemon's memory so far; empty once they are stored.
  std::string not_stored;
};

struct DaemonStatus {
  std::string server;  // The address that answered.
  int64_t measurements = 0;
  std::string store;           // A file, or a database's address without its password.
  int64_t store_revision = 0;  // The last of the store's records that this daemon has read.
  int64_t unstored = 0;        // Records that it holds in memory until the store can take them.
  std::string store_error;     // Empty while the store can be read and written.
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
  std::optional<ImplId> impl_id;  // In place of `kernel`: the candidate with this identity.
};

// A whole buffer, before its operand's offset.
using InputBuffer = std::span<const std::byte>;
// At least DenseBytes(problem.output()).
using OutputBuffer = std::span<std::byte>;

class Connection;
class Picker;

// Whether an UNAVAILABLE is a daemon's own answer about its database.
bool IsStoreAway(const absl::Status& status);

// A connection to a daemon, which is restored by itself when the daemon returns. Thread-safe, and
// copies share it. It does not survive fork. UNAVAILABLE means that the daemon is away, or,
// if IsStoreAway, its store. UNAUTHENTICATED and PERMISSION_DENIED name what is wrong with
// the client's TLS, credentials or role.
class Client {
 public:
  // Does not wait for the daemon; it fails only on bad options, or a bad file among them.
  static absl::StatusOr<Client> Connect(const ClientOptions& options = {});

  // The ranked candidates, never empty: NOT_FOUND says what is available instead. A repeated
  // query is answered from a cache that the daemon keeps fresh, with no call and no allocation.
  // While the daemon is away, the last answer is given. In a job, a new query waits for tuning,
  // and the job's pick is first.
  absl::StatusOr<std::shared_ptr<const RankedList>> Pick(const Query& query) const;

  // A list for each problem, uncached. One without a kernel has `no_kernel` set. It puts a job's
  // pick first if there is one, and stores none.
  absl::StatusOr<std::vector<RankedList>> Rank(std::span<const CheckedProblem> problems,
                                               const Constraints& constraints = {},
                                               Detail detail = Detail::kRejections) const;

  // Fuses the casts in the text of a graph file, and ranks each node that remains as Rank does.
  absl::StatusOr<GraphPlan> Plan(absl::string_view graph, Fusion fusion = Fusion::kExact,
                                 const Constraints& constraints = {}) const;

  // Measures what is missing.
  absl::StatusOr<std::vector<TuneResult>> Tune(std::span<const CheckedProblem> problems,
                                               const Constraints& constraints = {},
                                               const TuneOptions& options = {}) const;

  // Runs the pick on the daemon, and returns the kernel that ran.
  absl::StatusOr<Candidate> Run(const Query& query, std::span<const InputBuffer> inputs,
                                OutputBuffer output, const RunOptions& options = {}) const;

  // The same on buffers of the daemon's devices. With no placements, it runs where the output is.
  // Inputs on other devices are moved for the run.
  absl::StatusOr<Candidate> Run(const Query& query, std::span<const DeviceBuffer* const> inputs,
                                DeviceBuffer& output, const RunOptions& options = {}) const;

  absl::StatusOr<SharedBuffer> Allocate(int64_t bytes) const;
  // `device` is "cuda:0", or a backend for its first device.
  absl::StatusOr<DeviceBuffer> Allocate(const std::string& device, int64_t bytes) const;

  // A job's picks move only with its epoch, so every rank must set it at the same step.
  void SetEpoch(uint64_t epoch) const;

  // An operator's rules, as in `kjudge pin` and `kjudge ban`. `kjudge rules` shows the reason.
  absl::Status Pin(const CheckedProblem& problem, const std::string& kernel,
                   const std::string& reason = "") const;
  absl::Status Unpin(const CheckedProblem& problem) const;
  absl::Status Ban(const std::string& op, const std::string& kernel,
                   const std::string& reason = "") const;
  absl::Status Unban(const std::string& op, const std::string& kernel) const;

  absl::StatusOr<std::vector<std::string>> Jobs() const;
  // The text of a lock file.
  absl::StatusOr<std::string> ExportJob(const std::string& job) const;
  absl::Status DeleteJob(const std::string& job) const;

  absl::StatusOr<DaemonStatus> Status() const;

  // `dtypes` are the inputs', then the outputs'.
  absl::StatusOr<bool> Supports(absl::string_view op, const DTypes& dtypes) const;

  // For kjudge's own tools; not part of the API.
  Connection& connection() const { return *connection_; }
  Picker& picker() const { return *picker_; }

 private:
  Client(std::shared_ptr<Connection> connection, std::shared_ptr<Picker> picker);

  std::shared_ptr<Connection> connection_;
  std::shared_ptr<Picker> picker_;
  std::shared_ptr<BufferChannel> buffers_;
};

}  // namespace kjudge
