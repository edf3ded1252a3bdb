#include "client/local/local_executor.h"

#include <algorithm>
#include <functional>

#include "client/buffers/buffers.h"
#include "client/local/registration.h"
#include "client/picks/picker.h"
#include "kernels/backends.h"
#include "kernels/core/selection.h"
#include "kernels/runtime/bound_kernel.h"
#include "kernels/runtime/found_kernels.h"

namespace kjudge {

absl::StatusOr<LocalExecutor> LocalExecutor::Create(Client client, const std::string& device) {
  KJ_ASSIGN_OR_RETURN(std::shared_ptr<const Device> opened, OpenDevice(BuiltInBackends(), device));
  return Create(std::move(client), std::move(opened), device);
}

absl::StatusOr<LocalExecutor> LocalExecutor::Create(Client client,
                                                    std::shared_ptr<const Device> device,
                                                    const std::string& name) {
  std::string whole = name.empty() ? device->device_class().backend : name;
  if (device->has_own_memory() && BackendOf(whole) == whole) whole += ":0";
  auto registration =
      std::make_shared<Registration>(std::move(client), std::move(device), std::move(whole));
  KJ_RETURN_IF_ERROR(registration->Register());
  return LocalExecutor(std::move(registration));
}

absl::StatusOr<LocalKernel> LocalExecutor::Prepare(const Query& query,
                                                   const std::string& kernel) const {
  const std::string& name = registration_->name();
  const std::vector<Placement>& placements = query.constraints().placements;
  const auto is_here = [&name](const Placement& placement) {
    return NamesDevice(placement.device, name);
  };
  if (!placements.empty() && std::ranges::none_of(placements, is_here)) {
    return Error(absl::StatusCode::kNotFound, "no kernel for ", query.problem().op(),
                 ": this executor can run only on ", name);
  }
  for (const Operand& input : query.problem().inputs()) {
    if (input.device.empty() || input.device == "cpu" || NamesDevice(input.device, name)) continue;
    return Invalid("an operand is on ", input.device, ", and this executor can run only on ", name);
  }
  absl::StatusOr<LocalKernel> prepared = PrepareHere(query, kernel);
  if (!absl::IsFailedPrecondition(prepared.status())) return prepared;
  KJ_RETURN_IF_ERROR(registration_->Register());  // The daemon's store was replaced.
  return PrepareHere(query, kernel);
}

absl::StatusOr<LocalKernel> LocalExecutor::PrepareHere(const Query& query,
                                                       const std::string& kernel) const {
  const Client& client = registration_->client();
  KJ_ASSIGN_OR_RETURN(const Query here,
                      Query::From(query.problem(), {query.constraints().requirements,
                                                    {registration_->placement()}}));
  const auto picked = client.Pick(here);
  absl::StatusOr<LocalKernel> prepared =
      picked.ok() ? FirstUsable(here, **picked, kernel) : picked.status();
  if (!absl::IsNotFound(prepared.status())) return prepared;
  if (client.picker().lock() != nullptr) {
    if (!picked.ok() || !kernel.empty()) return prepared;
    return Error(absl::StatusCode::kFailedPrecondition,
                 "the lock file is for other revisions: ", prepared.status().message());
  }
  // The cached list holds only the best few, and no reasons.
  KJ_ASSIGN_OR_RETURN(const std::vector<RankedList> whole,
                      client.Rank({&here.problem(), 1}, here.constraints(), Detail::kAll));
  return Prepare(here, whole.at(0), kernel);
}

absl::StatusOr<LocalKernel> LocalExecutor::Prepare(const Query& query, const RankedList& list,
                                                   const std::string& kernel) const {
  if (!kernel.empty()) KJ_RETURN_IF_ERROR(CheckNamedKernel(list, kernel));
  absl::StatusOr<LocalKernel> prepared = FirstUsable(query, list, kernel);
  if (!absl::IsNotFound(prepared.status()) || !kernel.empty()) return prepared;
  std::optional<Candidate> reference =
      LastResort(query.problem(), query.constraints().requirements, list);
  if (!reference || registration_->device()->has_own_memory()) return prepared;
  return LocalKernel(registration_->device(), query.problem(), *std::move(reference), nullptr);
}

absl::StatusOr<LocalKernel> LocalExecutor::FirstUsable(const Query& query, const RankedList& list,
                                                       const std::string& kernel) const {
  const Device& device = *registration_->device();
  std::string why = list.no_kernel;
  for (const Candidate& candidate : list.candidates) {
    if (!kernel.empty() && candidate.name != kernel) continue;
    const std::optional<Kernel> linked =
        ResolveKernel(device.registry(), candidate.impl_id, candidate.name);
    std::string refusal = "this program is not linked with its revision";
    if (linked) {
      KJ_ASSIGN_OR_RETURN(refusal, registration_->WhyUnusable(*linked, candidate, query));
    }
    if (linked && refusal.empty()) {
      absl::StatusOr<BoundKernel> bound = BoundKernel::Bind(device, *linked, query.problem());
      if (bound.ok()) {
        LocalKernel prepared(registration_->device(), query.problem(), candidate,
                             std::make_unique<BoundKernel>(*std::move(bound)));
        if (!registration_->HasRunWell(candidate.impl_id, query.key())) {
          prepared.check_run_ =
              std::bind_front(&Registration::CheckRun, registration_, *linked, query);
        }
        return prepared;
      }
      if (!absl::IsUnimplemented(bound.status())) return bound.status();
      refusal = std::string(bound.status().message());
    }
    why = absl::StrCat(candidate.name, " cannot be used: ", refusal);
  }
  return absl::NotFoundError(why);
}

absl::StatusOr<Candidate> LocalExecutor::Run(const Query& query,
                                             std::span<const InputBuffer> inputs,
                                             OutputBuffer output, const std::string& kernel) const {
  KJ_RETURN_IF_ERROR(CheckBuffers(query.problem(), inputs, output));
  for (;;) {
    KJ_ASSIGN_OR_RETURN(LocalKernel prepared, Prepare(query, kernel));
    absl::Status ran = prepared.Run(inputs, output);
    if (ran.ok()) return prepared.candidate();
    if (!kernel.empty() || registration_->WhyWrong(prepared.candidate().impl_id).empty())
      return ran;
  }
}

absl::StatusOr<std::string> LocalExecutor::NameHere(const Query& query,
                                                    const ImplId& kernel) const {
  const Client& client = registration_->client();
  const Constraints here{query.constraints().requirements, {registration_->placement()}};
  KJ_ASSIGN_OR_RETURN(const std::vector<RankedList> whole,
                      client.Rank({&query.problem(), 1}, here, Detail::kAll));
  return NameOfKernel(query.problem(), whole.at(0), kernel);
}

absl::StatusOr<LocalKernel> LocalExecutor::Prepare(const Query& query, const ImplId& kernel) const {
  KJ_ASSIGN_OR_RETURN(const std::string name, NameHere(query, kernel));
  return Prepare(query, name);
}

absl::StatusOr<Candidate> LocalExecutor::Run(const Query& query,
                                             std::span<const InputBuffer> inputs,
                                             OutputBuffer output, const ImplId& kernel) const {
  KJ_ASSIGN_OR_RETURN(const std::string name, NameHere(query, kernel));
  return Run(query, inputs, output, name);
}

}  // namespace kjudge
