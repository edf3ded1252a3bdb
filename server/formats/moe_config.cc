#include "server/formats/moe_config.h"

#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/base/text.h"
#include "kernels/core/device_class.h"
#include "kernels/core/spelling.h"

namespace kjudge {
namespace {

struct MoeLayer {
  Problem problem{.op = "moe.experts"};
  std::string device;
};

// "E=8,N=256,device_name=NVIDIA_H20,dtype=fp8_w8a8,block_shape=[128, 128]_down.json"
absl::StatusOr<MoeLayer> LayerNamed(absl::string_view name) {
  MoeLayer layer;
  Attributes& attributes = layer.problem.attributes;
  const bool is_json = absl::ConsumeSuffix(&name, ".json");
  if (absl::ConsumeSuffix(&name, "_down")) attributes["down"] = true;
  std::vector<std::string> words;
  for (const absl::string_view piece : absl::StrSplit(name, ',')) {
    if (words.empty() || absl::StrContains(piece, '=')) {
      words.emplace_back(piece);
    } else {
      absl::StrAppend(&words.back(), ",", piece);
    }
  }
  absl::Status read;
  for (absl::string_view word : words) {
    if (absl::ConsumePrefix(&word, "device_name=")) {
      layer.device = absl::StrReplaceAll(word, {{"_", " "}});
    } else {
      read.Update(ParseAttributeWord(absl::StrReplaceAll(word, {{"[", ""}, {"]", ""}, {" ", ""}}),
                                     attributes));
    }
  }
  if (is_json && read.ok() && attributes.contains("e") && !layer.device.empty()) return layer;
  return Invalid(
      "it is like a fused-MoE config, whose layer and device are only in its file's name; import "
      "it under a name such as E=8,N=3584,device_name=NVIDIA_H200.json");
}

std::string BackendOfDevice(const std::string& device) {
  const std::string lower = absl::AsciiStrToLower(device);
  const auto says = [&lower](const char* word) { return absl::StrContains(lower, word); };
  if (says("nvidia") || says("tesla")) return "cuda";
  return says("amd") || says("radeon") || says("instinct") ? "rocm" : "";
}

// SGLang keeps a folder of configs for each version of Triton, such as triton_3_2_0.
bool IsTritonFolder(absl::string_view name) {
  return absl::ConsumePrefix(&name, "triton_") && !name.empty() &&
         name.find_first_not_of("0123456789_") == absl::string_view::npos;
}

absl::Status AddMoePick(const std::string& key, const ForeignJson& config, Problem problem,
                        ForeignFile::Variant variant, ForeignFile& file) {
  int64_t tokens = 0;
  if (!absl::SimpleAtoi(key, &tokens) || tokens < 0) return Invalid("it is not a count of tokens");
  if (!config.is_object() || config.empty())
    return Invalid("it has no config, such as {\"BLOCK_SIZE_M\": 16}");
  std::vector<std::string> settings;
  for (const auto& [name, value] : config.items())
    settings.push_back(absl::StrCat(name, "=", WordFor(value)));
  variant.name = absl::StrJoin(settings, ",");
  problem.attributes["tokens"] = tokens;
  KJ_ASSIGN_OR_RETURN(const CheckedProblem checked, CheckedProblem::From(std::move(problem)));
  return file.Add(checked, std::move(variant), ForeignFile::Outcome::kWon);
}

}  // namespace

bool IsMoeConfig(const ForeignJson& object) {
  // Members are sorted, so counts come before names.
  return object.is_object() && !object.empty() && !object.contains("configs_timings") &&
         absl::ascii_isdigit(object.begin().key()[0]);
}

absl::StatusOr<ForeignFile> ReadMoeConfig(const ForeignJson& object, absl::string_view text,
                                          absl::string_view path) {
  constexpr size_t kMostBytes = 4 << 20;
  if (text.size() > kMostBytes)
    return Invalid("it is above the limit of ", FormatBytes(kMostBytes), " for an MoE config");
  const std::filesystem::path whole{std::string(path)};
  std::string file_name = whole.filename();
  KJ_ASSIGN_OR_RETURN(const MoeLayer layer, LayerNamed(file_name));
  KJ_RETURN_IF_ERROR(CheckName("its name", file_name));
  const absl::StatusOr<CheckedProblem> any_tokens = CheckedProblem::From(layer.problem);
  KJ_RETURN_IF_ERROR(Located(any_tokens.status(), "its name"));
  ForeignFile::Variant variant{.device_class = layer.device,
                               .backend = BackendOfDevice(layer.device)};
  if (const std::string folder = whole.parent_path().filename(); IsTritonFolder(folder)) {
    file_name = absl::StrCat(folder, "/", file_name);
    variant.device_class =
        DeviceClass{.backend = variant.backend.empty() ? "unknown" : variant.backend,
                    .model = layer.device,
                    .architecture = absl::StrReplaceAll(folder, {{"n_", "n "}, {"_", "."}})}
            .Name();
  }
  ForeignFile file;
  for (const auto& [key, config] : object.items()) {
    if (key == "triton_version") continue;  // vLLM's tuner notes it, and vLLM ignores it.
    KJ_RETURN_IF_ERROR(
        Located(AddMoePick(key, config, layer.problem, variant, file), "the key ", Quoted(key)));
  }
  file.moe = {ProblemKey(*any_tokens), std::move(file_name), std::string(text)};
  return file;
}

}  // namespace kjudge
