#include "client/buffers/copied_run.h"

#include <cstring>

#include "kernels/base/status.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

using RunCall = grpc::ClientReaderWriter<v1::RunRequest, v1::RunResponse>;

// Stops early if the daemon has refused; the call's status then says why.
void Upload(RunCall& call, const CheckedProblem& problem, v1::RunRequest::Start start,
            std::span<const InputBuffer> inputs) {
  constexpr size_t kChunkBytes = 1 << 20;
  v1::RunRequest request;
  for (const Operand& input : problem.inputs()) start.add_buffer_bytes(BufferBytes(input));
  *request.mutable_start() = std::move(start);
  bool open = call.Write(request);
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (InputBuffer rest = inputs[i].first(BufferBytes(problem.inputs()[i]));
         open && !rest.empty();) {
      const size_t count = std::min(rest.size(), kChunkBytes);
      request.mutable_chunk()->assign(reinterpret_cast<const char*>(rest.data()), count);
      open = call.Write(request);
      rest = rest.subspan(count);
    }
  }
  call.WritesDone();
}

absl::StatusOr<Candidate> Download(RunCall& call, OutputBuffer output) {
  absl::StatusOr<Candidate> ran = absl::InternalError("the daemon sent no result");
  bool fits = true;
  for (v1::RunResponse response; call.Read(&response);) {
    if (response.has_result()) ran = FromProto(response.result().kernel());
    const std::string& chunk = response.chunk();
    fits &= chunk.size() <= output.size();
    if (!fits || chunk.empty()) continue;
    std::memcpy(output.data(), chunk.data(), chunk.size());
    output = output.subspan(chunk.size());
  }
  if (!fits || !output.empty())
    return absl::InternalError("the daemon sent an output of the wrong size");
  return ran;
}

}  // namespace

absl::StatusOr<Candidate> RunByCopying(Connection& connection, const CheckedProblem& problem,
                                       v1::RunRequest::Start start,
                                       std::span<const InputBuffer> inputs, OutputBuffer output,
                                       std::optional<std::chrono::milliseconds> timeout) {
  grpc::ClientContext context;
  KJ_RETURN_IF_ERROR(connection.BeginStream(context, timeout));
  const auto call = connection.stub().Run(&context);
  Upload(*call, problem, std::move(start), inputs);
  absl::StatusOr<Candidate> ran = Download(*call, output.first(DenseBytes(problem.output())));
  KJ_RETURN_IF_ERROR(connection.Outcome(call->Finish()));
  return ran;
}

}  // namespace kjudge
