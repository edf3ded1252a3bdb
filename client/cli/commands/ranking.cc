#include <ctime>
#include <iostream>
#include <span>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/kept_picks.h"
#include "client/cli/progress_bar.h"
#include "client/cli/table.h"
#include "kernels/base/text.h"
#include "kernels/core/spelling.h"
#include "kernels/cpu/cpu_info.h"

namespace kjudge {
namespace {

// Of the predictions that could win.
void PrintNeighbours(const RankedList& list) {
  constexpr int kMostKernels = 3;
  Table table({"predicted", "rests on", ">distance", ">time there", ">over the best"});
  int kernels = 0;
  for (const Candidate& candidate : list.candidates) {
    if (candidate.provenance.neighbours.empty() || ++kernels > kMostKernels) continue;
    for (const Neighbour& near : candidate.provenance.neighbours) {
      const bool failed = near.total_ns == 0;
      table.Add({candidate.name, near.problem, absl::StrFormat("%.2f", near.distance),
                 failed ? "failed" : FormatNanoseconds(near.total_ns),
                 failed ? "-" : absl::StrFormat("%.2f", near.over_best)});
    }
  }
  table.PrintIfAny(std::cout, "  ");
}

void PrintCandidates(const RankedList& list) {
  Table table({">#", "kernel", "device", ">total", "evidence", "verified", "impl id"});
  int place = 0;
  for (const Candidate& candidate : list.candidates) {
    table.Add({absl::StrCat(++place), candidate.name, candidate.device,
               TimeOrDash(candidate.total_ns), EvidenceOf(candidate),
               candidate.verified ? "yes" : "not yet", FormatImplId(candidate.impl_id)});
  }
  table.Print(std::cout, "  ");
}

void PrintExplained(const RankedList& list) {
  std::cout << "  " << list.decision << "\n\n";
  Table table({"kernel", "device", ">total", ">kernel", ">layout", ">transfer", ">queue",
               "evidence", ">samples", ">spread", ">error", ">age", "contended", "hosts"});
  for (const Candidate& candidate : list.candidates) {
    std::vector<std::string> row = {candidate.name,
                                    candidate.device,
                                    TimeOrDash(candidate.total_ns),
                                    TimeOrDash(candidate.kernel_ns),
                                    TimeOrDash(candidate.layout_ns),
                                    TimeOrDash(candidate.transfer_ns),
                                    TimeOrDash(candidate.queue_ns),
                                    EvidenceOf(candidate)};
    if (const Provenance& from = candidate.provenance; !from.hosts.empty()) {
      row.insert(row.end(), {absl::StrCat(from.samples), TimeOrDash(from.spread_ns),
                             absl::StrFormat("%.1e", from.observed_error),
                             FormatAge(std::time(nullptr) - from.newest_unix_seconds),
                             from.contended ? "yes" : "no", absl::StrJoin(from.hosts, ",")});
    }
    table.Add(std::move(row));
  }
  table.Print(std::cout, "  ");
  PrintNeighbours(list);
}

void PrintRejected(const RankedList& list, Detail detail) {
  if (list.rejected.empty()) return;
  if (detail < Detail::kAll && !list.candidates.empty()) {
    std::cout << "  " << list.rejected.size() << " rejected; `kjudge explain` says why\n";
    return;
  }
  Table table({"rejected", "device", "reason"});
  for (const Rejection& rejection : list.rejected)
    table.Add({rejection.name, rejection.device, rejection.reason});
  table.PrintIfAny(std::cout, "  ");
}

// Shows one list after another. One without a kernel fails the outcome, but the rest still show.
class ListWriter {
 public:
  ListWriter(const Output& out, Detail detail) : out_(out), detail_(detail) {}

  // `tuned` is null but for tune, and `kept` but for tune --force.
  void Show(const RankedList& list, const TuneResult* tuned = nullptr,
            const KeptPicks* kept = nullptr) {
    out_.json() ? EmitList(list, tuned, kept) : PrintList(list, tuned);
    if (kept != nullptr) PrintKeptPicks(out_, *kept, "");
    if (!list.candidates.empty()) return;
    std::cerr << "kjudge: " << list.no_kernel << "\n";
    outcome_ = absl::NotFoundError("");
  }

  const absl::Status& outcome() const { return outcome_; }

 private:
  void EmitList(const RankedList& list, const TuneResult* tuned, const KeptPicks* kept) const {
    Json object = ListJson(list, detail_);
    if (tuned != nullptr)
      object.update({{"timed", tuned->timed}, {"not_stored", TextOrNull(tuned->not_stored)}});
    if (kept != nullptr) object["jobs"] = KeptPicksJson(*kept, "");
    out_.Emit(object);
  }

  void PrintList(const RankedList& list, const TuneResult* tuned) {
    std::cout << (std::exchange(listed_, true) ? "\n" : "") << list.problem;
    if (tuned != nullptr)
      std::cout << "  (timed " << tuned->timed << (tuned->timed == 1 ? " kernel)" : " kernels)");
    std::cout << "\n";
    if (tuned != nullptr && !tuned->not_stored.empty())
      std::cout << "  not stored yet: " << tuned->not_stored << "\n";
    if (!list.candidates.empty())
      (detail_ == Detail::kExplained ? PrintExplained : PrintCandidates)(list);
    PrintRejected(list, detail_);
    std::cout << std::flush;
  }

  Output out_;
  Detail detail_;
  bool listed_ = false;
  absl::Status outcome_;
};

// A problem without a kernel is left for its list to report.
absl::Status StoreJobPicks(const Invocation& call, std::span<const CheckedProblem> problems,
                           const Constraints& constraints) {
  if (call.flags.job.empty()) return absl::OkStatus();
  for (const CheckedProblem& problem : problems) {
    KJ_ASSIGN_OR_RETURN(const Query query, Query::From(problem, constraints));
    const absl::Status picked = call.client.Pick(query).status();
    if (!absl::IsNotFound(picked)) KJ_RETURN_IF_ERROR(picked);
  }
  return absl::OkStatus();
}

absl::Status ShowLocked(const Invocation& call, std::span<const CheckedProblem> problems,
                        Constraints constraints) {
  if (call.flags.device_class.empty())
    constraints.placements = {{.device_class = DetectCpuClass().Name()}};
  ListWriter lists(call.out, Detail::kRejections);
  for (const CheckedProblem& problem : problems) {
    KJ_ASSIGN_OR_RETURN(const Query query, Query::From(problem, constraints));
    const auto picked = call.client.Pick(query);
    if (!absl::IsNotFound(picked.status())) KJ_RETURN_IF_ERROR(picked.status());
    const RankedList missing{.problem = FormatProblem(problem),
                             .no_kernel = std::string(picked.status().message())};
    lists.Show(picked.ok() ? **picked : missing);
  }
  return lists.outcome();
}

absl::Status RankAndShow(const Invocation& call, Detail detail) {
  KJ_ASSIGN_OR_RETURN(const std::vector<CheckedProblem> problems, call.flags.ToProblems());
  KJ_ASSIGN_OR_RETURN(const Constraints constraints, call.flags.ToConstraints());
  if (!call.flags.lock_file.empty()) return ShowLocked(call, problems, constraints);
  if (detail != Detail::kExplained) KJ_RETURN_IF_ERROR(StoreJobPicks(call, problems, constraints));
  KJ_ASSIGN_OR_RETURN(const auto ranked, call.client.Rank(problems, constraints, detail));
  ListWriter lists(call.out, detail);
  for (const RankedList& list : ranked) lists.Show(list);
  return lists.outcome();
}

absl::Status TuneAndShow(const Invocation& call, std::optional<double> budget, bool force) {
  KJ_ASSIGN_OR_RETURN(const std::vector<CheckedProblem> problems, call.flags.ToProblems());
  KJ_ASSIGN_OR_RETURN(const Constraints constraints, call.flags.ToConstraints());
  KeptPicksByProblem kept;
  if (force) {
    KJ_ASSIGN_OR_RETURN(kept, ReadKeptPicks(call.client, problems));
  }
  const ProgressBar bar(problems.size());
  ListWriter lists(call.out, Detail::kRejections);
  absl::Status stored;
  TuneOptions options{.force = force};
  if (budget) options.budget.emplace(*budget);
  options.on_progress = [&bar](size_t problem, const std::string& kernel) {
    bar.Show(problem, kernel);
  };
  options.on_result = [&](size_t index, const TuneResult& result) {
    bar.Clear();
    // Only a client can tune an external op, and a pick stored now would forestall that.
    if (!problems[index].external())
      stored.Update(StoreJobPicks(call, {&problems[index], 1}, constraints));
    lists.Show(result.list, &result, force ? &kept[ProblemKey(problems[index])] : nullptr);
  };
  KJ_RETURN_IF_ERROR(call.client.Tune(problems, constraints, options).status());
  KJ_RETURN_IF_ERROR(stored);
  return lists.outcome();
}

const bool* AddRankingFlags(Flags& flags) {
  flags.AddProblems();
  const bool* all = flags.Switch("--all", "Show every candidate, not only those worth keeping");
  flags.AddDeviceClass();
  return all;
}

}  // namespace

Action PickCommand(Flags& flags) {
  flags.Describe("Rank the kernels for a problem", "matmul f32:512x768 f32:768x3072");
  const bool* all = AddRankingFlags(flags);
  flags.AddLock();
  return [all](const Invocation& call) {
    return RankAndShow(call, *all ? Detail::kAll : Detail::kRejections);
  };
}

Action ExplainCommand(Flags& flags) {
  flags.Describe("Show what decided a pick, and why kernels were rejected",
                 "matmul f32:1x2048 f32:2048x5632:T");
  AddRankingFlags(flags);
  return [](const Invocation& call) { return RankAndShow(call, Detail::kExplained); };
}

Action TuneCommand(Flags& flags) {
  flags.Describe("Verify and time the kernels that are not measured yet",
                 "-f deploy/workloads/gpt2-train.txt --budget 60");
  flags.AddProblems();
  const auto* budget = flags.Seconds("--budget", "Time for all the problems together");
  const bool* force = flags.Switch("--force", "Time again what is already measured");
  return [=](const Invocation& call) { return TuneAndShow(call, *budget, *force); };
}

}  // namespace kjudge
