#include "kernels/base/mapping.h"

#include <sys/mman.h>
#include <unistd.h>

#include "kernels/base/checked_math.h"
#include "kernels/base/host.h"
#include "kernels/base/text.h"

namespace kjudge {

int64_t Mapping::PageBytes() {
  static const int64_t kBytes = sysconf(_SC_PAGESIZE);
  return kBytes;
}

void Mapping::Unmap::operator()(std::byte* start) const { munmap(start, length); }

absl::StatusOr<Mapping> Mapping::Map(int64_t bytes, int protection, int flags, int fd,
                                     int64_t offset) {
  const auto failure = [bytes] {
    return SystemError(absl::StatusCode::kResourceExhausted, "allocate " + FormatBytes(bytes));
  };
  const size_t length = SaturatingAdd(RoundUp(bytes, PageBytes()), 2 * PageBytes());
  void* start =
      mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) return failure();
  Mapping mapping;
  mapping.reserved_ = {static_cast<std::byte*>(start), Unmap{length}};
  mapping.size_ = bytes;
  if (bytes > 0 &&
      mmap(mapping.data(), bytes, protection, flags | MAP_FIXED, fd, offset) == MAP_FAILED) {
    return failure();
  }
  return mapping;
}

absl::StatusOr<Mapping> Mapping::Anonymous(int64_t bytes) {
  return Map(bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

absl::StatusOr<Mapping> Mapping::OfFile(int fd, int64_t offset, int64_t bytes, bool writable) {
  return Map(bytes, writable ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED, fd, offset);
}

void Mapping::Populate(bool for_writing) const {
  madvise(data(), size_, for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ);
}

}  // namespace kjudge
