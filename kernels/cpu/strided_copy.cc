#include "kernels/cpu/strided_copy.h"

#include <cstring>

#include "kernels/cpu/parallel.h"

namespace kjudge {
namespace {

// Copies two axes in bands of a few rows, so that each cache line read serves all of them.
template <typename T>
void CopyTransposed(const LoopNest<1>& nest, const T* from, T* to, int threads) {
  constexpr int64_t kBand = 64 / sizeof(T);
  const int64_t columns = nest.extent(0);
  const int64_t rows = nest.extent(1);
  const int64_t step = nest.stride(0);
  const int64_t bands = CeilDivide(rows, kBand);
  ParallelFor(threads, nest.size() / (rows * columns) * bands, 1, [&](int64_t begin, int64_t end) {
    for (int64_t band = begin; band < end; ++band) {
      const int64_t top = band % bands * kBand;
      const int64_t height = std::min(kBand, rows - top);
      const int64_t index = (band / bands * rows + top) * columns;
      const T* source = from + nest.OffsetsAt(index)[0];
      for (int64_t left = 0; left < columns; left += 8) {
        const int64_t right = std::min(left + 8, columns);
        for (int64_t row = 0; row < height; ++row) {
          T* out = to + index + (row * columns);
          for (int64_t column = left; column < right; ++column)
            out[column] = source[row + (column * step)];
        }
      }
    }
  });
}

template <typename T>
void CopyElements(const LoopNest<1>& nest, const void* first, void* copy, int threads) {
  const T* from = static_cast<const T*>(first);
  T* to = static_cast<T*>(copy);
  const int64_t step = nest.stride(0);
  if (step != 1 && nest.rank() > 1 && nest.stride(0, 1) == 1) {
    CopyTransposed(nest, from, to, threads);
    return;
  }
  ParallelFor(threads, nest.size(), 64, [&](int64_t begin, int64_t end) {
    nest.ForEachRun(begin, end, kUnbounded, [&](const auto& offsets, int64_t index, int64_t count) {
      if (step == 1) {
        std::memcpy(to + index, from + offsets[0], count * sizeof(T));
      } else {
        for (int64_t i = 0; i < count; ++i) to[index + i] = from[offsets[0] + (i * step)];
      }
    });
  });
}

}  // namespace

void StridedCopy::Run(const void* first, void* copy, int threads) const {
  if (nest_.size() == 0) return;
  switch (element_bytes_) {
    case 8:
      CopyElements<uint64_t>(nest_, first, copy, threads);
      break;
    case 4:
      CopyElements<uint32_t>(nest_, first, copy, threads);
      break;
    case 2:
      CopyElements<uint16_t>(nest_, first, copy, threads);
      break;
    default:
      CopyElements<uint8_t>(nest_, first, copy, threads);
  }
}

}  // namespace kjudge
