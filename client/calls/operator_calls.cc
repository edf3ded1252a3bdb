#include "client/client.h"
#include "client/picks/picker.h"
#include "client/transport/connection.h"
#include "client/transport/job_reader.h"
#include "kernels/base/status.h"
#include "kernels/base/text.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

// The watch will bring the change too, but perhaps not before this caller's next pick.
absl::Status Acknowledged(const absl::StatusOr<v1::Acknowledgement>& reply, PickCache& cache) {
  if (reply.ok())
    cache.Invalidate({reply->revision().instance(), reply->revision().count()}, std::nullopt);
  return reply.status();
}

absl::StatusOr<v1::Acknowledgement> SetPin(Connection& connection, const CheckedProblem& problem,
                                           const std::string& kernel) {
  v1::SetPinRequest request;
  ToProto(problem, request.mutable_problem());
  request.set_kernel(kernel);
  return connection.Call(&Connection::Stub::SetPin, request);
}

absl::StatusOr<v1::Acknowledgement> SetBan(Connection& connection, const std::string& op,
                                           const std::string& kernel, bool lift) {
  KJ_RETURN_IF_ERROR(CheckName("the op's name", op));
  KJ_RETURN_IF_ERROR(CheckName("the kernel's name", kernel));
  v1::SetBanRequest request;
  request.set_op(op);
  request.set_kernel(kernel);
  request.set_lift(lift);
  return connection.Call(&Connection::Stub::SetBan, request);
}

}  // namespace

absl::Status Client::Pin(const CheckedProblem& problem, const std::string& kernel) const {
  KJ_RETURN_IF_ERROR(CheckName("the kernel's name", kernel));
  return Acknowledged(SetPin(*connection_, problem, kernel), picker_->cache());
}

absl::Status Client::Unpin(const CheckedProblem& problem) const {
  return Acknowledged(SetPin(*connection_, problem, ""), picker_->cache());
}

absl::Status Client::Ban(const std::string& op, const std::string& kernel) const {
  return Acknowledged(SetBan(*connection_, op, kernel, /*lift=*/false), picker_->cache());
}

absl::Status Client::Unban(const std::string& op, const std::string& kernel) const {
  return Acknowledged(SetBan(*connection_, op, kernel, /*lift=*/true), picker_->cache());
}

absl::StatusOr<std::vector<std::string>> Client::Jobs() const {
  KJ_ASSIGN_OR_RETURN(const v1::ListJobsResponse response,
                      connection_->Call(&Connection::Stub::ListJobs, v1::ListJobsRequest()));
  std::vector<std::string> names;
  for (const v1::Job& job : response.jobs()) names.push_back(job.name());
  return names;
}

absl::StatusOr<std::string> Client::ExportJob(const std::string& job) const {
  KJ_ASSIGN_OR_RETURN(v1::Job whole, ReadJob(*connection_, job));
  return LockFile::Format(std::move(whole));
}

absl::Status Client::DeleteJob(const std::string& job) const {
  KJ_RETURN_IF_ERROR(CheckName("the job's name", job));
  v1::DeleteJobRequest request;
  request.set_name(job);
  return connection_->Call(&Connection::Stub::DeleteJob, request).status();
}

}  // namespace kjudge
