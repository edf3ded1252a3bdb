#include <CLI/CLI.hpp>
#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>

#include "absl/strings/str_format.h"
#include "kernels/base/checked_math.h"
#include "kernels/base/text.h"
#include "tests/bench/suite.h"

namespace kjudge {
namespace {

void PrintJson(const BenchRow& row) {
  using Json = nlohmann::ordered_json;
  Json object = {{"name", row.name},
                 {"ours_ns", row.ours_ns},
                 {"baseline", nullptr},
                 {"baseline_ns", nullptr}};
  if (!row.baseline.empty())
    object.update({{"baseline", row.baseline}, {"baseline_ns", row.baseline_ns}});
  if (!row.kernel.empty()) object["kernel"] = row.kernel;
  for (const auto& [name, value] : row.figures) object[name] = value;
  std::cout << object.dump() << "\n" << std::flush;
}

void PrintText(const BenchRow& row) {
  const auto time = [](double nanoseconds) {
    return FormatNanoseconds(SaturatingRound(nanoseconds));
  };
  std::cout << absl::StrFormat("%-*s %8s  %-*s", row.kernel.empty() ? 14 : 44, row.name,
                               time(row.ours_ns), row.kernel.empty() ? 0 : 19, row.kernel);
  if (!row.baseline.empty()) {
    std::cout << absl::StrFormat("%8s  %-20s time x%.2f", time(row.baseline_ns), row.baseline,
                                 row.ours_ns / row.baseline_ns);
  }
  for (const auto& [name, value] : row.figures)
    std::cout << absl::StrFormat("  %s=%.4g", name, value);
  std::cout << "\n" << std::flush;
}

// Of the rows that have a baseline and are `wanted`.
void PrintSummary(const std::vector<BenchRow>& rows, bool (*wanted)(const BenchRow&),
                  absl::string_view what, absl::string_view target = "") {
  std::vector<double> speeds;
  double log_sum = 0;
  for (const BenchRow& row : rows) {
    if (!wanted(row) || row.baseline.empty()) continue;
    log_sum += std::log(speeds.emplace_back(row.baseline_ns / row.ours_ns));
  }
  if (speeds.empty()) return;
  std::cout << absl::StrFormat("\n%d %s: geometric mean %.3f, lowest %.3f%s\n", speeds.size(), what,
                               std::exp(log_sum / static_cast<double>(speeds.size())),
                               std::ranges::min(speeds), target);
}

void PrintSummaries(const std::string& suite, const std::vector<BenchRow>& rows) {
  const auto multiplies = [](const BenchRow& row) { return row.name.starts_with("matmul"); };
  if (suite == "kernels")
    PrintSummary(rows, multiplies, "matmul rows, speed over the fastest library");
  if (suite != "gpu") return;
  PrintSummary(rows, multiplies, "matmul rows, speed over the untuned kernel",
               " (targets against cuBLAS: 1.10 and 0.97)");
  PrintSummary(
      rows, [](const BenchRow& row) { return row.figures.at(0).first == "share"; },
      "rows that move memory, share of a copy's bandwidth", " (target on CUDA: 0.85 each)");
}

int BenchMain(int argc, char** argv) {
  const std::map<std::string, decltype(&PickSuite)> suites = {
      {"pick", PickSuite},           {"store", StoreSuite},
      {"kernels", KernelsSuite},     {"run", RunSuite},
      {"bandwidth", BandwidthSuite}, {"tuning", TuningSuite},
      {"turns", TurnsSuite},         {"gpu", GpuSuite},
      {"cluster", ClusterSuite},     {"crowd", CrowdSuite}};
  std::string suite;
  BenchOptions options;
  bool json = false;
  CLI::App app("Times kjudge against baselines, interleaved, with a daemon of its own.",
               "kjudge-bench");
  app.footer("Example:\n  kjudge-bench kernels -f deploy/workloads/gpt2-train.txt --threads 1");
  app.add_option("SUITE", suite)->required()->check(CLI::IsMember(suites));
  app.add_option("-f,--file", options.workloads,
                 "A workload for the suites that time kernels; repeatable")
      ->allow_extra_args(false);
  app.add_option("--threads", options.threads, "The thread budget of ours and the baselines")
      ->check(CLI::PositiveNumber);
  app.add_option("--device", options.device,
                 "For the gpu suite. Without it: cuda, or the suite is skipped");
  app.add_option("--measurements", options.measurements,
                 "The size of the store suite's larger store (default 1000000)")
      ->check(CLI::Range(100, 5'000'000));
  app.add_option("--seconds", options.seconds, "How long the crowd suite runs (default 600)")
      ->check(CLI::PositiveNumber);
  app.add_flag("--json", json, "Print one JSON object a row");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
  if (options.workloads.empty() && suite == "bandwidth") {
    options.workloads = {KJUDGE_WORKLOADS "/bandwidth.txt"};
  } else if (options.workloads.empty() && suite == "gpu") {
    options.workloads = {KJUDGE_WORKLOADS "/gpu-products.txt",
                         KJUDGE_WORKLOADS "/gpu-bandwidth.txt"};
  } else if (options.workloads.empty()) {
    options.workloads = {KJUDGE_WORKLOADS "/gpt2-train.txt", KJUDGE_WORKLOADS "/llama-decode.txt",
                         KJUDGE_WORKLOADS "/deepbench-device.txt"};
  }
  std::vector<BenchRow> rows;
  const absl::Status status = suites.at(suite)(options, [&](const BenchRow& row) {
    (json ? PrintJson : PrintText)(rows.emplace_back(row));
  });
  if (!json) PrintSummaries(suite, rows);
  if (status.ok()) return 0;
  std::cerr << "kjudge-bench: " << status.message() << "\n";
  return absl::IsInvalidArgument(status) ? 2 : 1;
}

}  // namespace
}  // namespace kjudge

int main(int argc, char** argv) try {
  return kjudge::BenchMain(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "kjudge-bench: " << error.what() << "\n";
  return 1;
}
