#pragma once

#include <map>
#include <string>

#include "kernels/base/status.h"

namespace kjudge {

// Gives bytes to a parser. A refusal is fine; an error here means that the parser broke a promise.
using FeedParser = absl::Status (*)(absl::string_view bytes);

// By the name of their folders in tests/fuzz/corpus.
const std::map<std::string, FeedParser>& FuzzedParsers();

}  // namespace kjudge
