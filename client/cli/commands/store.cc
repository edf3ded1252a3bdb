#include <unistd.h>

#include "client/cli/commands.h"
#include "client/cli/files/moe_folder.h"
#include "client/cli/long_call.h"
#include "kernels/base/text.h"
#include "kjudge/v1/store.grpc.pb.h"

namespace kjudge {

Action ExportCommand(Flags& flags) {
  flags.Describe("Write the whole store as text, or its timings for another tool",
                 "--format csv -o timings.csv");
  const std::string* format =
      flags.Choice("--format", "NAME", {"kjudge", "csv", "tunableop", "moe"},
                   "kjudge (default, lossless), csv, tunableop or moe");
  const std::string* path = flags.OptionalOutput("The file, or for moe the folder");
  const std::string* device_class = flags.ClassFilter();
  return [=](const Invocation& call) -> absl::Status {
    v1::ExportRequest request;
    if (*format == "csv") request.set_format(v1::ExportRequest::FORMAT_CSV);
    if (*format == "tunableop") request.set_format(v1::ExportRequest::FORMAT_TUNABLEOP);
    request.set_device_class(Printable(*device_class));
    LongCall<v1::Store> store(call.client);
    if (*format == "moe") {
      request.set_format(v1::ExportRequest::FORMAT_MOE);
      KJ_RETURN_IF_ERROR(store.Begin());
      const auto reader = store.stub().Export(store.context(), request);
      std::string configs;
      for (v1::FilePart part; reader->Read(&part);) configs += part.data();
      KJ_RETURN_IF_ERROR(store.Outcome(reader->Finish()));
      KJ_RETURN_IF_ERROR(WriteMoeFolder(configs, *path));
    } else {
      KJ_RETURN_IF_ERROR(store.Download(&v1::Store::Stub::Export, request, *path));
    }
    if (!path->empty()) call.out.Done("exported", *path);
    return absl::OkStatus();
  };
}

Action BackupCommand(Flags& flags) {
  flags.Describe("Write a consistent copy of the store, as an SQLite store", "copy.db");
  flags.Words(Flags::kOne, "FILE", "The file to write");
  return [](const Invocation& call) -> absl::Status {
    const std::string& path = call.flags.words[0];
    if (path.empty()) return Invalid("the backup's file name is empty");
    if (access((path + "-wal").c_str(), F_OK) == 0)
      return Invalid(path, " is a store that is in use or was not closed; name another file");
    KJ_RETURN_IF_ERROR(LongCall<v1::Store>(call.client)
                           .Download(&v1::Store::Stub::Backup, v1::BackupRequest(), path));
    call.out.Done("wrote", path);
    return absl::OkStatus();
  };
}

Action ForgetCommand(Flags& flags) {
  flags.Describe("Remove one host's measurements and quarantines", "node17");
  flags.Words(Flags::kOne, "HOST", "The host, as explain names it");
  return [](const Invocation& call) -> absl::Status {
    v1::ForgetHostRequest request;
    request.set_host(call.flags.words[0]);
    KJ_RETURN_IF_ERROR(CheckName("the host's name", request.host()));
    v1::ForgetHostResponse counts;
    KJ_RETURN_IF_ERROR(
        LongCall<v1::Store>(call.client).Ask(&v1::Store::Stub::ForgetHost, request, counts));
    call.out.Emit({{"measurements", counts.measurements()}, {"quarantines", counts.quarantines()}});
    call.out.text() << "removed " << counts.measurements() << " measurements and "
                    << counts.quarantines() << " quarantines of " << request.host() << "\n";
    return absl::OkStatus();
  };
}

}  // namespace kjudge
