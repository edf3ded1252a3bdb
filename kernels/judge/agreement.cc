#include "kernels/judge/agreement.h"

#include <algorithm>
#include <cstring>

#include "kernels/judge/float_elements.h"
#include "kernels/judge/yardstick.h"

namespace kjudge {
namespace {

struct Dispute {
  double size = 0;  // Relative to the values there.
  int64_t index = 0;
};

template <typename Load>
Dispute WorstIn(const Load& load, const void* first, const void* second, int64_t start,
                int64_t end) {
  constexpr int64_t kSampleStep = 7;
  double typical = 0;
  for (int64_t i = start; i < end; i += kSampleStep) {
    const double value = load(first, i);
    if (std::isfinite(value)) typical += std::sqrt(std::abs(value));
  }
  typical = std::pow(typical * kSampleStep / static_cast<double>(end - start + kSampleStep), 2);
  Dispute worst{.index = start};
  for (int64_t i = start; i < end; ++i) {
    const double a = load(first, i);
    const double b = load(second, i);
    const double scale = std::min(std::abs(a), std::abs(b)) + typical;
    if (std::abs(a - b) <= worst.size * scale || a == b || (std::isnan(a) && std::isnan(b)))
      continue;
    const double size = std::abs(a - b) / scale;
    if (!std::isfinite(size)) return {HUGE_VAL, i};
    worst = {size, i};
  }
  return worst;
}

}  // namespace

std::vector<int64_t> DisputedOutputs(const Operand& output, const void* first, const void* second) {
  constexpr int64_t kStretch = 4096;
  constexpr size_t kMostDisputes = 8;
  const int64_t count = ElementCount(output.shape);
  const int64_t size = BytesOf(output.dtype);
  const double unit = UnitOf(output.dtype);
  std::vector<Dispute> disputes;
  for (int64_t start = 0; start < count; start += kStretch) {
    const int64_t end = std::min(start + kStretch, count);
    const auto* a = static_cast<const std::byte*>(first) + (start * size);
    const auto* b = static_cast<const std::byte*>(second) + (start * size);
    const int64_t bytes = (end - start) * size;
    if (std::memcmp(a, b, bytes) == 0) continue;
    const Dispute worst =
        unit == 0 ? Dispute{1, start + ((std::mismatch(a, a + bytes, b).first - a) / size)}
                  : WithFloatLoader(output.dtype, [&](const auto& load) {
                      return WorstIn(load, first, second, start, end);
                    });
    if (worst.size > Yardstick::kUnitsAllowed * unit / 2) disputes.push_back(worst);
  }
  std::ranges::stable_sort(disputes, std::greater(), &Dispute::size);
  std::vector<int64_t> indices;
  for (size_t i = 0; i < std::min(disputes.size(), kMostDisputes); ++i)
    indices.push_back(disputes[i].index);
  return indices;
}

}  // namespace kjudge
