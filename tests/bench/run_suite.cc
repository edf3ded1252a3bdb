#include <thread>

#include "client/local/local_executor.h"
#include "client/transport/connection.h"
#include "kernels/base/status.h"
#include "kernels/core/spelling.h"
#include "tests/bench/suite.h"
#include "tests/support/daemon_process.h"

namespace kjudge {
namespace {

constexpr std::array kRunProblems = {
    "add f32:16 f32:16",
    "add f32:65536 f32:65536",
    "add f32:1048576 f32:1048576",
    "add f32:16777216 f32:16777216",
    "softmax f32:512x512",
    "matmul f32:16x16 f32:16x16",
    "matmul f32:128x256 f32:256x256",
    "matmul f32:1x2048 f32:2048x2048:T",
    "matmul f32:512x768 f32:768x3072",
};

// Times calls that follow each other, as in a training loop, after one that is not timed.
absl::Status TimeBurst(const std::function<absl::Status()>& call, std::vector<double>& times) {
  constexpr int kCalls = 5;
  // OpenMP's threads spin for a while after a kernel, and would slow whoever runs next.
  std::this_thread::sleep_for(std::chrono::milliseconds(30));
  absl::Status status = call();
  for (int i = 0; i < kCalls && status.ok(); ++i) times.push_back(TimeNs([&] { status = call(); }));
  return status;
}

absl::StatusOr<BenchRow> RunAgainstLocal(const Client& client, const LocalExecutor& executor,
                                         const Query& query) {
  constexpr int kRounds = 40;
  const CheckedProblem& problem = query.problem();
  std::vector<SharedBuffer> buffers;
  std::vector<InputBuffer> inputs;
  for (const Operand& input : problem.inputs()) {
    KJ_ASSIGN_OR_RETURN(SharedBuffer buffer, client.Allocate(BufferBytes(input)));
    std::fill_n(reinterpret_cast<float*>(buffer.bytes().data()),
                buffer.bytes().size() / sizeof(float), 0.5F);
    inputs.emplace_back(buffers.emplace_back(std::move(buffer)).bytes());
  }
  KJ_ASSIGN_OR_RETURN(const SharedBuffer output, client.Allocate(DenseBytes(problem.output())));
  KJ_RETURN_IF_ERROR(client.Tune({&problem, 1}, query.constraints()).status());
  KJ_ASSIGN_OR_RETURN(const Candidate ran, client.Run(query, inputs, output.bytes()));
  KJ_ASSIGN_OR_RETURN(LocalKernel kernel, executor.Prepare(query, ran.name));

  std::vector<double> remote_ns;
  std::vector<double> local_ns;
  std::vector<double> echo_ns;
  for (int round = 0; round < kRounds; ++round) {
    KJ_RETURN_IF_ERROR(
        TimeBurst([&] { return client.Run(query, inputs, output.bytes()).status(); }, remote_ns));
    KJ_RETURN_IF_ERROR(TimeBurst([&] { return kernel.Run(inputs, output.bytes()); }, local_ns));
    KJ_RETURN_IF_ERROR(TimeBurst(
        [&] {
          return client.connection().Call(&Connection::Stub::Echo, v1::EchoRequest()).status();
        },
        echo_ns));
  }
  return BenchRow{.name = FormatProblem(problem),
                  .ours_ns = Median(remote_ns),
                  .baseline = "local+5%+2 echoes",
                  .baseline_ns = (1.05 * Median(local_ns)) + (2 * Median(echo_ns)),
                  .kernel = ran.name,
                  .figures = {{"local_ns", Median(local_ns)}, {"echo_ns", Median(echo_ns)}}};
}

}  // namespace

absl::Status RunSuite(const BenchOptions& options, const EmitRow& emit) {
  DaemonProcess daemon;
  KJ_RETURN_IF_ERROR(daemon.Start());
  const Client client = daemon.Connect();
  KJ_ASSIGN_OR_RETURN(const LocalExecutor executor, LocalExecutor::Create(client));
  for (const char* line : kRunProblems) {
    KJ_ASSIGN_OR_RETURN(const Query query,
                        Query::Parse(line, {.requirements = {.threads = options.threads}}));
    KJ_ASSIGN_OR_RETURN(const BenchRow row, RunAgainstLocal(client, executor, query));
    emit(row);
  }
  return absl::OkStatus();
}

}  // namespace kjudge
