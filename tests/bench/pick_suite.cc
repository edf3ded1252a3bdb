#include <array>
#include <cmath>
#include <future>
#include <random>
#include <set>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "kernels/core/spelling.h"
#include "tests/bench/rank_calls.h"
#include "tests/support/allocation_count.h"
#include "tests/support/daemon_process.h"

namespace kjudge {
namespace {

absl::StatusOr<BenchRow> RankAgainstEcho(Connection& connection, const std::string& name) {
  constexpr int kCalls = 20'000;
  std::mt19937_64 random(2);
  std::vector<double> rank_ns;
  std::vector<double> echo_ns;
  size_t reply_bytes = 3;
  for (int i = 0; i < kCalls; ++i) {
    const v1::RankRequest rank = RankRequestFor(RandomStoredProblem(random));
    const v1::EchoRequest echo = EchoLike(rank, reply_bytes);
    // The second call of a pair finds the daemon more awake, so each goes first half the time.
    const auto time_echo = [&] {
      return TimeCall(connection, &Connection::Stub::Echo, echo, echo_ns).status();
    };
    if (i % 2 == 1) KJ_RETURN_IF_ERROR(time_echo());
    KJ_ASSIGN_OR_RETURN(reply_bytes, TimeCall(connection, &Connection::Stub::Rank, rank, rank_ns));
    if (i % 2 == 0) KJ_RETURN_IF_ERROR(time_echo());
  }
  return BenchRow{.name = name,
                  .ours_ns = Median(rank_ns),
                  .baseline = "echo",
                  .baseline_ns = Median(echo_ns),
                  .figures = {{"reply_bytes", static_cast<double>(reply_bytes)}}};
}

v1::ReportRequest RandomReport(std::span<const CheckedProblem> problems, std::mt19937_64& random) {
  static const std::shared_ptr<const Catalogue> kCatalogue = SyntheticCatalogue();
  v1::ReportRequest report;
  report.set_device_class(kCatalogue->class_name());
  report.set_host("node-0123.cluster.example");
  for (const CheckedProblem& problem : problems) {
    v1::ReportRequest::TuningRun* run = report.add_runs();
    ToProto(problem, run->mutable_problem());
    for (const KernelInfo& kernel : kCatalogue->kernels()) {
      const int64_t median = std::uniform_int_distribution<int64_t>(100'000, 900'000)(random);
      ToProto(Finding{kernel.id, {.median_ns = median, .samples = 9}}, run->add_findings());
    }
  }
  return report;
}

// Retimes random problems at 5,000 measurements a second, and returns the rate that it reached.
absl::StatusOr<double> WriteUntil(const Client& client, const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kPeriod{10};
  constexpr int kProblemsEach = 50 / kSyntheticKernels;
  std::mt19937_64 random(3);
  const auto start = std::chrono::steady_clock::now();
  int64_t reports = 0;
  for (; !stop.stop_requested(); std::this_thread::sleep_until(start + ++reports * kPeriod)) {
    std::vector<CheckedProblem> problems;
    problems.reserve(kProblemsEach);
    for (int i = 0; i < kProblemsEach; ++i) problems.push_back(RandomStoredProblem(random));
    const v1::ReportRequest report = RandomReport(problems, random);
    KJ_RETURN_IF_ERROR(client.connection().Call(&Connection::Stub::Report, report).status());
  }
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  return static_cast<double>(reports * kProblemsEach * kSyntheticKernels) / elapsed.count();
}

absl::StatusOr<BenchRow> RankWhileWriting(const DaemonProcess& daemon, Connection& connection) {
  const std::stop_source stop;
  auto writer = std::async(std::launch::async, WriteUntil, daemon.Connect(), stop.get_token());
  absl::StatusOr<BenchRow> row = RankAgainstEcho(connection, "rpc_writing");
  stop.request_stop();
  KJ_ASSIGN_OR_RETURN(const double rate, writer.get());
  if (row.ok()) row->figures.emplace_back("writes_per_second", rate);
  return row;
}

absl::StatusOr<BenchRow> CachedAgainstHashMap(const Client& client) {
  constexpr int kQueries = 1000;
  constexpr int kPasses = 20;
  std::vector<Query> queries;
  std::vector<std::string> keys;
  absl::flat_hash_map<std::string, int64_t> map;
  for (int64_t i = 0; i < kQueries; ++i) {
    KJ_ASSIGN_OR_RETURN(Query query, Query::From(SyntheticProblem(i * 97), OnSyntheticClass()));
    KJ_RETURN_IF_ERROR(client.Pick(query).status());
    queries.push_back(std::move(query));
    keys.emplace_back(absl::StrCat(i * 97)).resize(64, '.');
    map[keys.back()] = i;
  }
  std::vector<double> pick_ns;
  std::vector<double> map_ns;
  int64_t allocations = 0;
  volatile int64_t sink = 0;
  // Earlier rounds let the watch connect, and warm the caches.
  for (int round = -20; round < 301; ++round) {
    const int64_t before = AllocationCount();
    const double picks = TimeNs([&] {
      for (int pass = 0; pass < kPasses; ++pass) {
        for (const Query& query : queries)
          sink = client.Pick(query).value()->candidates[0].total_ns;
      }
    });
    const int64_t allocated = AllocationCount() - before;
    const double lookups = TimeNs([&] {
      for (int pass = 0; pass < kPasses; ++pass) {
        for (const std::string& key : keys) sink = map.find(key)->second;
      }
    });
    if (round < 0) continue;
    allocations += allocated;
    pick_ns.push_back(picks / (kQueries * kPasses));
    map_ns.push_back(lookups / (kQueries * kPasses));
  }
  return BenchRow{.name = "cached",
                  .ours_ns = Median(pick_ns),
                  .baseline = "flat_hash_map",
                  .baseline_ns = Median(map_ns),
                  .figures = {{"allocations", static_cast<double>(allocations)}}};
}

// Sizes from 1 to 8,192, spread evenly over their logarithms.
CheckedProblem ScatteredProblem(std::mt19937_64& random) {
  const auto size = [&random] {
    return std::llround(std::exp2(std::uniform_real_distribution<>(0, 13)(random)));
  };
  const int64_t m = size();
  const int64_t n = size();
  const int64_t k = size();
  return CheckedProblem::From(
             {"matmul",
              {Operand::Contiguous(DType::kF32, {m, k}), Operand::Contiguous(DType::kF32, {k, n})}})
      .value();
}

// With 100,000 measurements of one op.
absl::StatusOr<BenchRow> PredictedAgainstMeasured() {
  constexpr size_t kMeasured = 100'000 / kSyntheticKernels;
  constexpr size_t kCalls = 20'000;
  DaemonProcess daemon;
  KJ_RETURN_IF_ERROR(FillSyntheticStore(daemon.store_path(), 0));
  KJ_RETURN_IF_ERROR(daemon.Start());
  const Client client = daemon.Connect();
  Connection& connection = client.connection();
  std::mt19937_64 random(5);
  std::set<std::string> seen;
  std::vector<CheckedProblem> problems;
  while (problems.size() < kMeasured + kCalls) {
    CheckedProblem problem = ScatteredProblem(random);
    if (seen.insert(ProblemKey(problem)).second) problems.push_back(std::move(problem));
  }
  const v1::ReportRequest report = RandomReport(std::span(problems).first(kMeasured), random);
  KJ_RETURN_IF_ERROR(connection.Call(&Connection::Stub::Report, report).status());
  KJ_ASSIGN_OR_RETURN(const std::vector<RankedList> lists,
                      client.Rank(std::span(problems).last(kCalls), OnSyntheticClass()));
  const auto predicted = std::ranges::count_if(lists, [](const RankedList& list) {
    return list.candidates.at(0).evidence == Evidence::kPredicted;
  });
  std::array<std::vector<double>, 2> times;
  for (size_t i = 0; i < 2 * kCalls; ++i) {
    const size_t is_new = (i + (i / 2)) % 2;  // Each goes first half the time.
    const CheckedProblem& problem = problems[is_new == 1 ? kMeasured + (i / 2) : i / 2 % kMeasured];
    KJ_RETURN_IF_ERROR(
        TimeCall(connection, &Connection::Stub::Rank, RankRequestFor(problem), times.at(is_new))
            .status());
  }
  return BenchRow{.name = "predicted",
                  .ours_ns = Median(times[1]),
                  .baseline = "measured",
                  .baseline_ns = Median(times[0]),
                  .figures = {{"share_predicted", static_cast<double>(predicted) / kCalls}}};
}

}  // namespace

absl::Status PickSuite(const BenchOptions& /*options*/, const EmitRow& emit) {
  DaemonProcess daemon;
  KJ_RETURN_IF_ERROR(FillSyntheticStore(daemon.store_path(), kProblems));
  KJ_RETURN_IF_ERROR(daemon.Start());
  const Client client = daemon.Connect();
  KJ_ASSIGN_OR_RETURN(BenchRow row, RankAgainstEcho(client.connection(), "rpc"));
  emit(row);
  KJ_ASSIGN_OR_RETURN(row, RankWhileWriting(daemon, client.connection()));
  emit(row);
  KJ_ASSIGN_OR_RETURN(row, CachedAgainstHashMap(client));
  emit(row);
  KJ_ASSIGN_OR_RETURN(row, PredictedAgainstMeasured());
  emit(row);
  return absl::OkStatus();
}

}  // namespace kjudge
