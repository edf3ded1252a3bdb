#include "server/report/survey.h"

#include <algorithm>

#include "kernels/core/spelling.h"
#include "kernels/ranking/prediction/shape_point.h"
#include "kernels/ranking/price.h"
#include "server/records/stored_classes.h"
#include "server/records/stored_timings.h"

namespace kjudge {
namespace {

using SurveyedKernel = StoredTimings::Kernel;

std::string SizeName(const ProblemSize& size) {
  const std::string base =
      size.operand < 0 ? std::string(size.name) : absl::StrCat("input ", size.operand + 1);
  return size.axis < 0 ? base : absl::StrCat(base, "[", size.axis, "]");
}

class Surveyor {
 public:
  Surveyor(const Ledger& ledger, const std::string& device_class) {
    const Ledger::View view = ledger.Read();
    standings_.bans = view.index.standings().bans;
    for (const auto& [name, best] : StoredClasses(view.index)) {
      if (!device_class.empty() && name != device_class) continue;
      catalogues_[name] = CataloguesOfClass(name, view.index);
      for (const SharedCatalogue& catalogue : catalogues_[name])
        NoteRuledOut(*catalogue, view.index.standings());
    }
  }

  void Add(const StoredTimings& stored) {
    const absl::StatusOr<CheckedProblem> problem = ParseProblem(stored.problem);
    if (!problem.ok()) return;
    const SurveyedKernel* winner = nullptr;
    for (const SurveyedKernel& kernel : stored.kernels) {
      NoteHosts(stored.device_class, *kernel.timing);
      if (kernel.failure != nullptr) {
        FailureSurvey& failure =
            survey_.failures[{stored.device_class, problem->op(), kernel.name, "failed"}];
        failure = {failure.problems + 1,
                   absl::StrCat(stored.problem, ", on ", kernel.failure->host),
                   kernel.failure->reason};
      }
      if (!kernel.ruled_out && !standings_.IsBanned(problem->op(), kernel.name) &&
          (winner == nullptr || kernel.total_ns() < winner->total_ns())) {
        winner = &kernel;
      }
    }
    if (winner != nullptr) AddShape(stored, *problem, *winner);
  }

  Survey Finish() && {
    for (auto& [key, family] : families_) survey_.families.push_back(std::move(family));
    std::ranges::stable_sort(survey_.families, std::greater<>(),
                             [](const WinnerFamily& family) { return family.shapes.size(); });
    return std::move(survey_);
  }

 private:
  void NoteRuledOut(const Catalogue& catalogue, const Standings& standings) {
    for (const KernelInfo& kernel : catalogue.kernels()) {
      const auto note = [&](const char* kind) -> FailureSurvey& {
        return survey_.failures[{catalogue.class_name(), kernel.id.op, kernel.name, kind}];
      };
      if (standings.IsBanned(kernel.id.op, kernel.name)) note("banned").reason = "by an operator";
      const KernelStanding* standing = standings.Of(kernel.id);
      if (standing == nullptr || standing->quarantines.empty()) continue;
      const auto& [host, reason] = *standing->quarantines.begin();
      const size_t others = standing->quarantines.size() - 1;
      note("quarantined") = {0, others == 0 ? host : absl::StrCat(host, " and ", others, " more"),
                             reason};
    }
  }

  void NoteHosts(const std::string& device_class, const CombinedTiming& timing) {
    const auto is_used = [&](const Observation& seen) { return timing.Uses(seen.value); };
    const bool shared = std::ranges::count_if(timing.observations, is_used) > 1;
    for (const Observation& observation : timing.observations) {
      const Measurement& value = observation.value;
      if (value.failure != Failure::kNone || value.median_ns <= 0) continue;
      HostSurvey& host = survey_.hosts[{device_class, value.host}];
      const auto median_ns = static_cast<double>(value.median_ns);
      ++host.timings;
      if (value.contended) ++host.contended;
      if (value.samples > 1)
        host.spreads.push_back(static_cast<double>(value.spread_ns) / median_ns);
      if (shared && is_used(observation))
        host.slownesses.push_back(median_ns / static_cast<double>(timing.kernel_ns));
    }
  }

  // The kernel that would be picked with no measurements at all. Null if it has no time.
  const SurveyedKernel* DefaultOf(const StoredTimings& stored, const CheckedProblem& problem,
                                  const SurveyedKernel& winner) {
    for (const SharedCatalogue& catalogue : catalogues_[stored.device_class]) {
      if (!catalogue->Resolve(*winner.timing->kernel, winner.name)) continue;
      const SurveyedKernel* first = nullptr;
      int64_t least_ns = kUnbounded;
      for (const KernelInfo& info : catalogue->KernelsFor(problem.op(), problem.dtypes())) {
        const auto kernel = std::ranges::find_if(stored.kernels, [&](const SurveyedKernel& other) {
          return !other.ruled_out && *other.timing->kernel == info.id;
        });
        const SurveyedKernel* timed = kernel == stored.kernels.end() ? nullptr : &*kernel;
        if (!catalogue->rates().calibrated()) return timed;
        const int64_t estimate = SaturatingAdd(
            EstimateKernelNs(info, problem, *catalogue),
            EstimateLayoutNs(CopyBytes(InputsToFix(info, problem), problem), catalogue->rates()));
        if (timed == nullptr || estimate >= least_ns) continue;
        first = timed;
        least_ns = estimate;
      }
      return first;
    }
    return nullptr;
  }

  void AddShape(const StoredTimings& stored, const CheckedProblem& problem,
                const SurveyedKernel& winner) {
    const ShapeOutline outline = OutlineOf(problem);
    WinnerFamily& family = families_[{stored.device_class, outline.family, outline.form}];
    if (family.shapes.empty()) {
      family = {stored.device_class, problem.op(),
                absl::StrCat(problem.op(), " ", FormatDTypes(problem.dtypes()), outline.form),
                stored.problem};
      for (const ProblemSize& size : outline.sizes) family.size_names.push_back(SizeName(size));
    }
    WinnerFamily::Shape& shape = family.shapes.emplace_back();
    for (const ProblemSize& size : outline.sizes) shape.sizes.push_back(size.value);
    shape.winner = winner.name;
    if (const SurveyedKernel* usual = DefaultOf(stored, problem, winner)) {
      shape.gain = static_cast<double>(usual->total_ns()) /
                   static_cast<double>(std::max<int64_t>(winner.total_ns(), 1));
    }
  }

  Standings standings_;  // Only the bans.
  std::map<std::string, std::vector<SharedCatalogue>> catalogues_;
  std::map<std::tuple<std::string, std::string, std::string>, WinnerFamily> families_;
  Survey survey_;
};

}  // namespace

Survey SurveyStore(const Ledger& ledger, const std::string& device_class) {
  Surveyor surveyor(ledger, device_class);
  ForEachStoredProblem(ledger, device_class,
                       [&surveyor](const StoredTimings& stored) { surveyor.Add(stored); });
  return std::move(surveyor).Finish();
}

}  // namespace kjudge
