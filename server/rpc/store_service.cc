#include <grpcpp/alarm.h>

#include "judge_store/archive/export_file.h"
#include "kernels/base/limits.h"
#include "kernels/base/text.h"
#include "kjudge/v1/store.grpc.pb.h"
#include "proto/file_parts.h"
#include "server/exchange/csv_export.h"
#include "server/exchange/tunable_lines.h"
#include "server/rpc/services.h"
#include "server/rpc/streams.h"

namespace kjudge {
namespace {

class ImportStream final
    : public SharedStream<grpc::ServerReadReactor<v1::ImportPart>, ImportStream> {
 public:
  ImportStream(Daemon& daemon, TaskPool& pool, v1::ImportResponse& response)
      : daemon_(daemon), pool_(pool), response_(response) {}

  void Begin() {
    absl::StatusOr<std::fstream> file = daemon_.archive().NewFile();
    if (!file.ok()) {
      End(file.status());
      return;
    }
    file_ = *std::move(file);
    ReadOn();
  }

  // The stream also ends when the caller goes, and then no part was the last.
  void OnReadDone(bool ok) override {
    alarm_.reset();
    const absl::Status status =
        ok ? Spool() : pool_.Submit([self = shared_from_this()] { self->Import(); });
    if (!status.ok()) End(status);
    if (ok) ReadOn();
  }

 private:
  void ReadOn() {
    const std::lock_guard lock(mutex_);
    if (ended_) return;
    alarm_ = std::make_unique<grpc::Alarm>();
    alarm_->Set(std::chrono::system_clock::time_point(std::chrono::system_clock::now() +
                                                      daemon_.options().stall_timeout),
                [weak = weak_from_this()](bool fired) {
                  if (const auto stream = fired ? weak.lock() : nullptr)
                    stream->End(absl::DeadlineExceededError("the upload stalled"));
                });
    StartRead(&part_);
  }

  absl::Status Spool() {
    const std::string& data = part_.data();
    if (!order_) {
      order_ = {part_.path(), part_.device_class(), part_.skip_bad()};
      KJ_RETURN_IF_ERROR(CheckIsText(data));
      if (data.size() >= kExportStartBytes && !StartsAnExport(data)) limit_ = kMaxFileBytes;
    }
    if (whole_) return Invalid("a part came after the last");
    whole_ = part_.last();
    bytes_ += std::ssize(data);
    if (bytes_ > limit_) return Invalid("it is above the limit of ", FormatBytes(limit_));
    file_.write(data.data(), std::ssize(data));
    return daemon_.archive().Flush(file_);
  }

  void Import() {
    const absl::StatusOr<ImportSummary> summary =
        whole_ ? daemon_.Import(file_, order_.value_or(ImportOrder{}),
                                [this] { return ended_.load(); })
               : Invalid("the file is cut short: no part was marked as the last");
    const std::lock_guard lock(mutex_);
    if (summary.ok() && !ended_) {
      response_.set_imported(summary->counts.imported);
      response_.set_skipped(summary->counts.skipped);
      response_.set_bad(summary->bad);
      for (const std::string& complaint : summary->complaints) response_.add_complaints(complaint);
      for (const std::string& name : summary->device_classes) response_.add_device_classes(name);
    }
    EndLocked(summary.status());
  }

  Daemon& daemon_;
  TaskPool& pool_;
  v1::ImportResponse& response_;  // Gone once the call has ended.
  std::fstream file_;
  std::optional<ImportOrder> order_;
  int64_t bytes_ = 0;
  int64_t limit_ = kMaxExportBytes;
  bool whole_ = false;
  v1::ImportPart part_;
  std::unique_ptr<grpc::Alarm> alarm_;
};

absl::Status EraseHost(Daemon& daemon, const std::string& host, v1::ForgetHostResponse& response) {
  KJ_ASSIGN_OR_RETURN(const Daemon::Forgotten forgotten, daemon.ForgetHost(host));
  response.set_quarantines(forgotten.quarantines);
  response.set_measurements(forgotten.measurements);
  return absl::OkStatus();
}

class StoreService final : public v1::Store::CallbackService {
 public:
  using Context = grpc::CallbackServerContext;
  using Sender = grpc::ServerWriteReactor<v1::FilePart>;

  StoreService(Daemon& daemon, Reception& reception) : daemon_(daemon), reception_(reception) {}

  Sender* Export(Context* context, const v1::ExportRequest* in) override {
    return SendFile(reception_, context, pool_,
                    [this, request = *in](Archive::Stop) { return ExportAs(request); });
  }

  Sender* Backup(Context* context, const v1::BackupRequest* /*in*/) override {
    return SendFile(reception_, context, pool_,
                    [this](Archive::Stop stop) { return daemon_.archive().Backup(stop); });
  }

  grpc::ServerReadReactor<v1::ImportPart>* Import(Context* context,
                                                  v1::ImportResponse* out) override {
    return reception_.Stream(context, {{Resource::kCalls}}, [&](const Caller&) {
      const auto stream = ImportStream::Create(daemon_, pool_, *out);
      stream->Begin();
      return static_cast<grpc::ServerReadReactor<v1::ImportPart>*>(stream.get());
    });
  }

  grpc::ServerUnaryReactor* ForgetHost(Context* context, const v1::ForgetHostRequest* in,
                                       v1::ForgetHostResponse* out) override {
    return reception_.Start(context, Reception::CallOf(*in), [&](const Reception::Finish& finish) {
      const absl::Status queued =
          pool_.Submit([=, this] { finish(EraseHost(daemon_, in->host(), *out)); });
      if (!queued.ok()) finish(queued);
    });
  }

 private:
  absl::StatusOr<std::fstream> ExportAs(const v1::ExportRequest& request) {
    Ledger& ledger = daemon_.ledger();
    if (request.format() == v1::ExportRequest::FORMAT_KJUDGE) {
      if (request.device_class().empty()) return daemon_.archive().Export();
      return Invalid("kjudge's own format has the whole store, so leave --device-class out");
    }
    ledger.Write({}).IgnoreError();  // To have what other daemons stored a moment ago.
    KJ_ASSIGN_OR_RETURN(const std::string device_class,
                        OptionalClassNamedBy(request.device_class(), ledger.Read().index));
    return daemon_.archive().Make([&](std::ostream& out) {
      if (request.format() == v1::ExportRequest::FORMAT_TUNABLEOP)
        return WriteTunableFile(ledger, device_class, out);
      if (request.format() != v1::ExportRequest::FORMAT_CSV)
        return Invalid("unknown format number ", request.format());
      WriteTimingsCsv(ledger, device_class, out);
      return absl::OkStatus();
    });
  }

  Daemon& daemon_;
  Reception& reception_;
  TaskPool pool_{1};  // Its own, since these calls may take minutes.
};

}  // namespace

std::unique_ptr<grpc::Service> MakeStoreService(Daemon& daemon, Reception& reception) {
  return std::make_unique<StoreService>(daemon, reception);
}

}  // namespace kjudge
