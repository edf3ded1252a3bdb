#include "client/cli/kept_picks.h"

#include "client/cli/listing.h"
#include "client/cli/shell_words.h"
#include "kernels/base/text.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

std::string RepickCommandFor(const KeptByJob& pick, const std::string& wanted) {
  std::vector<std::string> words = WordsOfProblem(pick.problem);
  words.insert(words.begin(), pick.job);
  if (!wanted.empty()) words.push_back(wanted);
  return CommandToPaste("job repick", words);
}

}  // namespace

absl::StatusOr<KeptPicksByProblem> ReadKeptPicks(const Client& client,
                                                 std::span<const CheckedProblem> problems) {
  v1::ListKeptPicksRequest request;
  for (const CheckedProblem& problem : problems) ToProto(problem, request.add_problems());
  KeptPicksByProblem kept;
  const auto take = [&kept](const v1::ListKeptPicksResponse& part) {
    for (const v1::ListKeptPicksResponse::Pick& pick : part.picks())
      kept[pick.problem()].push_back({pick.job(), pick.epoch(), pick.problem(), pick.name()});
    return absl::OkStatus();
  };
  KJ_RETURN_IF_ERROR(ReadListing(client, &v1::Inventory::Stub::ListKeptPicks, request, take));
  return kept;
}

Json KeptPicksJson(const KeptPicks& picks, const std::string& wanted) {
  Json jobs = Json::array();
  for (const KeptByJob& pick : picks) {
    jobs.push_back({{"job", pick.job},
                    {"epoch", pick.epoch},
                    {"name", pick.name},
                    {"replace", RepickCommandFor(pick, wanted)}});
  }
  return jobs;
}

void PrintKeptPicks(const Output& out, const KeptPicks& picks, const std::string& wanted) {
  for (const KeptByJob& pick : picks) {
    out.text() << Printable(absl::StrCat("  job ", pick.job, " keeps ", pick.name, " in epoch ",
                                         pick.epoch,
                                         "; to replace it: ", RepickCommandFor(pick, wanted)))
               << "\n";
  }
  out.text().flush();
}

}  // namespace kjudge
