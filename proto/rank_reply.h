#pragma once

#include <cstdint>
#include <string>

#include "kernels/core/ranked_list.h"

namespace kjudge {

struct ReplyStamp {
  uint64_t instance = 0;
  uint64_t count = 0;
  uint64_t watch_key = 0;
  uint64_t neighbours_key = 0;
};

// The bytes of a v1::RankResponse for a list with candidates and Detail::kRetained. They are
// written directly, because building the messages first shows in every call. A test
// holds them equal to Protobuf's own.
std::string EncodeRetainedReply(const RankedList& list, const ReplyStamp& stamp);

}  // namespace kjudge
