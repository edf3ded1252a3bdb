#pragma once

#include <unistd.h>

#include <iostream>
#include <string>

#include "absl/strings/str_format.h"
#include "client/cli/plain_streams.h"
#include "kernels/base/terminal.h"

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
    WriteExactly(std::cerr, kClearLine) << absl::StrFormat("[%s] %d/%d timing %s", bar, done + 1,
                                                           total_, PrintableWithin(doing, 30))
                                        << std::flush;
  }

  void Clear() const {
    if (visible_) WriteExactly(std::cerr, kClearLine).flush();
  }

 private:
  static constexpr absl::string_view kClearLine = "\r\x1b[K";

  size_t total_;
  bool visible_ = isatty(STDERR_FILENO) != 0;
};

}  // namespace kjudge
