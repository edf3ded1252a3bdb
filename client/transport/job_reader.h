#pragma once

#include "client/transport/connection.h"
#include "kernels/base/status.h"
#include "kernels/base/text.h"

namespace kjudge {

// A job with all its picks, joined from the parts that GetJob sends.
inline absl::StatusOr<v1::Job> ReadJob(Connection& connection, const std::string& name) {
  KJ_RETURN_IF_ERROR(CheckName("the job's name", name));
  grpc::ClientContext context;
  KJ_RETURN_IF_ERROR(connection.BeginStream(context, std::chrono::minutes(10)));
  v1::GetJobRequest request;
  request.set_name(name);
  const auto stream = connection.stub().GetJob(&context, request);
  v1::Job job;
  for (v1::GetJobResponse part; stream->Read(&part);) job.MergeFrom(part.job());
  KJ_RETURN_IF_ERROR(connection.Outcome(stream->Finish()));
  return job;
}

}  // namespace kjudge
