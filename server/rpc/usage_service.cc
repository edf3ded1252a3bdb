#include "kernels/base/limits.h"
#include "kjudge/v1/usage.grpc.pb.h"
#include "proto/convert.h"
#include "server/report/fuel_records.h"
#include "server/report/page.h"
#include "server/rpc/services.h"
#include "server/rpc/streams.h"

namespace kjudge {
namespace {

void ToProto(const Miss& miss, v1::ListMissesResponse::Miss* message) {
  message->set_structure_key(miss.structure_key);
  message->set_device_class(miss.device_class);
  message->set_problem(miss.problem);
  message->set_name(miss.name);
  if (!miss.kernel.op.empty()) kjudge::ToProto(miss.kernel, message->mutable_impl_id());
  message->set_problems(miss.problems);
  message->set_count(miss.count);
  message->set_total_ns(miss.total_ns);
}

class UsageService final : public v1::Usage::CallbackService {
 public:
  using Context = grpc::CallbackServerContext;
  using Sender = grpc::ServerWriteReactor<v1::FilePart>;

  UsageService(Daemon& daemon, Reception& reception) : daemon_(daemon), reception_(reception) {}

  Sender* GetTelemetry(Context* context, const v1::UsageRequest* in) override {
    return Send(context, *in, [this](const std::string& device_class, std::ostream& out) {
      WriteFuelRecords(daemon_.ledger(), daemon_.dispatcher(), device_class,
                       daemon_.options().telemetry == Telemetry::kDetailed, out);
    });
  }

  Sender* GetReport(Context* context, const v1::UsageRequest* in) override {
    return Send(context, *in, [this](const std::string& device_class, std::ostream& out) {
      WriteReportPage(SurveyStore(daemon_.ledger(), device_class), MissesOf(device_class),
                      TalliesOfJobs(), out);
    });
  }

  grpc::ServerUnaryReactor* ListMisses(Context* context, const v1::UsageRequest* in,
                                       v1::ListMissesResponse* out) override {
    return reception_.Start(context, Reception::CallOf(*in), [&](const Reception::Finish& finish) {
      const absl::Status queued = pool_.Submit([=, this] { finish(AddMisses(*in, *out)); });
      if (!queued.ok()) finish(queued);
    });
  }

 private:
  // Returns the whole name of the class that it asks about.
  absl::StatusOr<std::string> Prepare(const v1::UsageRequest& request) {
    daemon_.FlushUsage();
    return OptionalClassNamedBy(request.device_class(), daemon_.ledger().Read().index);
  }

  std::vector<Miss> MissesOf(const std::string& device_class) {
    return kjudge::ListMisses(daemon_.ledger(), daemon_.dispatcher(), device_class);
  }

  std::vector<JobTally> TalliesOfJobs() {
    const Ledger::View view = daemon_.ledger().Read();
    std::vector<const Job*> jobs;
    for (const auto& [name, entry] : view.index.sharing().jobs()) jobs.push_back(&entry.job);
    std::ranges::stable_sort(jobs, std::greater<>(), &Job::created_unix_seconds);
    std::vector<JobTally> tallies;
    tallies.reserve(jobs.size());
    for (const Job* job : jobs)
      tallies.push_back(daemon_.coordinator().meter().TotalOf(*job, view.index));
    return tallies;
  }

  absl::Status AddMisses(const v1::UsageRequest& request, v1::ListMissesResponse& response) {
    KJ_ASSIGN_OR_RETURN(const std::string device_class, Prepare(request));
    std::vector<Miss> misses = MissesOf(device_class);
    misses.resize(std::min(misses.size(), kMaxProblemsPerCall));
    for (const Miss& miss : misses) ToProto(miss, response.add_misses());
    response.set_telemetry_off(daemon_.options().telemetry == Telemetry::kOff);
    return absl::OkStatus();
  }

  Sender* Send(Context* context, const v1::UsageRequest& request,
               const std::function<void(const std::string&, std::ostream&)>& write) {
    return SendFile(reception_, context, pool_, [=, this](Archive::Stop) {
      return daemon_.archive().Make([&](std::ostream& out) -> absl::Status {
        KJ_ASSIGN_OR_RETURN(const std::string device_class, Prepare(request));
        write(device_class, out);
        return absl::OkStatus();
      });
    });
  }

  Daemon& daemon_;
  Reception& reception_;
  TaskPool pool_{1};  // Its own, since these calls read the whole index.
};

}  // namespace

std::unique_ptr<grpc::Service> MakeUsageService(Daemon& daemon, Reception& reception) {
  return std::make_unique<UsageService>(daemon, reception);
}

}  // namespace kjudge
