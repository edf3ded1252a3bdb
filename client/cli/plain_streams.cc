#include "client/cli/plain_streams.h"

#include <string>

#include "kernels/base/terminal.h"

namespace kjudge {

std::streamsize PlainStream::xsputn(const char* text, std::streamsize count) {
  const std::string plain = PrintableLines(absl::string_view(text, count));
  return target_->sputn(plain.data(), std::ssize(plain)) == std::ssize(plain) ? count : 0;
}

PlainStream::int_type PlainStream::overflow(int_type c) {
  if (c == traits_type::eof()) return traits_type::not_eof(c);
  const char one = traits_type::to_char_type(c);
  return xsputn(&one, 1) == 1 ? c : traits_type::eof();
}

std::ostream& WriteExactly(std::ostream& stream, absl::string_view bytes) {
  const auto* plain = dynamic_cast<const PlainStream*>(stream.rdbuf());
  std::streambuf& target = plain == nullptr ? *stream.rdbuf() : plain->target();
  if (target.sputn(bytes.data(), std::ssize(bytes)) != std::ssize(bytes))
    stream.setstate(std::ios::badbit);
  return stream;
}

}  // namespace kjudge
