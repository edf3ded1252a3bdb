#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace kjudge {

// Safe as an element's text and in a quoted attribute.
std::string Escaped(absl::string_view text);

// Cells are plain text. A heading that starts with '>' aligns its column to the right. It shows the
// first `most` rows and says how many more there are, or says `if_empty`.
std::string HtmlTable(const std::vector<std::string>& headings,
                      const std::vector<std::vector<std::string>>& rows, size_t most,
                      absl::string_view if_empty);

}  // namespace kjudge
