#pragma once

#include <CLI/CLI.hpp>
#include <iostream>
#include <string>
#include <string_view>

#include "absl/strings/str_split.h"

// The words that shells complete, from a program's CLI11 tree. `generate` puts them in templates.
// A row has CONTEXT, WORD and MEANING between tabs, and says that WORD may follow CONTEXT:
//   kjudge                   pick   Rank the kernels for a problem
//   kjudge pick              --on   A device or backend to consider
//   kjudge pick --on                (an empty word: it takes any value)
//   kjudged --auto-tune      idle
namespace kjudge::completions {

inline void PrintFlag(const std::string& context, const std::string& flag,
                      const CLI::Option& option) {
  std::cout << context << '\t' << flag << '\t' << option.get_description() << '\n';
  if (option.get_items_expected_min() == 0) return;
  const std::string type = option.get_type_name();  // As in "TEXT:{text,json}".
  const size_t brace = type.find('{');
  const std::string choices =
      brace == std::string::npos ? "" : type.substr(brace + 1, type.find('}') - brace - 1);
  for (const absl::string_view choice : absl::StrSplit(choices, ','))
    std::cout << context << ' ' << flag << '\t' << choice << "\t\n";
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as the tree.
inline void PrintCommand(const std::string& context, const CLI::App& command) {
  // A disabled subcommand stands for a positional word, after which its parent's flags still apply.
  const CLI::App& owner = command.get_disabled() ? *command.get_parent() : command;
  for (const CLI::Option* option : owner.get_options()) {
    for (const std::string& name : option->get_snames()) PrintFlag(context, "-" + name, *option);
    for (const std::string& name : option->get_lnames()) PrintFlag(context, "--" + name, *option);
  }
  for (const CLI::App* inner : command.get_subcommands(nullptr)) {
    std::cout << context << '\t' << inner->get_name() << '\t' << inner->get_description() << '\n';
    PrintCommand(context + " " + inner->get_name(), *inner);
  }
}

// Answers `PROGRAM --completion-words`. That is no option of `app`, so that help, suggestions and
// config files know nothing of it.
inline bool PrintIfAsked(const CLI::App& app, int argc, char** argv) {
  if (argc != 2 || std::string_view(argv[1]) != "--completion-words") return false;
  PrintCommand(app.get_name(), app);
  return true;
}

}  // namespace kjudge::completions
