#include "kernels/cuda/libraries/gemm_plan.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "kernels/base/checked_math.h"

namespace kjudge {
namespace {

// Positions in GemmPart::Offsets.
constexpr size_t kOfWeights = 0;
constexpr size_t kOfActivations = 1;
constexpr size_t kOfOutput = 2;

struct GemmAxis {
  int64_t extent = 1;
  GemmPart::Offsets strides{};
};

// `count` pieces of an axis, each of `size`.
struct GemmCut {
  int64_t start = 0;
  int64_t size = 0;
  int64_t count = 1;
};

std::vector<GemmCut> CutAxis(int64_t extent, int64_t most) {
  constexpr int64_t kTile = 64;  // Whole tiles also keep each piece aligned.
  if (extent <= most) return {{.size = extent}};
  const int64_t size = most >= kTile ? most / kTile * kTile : most;
  std::vector<GemmCut> cuts = {{.size = size, .count = extent / size}};
  if (const int64_t rest = extent % size; rest > 0)
    cuts.push_back({.start = extent - rest, .size = rest});
  return cuts;
}

int CommonAlignment(DType dtype, int64_t elements) {
  return static_cast<int>(std::gcd(kLibraryAlignment, elements * BytesOf(dtype)));
}

// Divides each of a part's offsets into one operand.
int64_t CommonOffset(const GemmPart& part, size_t operand) {
  int64_t common = part.first[operand];
  for (size_t axis = 0; axis < part.repeats.rank(); ++axis)
    common = std::gcd(common, part.repeats.stride(operand, axis));
  return common;
}

GemmMatrix AlignedMatrix(GemmMatrix matrix, DType dtype, int64_t offset) {
  matrix.alignment =
      CommonAlignment(dtype, std::gcd(offset, std::gcd(matrix.leading, matrix.stride)));
  return matrix;
}

class GemmPlanner {
 public:
  GemmPlanner(const CheckedProblem& problem, const GemmLimits& limits)
      : gemm_(GemmOf(problem)),
        limits_(limits),
        dtype_(problem.output().dtype),
        weights_(problem.inputs()[1].dtype) {
    if (problem.inputs().size() < 3 && ActivationOf(problem) == Activation::kNone) return;
    adds_bias_ = limits.can_add_bias && SuitsBiasInCall(problem);
    if (!adds_bias_) ending_ = dtype_ == DType::kF32 ? GemmEnding::kInPlace : GemmEnding::kStaged;
  }

  absl::StatusOr<GemmPlan> Plan() {
    if (gemm_.k == 0) return GemmPlan{.ending = GemmEnding::kZeros};
    KJ_RETURN_IF_ERROR(CheckSizes());
    ChooseBatchAxis();
    const int64_t most_n = widens() ? limits_.staging / gemm_.k : gemm_.n;
    const int64_t most_m =
        std::min(limits_.most_columns, staged() ? limits_.staging / gemm_.n : kUnbounded);
    GemmPlan plan{.ending = ending_};
    for (const GemmCut& batch : CutAxis(batch_.extent, MostBatch())) {
      for (const GemmCut& n : CutAxis(gemm_.n, most_n)) {
        for (const GemmCut& m : CutAxis(gemm_.m, most_m)) {
          const GemmPart& part = plan.parts.emplace_back(PartOf(batch, n, m));
          plan.staging_bytes = std::max(plan.staging_bytes, StagingOf(part) * BytesOf(DType::kF32));
        }
      }
    }
    return plan;
  }

 private:
  bool widens() const { return weights_ != dtype_; }
  bool staged() const { return ending_ == GemmEnding::kStaged; }

  // The library's ReLU loses NaN, and its GELU is approximate. Its kernels for vectors and for
  // unaligned matrices may add the bias in a second pass, after a first rounding.
  bool SuitsBiasInCall(const CheckedProblem& problem) const {
    const int64_t common = std::gcd(gemm_.n, std::gcd(gemm_.a.leading, gemm_.b.leading));
    return ActivationOf(problem) == Activation::kNone && !widens() && gemm_.batch.size() == 1 &&
           gemm_.m > 1 && gemm_.k > 1 && CommonAlignment(dtype_, common) == kLibraryAlignment;
  }

  absl::Status CheckSizes() const {
    const int64_t longest = std::max({gemm_.n, gemm_.k, gemm_.a.leading, gemm_.b.leading});
    if (longest > std::numeric_limits<int>::max()) {
      return Error(absl::StatusCode::kUnimplemented, "a size or stride of ", longest,
                   " is above what cuBLAS takes");
    }
    const int64_t least = std::max(widens() ? gemm_.k : 0, staged() ? gemm_.n : 0);
    if (least <= limits_.staging) return absl::OkStatus();
    return Error(absl::StatusCode::kUnimplemented, "a row of ", least,
                 " does not fit the workspace");
  }

  // A call walks one axis of the batch, forwards. Staged sums must stand for contiguous outputs.
  void ChooseBatchAxis() {
    int64_t output_stride = gemm_.m * gemm_.n;
    for (size_t i = 0; i < gemm_.batch.rank(); ++i) {
      GemmAxis axis{gemm_.batch.extent(i),
                    {gemm_.batch.stride(1, i), gemm_.batch.stride(0, i), output_stride}};
      output_stride *= axis.extent;
      const bool walkable = std::ranges::min(axis.strides) >= 0 && (i == 0 || !staged());
      if (walkable && axis.extent > batch_.extent) std::swap(axis, batch_);
      if (axis.extent > 1) outer_.push_back(axis);
    }
  }

  int64_t MostBatch() const {
    int64_t staged_each = 0;
    if (staged()) staged_each = gemm_.m * gemm_.n;
    if (widens() && batch_.strides[kOfWeights] != 0) staged_each = gemm_.k * gemm_.n;
    if (staged() && gemm_.m > limits_.most_columns) return 1;
    if (staged_each == 0) return limits_.most_batch;
    return std::clamp<int64_t>(limits_.staging / staged_each, 1, limits_.most_batch);
  }

  GemmPart PlacesOf(const GemmCut& batch, const GemmCut& n, const GemmCut& m) const {
    GemmPart::Offsets first{};
    Dims shape;
    std::array<Dims, 3> strides;
    const auto add = [&](const GemmCut& cut, const GemmPart::Offsets& steps) {
      shape.push_back(cut.count);
      for (size_t operand = 0; operand < steps.size(); ++operand) {
        first[operand] += cut.start * steps[operand];
        strides[operand].push_back(cut.size * steps[operand]);
      }
    };
    for (const GemmAxis& axis : outer_) add({.size = 1, .count = axis.extent}, axis.strides);
    add(batch, batch_.strides);
    add(n, {gemm_.b.column_stride(), 0, 1});
    add(m, {0, gemm_.a.row_stride(), gemm_.n});
    return {.first = first, .repeats = LoopNest<3>(shape, strides)};
  }

  GemmPart PartOf(const GemmCut& batch, const GemmCut& n, const GemmCut& m) const {
    GemmPart part = PlacesOf(batch, n, m);
    const GemmPart::Offsets strides = batch.size > 1 ? batch_.strides : GemmPart::Offsets{};
    const auto matrix = [&](const BlasMatrix& stored, size_t operand, DType dtype) {
      return AlignedMatrix({stored.transposed, stored.leading, strides[operand]}, dtype,
                           CommonOffset(part, operand));
    };
    part.call = {.rows = static_cast<int>(n.size),
                 .columns = static_cast<int>(m.size),
                 .depth = static_cast<int>(gemm_.k),
                 .batch = static_cast<int>(batch.size),
                 .left = matrix(gemm_.b, kOfWeights, weights_),
                 .right = matrix(gemm_.a, kOfActivations, dtype_),
                 .result = matrix({.leading = gemm_.n}, kOfOutput, dtype_),
                 .factors = dtype_,
                 .sums = staged() ? DType::kF32 : dtype_,
                 .adds_bias = adds_bias_};
    if (staged()) part.call.result = AlignedMatrix(part.call.result, DType::kF32, 0);
    if (widens()) Widen(part);
    return part;
  }

  void Widen(GemmPart& part) const {
    GemmCall& call = part.call;
    const int64_t inner = call.left.transposed ? call.depth : call.rows;
    const int64_t outer = call.left.transposed ? call.rows : call.depth;
    const bool shared = call.left.stride == 0;
    part.widened =
        Operand{.dtype = weights_,
                .shape = {shared ? 1 : call.batch, outer, inner},
                .strides = {call.left.stride, call.left.leading, 1},
                .align_limit = CommonAlignment(weights_, CommonOffset(part, kOfWeights))};
    call.left =
        AlignedMatrix({call.left.transposed, inner, shared ? 0 : outer * inner}, DType::kF32, 0);
  }

  int64_t StagingOf(const GemmPart& part) const {
    if (part.widened) return ElementCount(part.widened->shape);
    return staged() ? int64_t{part.call.batch} * part.call.rows * part.call.columns : 0;
  }

  Gemm gemm_;
  GemmLimits limits_;
  DType dtype_;  // Of the activations and the output.
  DType weights_;
  bool adds_bias_ = false;
  GemmEnding ending_ = GemmEnding::kNone;
  GemmAxis batch_;
  std::vector<GemmAxis> outer_;  // The rest of the batch.
};

}  // namespace

GemmPart::Offsets GemmPart::OffsetsAt(int64_t repeat) const {
  Offsets offsets = repeats.OffsetsAt(repeat);
  for (size_t operand = 0; operand < offsets.size(); ++operand) offsets[operand] += first[operand];
  return offsets;
}

absl::StatusOr<GemmPlan> PlanGemm(const CheckedProblem& problem, const GemmLimits& limits) {
  return GemmPlanner(problem, limits).Plan();
}

}  // namespace kjudge
