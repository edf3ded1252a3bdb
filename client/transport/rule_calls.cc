#include "client/transport/rule_calls.h"

#include <pwd.h>
#include <unistd.h>

#include <array>

#include "kernels/base/host.h"
#include "kernels/base/text.h"
#include "kernels/base/utf8.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

// A user without a name, as in many containers, goes by its number.
std::string UserAtHost() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16 << 10> strings{};
  getpwuid_r(geteuid(), &entry, strings.data(), strings.size(), &found);
  return absl::StrCat(found == nullptr ? absl::StrCat(geteuid()) : Printable(found->pw_name), "@",
                      HostName());
}

absl::Status AddOrigin(const std::string& reason, auto& request) {
  if (Utf8Bytes(reason) < reason.size())
    return Invalid("the reason ", Quoted(reason), " is not UTF-8 text");
  request.set_reason(reason);
  request.set_who(UserAtHost());
  return absl::OkStatus();
}

absl::StatusOr<v1::SetBanRequest> BanRequestFor(const std::string& op, const std::string& kernel) {
  KJ_RETURN_IF_ERROR(CheckName("the op's name", op));
  KJ_RETURN_IF_ERROR(CheckName("the kernel's name", kernel));
  v1::SetBanRequest request;
  request.set_op(op);
  request.set_kernel(kernel);
  return request;
}

}  // namespace

absl::StatusOr<v1::Acknowledgement> SendPin(Connection& connection, const CheckedProblem& problem,
                                            const std::string& kernel, const std::string& reason) {
  v1::SetPinRequest request;
  ToProto(problem, request.mutable_problem());
  request.set_kernel(kernel);
  KJ_RETURN_IF_ERROR(AddOrigin(reason, request));
  return connection.Call(&Connection::Stub::SetPin, request);
}

absl::StatusOr<v1::Acknowledgement> SendBan(Connection& connection, const std::string& op,
                                            const std::string& kernel, const std::string& reason) {
  KJ_ASSIGN_OR_RETURN(v1::SetBanRequest request, BanRequestFor(op, kernel));
  KJ_RETURN_IF_ERROR(AddOrigin(reason, request));
  return connection.Call(&Connection::Stub::SetBan, request);
}

absl::StatusOr<v1::Acknowledgement> SendUnban(Connection& connection, const std::string& op,
                                              const std::string& kernel) {
  KJ_ASSIGN_OR_RETURN(v1::SetBanRequest request, BanRequestFor(op, kernel));
  request.set_lift(true);
  return connection.Call(&Connection::Stub::SetBan, request);
}

}  // namespace kjudge
