#pragma once

#include "server/formats/foreign_file.h"

namespace kjudge {

// docs/exchange.md has the format. Lines end in "\n".
absl::StatusOr<ForeignFile> ReadTimingsCsv(absl::string_view text, DecimalMark decimal);

}  // namespace kjudge
