#include "absl/strings/str_format.h"
#include "client/cli/commands.h"
#include "client/cli/table.h"
#include "client/transport/connection.h"
#include "kernels/base/text.h"
#include "kernels/core/op.h"
#include "kernels/core/ops/external.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

std::string StateOf(const v1::ListKernelsResponse::Entry& entry) {
  if (entry.banned()) return "banned";
  if (!entry.quarantine().empty()) return "quarantined: " + entry.quarantine();
  if (IsExternalOp(entry.kernel().impl_id().op())) return "checked on each problem";
  return entry.verified() ? "verified" : "not checked yet";
}

absl::Status ListKernels(const Invocation& call) {
  v1::ListKernelsRequest request;
  if (!call.flags.words.empty()) {
    KJ_ASSIGN_OR_RETURN(*request.mutable_op(), OwnOpName(call.flags.words[0]));
  }
  if (!call.flags.device_class.empty()) {
    KJ_RETURN_IF_ERROR(CheckName("--device-class", call.flags.device_class));
    request.add_placements()->set_device_class(call.flags.device_class);
  }
  KJ_ASSIGN_OR_RETURN(const auto kernels,
                      call.client.connection().Call(&Connection::Stub::ListKernels, request));
  Table table({"kernel", "device", "impl id", "kind", ">error bound", "state"});
  for (const auto& entry : kernels.kernels()) {
    KJ_ASSIGN_OR_RETURN(const KernelInfo kernel, FromProto(entry.kernel()));
    const std::string kind(NameOf(Classify(kernel.id)));
    call.out.Emit({{"impl_id", ImplIdJson(kernel.id)},
                   {"name", kernel.name},
                   {"device", entry.device()},
                   {"classification", kind},
                   {"threads", kernel.threads},
                   {"error_bound", kernel.error_bound},
                   {"bit_stable", kernel.bit_stable},
                   {"verified", entry.verified()},
                   {"banned", entry.banned()},
                   {"quarantine", TextOrNull(entry.quarantine())}});
    table.Add({kernel.name, entry.device(), FormatImplId(kernel.id), kind,
               IsExternalOp(kernel.id.op) ? "-" : absl::StrFormat("%.2g", kernel.error_bound),
               StateOf(entry)});
  }
  table.Print(call.out.text());
  return absl::OkStatus();
}

absl::Status CheckSupport(const Invocation& call) {
  const std::vector<std::string>& words = call.flags.words;
  if (words.size() < 2)
    return Invalid(
        "supports needs an op, its input dtypes and its output's, as in: matmul f32 f32 f32");
  DTypes dtypes;
  for (size_t i = 1; i < words.size(); ++i) {
    KJ_ASSIGN_OR_RETURN(dtypes.emplace_back(), ParseDType(words[i]));
  }
  KJ_ASSIGN_OR_RETURN(const bool supported, call.client.Supports(words[0], dtypes));
  call.out.Emit({{"op", words[0]}, {"dtypes", DTypesJson(dtypes)}, {"supported", supported}});
  call.out.text() << (supported ? "yes: there is a kernel for " : "no: there is no kernel for ")
                  << words[0] << " " << FormatDTypes(dtypes) << "\n";
  if (supported) return absl::OkStatus();
  if (IsExternalOp(words[0]))
    return absl::NotFoundError(
        "an external op has only its inputs' dtypes, as a client declared them");
  const absl::StatusOr<const OpDefinition*> op = FindOp(words[0]);
  if (!op.ok()) return absl::NotFoundError(op.status().message());
  const size_t fewest = (*op)->arity + 1;
  const bool has_another = (*op)->takes_one_more;
  if (dtypes.size() == fewest || (has_another && dtypes.size() == fewest + 1))
    return absl::NotFoundError("");
  return Error(absl::StatusCode::kNotFound, (*op)->name, " has ", fewest,
               has_another ? absl::StrCat(" or ", fewest + 1) : "",
               " dtypes: its inputs', then its output's");
}

}  // namespace

Action KernelsCommand(Flags& flags) {
  flags.Describe("List the kernels", "matmul");
  flags.Words(Flags::kAtMostOne, "OP", "Only this op's");
  flags.AddDeviceClass();
  return ListKernels;
}

Action SupportsCommand(Flags& flags) {
  flags.Describe("Exit 0 if there is a kernel for an op and dtypes, else 1", "matmul f32 f32 f32");
  flags.Words(Flags::kOneOrMore, "OP_AND_DTYPES", "An op, its input dtypes, then its output's");
  return CheckSupport;
}

}  // namespace kjudge
