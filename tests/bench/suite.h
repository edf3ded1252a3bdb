#pragma once

#include <algorithm>
#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "kernels/base/status.h"

namespace kjudge {

struct BenchOptions {
  std::vector<std::string> workloads;
  int threads = 0;
  std::string device;                // Of the gpu suite. Empty for CUDA, where there is that.
  int seconds = 600;                 // Of the crowd suite.
  int64_t measurements = 1'000'000;  // In the store suite's larger store.
};

struct BenchRow {
  std::string name;
  double ours_ns = 0;
  std::string baseline;  // Empty when there is none.
  double baseline_ns = 0;
  std::string kernel;  // Ours, where there is a choice.
  std::vector<std::pair<std::string, double>> figures;
};

using EmitRow = std::function<void(const BenchRow&)>;

absl::Status PickSuite(const BenchOptions& options, const EmitRow& emit);
absl::Status StoreSuite(const BenchOptions& options, const EmitRow& emit);
absl::Status ClusterSuite(const BenchOptions& options, const EmitRow& emit);
absl::Status CrowdSuite(const BenchOptions& options, const EmitRow& emit);
absl::Status RunSuite(const BenchOptions& options, const EmitRow& emit);
absl::Status BandwidthSuite(const BenchOptions& options, const EmitRow& emit);
absl::Status TuningSuite(const BenchOptions& options, const EmitRow& emit);
absl::Status TurnsSuite(const BenchOptions& options, const EmitRow& emit);
absl::Status GpuSuite(const BenchOptions& options, const EmitRow& emit);
absl::Status KernelsSuite(const BenchOptions& options, const EmitRow& emit);

template <typename Work>
double TimeNs(const Work& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count();
}

inline double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace kjudge
