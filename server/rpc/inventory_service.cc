#include <algorithm>
#include <functional>
#include <vector>

#include "kernels/core/ops/external.h"
#include "kjudge/v1/inventory.grpc.pb.h"
#include "proto/convert.h"
#include "server/records/stored_classes.h"
#include "server/report/inventory.h"
#include "server/report/rule_listing.h"
#include "server/rpc/services.h"
#include "server/rpc/streams.h"
#include "server/sharing/kept_picks.h"

namespace kjudge {
namespace {

// Sends rows in parts. Each part is a task of its own, begun once the caller has taken the one
// before, so a slow reader holds no thread.
template <typename Part, typename Row>
class ListingStream final : public EventStream<Part, ListingStream<Part, Row>> {
 public:
  using List = std::function<absl::StatusOr<std::vector<Row>>()>;
  using AddRow = std::function<void(const Row&, Part&)>;

  ListingStream(TaskPool& pool, AddRow add_row) : pool_(pool), add_row_(std::move(add_row)) {}

  void Begin(List list) {
    OnPool([this, list = std::move(list)] {
      absl::StatusOr<std::vector<Row>> rows = list();
      if (!rows.ok()) {
        this->End(rows.status());
        return;
      }
      rows_ = *std::move(rows);
      SendPart();
    });
  }

 private:
  void OnPool(std::function<void()> task) {
    const absl::Status queued =
        pool_.Submit([self = this->shared_from_this(), task = std::move(task)] {
          if (!self->ended_) task();
        });
    if (!queued.ok()) this->End(queued);
  }

  void SendPart() {
    constexpr size_t kMostRows = 256;
    constexpr size_t kMostBytes = 1 << 20;
    constexpr size_t kRowsPerWeighing = 16;
    if (sent_ == rows_.size()) {
      this->End(absl::OkStatus());
      return;
    }
    Part part;
    for (size_t added = 1; added <= kMostRows && sent_ < rows_.size(); ++added) {
      add_row_(rows_[sent_++], part);
      if (added % kRowsPerWeighing == 0 && part.ByteSizeLong() >= kMostBytes) break;
    }
    this->Send(std::move(part), [this] { OnPool([this] { SendPart(); }); });
  }

  TaskPool& pool_;
  AddRow add_row_;
  std::vector<Row> rows_;
  size_t sent_ = 0;
};

void AddListedOp(const ListedOp& op, v1::ListOpsResponse& part) {
  v1::ListOpsResponse::Op* message = part.add_ops();
  message->set_name(op.name);
  for (const std::string& name : op.device_classes) message->add_device_classes(name);
  message->set_kernels(op.kernels);
  message->set_problems(op.problems);
  message->set_measurements(op.measurements);
  message->set_rules(op.rules);
}

void AddListedProblem(const ListedProblem& problem, const ListedPick& pick,
                      v1::ListProblemsResponse& part) {
  v1::ListProblemsResponse::Entry* message = part.add_problems();
  message->set_problem(problem.key);
  message->set_device_class(problem.device_class);
  message->set_measurements(problem.measurements);
  if (pick.winner) kjudge::ToProto(*pick.winner, message->mutable_pick());
  message->set_no_kernel(pick.no_kernel);
  message->set_pin(pick.pin);
}

void AddListedRule(const ListedRule& rule, v1::ListRulesResponse& part) {
  using Rule = v1::ListRulesResponse::Rule;
  static_assert(Rule::KIND_PIN == static_cast<int>(ListedRule::Kind::kPin) &&
                Rule::KIND_QUARANTINE == static_cast<int>(ListedRule::Kind::kQuarantine));
  Rule* message = part.add_rules();
  message->set_kind(static_cast<Rule::Kind>(rule.kind));
  message->set_op(rule.op);
  message->set_name(rule.name);
  message->set_problem(rule.problem);
  if (rule.kernel) kjudge::ToProto(*rule.kernel, message->mutable_impl_id());
  message->set_who(rule.origin.who);
  message->set_authenticated(rule.origin.authenticated);
  message->set_unix_seconds(rule.origin.unix_seconds);
  message->set_reason(rule.origin.reason);
}

void AddKeptPick(const KeptPick& pick, v1::ListKeptPicksResponse& part) {
  v1::ListKeptPicksResponse::Pick* message = part.add_picks();
  message->set_job(pick.job);
  message->set_epoch(pick.epoch);
  message->set_problem(pick.problem);
  message->set_name(pick.name);
}

absl::StatusOr<std::string> OptionalOpName(const std::string& name) {
  if (name.empty()) return name;
  return OwnOpName(name);
}

class InventoryService final : public v1::Inventory::CallbackService {
 public:
  using Context = grpc::CallbackServerContext;

  InventoryService(Daemon& daemon, Reception& reception) : daemon_(daemon), reception_(reception) {}

  grpc::ServerWriteReactor<v1::ListOpsResponse>* ListOps(Context* context,
                                                         const v1::ListOpsRequest* in) override {
    const auto list = [this, request = *in]() -> absl::StatusOr<std::vector<ListedOp>> {
      KJ_ASSIGN_OR_RETURN(const std::string device_class, ClassOf(request));
      return kjudge::ListOps(daemon_.ledger(), device_class);
    };
    return Open<v1::ListOpsResponse, ListedOp>(context, *in, list, AddListedOp);
  }

  grpc::ServerWriteReactor<v1::ListProblemsResponse>* ListProblems(
      Context* context, const v1::ListProblemsRequest* in) override {
    const absl::StatusOr<Constraints> constraints = FromProto(in->constraints());
    const auto list = [this, valid = constraints.status(),
                       request = *in]() -> absl::StatusOr<std::vector<ListedProblem>> {
      KJ_RETURN_IF_ERROR(valid);
      KJ_ASSIGN_OR_RETURN(const std::string op, OptionalOpName(request.op()));
      KJ_ASSIGN_OR_RETURN(const std::string device_class, ClassOf(request));
      return kjudge::ListProblems(daemon_.ledger(), op, device_class);
    };
    const auto add = [this, requirements = constraints.value_or(Constraints{}).requirements](
                         const ListedProblem& problem, v1::ListProblemsResponse& part) {
      AddListedProblem(problem,
                       PickOf(problem, requirements, daemon_.ledger(), daemon_.dispatcher()), part);
    };
    return Open<v1::ListProblemsResponse, ListedProblem>(context, *in, list, add);
  }

  grpc::ServerWriteReactor<v1::ListRulesResponse>* ListRules(
      Context* context, const v1::ListRulesRequest* in) override {
    const auto list = [this, request = *in]() -> absl::StatusOr<std::vector<ListedRule>> {
      KJ_ASSIGN_OR_RETURN(const std::string op, OptionalOpName(request.op()));
      return kjudge::ListRules(daemon_.ledger(), op);
    };
    return Open<v1::ListRulesResponse, ListedRule>(context, *in, list, AddListedRule);
  }

  grpc::ServerWriteReactor<v1::ListKeptPicksResponse>* ListKeptPicks(
      Context* context, const v1::ListKeptPicksRequest* in) override {
    const auto list = [this, request = *in]() -> absl::StatusOr<std::vector<KeptPick>> {
      KJ_ASSIGN_OR_RETURN(const auto problems, FromProto(request.problems()));
      return kjudge::ListKeptPicks(daemon_.ledger(), problems, daemon_.dispatcher().host());
    };
    return Open<v1::ListKeptPicksResponse, KeptPick>(context, *in, list, AddKeptPick);
  }

 private:
  template <typename Request>
  absl::StatusOr<std::string> ClassOf(const Request& request) {
    return OptionalClassNamedBy(request.device_class(), daemon_.ledger().Read().index);
  }

  template <typename Part, typename Row>
  grpc::ServerWriteReactor<Part>* Open(Context* context, const google::protobuf::Message& request,
                                       const typename ListingStream<Part, Row>::List& list,
                                       const typename ListingStream<Part, Row>::AddRow& add_row) {
    // A listing holds its rows until they are read, so it counts as many calls.
    constexpr int64_t kCallsPerListing = 256;
    Claim claim = Reception::CallOf(request);
    claim.amount = std::max(claim.amount, kCallsPerListing);
    return reception_.Stream(context, {claim}, [&](const Caller&) {
      const auto stream = ListingStream<Part, Row>::Create(pool_, add_row);
      stream->Begin(list);
      return static_cast<grpc::ServerWriteReactor<Part>*>(stream.get());
    });
  }

  Daemon& daemon_;
  Reception& reception_;
  TaskPool pool_{1};  // Its own, so that no batch or write waits for a listing.
};

}  // namespace

std::unique_ptr<grpc::Service> MakeInventoryService(Daemon& daemon, Reception& reception) {
  return std::make_unique<InventoryService>(daemon, reception);
}

}  // namespace kjudge
