#include <algorithm>
#include <ctime>
#include <iostream>
#include <span>

#include "absl/strings/str_join.h"
#include "client/cli/commands.h"
#include "client/cli/files/replace_file.h"
#include "client/cli/job_summary.h"
#include "client/cli/table.h"
#include "client/picks/lock_file.h"
#include "client/transport/connection.h"
#include "client/transport/job_reader.h"
#include "kernels/base/text.h"
#include "kernels/core/spelling.h"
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

// In the order in which they began.
std::vector<v1::JobEpisode> EpisodesOf(const v1::Job& job) {
  std::vector<v1::JobEpisode> episodes(job.episodes().begin(), job.episodes().end());
  std::ranges::stable_sort(episodes, {}, &v1::JobEpisode::began_unix_seconds);
  return episodes;
}

const char* KindOfEpisode(const v1::JobEpisode& episode) {
  if (episode.kind() == v1::JobEpisode::KIND_GUESSED) return "guessed";
  return episode.kind() == v1::JobEpisode::KIND_AGREED ? "agreed" : "repicked";
}

void PrintEpisodes(const v1::Job& job) {
  if (job.episodes().empty()) return;
  std::cout << "picks that did not come from the daemon\n";
  Table table({">age", ">lasted", ">epoch", "problem", "kernel", "how", "host"});
  for (const v1::JobEpisode& episode : EpisodesOf(job)) {
    const int64_t began = std::clamp<int64_t>(episode.began_unix_seconds(), 0,
                                              std::max<int64_t>(episode.ended_unix_seconds(), 0));
    table.Add({FormatAge(std::time(nullptr) - began),
               FormatAge(episode.ended_unix_seconds() - began), absl::StrCat(episode.epoch()),
               episode.problem(), episode.name(), KindOfEpisode(episode), episode.host()});
  }
  table.Print(std::cout, "  ");
}

std::string RemarkOn(const v1::JobPick& pick) {
  if (!pick.ruled_out().empty()) return pick.ruled_out();
  return pick.replacement().empty() ? pick.requirements()
                                    : "to be replaced by " + pick.replacement();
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
                               {"ruled_out", TextOrNull(pick.ruled_out())},
                               {"replacement", TextOrNull(pick.replacement())}});
  }
  object["episodes"] = Json::array();
  for (const v1::JobEpisode& episode : EpisodesOf(job)) {
    object["episodes"].push_back({{"kind", KindOfEpisode(episode)},
                                  {"epoch", episode.epoch()},
                                  {"problem", episode.problem()},
                                  {"name", episode.name()},
                                  {"host", episode.host()},
                                  {"began_unix_seconds", episode.began_unix_seconds()},
                                  {"ended_unix_seconds", episode.ended_unix_seconds()}});
  }
  object["summary"] = SummaryJson(job.summary());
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
               RemarkOn(pick)});
  }
  table.Print(std::cout, "  ");
  PrintEpisodes(job);
  std::cout << "in all\n";
  PrintSummary(job.summary(), job.summary().refusals_size(), std::cout);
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

absl::StatusOr<v1::RepickResponse> CallRepick(const Invocation& call, const std::string& job,
                                              std::span<const std::string> problem_words,
                                              const std::string& kernel) {
  KJ_ASSIGN_OR_RETURN(const CheckedProblem problem,
                      ParseProblem(absl::StrJoin(problem_words, " ")));
  v1::RepickRequest request;
  request.set_job(job);
  ToProto(problem, request.mutable_problem());
  request.set_kernel(kernel);
  return call.client.connection().Call(&Connection::Stub::Repick, request);
}

// `words` are a problem, and then perhaps a kernel's name, which may look like an attribute.
absl::Status RepickInJob(const Invocation& call, const std::string& job,
                         std::span<const std::string> words) {
  absl::StatusOr<v1::RepickResponse> answer = CallRepick(call, job, words, "");
  const bool is_unknown =
      absl::IsNotFound(answer.status()) && words.back().find('=') != std::string::npos;
  if (words.size() > 1 && (is_unknown || !ParseProblem(absl::StrJoin(words, " ")).ok()))
    answer = CallRepick(call, job, words.first(words.size() - 1), words.back());
  KJ_ASSIGN_OR_RETURN(const v1::RepickResponse response, std::move(answer));
  for (const v1::JobPick& pick : response.picks()) {
    call.out.Emit({{"job", job},
                   {"problem", pick.problem()},
                   {"hardware", pick.hardware()},
                   {"name", pick.name()},
                   {"replacement", TextOrNull(pick.replacement())}});
    if (pick.replacement().empty()) {
      call.out.text() << "job " << job << " keeps " << pick.name() << "\n";
    } else {
      call.out.text()
          << "job " << job << " will move from " << pick.name() << " to " << pick.replacement()
          << ": after a collective under torch.distributed, or else in its next epoch\n";
    }
  }
  return absl::OkStatus();
}

}  // namespace

Action JobCommand(Flags& flags) {
  const std::vector<std::string> actions = {"list", "show", "export", "repick", "delete"};
  flags.Describe("List jobs, or show, export, change or delete one",
                 "export run-42 -o run-42.lock");
  flags.Actions("ACTION_AND_NAME", actions,
                "list, show NAME, export NAME, repick NAME PROBLEM [KERNEL] or delete NAME");
  const std::string* output = flags.OptionalOutput("The lock file to write");
  return [=](const Invocation& call) -> absl::Status {
    const std::vector<std::string>& words = call.flags.words;
    const std::string& action = words[0];
    if (std::ranges::count(actions, action) == 0) {
      return Invalid("unknown action ", Quoted(action), Suggestion(action, actions),
                     "; use job list, show, export, repick or delete");
    }
    if (action != "export" && !output->empty()) return Invalid("only job export takes -o");
    if (action == "list")
      return words.size() == 1 ? ListJobs(call) : Invalid("job list takes no name");
    if (action == "repick") {
      return words.size() > 2 ? RepickInJob(call, words[1], std::span(words).subspan(2))
                              : Invalid("job repick needs a job's name, then a problem");
    }
    if (words.size() != 2) return Invalid("job ", action, " needs one job's name");
    if (action == "export") return ExportJob(call, words[1], *output);
    if (action == "show") return ShowJob(call, words[1]);
    KJ_RETURN_IF_ERROR(call.client.DeleteJob(words[1]));
    call.out.Done("deleted", words[1]);
    return absl::OkStatus();
  };
}

}  // namespace kjudge
