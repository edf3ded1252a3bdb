#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "kernels/base/status.h"

namespace kjudge {

using ForeignJson = nlohmann::json;

// As Python writes it. Infinity and NaN become strings.
absl::StatusOr<ForeignJson> ParseForeignJson(absl::string_view text);

// As kjudge.triton spells a value.
std::string WordFor(const ForeignJson& value);

}  // namespace kjudge
