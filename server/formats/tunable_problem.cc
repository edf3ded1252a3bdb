#include "server/formats/tunable_problem.h"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "kernels/base/checked_math.h"
#include "kernels/base/text.h"
#include "kernels/base/utf8.h"

namespace kjudge {
namespace {

// "tn_M_N_K[_B_BATCH][_ld_A_B_C][_REST]", in BLAS's column-major terms.
struct GemmSignature {
  std::string transposes;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  std::optional<int64_t> batch;
  std::optional<int64_t> lda;
  std::optional<int64_t> ldb;
  std::string rest;
};

std::optional<GemmSignature> ParseGemmSignature(absl::string_view parameters) {
  const std::vector<std::string> parts = absl::StrSplit(absl::AsciiStrToLower(parameters), '_');
  size_t at = 1;
  const auto number = [&](int64_t& value) {
    if (at == parts.size()) return false;
    const std::string& part = parts[at++];
    return absl::SimpleAtoi(part, &value) && value >= 0;
  };
  const auto label = [&](const char* text) {
    const bool found = at < parts.size() && parts[at] == text;
    at += found ? 1 : 0;
    return found;
  };
  GemmSignature gemm{.transposes = parts[0]};
  int64_t ldc = 0;
  if (parts[0].size() != 2 || parts[0].find_first_not_of("nt") != std::string::npos ||
      !number(gemm.m) || !number(gemm.n) || !number(gemm.k) ||
      (label("b") && !number(gemm.batch.emplace())) ||
      (label("ld") && !(number(gemm.lda.emplace()) && number(gemm.ldb.emplace()) && number(ldc))))
    return std::nullopt;
  gemm.rest = absl::StrJoin(parts.begin() + static_cast<ptrdiff_t>(at), parts.end(), "_");
  return gemm;
}

// The file has no batch strides, so matrices are taken to follow each other.
Operand GemmOperand(DType dtype, int64_t rows, int64_t columns, bool transposed,
                    std::optional<int64_t> leading, std::optional<int64_t> batch) {
  const int64_t step = leading.value_or(transposed ? rows : columns);
  Operand operand{.dtype = dtype,
                  .shape = {rows, columns},
                  .strides = transposed ? Dims{1, step} : Dims{step, 1}};
  if (batch) {
    operand.shape.insert(operand.shape.begin(), *batch);
    operand.strides.insert(operand.strides.begin(),
                           SaturatingMultiply(step, transposed ? columns : rows));
  }
  return operand;
}

std::optional<Problem> BuiltInProduct(absl::string_view op, const GemmSignature& gemm) {
  constexpr std::array<std::pair<absl::string_view, DType>, 4> kDTypes = {
      {{"float", DType::kF32},
       {"double", DType::kF64},
       {"half", DType::kF16},
       {"bfloat16", DType::kBF16}}};
  const std::vector<std::string> parts = absl::StrSplit(absl::AsciiStrToLower(op), '_');
  if (parts.size() != 3) return std::nullopt;
  const auto* dtype =
      std::ranges::find_if(kDTypes, [&](const auto& known) { return known.first == parts[1]; });
  const bool has_bias = parts[0] == "gemmandbiastunableop";
  const bool is_plain = parts[0] == "gemmtunableop" || parts[0] == "gemmstridedbatchedtunableop";
  if (dtype == kDTypes.end() || !(has_bias || is_plain) || !gemm.rest.empty()) return std::nullopt;
  // A column-major product is the row-major one with its operands swapped.
  Problem problem{.op = has_bias ? "linear" : "matmul",
                  .inputs = {GemmOperand(dtype->second, gemm.n, gemm.k, gemm.transposes[1] == 't',
                                         gemm.ldb, gemm.batch),
                             GemmOperand(dtype->second, gemm.k, gemm.m, gemm.transposes[0] == 't',
                                         gemm.lda, gemm.batch)}};
  if (has_bias) problem.inputs.push_back(Operand::Contiguous(dtype->second, {gemm.m}));
  return problem;
}

std::string AsWord(absl::string_view text) {
  std::string word(text);
  std::ranges::replace_if(
      word, [](char c) { return !absl::ascii_isalnum(c) && !IsBeyondAscii(c) && c != '*'; }, '_');
  return word;
}

}  // namespace

absl::StatusOr<CheckedProblem> TunableProblem(absl::string_view op, absl::string_view parameters) {
  KJ_RETURN_IF_ERROR(CheckName("the op's signature", op));
  KJ_RETURN_IF_ERROR(CheckName("the parameters' signature", parameters));
  Problem other{.op = "tunableop." + AsWord(op)};
  const std::optional<GemmSignature> gemm = ParseGemmSignature(parameters);
  if (!gemm) {
    // A * stands for any size.
    if (absl::StartsWithIgnoreCase(op, "gemm") && !absl::StrContains(parameters, '*'))
      return Invalid(Quoted(parameters), " is not a signature such as tn_4096_64_1024");
    other.attributes = {{"signature", AsWord(parameters)}};
    return CheckedProblem::From(std::move(other));
  }
  if (std::optional<Problem> product = BuiltInProduct(op, *gemm))
    return CheckedProblem::From(*std::move(product));
  other.attributes = {{"m", gemm->m}, {"n", gemm->n}, {"k", gemm->k}};
  if (gemm->batch) other.attributes["batch"] = *gemm->batch;
  if (!gemm->rest.empty()) other.attributes["rest"] = AsWord(gemm->rest);
  return CheckedProblem::From(std::move(other));
}

}  // namespace kjudge
