#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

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

void ShowImported(const Output& out, const std::string& path, const v1::ImportResponse& counts,
                  bool named) {
  for (const std::string& complaint : counts.complaints())
    std::cerr << "kjudge: " << Printable(path) << ": skipped " << complaint << "\n";
  for (const std::string& name : counts.device_classes()) {
    if (absl::StrContains(name, "/unnamed/") && !named)
      std::cerr << "kjudge: " << Printable(path)
                << " names no device; give --device-class to keep devices apart\n";
  }
  out.Emit({{"imported", counts.imported()},
            {"skipped", counts.skipped()},
            {"bad", counts.bad()},
            {"file", path},
            {"device_classes", counts.device_classes()}});
  out.text() << Printable(path) << ": imported " << counts.imported() << ", and skipped "
             << counts.skipped() - counts.bad() << " that the store had";
  if (counts.bad() > 0) out.text() << " and " << counts.bad() << " bad";
  out.text() << "\n";
  for (const std::string& name : counts.device_classes()) out.text() << "  under " << name << "\n";
}

absl::Status ImportFile(const Invocation& call, const std::string& given,
                        const std::string& device_class, bool skip_bad) {
  const std::string path = given == "-" ? "standard input" : given;
  const FileDescriptor file(given == "-" ? dup(0) : open(given.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return SystemError(absl::StatusCode::kInvalidArgument, "read " + path);
  v1::ImportPart part;
  std::error_code ignored;
  if (given != "-" && std::filesystem::is_regular_file(given, ignored))
    part.set_path(Printable(std::filesystem::absolute(given, ignored).lexically_normal().string()));
  part.set_device_class(device_class);
  part.set_skip_bad(skip_bad);
  KJ_RETURN_IF_ERROR(ReadPart(file.get(), path, *part.mutable_data()));
  KJ_RETURN_IF_ERROR(CheckImportSize(file.get(), path, part.data()));

  LongCall<v1::Store> store(call.client);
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
  ShowImported(call.out, path, counts, !device_class.empty());
  return absl::OkStatus();
}

}  // namespace

Action ImportCommand(Flags& flags) {
  flags.Describe("Add what the store lacks from an export, or another tool's timings",
                 "timings.csv --device-class h100");
  flags.Words(Flags::kOneOrMore, "FILE",
              "Exports, timings CSVs, TunableOp or autotune.json files; - is standard input");
  const auto* name = flags.Text("--device-class", "NAME", "A name for the device that was timed");
  const bool* skip_bad = flags.Switch("--skip-bad", "Import the good rows of a file with bad ones");
  return [=](const Invocation& call) -> absl::Status {
    if (!name->empty()) KJ_RETURN_IF_ERROR(CheckName("--device-class", *name));
    for (const std::string& file : call.flags.words)
      KJ_RETURN_IF_ERROR(ImportFile(call, file, *name, *skip_bad));
    return absl::OkStatus();
  };
}

}  // namespace kjudge
