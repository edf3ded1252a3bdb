#include <cstdint>
#include <cstdlib>
#include <iostream>

#include "kernels/base/host.h"
#include "tests/fuzz/parsers.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const kjudge::FeedParser kFeed =
      kjudge::FuzzedParsers().at(kjudge::Environment("KJUDGE_FUZZ_PARSER"));
  const absl::Status kept = kFeed({reinterpret_cast<const char*>(data), size});
  if (kept.ok()) return 0;
  std::cerr << "broken promise: " << kept.message() << "\n";
  std::abort();
}
