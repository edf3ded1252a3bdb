#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/transport/connection.h"
#include "kernels/base/text.h"
#include "kernels/core/op.h"
#include "kernels/core/ops/external.h"
#include "kernels/core/spelling.h"
#include "proto/convert.h"

namespace kjudge {

absl::Status StatusCommand(const Invocation& call) {
  Connection& connection = call.client.connection();
  const double wait = call.arguments.wait.value_or(0);
  if (!(wait >= 0)) return Invalid("--wait must be 0 or more seconds, got ", wait);
  Connection::Patience patience = connection.patience();
  if (wait > 0) patience = {std::chrono::milliseconds(SaturatingRound(wait * 1000)), true};
  v1::GetStatusResponse status;
  KJ_RETURN_IF_ERROR(
      connection.Call(&Connection::Stub::GetStatus, v1::GetStatusRequest(), &status, patience));
  call.printer.Status(connection.address().ToString(), status);
  return absl::OkStatus();
}

absl::Status DevicesCommand(const Invocation& call) {
  v1::ListDevicesRequest request;
  request.set_all(call.arguments.all);
  KJ_ASSIGN_OR_RETURN(const auto devices,
                      call.client.connection().Call(&Connection::Stub::ListDevices, request));
  call.printer.Devices(devices);
  return absl::OkStatus();
}

absl::Status KernelsCommand(const Invocation& call) {
  v1::ListKernelsRequest request;
  if (!call.arguments.words.empty()) {
    KJ_ASSIGN_OR_RETURN(*request.mutable_op(), OwnOpName(call.arguments.words[0]));
  }
  if (!call.arguments.device_class.empty()) {
    KJ_RETURN_IF_ERROR(CheckName("--device-class", call.arguments.device_class));
    request.add_placements()->set_device_class(call.arguments.device_class);
  }
  KJ_ASSIGN_OR_RETURN(const auto kernels,
                      call.client.connection().Call(&Connection::Stub::ListKernels, request));
  return call.printer.Kernels(kernels);
}

absl::Status SupportsCommand(const Invocation& call) {
  const std::vector<std::string>& words = call.arguments.words;
  if (words.size() < 2)
    return Invalid(
        "supports needs an op, its input dtypes and its output's, as in: matmul f32 f32 f32");
  DTypes dtypes;
  for (size_t i = 1; i < words.size(); ++i) {
    KJ_ASSIGN_OR_RETURN(dtypes.emplace_back(), ParseDType(words[i]));
  }
  KJ_ASSIGN_OR_RETURN(const bool supported, call.client.Supports(words[0], dtypes));
  call.printer.Supported(words[0], dtypes, supported);
  if (supported) return absl::OkStatus();
  if (IsExternalOp(words[0]))
    return absl::NotFoundError(
        "an external op has only its inputs' dtypes, as a client declared them");
  const absl::StatusOr<const OpDefinition*> op = FindOp(words[0]);
  if (!op.ok()) return absl::NotFoundError(op.status().message());
  if (dtypes.size() == (*op)->arity + 1) return absl::NotFoundError("");
  return Error(absl::StatusCode::kNotFound, (*op)->name, " has ", (*op)->arity + 1,
               " dtypes: its inputs', then its output's");
}

absl::Status PinCommand(const Invocation& call) {
  std::vector<std::string> words = call.arguments.words;
  const bool pinning = call.arguments.command == "pin";
  std::string kernel;
  if (pinning) {
    if (words.size() < 2) return Invalid("pin needs a problem, then a kernel's name");
    kernel = words.back();
    words.pop_back();
  }
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem, ParseProblem(absl::StrJoin(words, " ")));
  KJ_RETURN_IF_ERROR(pinning ? call.client.Pin(problem, kernel) : call.client.Unpin(problem));
  call.printer.Done(pinning ? "pinned" : "unpinned", FormatProblem(problem), kernel);
  return absl::OkStatus();
}

absl::Status BanCommand(const Invocation& call) {
  const std::vector<std::string>& words = call.arguments.words;
  if (words.size() != 2)
    return Invalid(call.arguments.command, " needs an op, then a kernel's name");
  const bool lift = call.arguments.command == "unban";
  KJ_RETURN_IF_ERROR(lift ? call.client.Unban(words[0], words[1])
                          : call.client.Ban(words[0], words[1]));
  call.printer.Done(lift ? "unbanned" : "banned", words[0], words[1]);
  return absl::OkStatus();
}

}  // namespace kjudge
