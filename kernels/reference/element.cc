#include "kernels/reference/element.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

namespace kjudge {
namespace {

struct BFloat16 {
  uint16_t bits;

  explicit BFloat16(Wide value) {
    // Rounding to float first could round twice, so round at bf16's own last place.
    if (std::isfinite(value) && value != 0) {
      const int last_place = std::max(std::ilogb(value), -126) - 7;
      value = std::ldexp(std::nearbyint(std::ldexp(value, -last_place)), last_place);
    }
    bits = std::isnan(value) ? 0x7FC0 : std::bit_cast<uint32_t>(static_cast<float>(value)) >> 16;
  }
  explicit operator Wide() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16); }
};

struct Boolean {
  uint8_t byte;

  explicit Boolean(Wide value) : byte(value != 0 ? 1 : 0) {}
  explicit operator Wide() const { return byte != 0 ? 1 : 0; }
};

template <typename Visit>
auto WithElementType(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::kF64:
      return visit(std::type_identity<double>{});
    case DType::kF32:
      return visit(std::type_identity<float>{});
    case DType::kF16:
      return visit(std::type_identity<_Float16>{});
    case DType::kBF16:
      return visit(std::type_identity<BFloat16>{});
    case DType::kI64:
      return visit(std::type_identity<int64_t>{});
    case DType::kI32:
      return visit(std::type_identity<int32_t>{});
    case DType::kI16:
      return visit(std::type_identity<int16_t>{});
    case DType::kI8:
      return visit(std::type_identity<int8_t>{});
    case DType::kU32:
      return visit(std::type_identity<uint32_t>{});
    case DType::kBool:
      return visit(std::type_identity<Boolean>{});
    default:
      return visit(std::type_identity<uint8_t>{});
  }
}

template <typename T>
T Narrowed(Wide value) {
  if constexpr (std::is_integral_v<T>) {
    if (std::isnan(value)) return 0;
    value = std::clamp<Wide>(value, std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
  }
  return static_cast<T>(value);
}

}  // namespace

bool HasElementAccess(DType dtype) { return !IsFloat(dtype) || BitsOf(dtype) > 8; }

Wide LoadElement(DType dtype, const void* data, int64_t index) {
  return WithElementType(dtype, [&]<typename T>(std::type_identity<T>) {
    return static_cast<Wide>(static_cast<const T*>(data)[index]);
  });
}

void StoreElement(DType dtype, void* data, int64_t index, Wide value) {
  WithElementType(dtype, [&]<typename T>(std::type_identity<T>) {
    static_cast<T*>(data)[index] = Narrowed<T>(value);
  });
}

Wide RoundTo(DType dtype, Wide value) {
  return WithElementType(dtype, [&]<typename T>(std::type_identity<T>) {
    return static_cast<Wide>(Narrowed<T>(value));
  });
}

}  // namespace kjudge
