#include "client/local/op_values.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <random>

#include "kernels/judge/float_elements.h"
#include "kernels/judge/guarded_buffer.h"
#include "kernels/judge/yardstick.h"
#include "kernels/reference/ops.h"

namespace kjudge {
namespace {

// Calls `visit(offset)` for each distinct element of the view, until it returns false.
template <typename Visit>
bool ForEachElement(const Operand& input, const Visit& visit) {
  Dims shape = input.shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (input.strides[axis] == 0) shape[axis] = std::min<int64_t>(shape[axis], 1);
  }
  const int64_t width = shape.empty() ? 1 : shape.back();
  const int64_t step = shape.empty() ? 0 : input.strides.back();
  for (int64_t start = 0, count = ElementCount(shape); start < count; start += width) {
    const int64_t first = input.offset + OffsetOf(start, shape, input.strides);
    for (int64_t i = 0; i < width; ++i) {
      if (!visit(first + (i * step))) return false;
    }
  }
  return true;
}

bool HasConstantBytes(const Operand& input, const void* buffer) {
  const auto* bytes = static_cast<const std::byte*>(buffer);
  const int64_t size = BytesOf(input.dtype);
  return ForEachElement(input, [&](int64_t at) {
    return std::memcmp(bytes + (at * size), bytes + (input.offset * size), size) == 0;
  });
}

// As the embeddings of a warm-up's tokens have. A mask's rows have only two values.
template <typename Load>
bool HasOneRow(const Operand& input, const void* buffer, const Load& load) {
  const int64_t width = input.strides.back() == 0 ? 1 : input.shape.back();
  std::vector<double> row;
  int64_t seen = 0;
  const bool alike = ForEachElement(input, [&](int64_t at) {
    const double value = load(buffer, at);
    if (seen < width) row.push_back(value);
    return value == row[seen++ % width] && std::isfinite(value);
  });
  if (!alike || seen == width) return false;
  std::ranges::sort(row);
  return std::ranges::unique(row).begin() - row.begin() > 2;
}

// The low half of a wider float is random bits, so even and odd elements are counted apart.
bool ReadsAsOrdinary(std::span<const std::byte> output, DType dtype) {
  const double limit = dtype == DType::kF16 ? 0x1p12 : 0x1p40;
  const int64_t size = BytesOf(dtype);
  if (std::ssize(output) % size != 0) return false;
  std::array<double, 2> counted{};
  std::array<double, 2> ordinary{};
  WithFloatLoader(dtype, [&](const auto& load) {
    for (int64_t i = 0; i < std::ssize(output) / size; ++i) {
      const double magnitude = std::abs(load(output.data(), i));
      if (magnitude == 0 || std::isinf(magnitude) ||
          IsFilledWith(output.subspan(i * size, size), kPoison))
        continue;
      ++counted.at(i % 2);
      if (magnitude < limit && magnitude > 1 / limit) ++ordinary.at(i % 2);
    }
  });
  // Exact f32 values, such as whole numbers, have low halves of 0.
  const bool lopsided = size < 4 && counted[0] == 0 && counted[1] > 1;
  return !lopsided && ordinary[0] >= 0.9 * counted[0] && ordinary[1] >= 0.9 * counted[1];
}

}  // namespace

bool IsBlank(const Operand& input, const void* buffer) {
  const int64_t count = ElementCount(input.shape);
  if (count == 0 || BitsOf(input.dtype) < 8) return false;
  // A position or a length of 0. A flag may well be off.
  if (UnitOf(input.dtype) == 0 && count == 1) {
    const int64_t size = BytesOf(input.dtype);
    const auto* element = static_cast<const std::byte*>(buffer) + (input.offset * size);
    return input.dtype != DType::kBool &&
           IsFilledWith({element, static_cast<size_t>(size)}, std::byte{0});
  }
  if (UnitOf(input.dtype) == 0) return HasConstantBytes(input, buffer);
  return WithFloatLoader(input.dtype, [&](const auto& load) {
    // Minus infinity is a mask's.
    if (!ForEachElement(input, [&](int64_t at) { return load(buffer, at) < HUGE_VAL; }))
      return true;
    const double first = load(buffer, input.offset);
    if (count == 1) return first == 0 || std::isinf(first);
    return ForEachElement(input, [&](int64_t at) { return load(buffer, at) == first; }) ||
           HasOneRow(input, buffer, load);
  });
}

void FillFresh(const Operand& input, void* buffer, FreshRange range, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::normal_distribution<double> normal;
  ForEachElement(input, [&](int64_t at) {
    double value = normal(random);
    if (range != FreshRange::kAny) value = std::min((std::abs(value) / 3) + 0.05, 0.95);
    StoreElement(input.dtype, buffer, at, range == FreshRange::kNegative ? -value : value);
    return true;
  });
}

void Nudge(const Operand& input, void* buffer, int draw, uint64_t seed) {
  constexpr double kUnits = 1.5;  // In a half type, that moves each value to a neighbour.
  constexpr double kSmallestMask = 6e4;
  const auto is_whole = [&](int64_t at) {
    const Wide value = LoadElement(input.dtype, buffer, at);
    return value == std::round(value);
  };
  // Whole numbers may be flags or indices.
  if (UnitOf(input.dtype) == 0 || ForEachElement(input, is_whole)) return;
  const double step = kUnits * UnitOf(input.dtype) * (draw % 2 == 0 ? 1 : -1);
  std::mt19937_64 random((seed << 8) + (draw / 2));
  ForEachElement(input, [&](int64_t at) {
    const Wide value = LoadElement(input.dtype, buffer, at);
    const double factor = random() % 2 == 0 ? 1 + step : 1 - step;
    if (std::abs(value) < kSmallestMask) StoreElement(input.dtype, buffer, at, value * factor);
    return true;
  });
}

std::optional<DType> FloatDTypeOf(std::span<const std::byte> output,
                                  const CheckedProblem& problem) {
  constexpr size_t kEnoughToTell = 64;
  DTypes readings;
  for (const DType dtype : {DType::kF16, DType::kBF16, DType::kF32, DType::kF64}) {
    if (std::ranges::count(problem.dtypes(), dtype) > 0) readings.push_back(dtype);
  }
  // The inputs' own go first among those of one width, and first of all in a short output.
  for (const DType dtype : {DType::kBF16, DType::kF16, DType::kF32, DType::kF64})
    readings.push_back(dtype);
  if (output.size() >= kEnoughToTell) std::ranges::stable_sort(readings, {}, BytesOf);
  const auto* found =
      std::ranges::find_if(readings, [&](DType dtype) { return ReadsAsOrdinary(output, dtype); });
  return found == readings.end() ? std::nullopt : std::optional(*found);
}

std::vector<double> FloatsIn(std::span<const std::byte> bytes, DType dtype) {
  std::vector<double> floats(bytes.size() / BytesOf(dtype));
  WithFloatLoader(dtype, [&](const auto& load) {
    for (int64_t i = 0; i < std::ssize(floats); ++i) floats[i] = load(bytes.data(), i);
  });
  return floats;
}

}  // namespace kjudge
