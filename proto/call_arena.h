#pragma once

#include <google/protobuf/arena.h>

#include <array>

namespace kjudge {

// One block for the messages of a call. A ranked list is otherwise a hundred allocations.
class CallArena {
 public:
  CallArena() : arena_(block_.data(), block_.size()) {}

  template <typename Message>
  Message* Make() {
    return google::protobuf::Arena::CreateMessage<Message>(&arena_);
  }

 private:
  alignas(8) std::array<char, 8192> block_;
  google::protobuf::Arena arena_;
};

}  // namespace kjudge
