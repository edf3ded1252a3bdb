#include <iostream>
#include <nlohmann/json.hpp>

#include "kernels/core/spelling.h"
#include "tests/bench/tuned_kernel.h"

namespace kjudge {
namespace {

nlohmann::json ViewAsJson(const Operand& view) {
  return {{"dtype", std::string(NameOf(view.dtype))},
          {"shape", std::vector(view.shape.begin(), view.shape.end())},
          {"strides", std::vector(view.strides.begin(), view.strides.end())},
          {"offset", view.offset},
          {"elements", BufferBytes(view) / BytesOf(view.dtype)}};
}

nlohmann::json RowAsJson(const WorkloadRow& row, const std::string& kernel) {
  nlohmann::json object = {{"name", FormatProblem(row.problem)},
                           {"calls", row.calls},
                           {"kernel", kernel},
                           {"op", row.problem.op()},
                           {"output", ViewAsJson(row.problem.output())},
                           {"attributes", nlohmann::json::object()}};
  for (const Operand& input : row.problem.inputs()) object["inputs"].push_back(ViewAsJson(input));
  for (const auto& [name, value] : row.problem.attributes())
    object["attributes"][name] = FormatAttribute(value);
  return object;
}

}  // namespace

// Lets another process take turns with ours. It tunes a row and describes it on a line. For each
// number that it then reads, it makes that many calls twice and prints the second time in
// nanoseconds; 0 moves on to the next row.
absl::Status TurnsSuite(const BenchOptions& options, const EmitRow& /*emit*/) {
  KJ_ASSIGN_OR_RETURN(const std::vector<WorkloadRow> rows, ReadRows(options.workloads));
  Tuner tuner(options.threads);
  for (const WorkloadRow& row : rows) {
    KJ_ASSIGN_OR_RETURN(TunedKernel tuned, tuner.Tune(row.problem));
    KJ_ASSIGN_OR_RETURN(Scratch scratch, Scratch::For(row.problem, 5));
    KJ_ASSIGN_OR_RETURN(const Timed ours, tuned.CheckedCall(scratch));
    std::cout << RowAsJson(row, ours.work.name).dump() << "\n" << std::flush;
    for (int64_t calls = 0; std::cin >> calls && calls > 0;) {
      const auto burst = [&] {
        for (int64_t i = 0; i < calls; ++i) ours.work.call();
      };
      burst();
      std::cout << std::llround(TimeNs(burst)) << "\n" << std::flush;
    }
    if (!std::cin) break;
  }
  return absl::OkStatus();
}

}  // namespace kjudge
