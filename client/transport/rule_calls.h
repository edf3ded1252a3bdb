#pragma once

#include <string>

#include "client/transport/connection.h"

namespace kjudge {

// An operator's rules, sent under this process's user and host.

// An empty `kernel` removes the pin.
absl::StatusOr<v1::Acknowledgement> SendPin(Connection& connection, const CheckedProblem& problem,
                                            const std::string& kernel, const std::string& reason);
absl::StatusOr<v1::Acknowledgement> SendBan(Connection& connection, const std::string& op,
                                            const std::string& kernel, const std::string& reason);
absl::StatusOr<v1::Acknowledgement> SendUnban(Connection& connection, const std::string& op,
                                              const std::string& kernel);

}  // namespace kjudge
