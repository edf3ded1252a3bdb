#include "kernels/cpu/conv_im2col.source_hash.h"
#include "kernels/cpu/conv_input.h"
#include "kernels/cpu/packed_gemm.h"

namespace kjudge {
namespace {

// The filters times a matrix that has a row for each channel and tap, and a column for each output
// pixel. Only the block of it that is being packed ever exists.
class Im2colPlan {
 public:
  Im2colPlan(const CheckedProblem& problem, GemmTiling tiling, int threads)
      : shape_(ConvShapeOf(problem)),
        input_(problem),
        dtype_(problem.output().dtype),
        pack_(PanelMath(ComputeDType(dtype_), ComputeDType(dtype_))),
        gemm_({shape_.batch * shape_.groups,
               {nullptr, shape_.filters, shape_.terms(), shape_.terms()},
               shape_.y.output * shape_.x.output,
               shape_.channels_last ? SumsOrder::kTransposed : SumsOrder::kBiasByRow,
               shape_.groups},
              dtype_, ComputeDType(dtype_), Epilogue(problem, ComputeDType(dtype_)), dtype_, tiling,
              threads) {
    if (tiling.pairs) pair_panels_ = BestPairMath().pair_panels;
    const Dims& steps = problem.inputs()[0].strides;
    const auto pointwise = [](const ConvAxis& axis) {
      return axis.taps == 1 && axis.stride == 1 && axis.padding == 0;
    };
    if (pointwise(shape_.y) && pointwise(shape_.x) && steps[2] == steps[3] * shape_.x.input) {
      pack_input_.emplace(dtype_, ComputeDType(dtype_), tiling);
      matrix_ = {nullptr, shape_.channels, shape_.y.input * shape_.x.input, steps[1], steps[3]};
    }
  }

  absl::Status operator()(const KernelArguments& arguments) const {
    const int64_t bytes = BytesOf(dtype_);
    const auto filters = [&](int64_t matrix) {
      return Advance(arguments.inputs[1],
                     matrix % shape_.groups * shape_.filters * shape_.terms() * bytes);
    };
    const auto pack = [&](const PackedGemm::RightBlock& block, void* panels) {
      if (!pack_input_) {
        PackTaps(arguments.inputs[0], block, panels);
        if (pair_panels_ != nullptr) pair_panels_(panels, block.rows, block.columns);
        return;
      }
      Tile x = matrix_;
      x.first = input_.Plane(arguments.inputs[0], block.matrix);
      (*pack_input_)(x.Part(block.top, block.left, block.rows, block.columns, bytes), panels);
    };
    return gemm_.Run({filters, pack}, arguments);
  }

 private:
  // A rectangle of output pixels, and where it starts in the block.
  struct Patch {
    int64_t top;
    int64_t left;
    int64_t rows;
    int64_t columns;
    int64_t at;
  };

  // The end of a row, whole rows, and the start of one.
  absl::InlinedVector<Patch, 3> PatchesOf(const PackedGemm::RightBlock& block) const {
    const int64_t width = shape_.x.output;
    absl::InlinedVector<Patch, 3> patches;
    for (int64_t at = 0; at < block.columns;) {
      const int64_t left = (block.left + at) % width;
      const int64_t columns = std::min(width - left, block.columns - at);
      const int64_t rows = columns == width ? (block.columns - at) / width : 1;
      patches.push_back({(block.left + at) / width, left, rows, columns, at});
      at += rows * columns;
    }
    return patches;
  }

  // A tap at a time, since its padding is the same in every channel.
  void PackTaps(const void* x, const PackedGemm::RightBlock& block, void* panels) const {
    const int64_t taps = shape_.y.taps * shape_.x.taps;
    const int64_t compute_bytes = BytesOf(ComputeDType(dtype_));
    const auto patches = PatchesOf(block);
    const void* first_plane = input_.Plane(x, block.matrix);
    alignas(64) std::array<std::byte, PackedGemm::kMostColumns * sizeof(double)> line;
    for (int64_t first = 0; first < std::min(taps, block.rows); ++first) {
      const int64_t tap = (block.top + first) % taps;
      absl::InlinedVector<std::array<ConvInput::Samples, 2>, 3> samples;
      for (const Patch& patch : patches) {
        const ConvAxis& y = shape_.y;
        const ConvAxis& across = shape_.x;
        samples.push_back(
            {ConvInput::SamplesOf(y, (patch.top * y.stride) + (tap / across.taps * y.dilation),
                                  patch.rows),
             ConvInput::SamplesOf(
                 across, (patch.left * across.stride) + (tap % across.taps * across.dilation),
                 patch.columns)});
      }
      std::memset(line.data(), 0, block.columns * compute_bytes);
      int64_t channel = (block.top + first) / taps;
      for (int64_t row = first; row < block.rows; row += taps) {
        const void* plane = input_.Later(first_plane, channel++);
        for (size_t i = 0; i < patches.size(); ++i)
          input_.CopyInside(plane, samples[i][0], samples[i][1],
                            &line[patches[i].at * compute_bytes]);
        pack_({line.data(), 1, block.columns}, panels, row, block.rows);
      }
    }
  }

  ConvShape shape_;
  ConvInput input_;
  DType dtype_;
  PackPanels pack_;
  decltype(PairMath::pair_panels) pair_panels_ = nullptr;
  std::optional<RightPacker> pack_input_;  // Set where the input is that matrix as it stands.
  Tile matrix_;
  PackedGemm gemm_;
};

Kernel Im2colKernel(const DTypes& dtypes, absl::string_view algorithm, GemmTiling tiling,
                    int threads) {
  KernelInfo info = ConvVariant(SimdOrigin(kConvIm2colSourceHash), dtypes, algorithm, threads);
  info.shape_limits = {AtMost("channels_last", 1)};
  info.workspace_bytes = threads * PackedGemm::kWorkspaceBytes;
  info.cost.compute_efficiency *= tiling.pairs ? 1.5 : 1.15;
  info.cost.piece_ns = 5000;  // With few filters a group, packing is most of its work.
  return {std::move(info), [=](const CheckedProblem& problem) -> Launch {
            return Im2colPlan(problem, tiling, threads);
          }};
}

}  // namespace

void AddIm2colKernels(int threads, Registry& registry) {
  for (const DTypes& dtypes : ConvSignatures()) {
    registry.Add(Im2colKernel(dtypes, "im2col", {.depth = 384, .columns = 192}, threads));
    if (!MultipliesPairsOf(dtypes[0])) continue;
    registry.Add(Im2colKernel(dtypes, "im2col-pairs", {.depth = 576, .columns = 192, .pairs = true},
                              threads));
  }
}

}  // namespace kjudge
