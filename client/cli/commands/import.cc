#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>
#include <iostream>

#include "absl/strings/match.h"
#include "client/cli/commands.h"
#include "client/cli/long_call.h"
#include "kernels/base/file_descriptor.h"
#include "kernels/base/host.h"
#include "kernels/base/limits.h"
#include "kernels/base/text.h"
#include "kjudge/v1/store.grpc.pb.h"
#include "proto/file_parts.h"

namespace kjudge {
namespace {

using StoreCall = LongCall<v1::Store>;

// A whole part, unless the file ends: a pipe gives less at a time.
absl::Status ReadPart(int fd, const std::string& path, std::string& part) {
  part.resize(kFilePartBytes);
  size_t filled = 0;
  while (filled < part.size()) {
    const ssize_t count = read(fd, part.data() + filled, part.size() - filled);
    if (count < 0) return SystemError(absl::StatusCode::kInvalidArgument, "read " + path);
    if (count == 0) break;
    filled += count;
  }
  part.resize(filled);
  return absl::OkStatus();
}

absl::Status CheckImportSize(int fd, const std::string& path, absl::string_view start) {
  const bool is_export = absl::StrContains(start.substr(0, kExportStartBytes), "kjudge_export");
  const int64_t limit = is_export ? kMaxExportBytes : kMaxFileBytes;
  struct stat about{};
  if (fstat(fd, &about) != 0 || about.st_size <= limit) return absl::OkStatus();
  return Invalid(path, " is above the limit of ", FormatBytes(limit));
}

absl::Status ImportFile(const Invocation& call, const std::string& given) {
  const std::string path = given == "-" ? "standard input" : given;
  const FileDescriptor file(given == "-" ? dup(0) : open(given.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return SystemError(absl::StatusCode::kInvalidArgument, "read " + path);
  v1::ImportPart part;
  std::error_code ignored;
  if (given != "-" && std::filesystem::is_regular_file(given, ignored))
    part.set_path(Printable(std::filesystem::absolute(given, ignored).lexically_normal().string()));
  part.set_device_class(call.arguments.device_class);
  part.set_skip_bad(call.arguments.skip_bad);
  KJ_RETURN_IF_ERROR(ReadPart(file.get(), path, *part.mutable_data()));
  KJ_RETURN_IF_ERROR(CheckImportSize(file.get(), path, part.data()));

  StoreCall store(call.client.connection());
  KJ_RETURN_IF_ERROR(store.Begin());
  v1::ImportResponse counts;
  const auto writer = store.stub().Import(store.context(), &counts);
  absl::Status read;
  while (read.ok()) {
    part.set_last(part.data().size() < kFilePartBytes);
    if (!writer->Write(part) || part.last()) break;
    read = ReadPart(file.get(), path, *part.mutable_data());
  }
  read.ok() ? static_cast<void>(writer->WritesDone()) : store.context()->TryCancel();
  const absl::Status status = store.Outcome(writer->Finish());
  KJ_RETURN_IF_ERROR(read);
  KJ_RETURN_IF_ERROR(absl::IsInvalidArgument(status) ? Located(status, Printable(path)) : status);
  for (const std::string& complaint : counts.complaints())
    std::cerr << "kjudge: " << Printable(path) << ": skipped " << complaint << "\n";
  for (const std::string& name : counts.device_classes()) {
    if (absl::StrContains(name, "/unnamed/") && call.arguments.device_class.empty())
      std::cerr << "kjudge: " << Printable(path)
                << " names no device; give --device-class to keep devices apart\n";
  }
  call.printer.Imported(path, counts);
  return absl::OkStatus();
}

}  // namespace

absl::Status ExportCommand(const Invocation& call) {
  const Arguments& arguments = call.arguments;
  v1::ExportRequest request;
  if (arguments.format == "csv") request.set_format(v1::ExportRequest::FORMAT_CSV);
  if (arguments.format == "tunableop") request.set_format(v1::ExportRequest::FORMAT_TUNABLEOP);
  request.set_device_class(Printable(arguments.device_class));
  KJ_RETURN_IF_ERROR(StoreCall(call.client.connection())
                         .Download(&v1::Store::Stub::Export, request, arguments.output));
  if (!arguments.output.empty()) call.printer.Done("exported", arguments.output, "");
  return absl::OkStatus();
}

absl::Status BackupCommand(const Invocation& call) {
  const std::string& path = call.arguments.words[0];
  if (path.empty()) return Invalid("the backup's file name is empty");
  if (access((path + "-wal").c_str(), F_OK) == 0)
    return Invalid(path, " is a store that is in use or was not closed; name another file");
  KJ_RETURN_IF_ERROR(StoreCall(call.client.connection())
                         .Download(&v1::Store::Stub::Backup, v1::BackupRequest(), path));
  call.printer.Done("wrote", path, "");
  return absl::OkStatus();
}

absl::Status ImportCommand(const Invocation& call) {
  if (!call.arguments.device_class.empty())
    KJ_RETURN_IF_ERROR(CheckName("--device-class", call.arguments.device_class));
  for (const std::string& file : call.arguments.words) KJ_RETURN_IF_ERROR(ImportFile(call, file));
  return absl::OkStatus();
}

absl::Status ForgetCommand(const Invocation& call) {
  v1::ForgetHostRequest request;
  request.set_host(call.arguments.words[0]);
  KJ_RETURN_IF_ERROR(CheckName("the host's name", request.host()));
  StoreCall store(call.client.connection());
  KJ_RETURN_IF_ERROR(store.Begin());
  v1::ForgetHostResponse counts;
  KJ_RETURN_IF_ERROR(store.Outcome(store.stub().ForgetHost(store.context(), request, &counts)));
  call.printer.Counts(
      {{"measurements", counts.measurements()}, {"quarantines", counts.quarantines()}},
      absl::StrCat("removed ", counts.measurements(), " measurements and ", counts.quarantines(),
                   " quarantines of ", request.host()));
  return absl::OkStatus();
}

}  // namespace kjudge
