#include "client/cli/files/moe_folder.h"

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <nlohmann/json.hpp>

#include "client/cli/files/replace_file.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

bool IsConfigName(const std::filesystem::path& name) {
  return name.is_relative() && name.extension() == ".json" && std::ranges::count(name, "..") == 0;
}

absl::Status WriteConfig(const std::string& path, const std::string& text) {
  if (path.empty()) {
    return std::cout << text ? absl::OkStatus()
                             : absl::InternalError("cannot write to standard output");
  }
  return ReplaceFileDurably(
      path, [&text](WriteBytes write) { return write(std::as_bytes(std::span(text))); });
}

}  // namespace

absl::Status WriteMoeFolder(const std::string& json, const std::string& path) {
  const auto files = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
  if (!files.is_object()) return absl::InternalError("the daemon's MoE configs cannot be read");
  for (const auto& [name, text] : files.items()) {
    if (!IsConfigName(name) || !text.is_string())
      return Error(absl::StatusCode::kDataLoss, Quoted(name), " is not an MoE config's name");
  }
  if (path.empty() || path.ends_with(".json")) {
    if (files.size() == 1) return WriteConfig(path, files.front());
    return Invalid("there are ", files.size(), " MoE configs, each a file; give -o FOLDER");
  }
  for (const auto& [name, text] : files.items()) {
    const std::filesystem::path file = std::filesystem::path(path) / name;
    std::error_code ignored;  // The write says what is wrong.
    std::filesystem::create_directories(file.parent_path(), ignored);
    KJ_RETURN_IF_ERROR(WriteConfig(file, text));
  }
  return absl::OkStatus();
}

}  // namespace kjudge
