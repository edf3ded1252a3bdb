#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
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
    std::cerr << "kjudge: " << Printable(path) << ": skipped " << Printable(complaint) << "\n";
  for (const std::string& note : counts.notes())
    std::cerr << "kjudge: " << Printable(path) << ": " << Printable(note) << "\n";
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

std::string ImportNameOf(const std::string& given) {
  return given == "-" ? "standard input" : given;
}

// Opens a file, and makes `part` its first.
absl::StatusOr<FileDescriptor> BeginFile(const std::string& given, v1::ImportPart& part) {
  const std::string name = ImportNameOf(given);
  FileDescriptor file(given == "-" ? dup(0) : open(given.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return SystemError(absl::StatusCode::kInvalidArgument, "read " + name);
  std::error_code ignored;
  part.clear_path();
  if (given != "-" && std::filesystem::is_regular_file(given, ignored))
    part.set_path(Printable(std::filesystem::absolute(given, ignored).lexically_normal().string()));
  part.set_name(Printable(name));
  KJ_RETURN_IF_ERROR(ReadPart(file.get(), name, *part.mutable_data()));
  KJ_RETURN_IF_ERROR(CheckImportSize(file.get(), name, part.data()));
  return file;
}

// The first file has been begun. A write fails once the daemon has refused, and Finish says why.
absl::Status SendFiles(const std::vector<std::string>& paths, FileDescriptor file,
                       v1::ImportPart& part, grpc::ClientWriter<v1::ImportPart>& writer) {
  for (size_t at = 0;;) {
    part.set_last(part.data().size() < kFilePartBytes);
    part.set_more_files(at + 1 < paths.size());
    if (!writer.Write(part) || (part.last() && !part.more_files())) return absl::OkStatus();
    if (part.last()) {
      KJ_ASSIGN_OR_RETURN(file, BeginFile(paths[++at], part));
    } else {
      KJ_RETURN_IF_ERROR(ReadPart(file.get(), ImportNameOf(paths[at]), *part.mutable_data()));
    }
  }
}

// `part` has the options.
absl::Status ImportFiles(const Invocation& call, v1::ImportPart part) {
  const std::vector<std::string>& paths = call.flags.words;
  KJ_ASSIGN_OR_RETURN(FileDescriptor first, BeginFile(paths[0], part));
  LongCall<v1::Store> store(call.client);
  KJ_RETURN_IF_ERROR(store.Begin());
  v1::ImportResponse counts;
  const auto writer = store.stub().Import(store.context(), &counts);
  const absl::Status read = SendFiles(paths, std::move(first), part, *writer);
  read.ok() ? static_cast<void>(writer->WritesDone()) : store.context()->TryCancel();
  const absl::Status status = store.Outcome(writer->Finish());
  KJ_RETURN_IF_ERROR(read);
  KJ_RETURN_IF_ERROR(status);
  for (int i = 0; i < std::min<int64_t>(counts.files_size(), std::ssize(paths)); ++i)
    ShowImported(call.out, ImportNameOf(paths[i]), counts.files(i), !part.device_class().empty());
  return absl::OkStatus();
}

}  // namespace

Action ImportCommand(Flags& flags) {
  flags.Describe("Add what the store lacks from an export, or another tool's timings",
                 "timings.csv --device-class h100");
  flags.Words(Flags::kOneOrMore, "FILE",
              "Exports, timings CSVs, TunableOp, Triton or MoE files; - is standard input");
  const auto* name = flags.Text("--device-class", "NAME", "A name for the device that was timed");
  const bool* skip_bad = flags.Switch("--skip-bad", "Import the good rows of a file with bad ones");
  const std::string* decimal = flags.Choice("--decimal", "MARK", {"point", "comma", ".", ","},
                                            "The times' decimal mark: point or comma");
  return [=](const Invocation& call) -> absl::Status {
    if (!name->empty()) KJ_RETURN_IF_ERROR(CheckName("--device-class", *name));
    v1::ImportPart part;
    part.set_device_class(*name);
    part.set_skip_bad(*skip_bad);
    if (*decimal == "point" || *decimal == ".") part.set_decimal(v1::ImportPart::DECIMAL_POINT);
    if (*decimal == "comma" || *decimal == ",") part.set_decimal(v1::ImportPart::DECIMAL_COMMA);
    return ImportFiles(call, std::move(part));
  };
}

}  // namespace kjudge
