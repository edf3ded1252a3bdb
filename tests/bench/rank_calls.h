#pragma once

#include <random>
#include <vector>

#include "client/transport/connection.h"
#include "kernels/base/host.h"
#include "proto/call_arena.h"
#include "proto/convert.h"
#include "tests/bench/suite.h"
#include "tests/bench/synthetic_store.h"

namespace kjudge {

// With a measurement of each kernel, a million.
inline constexpr int64_t kProblems = 100'000;

inline Constraints OnSyntheticClass() {
  static const std::string kClass = SyntheticCatalogue()->class_name();
  return {.requirements = {.threads = 1}, .placements = {{.device_class = kClass}}};
}

inline CheckedProblem RandomStoredProblem(std::mt19937_64& random) {
  return SyntheticProblem(std::uniform_int_distribution<int64_t>(0, kProblems - 1)(random));
}

inline v1::RankRequest RankRequestFor(const CheckedProblem& problem) {
  v1::RankRequest rank;
  ToProto(problem, rank.mutable_problem());
  ToProto(OnSyntheticClass(), rank.mutable_constraints());
  rank.set_machine_id(MachineId());
  return rank;
}

// As many bytes each way as that call.
inline v1::EchoRequest EchoLike(const v1::RankRequest& rank, size_t reply_bytes) {
  v1::EchoRequest echo;  // Less the bytes of its own tags and lengths.
  echo.mutable_payload()->resize(rank.ByteSizeLong() - 6);
  echo.set_reply_bytes(static_cast<int>(reply_bytes) - 3);
  return echo;
}

// Times a whole call as a client makes it, the reply's parsing included. Returns the reply's size.
template <typename Request, typename Response>
absl::StatusOr<size_t> TimeCall(Connection& connection,
                                grpc::Status (Connection::Stub::*method)(grpc::ClientContext*,
                                                                         const Request&, Response*),
                                const Request& request, std::vector<double>& times) {
  CallArena arena;
  auto* response = arena.Make<Response>();
  absl::Status status;
  times.push_back(TimeNs([&] { status = connection.Call(method, request, response); }));
  KJ_RETURN_IF_ERROR(status);
  return response->ByteSizeLong();
}

}  // namespace kjudge
