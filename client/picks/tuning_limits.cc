#include "client/picks/tuning_limits.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "kernels/base/checked_math.h"
#include "kernels/base/host.h"
#include "kernels/base/limits.h"
#include "kernels/base/status.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

constexpr int64_t kTrialsAhead = 1024;

absl::Status SetTrials(int64_t trials, absl::string_view name, absl::string_view given,
                       v1::SearchLimits& limits) {
  if (trials < 1) return Invalid(name, " must be a whole number above 0, got ", given);
  limits.set_trials(trials);
  return absl::OkStatus();
}

absl::Status SetBudget(double seconds, absl::string_view name, absl::string_view given,
                       v1::SearchLimits& limits) {
  if (!std::isfinite(seconds) || seconds <= 0)
    return Invalid(name, " must be a number of seconds above 0, got ", given);
  limits.set_budget_seconds(seconds);
  return absl::OkStatus();
}

std::string Setting(const char* variable) {
  return std::string(absl::StripAsciiWhitespace(Environment(variable)));
}

}  // namespace

absl::StatusOr<v1::SearchLimits> LimitsInEffect(std::optional<int64_t> trials,
                                                std::optional<double> budget_seconds) {
  v1::SearchLimits limits;
  if (trials) {
    KJ_RETURN_IF_ERROR(SetTrials(*trials, "trials", absl::StrCat(*trials), limits));
  } else if (const std::string text = Setting("KJUDGE_TRIALS"); !text.empty()) {
    int64_t count = 0;
    KJ_RETURN_IF_ERROR(SetTrials(absl::SimpleAtoi(text, &count) ? count : 0, "KJUDGE_TRIALS",
                                 Quoted(text), limits));
  }
  if (budget_seconds) {
    KJ_RETURN_IF_ERROR(SetBudget(*budget_seconds, "budget", absl::StrCat(*budget_seconds), limits));
  } else if (const std::string text = Setting("KJUDGE_BUDGET"); !text.empty()) {
    double seconds = 0;
    KJ_RETURN_IF_ERROR(SetBudget(absl::SimpleAtod(text, &seconds) ? seconds : 0, "KJUDGE_BUDGET",
                                 Quoted(text), limits));
  }
  if (TunesAhead() && !limits.has_trials() && !limits.has_budget_seconds())
    limits.set_trials(kTrialsAhead);
  return limits;
}

bool TunesAhead() { return Environment("KJUDGE_TUNE_ONLY") == "1"; }

std::chrono::milliseconds WaitFor(const v1::SearchLimits& limits, std::chrono::milliseconds usual) {
  constexpr double kLongestMs = 1e9;
  const auto usual_ms = static_cast<double>(usual.count());
  const double ms = limits.has_budget_seconds() && usual_ms > 0
                        ? usual_ms + (limits.budget_seconds() * 1e3)
                        : usual_ms * static_cast<double>(limits.trials()) / kDefaultTrials;
  return std::max(usual, std::chrono::milliseconds(SaturatingRound(std::min(ms, kLongestMs))));
}

}  // namespace kjudge
