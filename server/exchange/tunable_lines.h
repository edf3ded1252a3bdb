#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "judge_store/ledger.h"
#include "server/formats/foreign_file.h"

namespace kjudge {

// What adds a file's TunableOp lines to a class's. Marks the rows that change something in
// `is_new`. Refuses validators that differ from the class's.
absl::StatusOr<std::vector<Change>> MergeTunableLines(const ForeignFile& file,
                                                      const std::string& device_class,
                                                      const std::string& host, const Index& index,
                                                      std::vector<bool>& is_new);

// Writes a file that PyTorch can load, with each signature's fastest result. `device_class` may be
// empty if only one has such lines.
absl::Status WriteTunableFile(const Ledger& ledger, const std::string& device_class,
                              std::ostream& out);

}  // namespace kjudge
