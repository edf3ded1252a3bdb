#pragma once

#include <memory>
#include <string>

#include "client/client.h"
#include "kernels/core/graph_plan.h"
#include "kernels/core/ranked_list.h"
#include "kjudge/v1/dispatch.pb.h"
#include "kjudge/v1/usage.pb.h"

namespace kjudge {

struct RunReport {
  std::string problem;
  Candidate kernel;
  bool local = false;
  std::string output_path;
  std::string output;  // "f32:512x3072".
};

// Writes results to standard output, for people or for programs.
class Printer {
 public:
  virtual ~Printer() = default;

  virtual void Status(const std::string& address, const v1::GetStatusResponse& status) = 0;
  virtual void Devices(const v1::ListDevicesResponse& devices) = 0;
  virtual absl::Status Kernels(const v1::ListKernelsResponse& kernels) = 0;
  // `tuned` is null but for tune.
  virtual void List(const RankedList& list, Detail detail, const TuneResult* tuned) = 0;
  virtual void Planned(const GraphPlan& plan) = 0;
  virtual void Ran(const RunReport& report) = 0;
  virtual void Supported(const std::string& op, const DTypes& dtypes, bool supported) = 0;
  virtual void Jobs(const v1::ListJobsResponse& jobs) = 0;
  virtual absl::Status JobPicks(const v1::Job& job) = 0;
  virtual void Imported(const std::string& path, const v1::ImportResponse& counts) = 0;
  // People get only the first few, unless they ask for `all`.
  virtual absl::Status Misses(const v1::ListMissesResponse& misses, bool all) = 0;
  // JSON that is meant for a file.
  virtual void Document(const std::string& json) = 0;
  // A file for the user to pass on, who it is for, and how they use it.
  virtual void Made(const std::string& path, const std::string& holder, const std::string& use) = 0;
  // What a command counted: by name for programs, and as a sentence for people.
  virtual void Counts(const std::vector<std::pair<std::string, int64_t>>& counts,
                      const std::string& sentence) = 0;
  // An operator's command took effect: "pinned", its subject, and the kernel if there is one.
  virtual void Done(const std::string& action, const std::string& subject,
                    const std::string& kernel) = 0;
};

std::unique_ptr<Printer> MakeTextPrinter();
// One object a line.
std::unique_ptr<Printer> MakeJsonPrinter();

}  // namespace kjudge
