#include "tests/support/postgres_process.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <thread>

#include "judge_store/postgres/session.h"
#include "kernels/base/file_descriptor.h"
#include "kernels/base/host.h"

namespace kjudge {
namespace {

// Debian keeps the server's programs off the PATH.
std::string PostgresProgram(const std::string& name) {
  std::error_code ignored;
  for (const auto& version : std::filesystem::directory_iterator("/usr/lib/postgresql", ignored)) {
    if (exists(version.path() / "bin/initdb")) return version.path() / "bin" / name;
  }
  return name;
}

// The server refuses to run as root.
std::pair<uid_t, gid_t> ServerAccount() {
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 4096> text{};
  if (geteuid() == 0) getpwnam_r("nobody", &entry, text.data(), text.size(), &found);
  return found == nullptr ? std::pair(geteuid(), getegid()) : std::pair(entry.pw_uid, entry.pw_gid);
}

pid_t SpawnAsServerAccount(std::vector<std::string> words, const TemporaryDirectory& directory) {
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  const FileDescriptor log(
      open((directory / "log").c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  const auto [user, group] = ServerAccount();
  const pid_t pid = fork();
  if (pid != 0) return pid;
  if (setgid(group) == 0 && setuid(user) == 0 && chdir(directory.path().c_str()) == 0) {
    prctl(PR_SET_PDEATHSIG, SIGQUIT);
    dup2(log.get(), STDOUT_FILENO);
    dup2(log.get(), STDERR_FILENO);
    execvp(arguments[0], arguments.data());
  }
  _exit(127);
}

absl::StatusOr<int> FreeLoopbackPort() {
  const FileDescriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(probe.get(), generic, size) != 0 || getsockname(probe.get(), generic, &size) != 0)
    return SystemError(absl::StatusCode::kInternal, "find a free port");
  return ntohs(address.sin_port);
}

}  // namespace

absl::Status PostgresProcess::Initialise() {
  const auto [user, group] = ServerAccount();
  if (chown(directory_.path().c_str(), user, group) != 0)
    return SystemError(absl::StatusCode::kInternal, "hand over the server's directory");
  int status = 0;
  waitpid(SpawnAsServerAccount({PostgresProgram("initdb"), "--pgdata=data", "--username=kjudge",
                                "--auth=trust", "--no-locale", "--no-sync"},
                               directory_),
          &status, 0);
  if (status != 0) {
    return Error(absl::StatusCode::kInternal, "initdb failed; is PostgreSQL installed? ",
                 ReadSystemFile(directory_ / "log"));
  }
  KJ_ASSIGN_OR_RETURN(port_, FreeLoopbackPort());
  return absl::OkStatus();
}

absl::Status PostgresProcess::Start() {
  const bool first = port_ == 0;
  if (first) KJ_RETURN_IF_ERROR(Initialise());
  pid_ = SpawnAsServerAccount(
      {PostgresProgram("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", absl::StrCat(port_),
       "--unix_socket_directories=", "--recovery_init_sync_method=syncfs"},
      directory_);
  KJ_RETURN_IF_ERROR(AwaitAnswer());
  return first ? Execute("CREATE DATABASE store", "postgres") : absl::OkStatus();
}

absl::Status PostgresProcess::AwaitAnswer() {
  for (int waits = 0; waits < 6000; ++waits) {
    if (Session::Open(url("postgres")).ok()) return absl::OkStatus();
    if (waitpid(pid_, nullptr, WNOHANG) == pid_) {
      pid_ = 0;
      break;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  return Error(absl::StatusCode::kInternal,
               "PostgreSQL did not start: ", ReadSystemFile(directory_ / "log"));
}

void PostgresProcess::Stop() {
  if (pid_ <= 0) return;
  kill(pid_, SIGQUIT);
  waitpid(std::exchange(pid_, 0), nullptr, 0);
}

std::string PostgresProcess::url(const std::string& database) const {
  return absl::StrCat("postgresql://kjudge@127.0.0.1:", port_, "/", database);
}

absl::Status PostgresProcess::Execute(const std::string& sql, const std::string& database) const {
  KJ_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Session::Open(url(database)));
  return session->Run(sql, std::chrono::minutes(5)).status();
}

absl::StatusOr<int64_t> PostgresProcess::QueryInteger(const std::string& sql) const {
  KJ_ASSIGN_OR_RETURN(const std::unique_ptr<Session> session, Session::Open(url()));
  KJ_ASSIGN_OR_RETURN(const Rows rows, session->Call(sql, {}));
  return rows.Integer(0, 0);
}

}  // namespace kjudge
