#pragma once

#include "server/formats/foreign_file.h"
#include "server/formats/foreign_json.h"

namespace kjudge {

// Reads the KERNEL.autotune.json that Triton's autotuner caches: one key, and each config's time.
// The op is "triton.KERNEL", since only the file's name has that.
absl::StatusOr<ForeignFile> ReadTritonCache(const ForeignJson& cache, absl::string_view file_name);

}  // namespace kjudge
