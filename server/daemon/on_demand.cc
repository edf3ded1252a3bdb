#include "server/daemon/on_demand.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <filesystem>
#include <iostream>
#include <thread>

#include "kernels/base/host.h"
#include "kernels/base/terminal.h"
#include "server/daemon/claims.h"

namespace kjudge {
namespace {

constexpr absl::StatusCode kNotStarted = absl::StatusCode::kFailedPrecondition;
constexpr const char* kStartedReport = "\n";

// None if the path is too long for a socket and the one beside it.
std::optional<Address> InnerSocketOf(const DaemonOptions& options) {
  const absl::StatusOr<Address> inner =
      Address::Parse(absl::StrCat("unix:", options.data_directory, "/", kInnerSocketName));
  return inner.ok() && !inner->BufferSocketPath().empty() ? std::optional(*inner) : std::nullopt;
}

// For a daemon that a client with another runtime directory started: in a cron job, say.
bool LinkToRunningDaemon(const DaemonOptions& options) {
  const std::optional<Address> inner = InnerSocketOf(options);
  const Address& address = options.listen.front();
  if (!inner || !inner->IsListening()) return false;
  const absl::StatusOr<FileDescriptor> claim = ClaimAddress(address);
  if (!claim.ok()) return false;
  WriteNote(*claim, NoteInDataDirectory(options.data_directory));
  unlink(address.BufferSocketPath().c_str());
  unlink(address.path.c_str());
  std::ignore = symlink(inner->BufferSocketPath().c_str(), address.BufferSocketPath().c_str());
  return symlink(inner->path.c_str(), address.path.c_str()) == 0;
}

// It will serve all of the user's processes, and not only the rank that happened to come first.
void ShedTheRanksLimits() {
  for (const char* name : {"OMP_NUM_THREADS", "OMP_PLACES", "OMP_PROC_BIND", "GOMP_CPU_AFFINITY"})
    unsetenv(name);
  cpu_set_t all;
  std::memset(&all, 0xff, sizeof(all));
  sched_setaffinity(0, sizeof(all), &all);
}

absl::Status AwaitReport(const FileDescriptor& report, pid_t daemon, const DaemonOptions& options,
                         const std::string& log) {
  std::string text;
  std::array<char, 512> block{};
  for (ssize_t size = 0; (size = read(report.get(), block.data(), block.size())) > 0;)
    text.append(block.data(), size);
  if (text.empty()) return Error(kNotStarted, "it ended as it started; see ", log);
  if (text != kStartedReport) return Error(kNotStarted, text);
  const std::string& why = options.why_data_is_elsewhere;
  std::cout << PrintableLines(absl::StrCat("started a daemon, process ", daemon, ", with its ",
                                           options.store.empty() ? "store" : "journal", " in ",
                                           options.data_directory, why.empty() ? "" : ", since ",
                                           why))
            << "\n";
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::unique_ptr<OnDemandDaemon>> OnDemandDaemon::Start(DaemonOptions& options) {
  closefrom(STDERR_FILENO + 1);  // Whoever reads a job's pipes must not wait for the daemon too.
  options.data_directory = std::filesystem::absolute(options.data_directory);
  options.worker_program = std::filesystem::absolute(options.worker_program);
  auto daemon = std::make_unique<OnDemandDaemon>();
  for (const auto began = std::chrono::steady_clock::now();;
       std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    if (options.listen.front().IsListening() || LinkToRunningDaemon(options)) return nullptr;
    absl::Status claimed = daemon->Claim(options);
    if (claimed.ok()) break;
    if (!absl::IsAlreadyExists(claimed)) return claimed;
    // One like this is about to listen, or is stopping. Another may listen elsewhere for good.
    const std::chrono::seconds patience{NoteInDataDirectory(options.data_directory) ? 10 : 2};
    if (std::chrono::steady_clock::now() - began > patience) return claimed;
  }

  const std::string log = options.data_directory + "/kjudged.log";
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError(kNotStarted, "make a pipe");
  const FileDescriptor report(ends[0]);
  daemon->report_ = FileDescriptor(ends[1]);
  const pid_t child = fork();
  if (child < 0) return SystemError(kNotStarted, "fork");
  if (child > 0) {
    daemon.reset();
    KJ_RETURN_IF_ERROR(AwaitReport(report, child, options, log));
    return nullptr;
  }
  if (const absl::Status detached = daemon->Detach(log); !detached.ok()) {
    daemon->ReportFailure(detached);
    std::_Exit(1);
  }
  if (const std::optional<Address> inner = InnerSocketOf(options)) options.listen.push_back(*inner);
  return daemon;
}

absl::Status OnDemandDaemon::Claim(const DaemonOptions& options) {
  KJ_ASSIGN_OR_RETURN(FileDescriptor directory, ClaimDataDirectory(options.data_directory));
  KJ_ASSIGN_OR_RETURN(address_claim_, ClaimAddress(options.listen.front()));
  directory_claim_ = std::move(directory);
  const std::optional<ClaimNote> last = NoteInDataDirectory(options.data_directory);
  reports_early_ = !last || last->has_served;
  return absl::OkStatus();
}

absl::Status OnDemandDaemon::Detach(const std::string& log) const {
  setsid();  // Away from Ctrl-C, and from a launcher that ends its ranks' process groups.
  Note(/*has_served=*/false);
  ShedTheRanksLimits();
  std::ignore = std::rename(log.c_str(), (log + ".old").c_str());
  const FileDescriptor output(open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!output) return SystemError(kNotStarted, "write " + log);
  const FileDescriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  dup2(nothing.get(), STDIN_FILENO);
  dup2(output.get(), STDOUT_FILENO);
  dup2(output.get(), STDERR_FILENO);
  std::ignore = chdir("/");
  return absl::OkStatus();
}

void OnDemandDaemon::ReportListening() {
  if (reports_early_) Report(kStartedReport);
}

void OnDemandDaemon::ReportServing() {
  Note(/*has_served=*/true);
  Report(kStartedReport);
}

void OnDemandDaemon::ReportFailure(const absl::Status& why) { Report(std::string(why.message())); }

bool OnDemandDaemon::HasLostItsStore() const {
  struct stat lock = {};
  return fstat(directory_claim_.get(), &lock) == 0 && lock.st_nlink == 0;
}

void OnDemandDaemon::Note(bool has_served) const {
  for (const FileDescriptor* claim : {&directory_claim_, &address_claim_})
    WriteNote(*claim, ClaimNote{getpid(), has_served});
}

void OnDemandDaemon::Report(const std::string& text) {
  const FileDescriptor report = std::move(report_);
  if (report) std::ignore = write(report.get(), text.data(), text.size());
}

}  // namespace kjudge
