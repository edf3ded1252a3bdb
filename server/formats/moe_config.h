#pragma once

#include "server/formats/foreign_file.h"
#include "server/formats/foreign_json.h"

namespace kjudge {

// The fused-MoE configs of vLLM and SGLang have a Triton config for each count of tokens, and no
// times. The layer and the device are in the file's name.
bool IsMoeConfig(const ForeignJson& object);
// It is exported again whole, so it has no bad rows: any fault refuses it.
absl::StatusOr<ForeignFile> ReadMoeConfig(const ForeignJson& object, absl::string_view text,
                                          absl::string_view path);

}  // namespace kjudge
