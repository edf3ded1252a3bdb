#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "kernels/base/mapping.h"

namespace kjudge {

// Fills the bytes around an output. It differs from any fill around an input, so that a kernel
// which runs past both does not copy one band onto the other unnoticed.
inline constexpr std::byte kOutputGuard{0xA5};
// NaN in every float dtype.
inline constexpr std::byte kPoison{0xFF};

bool IsFilledWith(std::span<const std::byte> bytes, std::byte fill);

// Memory between two bands of a known fill. Its start is aligned to 256 bytes.
class GuardedBuffer {
 public:
  // Buffers with different `slot`s start at different page offsets, as a program's would.
  static absl::StatusOr<GuardedBuffer> Allocate(int64_t bytes, std::byte fill, int slot);

  std::span<std::byte> bytes() const { return mapping_.bytes().subspan(front_, size_); }
  std::span<std::byte> with_guards() const { return mapping_.bytes(); }
  bool GuardsIntact() const;
  void RestoreGuards();

 private:
  GuardedBuffer(Mapping mapping, size_t front, size_t size, std::byte fill)
      : mapping_(std::move(mapping)), front_(front), size_(size), fill_(fill) {}

  std::span<std::byte> front() const { return mapping_.bytes().first(front_); }
  std::span<std::byte> back() const { return mapping_.bytes().subspan(front_ + size_); }

  Mapping mapping_;
  size_t front_;
  size_t size_;
  std::byte fill_;
};

}  // namespace kjudge
