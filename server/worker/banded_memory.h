#pragma once

#include <array>
#include <vector>

#include "kernels/runtime/device.h"

namespace kjudge {

// Device memory between two guard bands, which take a kernel's stray writes in place of another
// client's data. A buffer that is nearly the device's largest gets as much band as fits.
class BandedMemory {
 public:
  // What lies on either side of an output: the client's own bytes, or a band's.
  struct Side {
    int64_t offset;  // From data().
    std::vector<std::byte> bytes;
  };
  using Sides = std::array<Side, 2>;

  static absl::StatusOr<BandedMemory> Allocate(const Device& device, int64_t bytes, std::byte fill);

  std::byte* data() const { return memory_.get() + band_; }
  int64_t size() const { return size_; }

  // Before a run. A side that is all band is not read.
  absl::StatusOr<Sides> SidesOf(int64_t offset, int64_t bytes) const;
  // After it. Returns whether anything had to be put back.
  absl::StatusOr<bool> Restore(const Sides& sides) const;

 private:
  BandedMemory(const Device& device, DeviceMemory memory, int64_t size, int64_t band,
               std::byte fill)
      : device_(&device), memory_(std::move(memory)), size_(size), band_(band), fill_(fill) {}

  const Device* device_;
  DeviceMemory memory_;
  int64_t size_;
  int64_t band_;
  std::byte fill_;
};

}  // namespace kjudge
