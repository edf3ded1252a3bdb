#pragma once

#include <google/protobuf/io/zero_copy_stream.h>
#include <google/protobuf/message.h>

#include <cstdint>

#include "absl/status/status.h"

namespace kjudge {

// Two bytes on the wire can parse into a hundred, so a limit on a message's size bounds nothing.

// For a request's bytes and the message that they parse into, together. It is in docs/api.md.
inline constexpr int64_t kMaxParsedBytes = 144 << 20;
// No request this small can reach that.
inline constexpr size_t kAlwaysCheapBytes = 256 << 10;

// Whether the daemon receives messages of this type.
bool IsRequest(const google::protobuf::Descriptor& type);

// Walks the `size` bytes of a message, allocating nothing for them.
absl::Status CheckParseCost(google::protobuf::io::ZeroCopyInputStream& bytes, int64_t size,
                            const google::protobuf::Descriptor& type);

// gRPC has no way to tell a caller why a request was not parsed. So the handler gets an empty
// request that carries the cause.
void MarkRefused(const absl::Status& why, google::protobuf::Message& request);
absl::Status RefusalOf(const google::protobuf::Message& request);

}  // namespace kjudge
