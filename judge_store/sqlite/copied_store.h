#pragma once

#include <functional>
#include <memory>
#include <string>

#include "judge_store/store.h"

namespace kjudge {

// The copy's name in a daemon's data directory.
inline constexpr const char* kCopyFileName = "copy.sqlite";

struct CopyOptions {
  std::string path;
  std::string store_name;  // A copy that was made under another name is not used.
  std::function<void(const absl::Status&)> on_failure = [](const absl::Status&) {};
};

// The same store, which also writes what is read from it to a file, and can recall that. No call
// fails because of the file: one that is damaged, or cannot be written, is made again later.
std::unique_ptr<Store> WithLocalCopy(std::unique_ptr<Store> shared, CopyOptions options);

}  // namespace kjudge
