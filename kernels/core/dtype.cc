#include "kernels/core/dtype.h"

#include <array>
#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

struct DTypeFacts {
  absl::string_view name;
  int bits;
  int significand_bits;  // 0 for integers.
  int least_exponent;
  absl::string_view aliases;
};

constexpr std::array<DTypeFacts, kDTypeCount> kDTypeFacts = {{
    {"f64", 64, 53, -1022, "float64 fp64 double"},
    {"f32", 32, 24, -126, "float32 fp32 float single"},
    {"f16", 16, 11, -14, "float16 fp16 half"},
    {"bf16", 16, 8, -126, "bfloat16"},
    {"f8e4m3", 8, 4, -6, "float8_e4m3fn float8_e4m3 fp8e4m3 e4m3"},
    {"f8e5m2", 8, 3, -14, "float8_e5m2 fp8e5m2 e5m2"},
    {"f4", 4, 2, 0, "float4 fp4 float4_e2m1fn"},
    {"i64", 64, 0, 0, "int64 long"},
    {"i32", 32, 0, 0, "int32 int"},
    {"i16", 16, 0, 0, "int16 short"},
    {"i8", 8, 0, 0, "int8"},
    {"u32", 32, 0, 0, "uint32"},
    {"u8", 8, 0, 0, "uint8 byte"},
    {"bool", 8, 0, 0, "boolean bool_"},
}};

const DTypeFacts& FactsOf(DType dtype) { return kDTypeFacts.at(static_cast<size_t>(dtype) - 1); }

}  // namespace

absl::string_view NameOf(DType dtype) { return FactsOf(dtype).name; }
int BitsOf(DType dtype) { return FactsOf(dtype).bits; }
bool IsFloat(DType dtype) { return FactsOf(dtype).significand_bits > 0; }

double RoundingErrorOf(DType dtype) {
  return IsFloat(dtype) ? std::ldexp(1.0, -FactsOf(dtype).significand_bits) : 0;
}

double SmallestNormalOf(DType dtype) { return std::ldexp(1.0, FactsOf(dtype).least_exponent); }

absl::StatusOr<DType> ParseDType(absl::string_view text) {
  const std::string lower = absl::AsciiStrToLower(text);
  absl::string_view bare = lower;
  for (const absl::string_view module : {"torch.", "numpy.", "np.", "tl."}) {
    absl::ConsumePrefix(&bare, module);
  }
  for (size_t i = 0; i < kDTypeFacts.size(); ++i) {
    if (bare == kDTypeFacts[i].name) return static_cast<DType>(i + 1);
  }
  std::vector<std::string> names;
  std::vector<std::string> spellings;
  for (size_t i = 0; i < kDTypeFacts.size(); ++i) {
    names.emplace_back(kDTypeFacts[i].name);
    spellings.push_back(names.back());
    for (const absl::string_view alias : absl::StrSplit(kDTypeFacts[i].aliases, ' ')) {
      if (bare == alias) return static_cast<DType>(i + 1);
      spellings.emplace_back(alias);
    }
  }
  return Invalid("unknown dtype ", Quoted(text), Suggestion(bare, spellings), "; the dtypes are ",
                 absl::StrJoin(names, " "));
}

std::string FormatDTypes(const DTypes& dtypes) {
  return absl::StrJoin(dtypes, " ",
                       [](std::string* out, DType dtype) { absl::StrAppend(out, NameOf(dtype)); });
}

}  // namespace kjudge
