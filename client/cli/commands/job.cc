#include <iostream>

#include "client/cli/commands.h"
#include "client/cli/files/replace_file.h"
#include "client/picks/lock_file.h"
#include "client/transport/job_reader.h"

namespace kjudge {
namespace {

absl::Status ExportJob(const Invocation& call, const std::string& name) {
  KJ_ASSIGN_OR_RETURN(v1::Job job, ReadJob(call.client.connection(), name));
  for (const v1::JobPick& pick : job.picks()) {
    if (pick.ruled_out().empty()) continue;
    std::cerr << "kjudge: left out " << pick.name() << " for " << pick.problem() << ": "
              << pick.ruled_out() << "\n";
  }
  KJ_ASSIGN_OR_RETURN(const std::string text, LockFile::Format(std::move(job)));
  if (call.arguments.output.empty()) {
    call.printer.Document(text);
    return absl::OkStatus();
  }
  KJ_RETURN_IF_ERROR(ReplaceFile(call.arguments.output, {std::as_bytes(std::span(text))}));
  call.printer.Done("exported", name, "");
  return absl::OkStatus();
}

}  // namespace

absl::Status JobCommand(const Invocation& call) {
  const std::vector<std::string>& words = call.arguments.words;
  const std::string& action = words[0];
  const std::vector<std::string> actions = {"list", "show", "export", "delete"};
  if (std::ranges::count(actions, action) == 0) {
    return Invalid("unknown action ", Quoted(action), Suggestion(action, actions),
                   "; use job list, show, export or delete");
  }
  if (action != "export" && !call.arguments.output.empty())
    return Invalid("only job export takes -o");
  if (action == "list") {
    if (words.size() != 1) return Invalid("job list takes no name");
    KJ_ASSIGN_OR_RETURN(
        const v1::ListJobsResponse jobs,
        call.client.connection().Call(&Connection::Stub::ListJobs, v1::ListJobsRequest()));
    call.printer.Jobs(jobs);
    return absl::OkStatus();
  }
  if (words.size() != 2) return Invalid("job ", action, " needs one job's name");
  if (action == "export") return ExportJob(call, words[1]);
  if (action == "show") {
    KJ_ASSIGN_OR_RETURN(const v1::Job job, ReadJob(call.client.connection(), words[1]));
    return call.printer.JobPicks(job);
  }
  KJ_RETURN_IF_ERROR(call.client.DeleteJob(words[1]));
  call.printer.Done("deleted", words[1], "");
  return absl::OkStatus();
}

}  // namespace kjudge
