#pragma once

#include <algorithm>
#include <ostream>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "kernels/base/text.h"
#include "kernels/base/utf8.h"

namespace kjudge {

// Aligned columns. A heading that starts with '>' aligns its column to the right.
class Table {
 public:
  explicit Table(std::vector<std::string> headings) {
    for (std::string& heading : headings) {
      right_.push_back(heading.starts_with('>'));
      if (right_.back()) heading.erase(0, 1);
    }
    Add(std::move(headings));
  }

  void Add(std::vector<std::string> row) {
    for (std::string& cell : row) cell = Printable(cell);
    rows_.push_back(std::move(row));
  }

  void Print(std::ostream& out, const std::string& indent = "") const {
    std::vector<size_t> widths(right_.size());
    for (const auto& row : rows_) {
      for (size_t i = 0; i < row.size(); ++i)
        widths[i] = std::max(widths[i], CharacterCount(row[i]));
    }
    for (const auto& row : rows_) {
      std::string line = indent;
      for (size_t i = 0; i < row.size(); ++i) {
        const std::string padding(widths[i] - CharacterCount(row[i]), ' ');
        line += (right_[i] ? padding + row[i] : row[i] + padding) + "  ";
      }
      absl::StripTrailingAsciiWhitespace(&line);
      if (!line.empty()) out << line << "\n";
    }
  }

  // After an empty line, and not at all without rows.
  void PrintIfAny(std::ostream& out, const std::string& indent = "") const {
    if (rows_.size() > 1) Print(out << "\n", indent);
  }

 private:
  std::vector<bool> right_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace kjudge
