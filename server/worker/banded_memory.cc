#include "server/worker/banded_memory.h"

#include <algorithm>

#include "kernels/base/status.h"

namespace kjudge {

absl::StatusOr<BandedMemory> BandedMemory::Allocate(const Device& device, int64_t bytes,
                                                    std::byte fill) {
  constexpr int64_t kBandBytes = 4096;
  const int64_t whole = RoundUp(bytes, kFullAlignment);
  const int64_t spare = (device.Room().largest_buffer_bytes - whole) / 2;
  const int64_t band = std::clamp<int64_t>(spare / kFullAlignment * kFullAlignment, 0, kBandBytes);
  KJ_ASSIGN_OR_RETURN(DeviceMemory memory, device.Allocate(band + whole + band));
  if (band > 0) {
    const std::vector<std::byte> filled(band, fill);
    KJ_RETURN_IF_ERROR(device.Upload(filled, memory.get()));
    KJ_RETURN_IF_ERROR(device.Upload(filled, memory.get() + band + bytes));
  }
  return BandedMemory(device, std::move(memory), bytes, band, fill);
}

absl::StatusOr<BandedMemory::Sides> BandedMemory::SidesOf(int64_t offset, int64_t bytes) const {
  const std::vector<std::byte> filled(band_, fill_);
  Sides sides = {{{offset - band_, filled}, {offset + bytes, filled}}};
  for (Side& side : sides) {
    if (band_ > 0 && side.offset + band_ > 0 && side.offset < size_)
      KJ_RETURN_IF_ERROR(device_->Download(data() + side.offset, side.bytes));
  }
  return sides;
}

absl::StatusOr<bool> BandedMemory::Restore(const Sides& sides) const {
  if (band_ == 0) return false;
  bool changed = false;
  std::vector<std::byte> now(band_);
  for (const Side& side : sides) {
    KJ_RETURN_IF_ERROR(device_->Download(data() + side.offset, now));
    if (now == side.bytes) continue;
    changed = true;
    KJ_RETURN_IF_ERROR(device_->Upload(side.bytes, data() + side.offset));
  }
  return changed;
}

}  // namespace kjudge
