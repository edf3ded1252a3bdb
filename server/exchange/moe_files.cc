#include "server/exchange/moe_files.h"

#include <nlohmann/json.hpp>
#include <ostream>

#include "server/formats/foreign_file.h"

namespace kjudge {

absl::StatusOr<bool> ReplaceMoeConfig(const MoeConfig& config, const Index& index,
                                      ImportBatch& batch) {
  if (const MoeConfig* stored = index.table<MoeConfig>().Find(config)) {
    if (stored->text == config.text && stored->file_name == config.file_name) return false;
    KJ_ASSIGN_OR_RETURN(const ForeignFile earlier,
                        ReadForeignFile(stored->text, stored->file_name));
    for (const ForeignFile::KeyedProblem& problem : earlier.problems()) {
      for (const UntimedPick* pick : index.UntimedPicks(config.device_class, problem.key))
        batch.AddAbout(config.device_class, problem.key, {*pick, /*erase=*/true});
    }
  }
  batch.AddAbout(config.device_class, config.layer, {config});
  return true;
}

absl::Status WriteMoeFiles(const Ledger& ledger, const std::string& device_class,
                           std::ostream& out) {
  nlohmann::json files = nlohmann::json::object();
  for (const Ledger::View view = ledger.Read();
       const MoeConfig& config : view.index.table<MoeConfig>().facts()) {
    if (!device_class.empty() && config.device_class != device_class) continue;
    if (!files.emplace(config.file_name, config.text).second) {
      return Invalid("several device classes have ", config.file_name,
                     "; give --device-class, such as ", config.device_class);
    }
  }
  if (files.empty()) {
    return Error(absl::StatusCode::kNotFound, "no MoE configs have been imported",
                 device_class.empty() ? "" : " for " + device_class);
  }
  out << files.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return absl::OkStatus();
}

}  // namespace kjudge
