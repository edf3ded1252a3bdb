#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "kernels/base/status.h"

namespace kjudge {

// Page-aligned memory between two inaccessible pages, so that a stray access faults at once.
class Mapping {
 public:
  Mapping() = default;

  // Zeroed private memory. RESOURCE_EXHAUSTED when there is none.
  static absl::StatusOr<Mapping> Anonymous(int64_t bytes);
  // A shared view of a file, from an offset that is a multiple of PageBytes.
  static absl::StatusOr<Mapping> OfFile(int fd, int64_t offset, int64_t bytes, bool writable);
  // Touches every page now, which is quicker than one at a time.
  void Populate(bool for_writing) const;

  static int64_t PageBytes();

  std::byte* data() const { return reserved_ ? reserved_.get() + PageBytes() : nullptr; }
  int64_t size() const { return size_; }
  std::span<std::byte> bytes() const { return {data(), static_cast<size_t>(size_)}; }

 private:
  struct Unmap {
    size_t length;
    void operator()(std::byte* start) const;
  };

  static absl::StatusOr<Mapping> Map(int64_t bytes, int protection, int flags, int fd,
                                     int64_t offset);

  std::unique_ptr<std::byte, Unmap> reserved_{nullptr, Unmap{0}};
  int64_t size_ = 0;
};

}  // namespace kjudge
