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

absl::Status CheckSameValidators(const ForeignFile& file, const std::string& device_class,
                                 const std::map<std::string, std::string>& stored) {
  if (stored.empty() || file.validators.empty()) return absl::OkStatus();
  std::map<std::string, std::pair<std::string, std::string>> values;  // The file's and the class's.
  for (const auto& [name, value] : stored) values[name].second = value;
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

bool SomeFileHas(const TunableLine& line, const Index& index) {
  for (const TunableLine& other :
       index.table<TunableLine>().From({line.device_class, line.op, line.parameters})) {
    if (std::tie(other.device_class, other.op, other.parameters) !=
        std::tie(line.device_class, line.op, line.parameters))
      break;
    if (other.result == line.result) return true;
  }
  return false;
}

}  // namespace

TunableMerger::ClassLines& TunableMerger::LinesOf(const std::string& device_class,
                                                  const Index& index) {
  const auto [at, added] = classes_.try_emplace(device_class);
  ClassLines& lines = at->second;
  if (!added) return lines;
  for (const TunableLine& line : index.table<TunableLine>().From({device_class})) {
    if (line.device_class != device_class) break;
    if (line.op == kValidatorOp) lines.validators[line.parameters] = line.result;
    lines.last_position = std::max(lines.last_position, line.position);
  }
  return lines;
}

absl::Status TunableMerger::Add(const ForeignFile& file, const std::string& device_class,
                                const std::string& host, const Index& index,
                                std::vector<bool>& is_new) {
  auto& [validators, position] = LinesOf(device_class, index);
  KJ_RETURN_IF_ERROR(CheckSameValidators(file, device_class, validators));
  const auto add = [&](const TunableLine& line) {
    batch_.AddAbout(device_class, absl::StrCat(line.op, ",", line.parameters), {line});
  };
  std::vector<TunableLine> heading;
  heading.reserve(file.validators.size());
  for (const auto& [name, value] : file.validators)
    heading.push_back({device_class, std::string(kValidatorOp), name, value, ++position, host});
  std::map<TunableSignature, TunableLine> own;
  for (const auto& [row, op, parameters, result] : file.spellings)
    KeepFastest({device_class, op, parameters, result, ++position, host}, own);
  bool says_more = false;
  for (const auto& [row, op, parameters, result] : file.spellings) {
    TunableLine line = own.at({op, parameters});
    const TunableLine* earlier = index.table<TunableLine>().Find(line);
    if (earlier != nullptr ? earlier->result == line.result : SomeFileHas(line, index)) continue;
    if (earlier != nullptr) line.position = earlier->position;
    add(line);
    says_more = is_new[row] = true;
  }
  if (!says_more) return absl::OkStatus();  // A copy of another file.
  validators.insert(file.validators.begin(), file.validators.end());
  for (const TunableLine& line : heading) {
    if (index.table<TunableLine>().Find(line) == nullptr) add(line);
  }
  return absl::OkStatus();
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
    out << TunableText(line.op, line.parameters, line.result) << "\n";
  return absl::OkStatus();
}

}  // namespace kjudge
