#include "kernels/cpu/epilogue.h"

#include "kernels/core/ops/matmul.h"
#include "kernels/cpu/simd/binary_math.h"
#include "kernels/cpu/simd/move_math.h"
#include "kernels/cpu/simd/unary_math.h"

namespace kjudge {

Epilogue::Epilogue(const CheckedProblem& problem, DType compute)
    : add_(FindMap(BinaryMath(), "add", compute)),
      store_(CastMath(compute, problem.output().dtype)),
      transpose_(TileMath(problem.output().dtype, problem.output().dtype)),
      compute_bytes_(BytesOf(compute)),
      output_bytes_(BytesOf(problem.output().dtype)),
      in_place_(compute == problem.output().dtype) {
  if (problem.inputs().size() > 2) {
    bias_bytes_ = BytesOf(problem.inputs()[2].dtype);
    widen_bias_ = TileMath(problem.inputs()[2].dtype, compute);
  }
  if (const Activation activation = ActivationOf(problem); activation != Activation::kNone) {
    activate_ = FindMap(UnaryMath(), NameOf(activation), compute);
  }
}

void Epilogue::Finish(const Block& block, std::span<const void* const> inputs) const {
  alignas(64) std::array<double, 512> bias;
  const BiasPlace& place = block.bias;
  for (int64_t left = 0; left < block.columns; left += std::ssize(bias)) {
    const int64_t count = std::min(std::ssize(bias), block.columns - left);
    for (int64_t row = 0; row < block.rows; ++row) {
      if (has_bias() && (row == 0 || place.row_step != 0)) {
        const int64_t index = place.first + (row * place.row_step) + (left * place.column_step);
        widen_bias_({Advance(inputs[2], index * bias_bytes_), 1, count, 0, place.column_step},
                    bias.data(), count);
      }
      void* sums = Advance(block.sums, ((row * block.sums_pitch) + left) * compute_bytes_);
      void* output = Advance(block.output, ((row * block.output_pitch) + left) * output_bytes_);
      const std::array<const void*, 2> terms = {sums, bias.data()};
      if (has_bias()) add_(terms.data(), sums, count);
      if (activate_ != nullptr) activate_(terms.data(), sums, count);
      if (output != sums) store_(terms.data(), output, count);
    }
  }
}

void Epilogue::AddInPlace(void* sums, int64_t count, int64_t index,
                          std::span<const void* const> inputs) const {
  constexpr int64_t kPiece = 256;
  alignas(64) std::array<double, kPiece> bias;
  widen_bias_({Advance(inputs[2], index * bias_bytes_), 1, kPiece, 0, 0}, bias.data(), kPiece);
  for (int64_t at = 0; at < count; at += kPiece) {
    void* piece = Advance(sums, at * compute_bytes_);
    const std::array<const void*, 2> terms = {piece, bias.data()};
    add_(terms.data(), piece, std::min(kPiece, count - at));
  }
}

void Epilogue::FinishTransposed(const Block& block, std::span<const void* const> inputs) const {
  constexpr int64_t kRows = 32;
  constexpr int64_t kColumns = 128;
  alignas(64) std::array<float, kRows * kColumns> rounded;
  for (int64_t top = 0; top < block.rows; top += kRows) {
    for (int64_t left = 0; left < block.columns; left += kColumns) {
      Block part = block;
      part.sums = Advance(block.sums, ((top * block.sums_pitch) + left) * compute_bytes_);
      part.rows = std::min(kRows, block.rows - top);
      part.columns = std::min(kColumns, block.columns - left);
      part.bias.first += (top * block.bias.row_step) + (left * block.bias.column_step);
      part.output = in_place_ ? part.sums : rounded.data();
      part.output_pitch = in_place_ ? part.sums_pitch : kColumns;
      Finish(part, inputs);
      transpose_({part.output, part.columns, part.rows, 1, part.output_pitch},
                 Advance(block.output, ((left * block.output_pitch) + top) * output_bytes_),
                 block.output_pitch);
    }
  }
}

}  // namespace kjudge
