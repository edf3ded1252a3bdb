#include <algorithm>
#include <ctime>
#include <iostream>
#include <span>

#include "client/cli/commands.h"
#include "client/cli/files/replace_file.h"
#include "client/cli/table.h"
#include "client/picks/lock_file.h"
#include "client/transport/connection.h"
#include "client/transport/job_reader.h"
#include "kernels/base/text.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

Json JobJson(const v1::Job& job) {
  return {{"job", job.name()},
          {"threads", job.threads()},
          {"pick_count", job.pick_count()},
          {"created_unix_seconds", job.created_unix_seconds()},
          {"used_unix_seconds", job.used_unix_seconds()}};
}

absl::Status ListJobs(const Invocation& call) {
  KJ_ASSIGN_OR_RETURN(
      const v1::ListJobsResponse jobs,
      call.client.connection().Call(&Connection::Stub::ListJobs, v1::ListJobsRequest()));
  Table table({"job", ">picks", ">threads", ">age", ">unused for"});
  for (const v1::Job& job : jobs.jobs()) {
    call.out.Emit(JobJson(job));
    table.Add({job.name(), absl::StrCat(job.pick_count()), absl::StrCat(job.threads()),
               FormatAge(std::time(nullptr) - job.created_unix_seconds()),
               FormatAge(std::time(nullptr) - job.used_unix_seconds())});
  }
  table.Print(call.out.text());
  return absl::OkStatus();
}

absl::Status EmitJob(const Output& out, const v1::Job& job) {
  Json object = JobJson(job);
  object["picks"] = Json::array();
  for (const v1::JobPick& pick : job.picks()) {
    KJ_ASSIGN_OR_RETURN(const ImplId id, FromProto(pick.impl_id()));
    object["picks"].push_back({{"epoch", pick.epoch()},
                               {"problem", pick.problem()},
                               {"name", pick.name()},
                               {"impl_id", ImplIdJson(id)},
                               {"hardware", pick.hardware()},
                               {"requirements", TextOrNull(pick.requirements())},
                               {"ruled_out", TextOrNull(pick.ruled_out())}});
  }
  out.Emit(object);
  return absl::OkStatus();
}

absl::Status ShowJob(const Invocation& call, const std::string& name) {
  KJ_ASSIGN_OR_RETURN(const v1::Job job, ReadJob(call.client.connection(), name));
  if (call.out.json()) return EmitJob(call.out, job);
  std::cout << "job " << job.name() << ", with a thread budget of " << job.threads() << "\n";
  Table table({">epoch", "problem", "kernel", "revision", "hardware", ""});
  for (const v1::JobPick& pick : job.picks()) {
    table.Add({absl::StrCat(pick.epoch()), pick.problem(), pick.name(),
               FormatRevision(pick.impl_id().kernel_revision_hash()), pick.hardware(),
               pick.ruled_out().empty() ? pick.requirements() : pick.ruled_out()});
  }
  table.Print(std::cout, "  ");
  return absl::OkStatus();
}

absl::Status ExportJob(const Invocation& call, const std::string& name, const std::string& path) {
  KJ_ASSIGN_OR_RETURN(v1::Job job, ReadJob(call.client.connection(), name));
  for (const v1::JobPick& pick : job.picks()) {
    if (pick.ruled_out().empty()) continue;
    std::cerr << "kjudge: left out " << pick.name() << " for " << pick.problem() << ": "
              << pick.ruled_out() << "\n";
  }
  KJ_ASSIGN_OR_RETURN(const std::string text, LockFile::Format(std::move(job)));
  if (path.empty()) {
    if (call.out.json()) call.out.Emit(Json::parse(text, nullptr, false));
    call.out.text() << text;
    return absl::OkStatus();
  }
  KJ_RETURN_IF_ERROR(ReplaceFile(path, {std::as_bytes(std::span(text))}));
  call.out.Done("exported", name);
  return absl::OkStatus();
}

}  // namespace

Action JobCommand(Flags& flags) {
  const std::vector<std::string> actions = {"list", "show", "export", "delete"};
  flags.Describe("List jobs, or show, export or delete one", "export run-42 -o run-42.lock");
  flags.Actions("ACTION_AND_NAME", actions, "list, show NAME, export NAME or delete NAME");
  const std::string* output = flags.OptionalOutput("The lock file to write");
  return [=](const Invocation& call) -> absl::Status {
    const std::vector<std::string>& words = call.flags.words;
    const std::string& action = words[0];
    if (std::ranges::count(actions, action) == 0) {
      return Invalid("unknown action ", Quoted(action), Suggestion(action, actions),
                     "; use job list, show, export or delete");
    }
    if (action != "export" && !output->empty()) return Invalid("only job export takes -o");
    if (action == "list")
      return words.size() == 1 ? ListJobs(call) : Invalid("job list takes no name");
    if (words.size() != 2) return Invalid("job ", action, " needs one job's name");
    if (action == "export") return ExportJob(call, words[1], *output);
    if (action == "show") return ShowJob(call, words[1]);
    KJ_RETURN_IF_ERROR(call.client.DeleteJob(words[1]));
    call.out.Done("deleted", words[1]);
    return absl::OkStatus();
  };
}

}  // namespace kjudge
