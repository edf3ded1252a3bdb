#pragma once

#include <grpcpp/impl/codegen/proto_utils.h>

#include <concepts>
#include <type_traits>

#include "proto/parse_cost.h"

namespace grpc {

// Every generated service includes this, so that no request is parsed before its cost is known.
// Of the two specializations for messages, the one with a constraint wins over gRPC's own.
// NOLINTBEGIN(modernize-type-traits): it must be spelled as that one is.
template <std::derived_from<google::protobuf::Message> T>
class SerializationTraits<
    T, typename std::enable_if<std::is_base_of<grpc::protobuf::MessageLite, T>::value>::type> {
  // NOLINTEND(modernize-type-traits)
 public:
  static Status Serialize(const protobuf::Message& message, ByteBuffer* bytes, bool* own_buffer) {
    return GenericSerialize<ProtoBufferWriter, T>(message, bytes, own_buffer);
  }

  static Status Deserialize(ByteBuffer* bytes, protobuf::Message* message) {
    const size_t size = bytes == nullptr ? 0 : bytes->Length();
    if (size > kjudge::kAlwaysCheapBytes && kjudge::IsRequest(*T::descriptor())) {
      if (const absl::Status cost = CheckCost(*bytes); !cost.ok()) {
        bytes->Clear();
        kjudge::MarkRefused(cost, *message);
        return Status::OK;
      }
    }
    return GenericDeserialize<ProtoBufferReader, T>(bytes, message);
  }

 private:
  static absl::Status CheckCost(ByteBuffer& bytes) {
    ProtoBufferReader reader(&bytes);
    return kjudge::CheckParseCost(reader, static_cast<int64_t>(bytes.Length()), *T::descriptor());
  }
};

}  // namespace grpc
