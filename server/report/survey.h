#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "judge_store/ledger.h"

namespace kjudge {

// Measured problems of one class that differ only in their sizes.
struct WinnerFamily {
  struct Shape {
    std::vector<double> sizes;
    std::string winner;
    double gain = 0;  // The default kernel's time over the winner's; 0 if that has none.
  };

  std::string device_class;
  std::string op;
  std::string title;
  std::string example;
  std::vector<std::string> size_names;
  std::vector<Shape> shapes;
};

struct HostSurvey {
  int64_t timings = 0;
  int64_t contended = 0;
  std::vector<double> spreads;  // Over their medians.
  // Its time over all hosts', where another has timed the same kernel on the same problem.
  std::vector<double> slownesses;
};

struct FailureSurvey {
  int64_t problems = 0;  // 0 for a quarantine or a ban.
  std::string where;
  std::string reason;
};

// What the report shows of the store.
struct Survey {
  std::vector<WinnerFamily> families;                               // Largest first.
  std::map<std::pair<std::string, std::string>, HostSurvey> hosts;  // By class and host.
  // By class, op, kernel and kind.
  std::map<std::tuple<std::string, std::string, std::string, std::string>, FailureSurvey> failures;
};

// Of one class, or with an empty name of all.
Survey SurveyStore(const Ledger& ledger, const std::string& device_class);

}  // namespace kjudge
