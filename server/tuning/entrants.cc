#include "server/tuning/entrants.h"

#include <algorithm>

#include "kernels/core/found_kernel.h"
#include "kernels/core/spelling.h"
#include "proto/convert.h"
#include "server/base/log.h"

namespace kjudge {

EntrantChooser::EntrantChooser(const Dispatcher& dispatcher, const Ledger& ledger,
                               ManagedDevice& device, const CheckedProblem& problem)
    : dispatcher_(dispatcher),
      ledger_(ledger),
      device_(device),
      problem_(problem),
      catalogue_(device.catalogue()),
      key_(ProblemKey(problem)) {}

absl::Status EntrantChooser::Choose(const Requirements& requirements, bool force, bool may_retake,
                                    Entrants& entrants) const {
  KJ_ASSIGN_OR_RETURN(
      const Answer answer,
      dispatcher_.Rank(problem_, {requirements, {{.device = device_.name()}}}, {},
                       Detail::kExplained, force ? Purpose(ForRetiming{}) : ForPick{}));
  std::optional<bool> quiet;
  for (const Candidate& candidate : answer.list.candidates) {
    std::optional<KernelInfo> info = catalogue_->Resolve(candidate.impl_id, candidate.name);
    if (!info) continue;
    const KernelInfo* kernel = &entrants.infos.emplace_back(*std::move(info));
    bool missing = force || candidate.evidence != Evidence::kMeasured;
    if (!missing && candidate.provenance.contended &&
        RetakesSoFar(kernel->id).value_or(0) < kMaxRetakes) {
      // A retake on a device that is still busy would be wasted.
      if (!quiet) quiet = may_retake && device_.IsQuiet(requirements.threads);
      missing = *quiet;
      entrants.wants_retake |= !missing;
    }
    if (missing) {
      entrants.field.push_back(kernel);
    } else if (entrants.anchor == nullptr && !candidate.provenance.contended) {
      entrants.anchor = kernel;
    }
  }
  if (entrants.field.empty()) return absl::OkStatus();
  if (entrants.field[0]->id == answer.list.candidates[0].impl_id)
    AddIncumbent(answer, entrants.incumbent);
  KJ_RETURN_IF_ERROR(AddFound(answer.list, force, entrants));
  // Second, so that even the smallest budget times something new.
  if (entrants.anchor != nullptr)
    entrants.field.insert(entrants.field.begin() + 1, entrants.anchor);
  return absl::OkStatus();
}

// Each goes before the kernel that found it. So when a budget cuts the run short, that one is left
// unmeasured too, and is asked again by the next run.
absl::Status EntrantChooser::AddFound(const RankedList& list, bool force,
                                      Entrants& entrants) const {
  worker::Request request;
  ToProto(problem_, request.mutable_find()->mutable_problem());
  for (const KernelInfo* kernel : entrants.field)
    ToProto(*kernel, request.mutable_find()->add_kernels());
  KJ_ASSIGN_OR_RETURN(const worker::Reply reply,
                      device_.supervisor().Judge(request, kHousekeepingTimeout));
  if (reply.failure() != v1::FAILURE_NONE)
    LogWarning(absl::StrCat("the search for kernels for ", key_, " ", reply.reason()));
  const Ledger::View view = ledger_.Read();
  const Standings& standings = view.index.standings();
  for (const worker::Kernel& found : reply.found()) {
    KJ_ASSIGN_OR_RETURN(const ImplId id, FromProto(found.id()));
    const auto finder = std::ranges::find_if(entrants.field, [&](const KernelInfo* kernel) {
      return IsFoundBy(*kernel, id, found.name());
    });
    const bool failed_here =
        view.index.Find(catalogue_->class_name(), key_, id, dispatcher_.host()) != nullptr;
    if (finder == entrants.field.end() || (failed_here && !force) ||
        std::ranges::count(list.candidates, id, &Candidate::impl_id) > 0 ||
        standings.IsBanned(id.op, found.name()) ||
        standings.QuarantineOf(id, dispatcher_.host()) != nullptr) {
      continue;
    }
    entrants.infos.push_back(FoundKernelInfo(**finder, ConfigurationOf(found.name())));
    entrants.field.insert(finder, &entrants.infos.back());
  }
  return absl::OkStatus();
}

std::optional<int> EntrantChooser::RetakesSoFar(const ImplId& kernel) const {
  const Ledger::View view = ledger_.Read();
  const Measurement* stored =
      view.index.Find(catalogue_->class_name(), key_, kernel, dispatcher_.host());
  return stored != nullptr && stored->contended ? std::optional<int>(stored->retakes)
                                                : std::nullopt;
}

}  // namespace kjudge
