#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"

namespace kjudge {

inline constexpr absl::string_view kCsvSeparators = ",;\t|";

struct CsvRecord {
  int64_t line = 0;                 // Where it starts, counting from 1.
  std::vector<std::string> fields;  // Trimmed, and without the empty ones at the end.
  absl::string_view text;
  bool misquoted = false;  // Then it is one line, and its fields mean nothing.
};

// Reads text whose lines end in "\n". It passes over empty rows.
class CsvReader {
 public:
  CsvReader(absl::string_view text, char separator) : rest_(text), separator_(separator) {}

  // Of a record that starts with #.
  using IsComment = absl::FunctionRef<bool(const CsvRecord&)>;

  std::optional<CsvRecord> Next(IsComment is_comment = [](const CsvRecord&) { return true; });
  char separator() const { return separator_; }

 private:
  // These return where what they read ends, or nothing if its quotes are wrong.
  std::optional<size_t> ReadFields(std::vector<std::string>& fields) const;
  std::optional<size_t> ReadField(size_t at, std::string& field) const;

  absl::string_view rest_;
  char separator_;
  int64_t line_ = 1;
};

// Quoted if need be. Text that a spreadsheet would run as a formula gets an apostrophe first.
std::string CsvField(absl::string_view text);
// Takes that apostrophe off.
absl::string_view WithoutFormulaGuard(absl::string_view field);

}  // namespace kjudge
