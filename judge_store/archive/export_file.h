#pragma once

#include <iosfwd>

#include "judge_store/facts.h"
#include "kernels/base/checked_math.h"

namespace kjudge {

// A store's live records as JSON lines, in their order. docs/store.md has the format.

// Takes a snapshot of the store.
absl::Status WriteExport(Store& store, std::ostream& out);

// Visits each record. INVALID_ARGUMENT names the line that is wrong, or says that the file is cut
// short, which shows only after the records have been visited. It stops at the end of the line
// that reaches `bytes`.
absl::Status ReadExport(std::istream& in,
                        absl::FunctionRef<absl::Status(const Record&, Change)> visit,
                        int64_t bytes = kUnbounded);

// Both take a file's first bytes. The second says what to do about the binary files that people
// bring.
bool StartsAnExport(absl::string_view start);
absl::Status CheckIsText(absl::string_view start);

}  // namespace kjudge
