#include <numeric>
#include <vector>

#include "kernels/cpu/conv_direct.source_hash.h"
#include "kernels/cpu/conv_input.h"
#include "kernels/cpu/epilogue.h"
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/simd/conv_math.h"
#include "kernels/cpu/simd/move_math.h"
#include "kernels/cpu/workspace.h"

namespace kjudge {
namespace {

// A band of the input is copied once, padded, with a plane for each phase of the strides. Every tap
// is then a fixed offset into it. Output rows have the padded length too, and lose their ends.
// With pairs, a plane holds two channels.
class DirectConvPlan {
 public:
  static constexpr int64_t kMostWindow = 1 << 17;
  static constexpr int64_t kMostPositions = 1 << 14;
  static constexpr int64_t kWorkspaceBytes = 14 << 20;  // The most that each thread uses.

  DirectConvPlan(const CheckedProblem& problem, bool pairs, int threads)
      : shape_(ConvShapeOf(problem)),
        input_(problem),
        epilogue_(problem, ComputeDType(problem.output().dtype)),
        dtype_(problem.output().dtype),
        bytes_(BytesOf(dtype_)),
        compute_bytes_(BytesOf(ComputeDType(dtype_))),
        multiply_(ConvMathOf(ComputeDType(dtype_), pairs)),
        zip_(pairs ? BestPairMath().zip : nullptr),
        copy_(TileMath(dtype_, ComputeDType(dtype_))),
        store_(CastMath(ComputeDType(dtype_), dtype_)),
        threads_(threads),
        layers_(pairs ? CeilDivide(shape_.channels, 2) : shape_.channels),
        pitch_(shape_.x.output + (shape_.x.reach() / shape_.x.stride) - SharedPadding()),
        extra_rows_(shape_.y.reach() / shape_.y.stride) {
    ChooseBands();
    const int64_t rows = CeilDivide(shape_.y.output, bands_);
    plane_ = ((rows + extra_rows_) * pitch_) + SharedPadding();
    // Planes of a whole number of pages would all compete for one set of the cache.
    if (plane_ * compute_bytes_ % 512 == 0) plane_ += 64 / compute_bytes_;
    ListOffsets();
    window_bytes_ = (layers_ * Phases() * plane_ * compute_bytes_) + kPositionSlackBytes;
    layout_.Add(window_bytes_);
    sums_pitch_ =
        SpreadPitch((rows * pitch_) + (kPositionSlackBytes / compute_bytes_), compute_bytes_);
    sums_at_ = layout_.Add(kMostFiltersTogether * sums_pitch_ * compute_bytes_);
    if (bytes_ != compute_bytes_)
      weights_at_ = layout_.Add(kMostFiltersTogether * Terms() * compute_bytes_);
  }

  absl::Status operator()(const KernelArguments& arguments) const {
    KJ_ASSIGN_OR_RETURN(const Workspace workspace, Workspace::Borrow(threads_, layout_.bytes()));
    TaskQueue queue(shape_.batch * shape_.groups * bands_ * shares_, threads_);
    ForEachPart(threads_, [&](int part) {
      int64_t padded_for = -1;
      queue.Drain(part, [&](int64_t task) {
        const int64_t matrix = task / shares_ / bands_;
        const int64_t band = task / shares_ % bands_;
        const IndexRange rows = PartOf(shape_.y.output, 1, band, bands_);
        // The zeros stay where they are from one image or group to the next.
        if (std::exchange(padded_for, band) != band)
          std::memset(workspace.Of(part), 0, window_bytes_);
        FillWindow(arguments.inputs[0], matrix, rows, workspace.Of(part));
        const IndexRange filters =
            PartOf(shape_.filters, kMostFiltersTogether, task % shares_, shares_);
        Convolve(arguments, matrix, rows, filters, workspace.Of(part));
      });
    });
    return absl::OkStatus();
  }

 private:
  int64_t Phases() const { return shape_.y.stride * shape_.x.stride; }
  int64_t Taps() const { return shape_.y.taps * shape_.x.taps; }
  int64_t Terms() const { return layers_ * Taps(); }
  // The zeros that end a row may be those that begin the next.
  int64_t SharedPadding() const {
    return shape_.x.stride == 1 ? std::min(shape_.x.padding, shape_.x.reach()) : 0;
  }

  void ChooseBands() {
    constexpr int64_t kCachedBytes = 256 << 10;
    const int64_t row_bytes = std::max<int64_t>(layers_ * Phases(), 1) * pitch_ * compute_bytes_;
    const int64_t rows =
        std::min((kCachedBytes / row_bytes) - extra_rows_, kMostPositions / pitch_);
    bands_ = CeilDivide(shape_.y.output, std::max<int64_t>(rows, 1));
    const int64_t windows = shape_.batch * shape_.groups * bands_;
    if (windows >= 8 * threads_ || windows % threads_ == 0) return;
    // A share of the filters copies the window again, and a band too short wastes most of a tile.
    const int64_t wanted = CeilDivide(threads_, shape_.batch * shape_.groups);
    const int64_t most_bands = std::min(shape_.y.output, shape_.y.output * pitch_ / 192);
    bands_ = std::max(bands_, std::min(RoundUp(bands_, std::max<int64_t>(wanted, 2)), most_bands));
    const int64_t tiles = CeilDivide(shape_.filters, kMostFiltersTogether);
    shares_ = std::min<int64_t>(
        threads_ / std::gcd(shape_.batch * shape_.groups * bands_, threads_), CeilDivide(tiles, 2));
  }

  void ListOffsets() {
    const ConvAxis& y = shape_.y;
    const ConvAxis& x = shape_.x;
    for (int64_t term = 0; term < Terms(); ++term) {
      const int64_t down = term / x.taps % y.taps * y.dilation;
      const int64_t across = term % x.taps * x.dilation;
      const int64_t phase = (down % y.stride * x.stride) + (across % x.stride);
      const int64_t plane = (term / Taps() * Phases()) + phase;
      offsets_.push_back((plane * plane_) + (down / y.stride * pitch_) + (across / x.stride));
    }
  }

  void FillWindow(const void* x, int64_t matrix, IndexRange rows, std::byte* window) const {
    const ConvAxis& y = shape_.y;
    const void* first = input_.Plane(x, matrix);
    for (int64_t down = 0; down < std::min(y.stride, y.reach() + 1); ++down) {
      const auto lines =
          ConvInput::SamplesOf(y, (rows.begin * y.stride) + down, rows.size() + extra_rows_);
      for (int64_t across = 0; across < std::min(shape_.x.stride, shape_.x.reach() + 1); ++across) {
        const auto columns = ConvInput::SamplesOf(shape_.x, across, pitch_);
        for (int64_t layer = 0; layer < layers_; ++layer) {
          const int64_t plane = (layer * Phases()) + (down * shape_.x.stride) + across;
          std::byte* to = window + (plane * plane_ * compute_bytes_);
          if (zip_ == nullptr) {
            input_.CopyInside(input_.Later(first, layer), lines, columns, to);
          } else {
            input_.ZipInside(zip_, input_.Later(first, 2 * layer),
                             (2 * layer) + 1 < shape_.channels, lines, columns, to);
          }
        }
      }
    }
  }

  void Convolve(const KernelArguments& arguments, int64_t matrix, IndexRange rows,
                IndexRange filters, std::byte* workspace) const {
    const int64_t terms = shape_.terms();
    const int64_t width = shape_.x.output;
    for (int64_t first = filters.begin; first < filters.end; first += kMostFiltersTogether) {
      const int64_t filter = (matrix % shape_.groups * shape_.filters) + first;
      const Tile weights =
          Prepared({Advance(arguments.inputs[1], filter * terms * bytes_),
                    std::min(kMostFiltersTogether, filters.end - first), terms, terms},
                   workspace + weights_at_);
      const int64_t positions = ((rows.size() - 1) * pitch_) + width;
      multiply_(
          {weights, workspace, offsets_.data(), positions, workspace + sums_at_, sums_pitch_});
      for (int64_t i = 0; i < weights.rows; ++i) {
        const int64_t line =
            (((matrix * shape_.filters) + first + i) * shape_.y.output) + rows.begin;
        std::byte* sums = workspace + sums_at_ + (i * sums_pitch_ * compute_bytes_);
        if (epilogue_.has_bias())
          epilogue_.AddInPlace(sums, positions, filter + i, arguments.inputs);
        Write({sums, rows.size(), width, pitch_}, Advance(arguments.output, line * width * bytes_));
      }
    }
  }

  // As the product takes them, in `copy` if that is not how they are stored.
  Tile Prepared(const Tile& weights, std::byte* copy) const {
    if (bytes_ == compute_bytes_) return weights;
    if (zip_ == nullptr) copy_(weights, copy, Terms());
    for (int64_t i = 0; zip_ != nullptr && i < weights.rows; ++i) {
      const Tile whole{Advance(weights.first, i * weights.row_step * bytes_), shape_.channels / 2,
                       Taps(), 2 * Taps()};
      std::byte* to = copy + (i * Terms() * compute_bytes_);
      zip_(whole, Taps(), to, Taps());
      const int64_t done = whole.rows * Taps() * compute_bytes_;
      zip_({Advance(whole.first, done), shape_.channels % 2, Taps()}, std::nullopt, to + done, 0);
    }
    return {copy, weights.rows, Terms(), Terms()};
  }

  void Write(const Tile& sums, void* output) const {
    if (bytes_ == compute_bytes_) {
      copy_(sums, output, sums.columns);
      return;
    }
    for (int64_t row = 0; row < sums.rows; ++row) {
      const void* from = Advance(sums.first, row * sums.row_step * compute_bytes_);
      store_(&from, Advance(output, row * sums.columns * bytes_), sums.columns);
    }
  }

  ConvShape shape_;
  ConvInput input_;
  Epilogue epilogue_;
  DType dtype_;
  int64_t bytes_;
  int64_t compute_bytes_;
  MultiplyShifted multiply_;
  ZipPairs zip_;  // Null without pairs.
  CopyTile copy_;
  MapFunction store_;
  int threads_;
  int64_t layers_;      // Channels, or pairs of them.
  int64_t pitch_;       // Of a row of a plane.
  int64_t extra_rows_;  // What a plane has beyond the band's rows.
  int64_t bands_ = 1;
  int64_t shares_ = 1;  // Of the filters.
  int64_t plane_ = 0;
  std::vector<int64_t> offsets_;
  WorkspaceLayout layout_;
  int64_t window_bytes_ = 0;
  int64_t sums_pitch_ = 0;
  int64_t sums_at_ = 0;
  int64_t weights_at_ = 0;
};

Kernel DirectKernel(const DTypes& dtypes, bool pairs, int threads) {
  KernelInfo info = ConvVariant(SimdOrigin(kConvDirectSourceHash), dtypes,
                                pairs ? "direct-pairs" : "direct", threads);
  info.shape_limits = {AtMost("window", DirectConvPlan::kMostWindow)};
  info.workspace_bytes = threads * DirectConvPlan::kWorkspaceBytes;
  if (pairs) info.cost.compute_efficiency *= 1.4;
  return {std::move(info), [=](const CheckedProblem& problem) -> Launch {
            return DirectConvPlan(problem, pairs, threads);
          }};
}

}  // namespace

void AddDirectConvKernels(int threads, Registry& registry) {
  for (const DTypes& dtypes : ConvSignatures()) {
    registry.Add(DirectKernel(dtypes, /*pairs=*/false, threads));
    if (MultipliesPairsOf(dtypes[0])) registry.Add(DirectKernel(dtypes, /*pairs=*/true, threads));
  }
}

}  // namespace kjudge
