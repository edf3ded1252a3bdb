#include "kernels/base/hash.h"
#include "kjudge/v1/dispatch.grpc.pb.h"
#include "proto/call_arena.h"
#include "proto/parse_cost.h"
#include "server/rpc/handlers.h"
#include "server/rpc/services.h"
#include "server/rpc/streams.h"

namespace kjudge {
namespace {

// Callers that ask for the same tuning share one place in a device's queue.
Claim TuningOf(const std::string& asked) {
  return {.resource = Resource::kTuning, .work = StableHash(asked) | 1};
}

absl::Status ParseRank(const grpc::ByteBuffer& in, v1::RankRequest& request) {
  if (grpc::Slice bytes; in.Length() <= kAlwaysCheapBytes && in.TrySingleSlice(&bytes).ok()) {
    if (request.ParseFromArray(bytes.begin(), static_cast<int>(bytes.size())))
      return absl::OkStatus();
  } else if (grpc::ByteBuffer consumed = in;
             grpc::SerializationTraits<v1::RankRequest>::Deserialize(&consumed, &request).ok()) {
    return RefusalOf(request);
  }
  return Invalid("the request is not a kjudge.v1.RankRequest");
}

class DispatchService final
    : public v1::Dispatch::WithRawCallbackMethod_Rank<v1::Dispatch::CallbackService> {
 public:
  using Context = grpc::CallbackServerContext;
  using Unary = grpc::ServerUnaryReactor;

  DispatchService(Daemon& daemon, Reception& reception)
      : daemon_(daemon), reception_(reception), metrics_(reception.metrics()) {}

  Unary* Rank(Context* context, const grpc::ByteBuffer* in, grpc::ByteBuffer* out) override {
    Unary* reactor = context->DefaultReactor();
    const auto started =
        metrics_ == nullptr ? CallMetrics::Clock::time_point() : CallMetrics::Clock::now();
    CallArena arena;
    std::optional<Answer> pick;
    const absl::Status status = RankBytes(*in, *out, arena, pick);
    if (metrics_ != nullptr) metrics_->CountCall(rank_, started, status.code());
    reactor->Finish(ToGrpc(status));
    // Afterwards, as is freeing the arena, so that the caller does not wait for it.
    if (pick) daemon_.demand().CountPick(*pick, pick->list.candidates[0]);
    return reactor;
  }
  Unary* Supports(Context* context, const v1::SupportsRequest* in,
                  v1::SupportsResponse* out) override {
    return AtOnce(context, in, out);
  }
  Unary* GetStatus(Context* context, const v1::GetStatusRequest* in,
                   v1::GetStatusResponse* out) override {
    return AtOnce(context, in, out);
  }
  Unary* Echo(Context* context, const v1::EchoRequest* in, v1::EchoResponse* out) override {
    return AtOnce(context, in, out);
  }

  Unary* RankBatch(Context* context, const v1::RankBatchRequest* in,
                   v1::RankBatchResponse* out) override {
    return reception_.Defer(context, *in, [=, this](const Finish& finish) {
      const absl::Status status = Handle(daemon_, *in, *out);
      if (status.ok() && metrics_ != nullptr) CountEvidence(*out);
      finish(status);
    });
  }
  Unary* Plan(Context* context, const v1::PlanRequest* in, v1::PlanResponse* out) override {
    return OnPool(context, in, out);
  }
  Unary* CountPicks(Context* context, const v1::CountPicksRequest* in,
                    v1::CountPicksResponse* out) override {
    return OnPool(context, in, out);
  }
  Unary* ListDevices(Context* context, const v1::ListDevicesRequest* in,
                     v1::ListDevicesResponse* out) override {
    return OnPool(context, in, out);
  }
  Unary* ListKernels(Context* context, const v1::ListKernelsRequest* in,
                     v1::ListKernelsResponse* out) override {
    return OnPool(context, in, out);
  }

  Unary* AddCatalogue(Context* context, const v1::AddCatalogueRequest* in,
                      v1::AddCatalogueResponse* out) override {
    return OnceStored(context, in, out);
  }
  Unary* Report(Context* context, const v1::ReportRequest* in, v1::ReportResponse* out) override {
    return OnceStored(context, in, out);
  }
  Unary* SetPin(Context* context, const v1::SetPinRequest* in, v1::Acknowledgement* out) override {
    return OnceStored(context, in, out);
  }
  Unary* SetBan(Context* context, const v1::SetBanRequest* in, v1::Acknowledgement* out) override {
    return OnceStored(context, in, out);
  }

  Unary* Check(Context* context, const v1::CheckRequest* in, v1::CheckResponse* out) override {
    return reception_.Start(context, {Resource::kRuns}, [&](const Finish& finish) {
      if (const absl::Status started = StartCheck(daemon_, *in, *out, finish); !started.ok())
        finish(started);
    });
  }

  grpc::ServerWriteReactor<v1::TuneEvent>* Tune(Context* context,
                                                const v1::TuneRequest* in) override {
    // It counts as a call only by its size, since thousands may rightly wait for one run.
    std::vector<Claim> claims = {{Resource::kWaiters}, TuningOf(in->SerializeAsString())};
    if (const Claim call = Reception::CallOf(*in); call.amount > 1) claims.push_back(call);
    return reception_.Stream(context, claims, [&](const Caller&) {
      return OpenTuneStream(daemon_, reception_.pool(), *in);
    });
  }
  grpc::ServerBidiReactor<v1::RunRequest, v1::RunResponse>* Run(Context* context) override {
    return reception_.Stream(context, {{Resource::kRuns}}, [&](const Caller& caller) {
      return OpenRunStream(daemon_, caller, *context);
    });
  }
  grpc::ServerBidiReactor<v1::BufferRequest, v1::BufferReply>* Buffers(Context* context) override {
    return reception_.Stream(context, {{Resource::kBufferStreams}}, [&](const Caller& caller) {
      return OpenBuffersStream(daemon_, caller, reception_.shares());
    });
  }
  grpc::ServerWriteReactor<v1::Invalidation>* Watch(Context* context,
                                                    const v1::WatchRequest* in) override {
    return reception_.Stream(context, {{Resource::kWatches}}, [&](const Caller& caller) {
      return OpenWatchStream(daemon_, caller, *in);
    });
  }

  grpc::ServerWriteReactor<v1::ChooseEvent>* Choose(Context* context,
                                                    const v1::ChooseRequest* in) override {
    std::vector<Claim> claims = {{Resource::kWaiters}};
    if (!in->has_declaration()) {
      claims.push_back(
          TuningOf(in->problem().SerializeAsString() + in->constraints().SerializeAsString()));
    }
    if (const Claim call = Reception::CallOf(*in); call.amount > 1) claims.push_back(call);
    return reception_.Stream(
        context, claims, [&](const Caller&) { return OpenChooseStream(daemon_, metrics_, *in); });
  }
  Unary* RenewLease(Context* context, const v1::RenewLeaseRequest* in,
                    v1::RenewLeaseResponse* /*out*/) override {
    return reception_.Start(context, Reception::CallOf(*in), [&](const Finish& finish) {
      daemon_.coordinator().RenewLease(in->fence(), in->variant(), in->compiles_several(), finish);
    });
  }
  Unary* EndLease(Context* context, const v1::EndLeaseRequest* in,
                  v1::EndLeaseResponse* out) override {
    return reception_.Start(context, Reception::CallOf(*in), [&](const Finish& finish) {
      StartEndLease(daemon_, *in, *out, finish);
    });
  }

  Unary* ListJobs(Context* context, const v1::ListJobsRequest* in,
                  v1::ListJobsResponse* out) override {
    return OnPool(context, in, out);
  }
  grpc::ServerWriteReactor<v1::GetJobResponse>* GetJob(Context* context,
                                                       const v1::GetJobRequest* in) override {
    return reception_.Stream(context, {Reception::CallOf(*in)}, [&](const Caller&) {
      return OpenJobStream(daemon_, reception_.pool(), *in);
    });
  }
  Unary* DeleteJob(Context* context, const v1::DeleteJobRequest* in,
                   v1::DeleteJobResponse* /*out*/) override {
    return reception_.Start(context, Reception::CallOf(*in), [&](const Finish& finish) {
      daemon_.coordinator().DeleteJob(in->name(), finish);
    });
  }
  Unary* Repick(Context* context, const v1::RepickRequest* in, v1::RepickResponse* out) override {
    return reception_.Start(context, Reception::CallOf(*in),
                            [&](const Finish& finish) { StartRepick(daemon_, *in, *out, finish); });
  }

 private:
  using Finish = Reception::Finish;

  absl::Status RankBytes(const grpc::ByteBuffer& in, grpc::ByteBuffer& out, CallArena& arena,
                         std::optional<Answer>& pick) {
    KJ_RETURN_IF_ERROR(reception_.CheckOpen());
    auto* request = arena.Make<v1::RankRequest>();
    KJ_RETURN_IF_ERROR(ParseRank(in, *request));
    auto* response = arena.Make<v1::RankResponse>();
    KJ_RETURN_IF_ERROR(Handle(daemon_, *request, *response, pick));
    if (metrics_ != nullptr)
      metrics_->CountPick(static_cast<Evidence>(response->list().candidates(0).evidence()));
    const grpc::Slice slice(response->ByteSizeLong());
    response->SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin()));
    out = grpc::ByteBuffer(&slice, 1);
    return absl::OkStatus();
  }

  void CountEvidence(const v1::RankBatchResponse& response) const {
    for (const v1::RankResponse& result : response.results()) {
      if (!result.list().candidates().empty())
        metrics_->CountPick(static_cast<Evidence>(result.list().candidates(0).evidence()));
    }
  }

  template <typename Request, typename Response>
  Unary* AtOnce(Context* context, const Request* in, Response* out) {
    Unary* reactor = context->DefaultReactor();
    const absl::Status open = reception_.CheckOpen();
    reactor->Finish(ToGrpc(open.ok() ? Handle(daemon_, *in, *out) : open));
    return reactor;
  }

  template <typename Request, typename Response>
  Unary* OnPool(Context* context, const Request* in, Response* out) {
    return reception_.Defer(
        context, *in, [=, this](const Finish& finish) { finish(Handle(daemon_, *in, *out)); });
  }

  template <typename Request, typename Response>
  Unary* OnceStored(Context* context, const Request* in, Response* out) {
    return reception_.DeferFor(context, *in, [=, this](const Caller& caller, const Finish& finish) {
      Changes changes = ChangesFor(daemon_, caller, *in, *out);
      if (changes.ok() && !changes->empty()) {
        daemon_.ledger().WriteAsync(*std::move(changes), [=, this](const absl::Status& stored) {
          this->Stamp(*out);
          finish(stored);
        });
      } else {
        finish(changes.status());
      }
    });
  }

  static void Stamp(const google::protobuf::Message& /*response*/) {}
  void Stamp(v1::Acknowledgement& response) {
    response.mutable_revision()->set_instance(daemon_.instance());
    response.mutable_revision()->set_count(daemon_.ledger().Read().generation);
  }

  Daemon& daemon_;
  Reception& reception_;
  CallMetrics* metrics_;
  const Method& rank_ = *FindMethod("/kjudge.v1.Dispatch/Rank");
};

}  // namespace

std::unique_ptr<grpc::Service> MakeDispatchService(Daemon& daemon, Reception& reception) {
  return std::make_unique<DispatchService>(daemon, reception);
}

}  // namespace kjudge
