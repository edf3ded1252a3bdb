#pragma once

#include <unistd.h>

#include <iostream>
#include <string>

#include "absl/strings/str_format.h"

namespace kjudge {

// One line on standard error, when that is a terminal.
class ProgressBar {
 public:
  explicit ProgressBar(size_t total) : total_(total) {}
  ~ProgressBar() { Clear(); }

  void Show(size_t done, const std::string& doing) const {
    constexpr size_t kWidth = 24;
    if (!visible_) return;
    std::string bar(done * kWidth / total_, '#');
    bar.resize(kWidth, '.');
    std::cerr << absl::StrFormat("\r\x1b[K[%s] %d/%d timing %.30s", bar, done + 1, total_, doing)
              << std::flush;
  }

  void Clear() const {
    if (visible_) std::cerr << "\r\x1b[K" << std::flush;
  }

 private:
  size_t total_;
  bool visible_ = isatty(STDERR_FILENO) != 0;
};

}  // namespace kjudge
