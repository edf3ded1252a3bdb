#include <grpcpp/alarm.h>

#include <algorithm>

#include "judge_store/archive/export_file.h"
#include "kernels/base/limits.h"
#include "kernels/base/text.h"
#include "kjudge/v1/store.grpc.pb.h"
#include "proto/file_parts.h"
#include "server/exchange/csv_export.h"
#include "server/exchange/moe_files.h"
#include "server/exchange/tunable_lines.h"
#include "server/exchange/upload.h"
#include "server/rpc/services.h"
#include "server/rpc/streams.h"

namespace kjudge {
namespace {

DecimalMark DecimalMarkIn(const v1::ImportPart& part) {
  if (part.decimal() == v1::ImportPart::DECIMAL_POINT) return DecimalMark::kPoint;
  return part.decimal() == v1::ImportPart::DECIMAL_COMMA ? DecimalMark::kComma
                                                         : DecimalMark::kUnstated;
}

void AddSummary(const ImportSummary& summary, v1::ImportResponse& response) {
  response.set_imported(response.imported() + summary.counts.imported);
  response.set_skipped(response.skipped() + summary.counts.skipped);
  response.set_bad(response.bad() + summary.bad);
  for (const std::string& complaint : summary.complaints) response.add_complaints(complaint);
  for (const std::string& note : summary.notes) response.add_notes(note);
  for (const std::string& name : summary.device_classes) {
    if (std::ranges::count(response.device_classes(), name) == 0) response.add_device_classes(name);
  }
}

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
    upload_.copy = *std::move(file);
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
    constexpr size_t kMostFiles = 100'000;
    if (next_ == Next::kNothing) return Invalid("a part came after the last");
    if (next_ == Next::kFile) {
      if (upload_.files.size() == kMostFiles)
        return Invalid("the import is above the limit of ", kMostFiles, " files");
      upload_.files.push_back(
          {.name = Printable(part_.name()),
           .order = {part_.path(), part_.device_class(), part_.skip_bad(), DecimalMarkIn(part_)},
           .start = upload_.copy.tellp()});
      start_.clear();
    }
    next_ = Next::kPart;
    if (part_.last()) next_ = part_.more_files() ? Next::kFile : Next::kNothing;
    Upload::File& file = upload_.files.back();
    return file.Blamed(Extend(file, part_.data()));
  }

  absl::Status Extend(Upload::File& file, const std::string& data) {
    start_ += data.substr(0, kExportStartBytes - start_.size());
    KJ_RETURN_IF_ERROR(CheckIsText(start_));
    file.is_export = StartsAnExport(start_);
    file.bytes += std::ssize(data);
    if (!file.is_export && file.bytes > kMaxFileBytes)
      return Invalid("it is above the limit of ", FormatBytes(kMaxFileBytes));
    if (file.start + file.bytes > kMaxExportBytes)
      return Invalid("the import is above the limit of ", FormatBytes(kMaxExportBytes));
    upload_.copy << data << (part_.last() ? "\n" : "");
    return daemon_.archive().Flush(upload_.copy);
  }

  void Import() {
    const absl::StatusOr<std::vector<ImportSummary>> summaries =
        next_ == Next::kNothing
            ? daemon_.Import(std::move(upload_), [this] { return ended_.load(); })
            : Invalid("the file is cut short: no part was marked as the last");
    const std::lock_guard lock(mutex_);
    if (summaries.ok() && !ended_) {
      for (const ImportSummary& summary : *summaries) {
        AddSummary(summary, response_);
        AddSummary(summary, *response_.add_files());
      }
    }
    EndLocked(summaries.status());
  }

  enum class Next : uint8_t { kFile, kPart, kNothing };

  Daemon& daemon_;
  TaskPool& pool_;
  v1::ImportResponse& response_;  // Gone once the call has ended.
  Upload upload_;
  std::string start_;  // Of the latest file.
  Next next_ = Next::kFile;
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
      if (request.format() == v1::ExportRequest::FORMAT_MOE)
        return WriteMoeFiles(ledger, device_class, out);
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
