#pragma once

#include <string>

#include "client/client.h"

namespace kjudge {

// The job that is given, or else KJUDGE_JOB, or else one with a name that is made up.
// client/python/kjudge/_launch/job.py makes names alike, and says how ranks settle on one.
struct LaunchJob {
  static LaunchJob Named(const std::string& given);

  std::string name;
  bool is_made_up = false;
};

// Sets this process's variables, for the command to inherit. `settings` is a path, or empty.
void ExportLaunch(const LaunchJob& job, const ClientOptions& connection,
                  const std::string& settings);

// Refuses KJUDGE_TRIALS and KJUDGE_BUDGET if the command's processes would.
absl::Status ExportTuningLimits(bool tunes_ahead);

}  // namespace kjudge
