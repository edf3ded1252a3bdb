#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "kernels/base/limits.h"
#include "kernels/core/operand.h"

namespace kjudge {

// Walks one shape in row-major order through N strided views. Axes that continue each other in
// every view are merged, so a contiguous tensor is one long run.
template <size_t N>
class LoopNest {
 public:
  using Offsets = std::array<int64_t, N>;

  LoopNest(const Dims& shape, const std::array<Dims, N>& strides) : size_(ElementCount(shape)) {
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (shape[axis] == 1) continue;
      Axis next{.extent = shape[axis]};
      bool continues = rank_ > 0;
      for (size_t view = 0; view < N; ++view) {
        next.strides[view] = strides[view][axis];
        continues = continues &&
                    next.strides[view] == axes_[rank_ - 1].strides[view] * axes_[rank_ - 1].extent;
      }
      if (continues) {
        axes_[rank_ - 1].extent *= next.extent;
      } else {
        axes_[rank_++] = next;
      }
    }
    rank_ = std::max<size_t>(rank_, 1);
  }

  int64_t size() const { return size_; }
  size_t rank() const { return rank_; }
  // Axis 0 is the innermost.
  int64_t extent(size_t axis = 0) const { return axes_[axis].extent; }
  int64_t stride(size_t view, size_t axis = 0) const { return axes_[axis].strides[view]; }

  Offsets OffsetsAt(int64_t index) const {
    Offsets offsets{};
    for (size_t axis = 0; axis < rank_; ++axis) {
      const bool last = axis + 1 == rank_;
      const int64_t position = last ? index : index % axes_[axis].extent;
      if (!last) index /= axes_[axis].extent;
      for (size_t view = 0; view < N; ++view) offsets[view] += position * stride(view, axis);
    }
    return offsets;
  }

  // Calls visit(offsets, index, count) for the indices from `begin` to `end`, in runs of at most
  // `longest` along the innermost axis.
  template <typename Visit>
  void ForEachRun(int64_t begin, int64_t end, int64_t longest, const Visit& visit) const {
    if (begin >= end) return;
    for (int64_t position = rank_ == 1 ? begin : begin % extent(); begin < end;) {
      const int64_t count = std::min({end - begin, extent() - position, longest});
      visit(OffsetsAt(begin), begin, count);
      begin += count;
      position = position + count == extent() ? 0 : position + count;
    }
  }

 private:
  struct Axis {
    int64_t extent = 1;
    Offsets strides{};
  };

  std::array<Axis, kMaxRank> axes_{};
  size_t rank_ = 0;
  int64_t size_;
};

}  // namespace kjudge
