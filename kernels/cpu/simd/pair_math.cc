#include "kernels/cpu/simd/pair_math.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/simd/pair_math.cc"
#include <hwy/foreach_target.h>

#include "kernels/cpu/simd/register_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kjudge::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
// `count` elements that are kStep apart, each in the low half of a lane.
template <int kStep>
HWY_INLINE Vec<uint32_t> LoadHalves(const uint16_t* from, int64_t count) {
  if constexpr (kStep == 1) {
    const hn::Rebind<uint16_t, Tag<uint32_t>> halves;
    return hn::PromoteTo(Tag<uint32_t>(), hn::MaskedLoad(hn::FirstN(halves, count), halves, from));
  } else {
    const hn::Mask<Tag<uint16_t>> even{hn::FirstN(Tag<uint16_t>(), 2 * count).raw & 0x5555'5555};
    return hn::BitCast(Tag<uint32_t>(), hn::MaskedLoad(even, Tag<uint16_t>(), from));
  }
}

template <int kStep>
void ZipVectors(const Tile tile, std::optional<int64_t> partner, uint32_t* to, int64_t pitch) {
  constexpr int64_t kRowsAhead = 16;
  const Tag<uint32_t> words;
  const int64_t apart = partner.value_or(0);
  const auto kept = hn::FirstN(words, partner ? kLanes<uint32_t> : 0);
  const auto* from = static_cast<const uint16_t*>(tile.first);
  const auto zip = [&](int64_t row, int64_t i, int64_t count) HWY_ATTR {
    const uint16_t* first = from + (row * tile.row_step) + (i * kStep);
    Prefetch<2>(first, kRowsAhead * tile.row_step * 2);
    Prefetch<2>(first + apart, kRowsAhead * tile.row_step * 2);
    const auto second = hn::ShiftLeft<16>(LoadHalves<kStep>(first + apart, count));
    hn::BlendedStore(hn::Or(LoadHalves<kStep>(first, count), hn::IfThenElseZero(kept, second)),
                     hn::FirstN(words, count), words, to + (row * pitch) + i);
  };
  const int64_t tail = tile.columns % kLanes<uint32_t>;
  for (int64_t row = 0; row < tile.rows; ++row) {
    for (int64_t i = 0; i < tile.columns - tail; i += kLanes<uint32_t>)
      zip(row, i, kLanes<uint32_t>);
    if (tail > 0) zip(row, tile.columns - tail, tail);
  }
}

void Zip(const Tile& tile, std::optional<int64_t> partner, void* destination, int64_t pitch) {
  auto* to = static_cast<uint32_t*>(destination);
  if (tile.column_step == 1 || tile.column_step == 2) {
    (tile.column_step == 1 ? ZipVectors<1> : ZipVectors<2>)(tile, partner, to, pitch);
    return;
  }
  for (int64_t row = 0; row < tile.rows; ++row) {
    const uint16_t* from = static_cast<const uint16_t*>(tile.first) + (row * tile.row_step);
    for (int64_t i = 0; i < tile.columns; ++i) {
      const uint16_t* first = from + (i * tile.column_step);
      to[(row * pitch) + i] = *first | (partner ? uint32_t{first[*partner]} << 16 : 0);
    }
  }
}

// A few rows at a time, so that each is read from end to end.
void PackPairs(const Tile& tile, void* panels) {
  constexpr int64_t kRowsTogether = 16;
  constexpr int64_t kWidth = kPanel<float>;
  const int64_t height = (tile.rows + 1) / 2;
  for (int64_t top = 0; top < tile.rows; top += kRowsTogether) {
    for (int64_t left = 0; left < tile.columns; left += kWidth) {
      const Tile part = tile.Part(top, left, kRowsTogether, kWidth, sizeof(BF16));
      uint32_t* to = static_cast<uint32_t*>(panels) + (left * height) + (top / 2 * kWidth);
      Zip({part.first, part.rows / 2, part.columns, 2 * part.row_step, part.column_step},
          part.row_step, to, kWidth);
      if (part.rows % 2 == 0) continue;
      Zip(part.Part(part.rows - 1, 0, 1, kWidth, sizeof(BF16)), std::nullopt,
          to + (part.rows / 2 * kWidth), kWidth);
    }
  }
}

void PairPanels(void* panels, int64_t rows, int64_t columns) {
  constexpr int64_t kWidth = kPanel<float>;
  const Tag<uint32_t> words;
  auto* to = static_cast<uint32_t*>(panels);
  for (int64_t column = 0; column < columns; column += kWidth) {
    const uint32_t* from = static_cast<uint32_t*>(panels) + (column * rows);
    for (int64_t row = 0; row < rows; row += 2, from += 2 * kWidth, to += kWidth) {
      for (int64_t i = 0; i < kWidth; i += kLanes<float>) {
        const auto second = row + 1 < rows ? hn::LoadU(words, from + kWidth + i) : hn::Zero(words);
        hn::StoreU(hn::Or(hn::ShiftRight<16>(hn::LoadU(words, from + i)), second), words, to + i);
      }
    }
  }
}

PairMath PairTable() {
  return __builtin_cpu_supports("avx512bf16") ? PairMath{Zip, PackPairs, PairPanels} : PairMath{};
}
#else
PairMath PairTable() { return {}; }
#endif

}  // namespace
}  // namespace kjudge::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kjudge {
HWY_EXPORT(PairTable);
PairMath BestPairMath() { return HWY_DYNAMIC_DISPATCH(PairTable)(); }
bool MultipliesPairsOf(DType dtype) {
  return dtype == DType::kBF16 && BestPairMath().zip != nullptr;
}
}  // namespace kjudge
#endif
