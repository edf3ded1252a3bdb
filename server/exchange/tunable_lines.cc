#include "server/exchange/tunable_lines.h"

#include <algorithm>
#include <map>
#include <ostream>
#include <set>

#include "absl/strings/str_join.h"
#include "server/formats/tunable_file.h"

namespace kjudge {
namespace {

// By op and parameters.
using TunableLines = std::map<std::pair<std::string, std::string>, TunableLine>;

TunableLines LinesOf(const std::string& device_class, const Index& index) {
  TunableLines lines;
  for (const TunableLine& line : index.table<TunableLine>().From({device_class})) {
    if (line.device_class != device_class) break;
    lines[{line.op, line.parameters}] = line;
  }
  return lines;
}

absl::Status CheckSameValidators(const ForeignFile& file, const std::string& device_class,
                                 const TunableLines& lines) {
  std::map<std::string, std::pair<std::string, std::string>> values;  // The file's and the class's.
  for (const auto& [key, line] : lines) {
    if (line.op == kValidatorOp) values[line.parameters].second = line.result;
  }
  if (values.empty() || file.validators.empty()) return absl::OkStatus();
  for (const auto& [name, value] : file.validators) values[name].first = value;
  const auto shown = [](const std::string& value) { return value.empty() ? "absent" : value; };
  for (const auto& [name, both] : values) {
    if (both.first == both.second) continue;
    return Invalid("its validator ", name, " is ", shown(both.first), ", and that of ",
                   device_class, " is ", shown(both.second),
                   ", so PyTorch would refuse them together; name another --device-class");
  }
  return absl::OkStatus();
}

// Ties go by spelling, so that the order of the ranks' files does not matter.
bool IsFasterResult(const std::string& a, const std::string& b) {
  return std::pair(TunableMilliseconds(a), a) < std::pair(TunableMilliseconds(b), b);
}

}  // namespace

absl::StatusOr<std::vector<Change>> MergeTunableLines(const ForeignFile& file,
                                                      const std::string& device_class,
                                                      const std::string& host, const Index& index,
                                                      std::vector<bool>& is_new) {
  TunableLines lines = LinesOf(device_class, index);
  KJ_RETURN_IF_ERROR(CheckSameValidators(file, device_class, lines));
  int64_t position = 0;
  for (const auto& [key, line] : lines) position = std::max(position, line.position);
  std::vector<Change> changes;
  const auto merge = [&](const std::string& op, const std::string& parameters,
                         const std::string& result) {
    const auto [at, added] = lines.try_emplace({op, parameters});
    if (!added && !IsFasterResult(result, at->second.result)) return false;
    at->second = {device_class, op, parameters, result, added ? ++position : at->second.position,
                  host};
    changes.push_back({at->second});
    return true;
  };
  for (const auto& [name, value] : file.validators) merge(std::string(kValidatorOp), name, value);
  for (const ForeignFile::Spelling& spelling : file.spellings) {
    if (merge(spelling.op, spelling.parameters, spelling.result)) is_new[spelling.row] = true;
  }
  return changes;
}

absl::Status WriteTunableFile(const Ledger& ledger, const std::string& device_class,
                              std::ostream& out) {
  std::set<std::string> classes;
  std::vector<TunableLine> lines;
  {
    const Ledger::View view = ledger.Read();
    for (const TunableLine& line : view.index.table<TunableLine>().facts()) {
      classes.insert(line.device_class);
      if (device_class.empty() || line.device_class == device_class) lines.push_back(line);
    }
  }
  if (lines.empty()) {
    return Error(absl::StatusCode::kNotFound, "no TunableOp results have been imported",
                 device_class.empty() ? "" : " for " + device_class);
  }
  if (device_class.empty() && classes.size() > 1) {
    return Invalid("a TunableOp file is for one device class; give --device-class, from: ",
                   absl::StrJoin(classes, " "));
  }
  std::ranges::stable_sort(lines, {}, [](const TunableLine& line) {
    return std::pair(line.op != kValidatorOp, line.position);
  });
  for (const TunableLine& line : lines)
    out << line.op << "," << line.parameters << "," << line.result << "\n";
  return absl::OkStatus();
}

}  // namespace kjudge
