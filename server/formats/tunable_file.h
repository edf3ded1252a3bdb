#pragma once

#include <optional>

#include "server/formats/csv.h"
#include "server/formats/foreign_file.h"

namespace kjudge {

inline constexpr absl::string_view kValidatorOp = "Validator";

// A reader at the first line of PyTorch TunableOp results or untuned problems, if it is such.
std::optional<CsvReader> FindTunableLines(absl::string_view text);
absl::StatusOr<ForeignFile> ReadTunableFile(CsvReader reader, DecimalMark decimal);

// A line for PyTorch, in which no field is a spreadsheet's formula. No real one needs changing.
std::string TunableText(const std::string& op, const std::string& parameters,
                        const std::string& result);

// The time in a Spelling's result; infinite if it has none.
double TunableMilliseconds(absl::string_view result);

}  // namespace kjudge
