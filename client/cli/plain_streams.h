#pragma once

#include <ostream>
#include <streambuf>

#include "absl/strings/string_view.h"

namespace kjudge {

// While this lasts, nothing that is written to the stream can steer a terminal.
class PlainStream final : public std::streambuf {
 public:
  explicit PlainStream(std::ostream& stream) : stream_(stream), target_(stream.rdbuf(this)) {}
  PlainStream(const PlainStream&) = delete;
  ~PlainStream() override { stream_.rdbuf(target_); }

  std::streambuf& target() const { return *target_; }

 protected:
  std::streamsize xsputn(const char* text, std::streamsize count) override;
  int_type overflow(int_type c) override;
  int sync() override { return target_->pubsync(); }

 private:
  std::ostream& stream_;
  std::streambuf* target_;
};

// Past any PlainStream: for a file's bytes, and for the program's own escapes.
std::ostream& WriteExactly(std::ostream& stream, absl::string_view bytes);

}  // namespace kjudge
