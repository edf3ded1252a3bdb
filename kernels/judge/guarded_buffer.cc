#include "kernels/judge/guarded_buffer.h"

#include <algorithm>

#include "kernels/base/checked_math.h"

namespace kjudge {

bool IsFilledWith(std::span<const std::byte> bytes, std::byte fill) {
  return std::ranges::count(bytes, fill) == std::ssize(bytes);
}

absl::StatusOr<GuardedBuffer> GuardedBuffer::Allocate(int64_t bytes, std::byte fill, int slot) {
  constexpr int64_t kBand = 4096;
  const int64_t front = kBand + (int64_t{768} * slot % kBand);
  // The band after the data runs to the page's end, where the mapping's own fence begins.
  KJ_ASSIGN_OR_RETURN(Mapping mapping,
                      Mapping::Anonymous(RoundUp(front + bytes + kBand, Mapping::PageBytes())));
  GuardedBuffer buffer(std::move(mapping), front, bytes, fill);
  buffer.RestoreGuards();
  return buffer;
}

bool GuardedBuffer::GuardsIntact() const {
  return IsFilledWith(front(), fill_) && IsFilledWith(back(), fill_);
}

void GuardedBuffer::RestoreGuards() {
  std::ranges::fill(front(), fill_);
  std::ranges::fill(back(), fill_);
}

}  // namespace kjudge
