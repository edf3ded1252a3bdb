#include "server/exchange/tunable_lines.h"

#include <algorithm>
#include <map>
#include <ostream>
#include <set>

#include "absl/strings/str_join.h"
#include "server/formats/tunable_file.h"

namespace kjudge {
namespace {

using TunableSignature = std::pair<std::string, std::string>;  // An op and its parameters.
using TunableLines = std::multimap<TunableSignature, const TunableLine*>;

TunableLines LinesOf(const std::string& device_class, const Index& index) {
  TunableLines lines;
  for (const TunableLine& line : index.table<TunableLine>().From({device_class})) {
    if (line.device_class != device_class) break;
    lines.emplace(TunableSignature(line.op, line.parameters), &line);
  }
  return lines;
}

absl::Status CheckSameValidators(const ForeignFile& file, const std::string& device_class,
                                 const TunableLines& lines) {
  std::map<std::string, std::pair<std::string, std::string>> values;  // The file's and the class's.
  for (const auto& [key, line] : lines) {
    if (line->op == kValidatorOp) values[line->parameters].second = line->result;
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

// Each signature's fastest result, with the first place that any of them has.
void KeepFastest(TunableLine line, std::map<TunableSignature, TunableLine>& fastest) {
  TunableLine& kept = fastest.try_emplace({line.op, line.parameters}, line).first->second;
  kept.position = line.position = std::min(kept.position, line.position);
  if (IsFasterResult(line.result, kept.result)) kept = std::move(line);
}

}  // namespace

absl::StatusOr<std::vector<Change>> MergeTunableLines(const ForeignFile& file,
                                                      const std::string& device_class,
                                                      const std::string& host, const Index& index,
                                                      std::vector<bool>& is_new) {
  const TunableLines stored = LinesOf(device_class, index);
  KJ_RETURN_IF_ERROR(CheckSameValidators(file, device_class, stored));
  int64_t position = 0;
  for (const auto& [key, line] : stored) position = std::max(position, line->position);
  std::vector<Change> changes;
  for (const auto& [name, value] : file.validators) {
    const TunableLine line{device_class, std::string(kValidatorOp), name, value, ++position, host};
    if (index.table<TunableLine>().Find(line) == nullptr) changes.push_back({line});
  }
  const size_t validators = changes.size();
  std::map<TunableSignature, TunableLine> own;
  for (const auto& [row, op, parameters, result] : file.spellings)
    KeepFastest({device_class, op, parameters, result, ++position, host}, own);
  for (const auto& [row, op, parameters, result] : file.spellings) {
    TunableLine line = own.at({op, parameters});
    const auto [first, last] = stored.equal_range({op, parameters});
    const auto is_same = [&](const auto& other) { return other.second->result == line.result; };
    const TunableLine* earlier = index.table<TunableLine>().Find(line);
    if (earlier != nullptr ? earlier->result == line.result : std::any_of(first, last, is_same))
      continue;
    if (earlier != nullptr) line.position = earlier->position;
    changes.push_back({std::move(line)});
    is_new[row] = true;
  }
  if (changes.size() == validators && !stored.empty()) changes.clear();  // A copy of another file.
  return changes;
}

absl::Status WriteTunableFile(const Ledger& ledger, const std::string& device_class,
                              std::ostream& out) {
  std::set<std::string> classes;
  std::map<TunableSignature, TunableLine> fastest;
  {
    const Ledger::View view = ledger.Read();
    for (const TunableLine& line : view.index.table<TunableLine>().facts()) {
      classes.insert(line.device_class);
      if (device_class.empty() || line.device_class == device_class) KeepFastest(line, fastest);
    }
  }
  if (fastest.empty()) {
    return Error(absl::StatusCode::kNotFound, "no TunableOp results have been imported",
                 device_class.empty() ? "" : " for " + device_class);
  }
  if (device_class.empty() && classes.size() > 1) {
    return Invalid("a TunableOp file is for one device class; give --device-class, from: ",
                   absl::StrJoin(classes, " "));
  }
  std::vector<TunableLine> lines;
  lines.reserve(fastest.size());
  for (auto& [signature, line] : fastest) lines.push_back(std::move(line));
  std::ranges::stable_sort(lines, {}, [](const TunableLine& line) {
    return std::pair(line.op != kValidatorOp, line.position);
  });
  for (const TunableLine& line : lines)
    out << line.op << "," << line.parameters << "," << line.result << "\n";
  return absl::OkStatus();
}

}  // namespace kjudge
