#pragma once

#include <memory>
#include <string>

#include "judge_store/journal.h"

namespace kjudge {

// The journal's name in a daemon's data directory.
inline constexpr const char* kJournalFileName = "journal.sqlite";

// The file is made when it is first needed, so a daemon can start on a full disk.
std::unique_ptr<Journal> MakeSqliteJournal(std::string path);

}  // namespace kjudge
