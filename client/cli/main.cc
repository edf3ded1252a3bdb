#include <CLI/CLI.hpp>
#include <algorithm>
#include <deque>
#include <iostream>
#include <map>

#include "client/cli/commands.h"
#include "client/cli/plain_streams.h"
#include "client/transport/connection.h"
#include "deploy/completions/words.h"
#include "kernels/base/terminal.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

// Returns the exit status, unless there is an error to go by.
absl::StatusOr<int> Perform(const Action& action, const SharedFlags& flags) {
  const Output out(flags.json);
  if (const auto* wrapping = std::get_if<WrappingAction>(&action)) return wrapping->run(flags, out);
  if (const auto* offline = std::get_if<OfflineAction>(&action)) {
    KJ_RETURN_IF_ERROR((*offline)(flags, out));
    return 0;
  }
  KJ_ASSIGN_OR_RETURN(const Client client, flags.Connect());
  KJ_RETURN_IF_ERROR(std::get<ClientAction>(action)({flags, out, client}));
  return 0;
}

int ExitStatusOf(const absl::Status& status) {
  if (status.ok()) return 0;
  if (absl::IsInvalidArgument(status)) return 2;
  return absl::IsUnavailable(status) && !IsStoreAway(status) ? 3 : 1;
}

int ComplainOfCommand(const CLI::App& app) {
  const std::vector<std::string> extras = app.remaining();
  if (extras.empty()) {
    std::cerr << app.help();
    return 2;
  }
  std::vector<std::string> names(kCommands.size());
  std::ranges::transform(kCommands, names.begin(), &Subcommand::name);
  std::cerr << "kjudge: unknown command " << Quoted(extras[0]) << Suggestion(extras[0], names)
            << "; see kjudge --help\n";
  return 2;
}

int RunCommandLine(int argc, char** argv) {
  const PlainStream out(std::cout);
  const PlainStream errors(std::cerr);
  CLI::App app("Asks kjudged for the fastest correct kernel.", "kjudge");
  app.footer(
      "Example:\n  kjudge tune matmul f32:512x768 f32:768x3072\n\n"
      "Exit status: 0 done; 1 no kernel, or the work failed; 2 bad input; 3 no daemon.");
  app.set_version_flag("--version", "kjudge " KJUDGE_VERSION);
  app.require_subcommand(1);
  SharedFlags shared;
  Flags before_command(app, shared);
  before_command.AddConnection();
  before_command.AddJson();
  std::deque<Flags> flags;
  std::map<std::string, Action> actions;
  for (const auto& [name, define] : kCommands)
    actions[name] = define(flags.emplace_back(*app.add_subcommand(name), shared));

  if (completions::PrintIfAsked(app, argc, argv)) return 0;
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0 && app.get_subcommands().empty()) return ComplainOfCommand(app);
    return app.exit(error) == 0 ? 0 : 2;
  }
  const absl::StatusOr<int> outcome =
      Perform(actions.at(app.get_subcommands()[0]->get_name()), shared);
  if (outcome.ok() && *outcome != 0) return *outcome;
  absl::Status status = outcome.status();
  if (status.ok() && !std::cout.flush())
    status = absl::InternalError("cannot write to standard output");
  if (!status.message().empty()) std::cerr << "kjudge: " << status.message() << "\n";
  return ExitStatusOf(status);
}

}  // namespace
}  // namespace kjudge

int main(int argc, char** argv) try {
  return kjudge::RunCommandLine(argc, argv);
} catch (const std::exception& error) {
  kjudge::PrintWarning(error.what());
  return 1;
}
