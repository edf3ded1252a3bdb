#include "client/client.h"
#include "client/picks/picker.h"
#include "client/transport/connection.h"
#include "client/transport/job_reader.h"
#include "client/transport/rule_calls.h"
#include "kernels/base/status.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

// The watch will bring the change too, but perhaps not before this caller's next pick.
absl::Status Acknowledged(const absl::StatusOr<v1::Acknowledgement>& reply, PickCache& cache) {
  if (reply.ok())
    cache.Invalidate({reply->revision().instance(), reply->revision().count()}, std::nullopt);
  return reply.status();
}

}  // namespace

absl::Status Client::Pin(const CheckedProblem& problem, const std::string& kernel,
                         const std::string& reason) const {
  KJ_RETURN_IF_ERROR(CheckName("the kernel's name", kernel));
  return Acknowledged(SendPin(*connection_, problem, kernel, reason), picker_->cache());
}

absl::Status Client::Unpin(const CheckedProblem& problem) const {
  return Acknowledged(SendPin(*connection_, problem, "", ""), picker_->cache());
}

absl::Status Client::Ban(const std::string& op, const std::string& kernel,
                         const std::string& reason) const {
  return Acknowledged(SendBan(*connection_, op, kernel, reason), picker_->cache());
}

absl::Status Client::Unban(const std::string& op, const std::string& kernel) const {
  return Acknowledged(SendUnban(*connection_, op, kernel), picker_->cache());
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
