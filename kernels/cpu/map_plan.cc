#include "kernels/cpu/map_plan.h"

#include "kernels/cpu/parallel.h"

namespace kjudge {
namespace {

// Streamed results pass through a few cache lines, so that reading and writing memory overlap.
constexpr int64_t kStreamedBytes = 512;

LoopNest<3> BroadcastNest(std::span<const Operand> inputs, const Dims& shape) {
  std::array<Dims, 3> strides;
  strides.fill(Dims(shape.size(), 0));
  for (size_t i = 0; i < inputs.size(); ++i) {
    strides.at(i) = BroadcastStrides(inputs[i].shape, inputs[i].strides, shape);
  }
  return {shape, strides};
}

}  // namespace

// A broadcast input gives the same tile again and again, and is copied only once.
struct MapPlan::Copies {
  Copies() {}  // NOLINT(modernize-use-equals-default): `= default` would zero the elements.

  std::array<Tile, kMostInputs> source{};
  alignas(64) std::array<std::array<uint64_t, kTileElements>, kMostInputs> elements;
};

MapPlan::MapPlan(std::span<const Operand> inputs, const Operand& output, MapFunction map,
                 int threads, Stores stores, MapFunction with_scalar)
    : nest_(BroadcastNest(inputs, output.shape)),
      map_(map),
      stream_(stores == Stores::kStreamed ? StreamMath() : nullptr),
      output_bytes_(BytesOf(output.dtype)),
      threads_(threads),
      rows_(nest_.extent(1)),
      one_run_(nest_.extent() < 48 && rows_ > 1) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DType dtype = inputs[i].dtype;
    Input& input = inputs_.emplace_back(Input{BytesOf(dtype), nest_.stride(i, 1), nest_.stride(i)});
    const bool in_place = (input.column_step == 1 || nest_.size() == 1) &&
                          (!one_run_ || input.row_step == nest_.extent());
    input.repeats = !in_place && !one_run_ && input.column_step == 0;
    if (input.repeats && i == 1 && with_scalar != nullptr) {
      map_ = with_scalar;
      continue;
    }
    if (!in_place) input.copy = TileMath(dtype, dtype);
    if (input.repeats) longest_run_ = kRepeatedElements;
  }
  if (stream_ != nullptr) longest_run_ = std::min(longest_run_, kStreamedBytes / output_bytes_);
  if (nest_.size() > 0) ChooseTiles();
}

void MapPlan::ChooseTiles() {
  const int64_t columns = nest_.extent();
  const bool copies = std::ranges::any_of(inputs_, [](const Input& x) { return x.copy; });
  const bool transposes = std::ranges::any_of(inputs_, [this](const Input& x) {
    return std::abs(x.column_step) > 1 && std::abs(x.row_step) == 1 && rows_ > 1;
  });
  tasks_ = TaskCount(threads_, nest_.size(), 1 << 15);
  // Without copies, a tile need only be small enough to share the work out evenly.
  const int64_t share = CeilDivide(nest_.size(), tasks_);
  const int64_t elements = std::min(RoundUp(share, 64), copies ? kTileElements : kUnbounded);
  tile_columns_ =
      std::min(columns, transposes ? std::max<int64_t>(128, elements / rows_) : elements);
  tile_rows_ = std::clamp<int64_t>(elements / tile_columns_, 1, rows_);
  if (!copies && tasks_ > 1) tile_rows_ = CeilDivide(tile_rows_, 8);
  tiles_down_ = CeilDivide(rows_, tile_rows_);
  tiles_across_ = CeilDivide(columns, tile_columns_);
  tiles_ = nest_.size() / (rows_ * columns) * tiles_down_ * tiles_across_;
}

absl::Status MapPlan::operator()(const KernelArguments& arguments) const {
  ShareTasks(threads_, tasks_, [&](int /*part*/, int64_t task) {
    Copies copies;
    const IndexRange tiles = PartOf(tiles_, 1, task, tasks_);
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile) MapTile(arguments, tile, copies);
    if (stream_ != nullptr) FinishStreaming();
  });
  return absl::OkStatus();
}

void MapPlan::MapTile(const KernelArguments& arguments, int64_t tile, Copies& copies) const {
  const int64_t width = nest_.extent();
  const int64_t band = tile / tiles_across_;
  const int64_t top = band % tiles_down_ * tile_rows_;
  const int64_t left = tile % tiles_across_ * tile_columns_;
  const int64_t rows = std::min(tile_rows_, rows_ - top);
  const int64_t columns = std::min(tile_columns_, width - left);
  const int64_t index = ((band / tiles_down_ * rows_ + top) * width) + left;
  const auto offsets = nest_.OffsetsAt(index);

  Pointers first{};
  std::array<int64_t, kMostInputs> row_bytes{};
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Input& input = inputs_[i];
    first[i] = Advance(arguments.inputs[i], offsets[i] * input.bytes);
    row_bytes[i] = input.row_step * input.bytes;
    if (input.copy == nullptr) continue;
    const Tile source{first[i], rows,
                      input.repeats ? std::min(columns, kRepeatedElements) : columns,
                      input.row_step, input.column_step};
    if (source != copies.source[i]) input.copy(source, copies.elements[i].data(), source.columns);
    copies.source[i] = source;
    first[i] = copies.elements[i].data();
    row_bytes[i] = source.columns * input.bytes;
  }
  void* output = Advance(arguments.output, index * output_bytes_);
  if (one_run_) {
    MapRun(first, output, rows * columns);
    return;
  }
  for (int64_t row = 0; row < rows; ++row) {
    Pointers run{};
    for (size_t i = 0; i < inputs_.size(); ++i) run[i] = Advance(first[i], row * row_bytes[i]);
    MapRun(run, Advance(output, row * width * output_bytes_), columns);
  }
}

void MapPlan::MapRun(const Pointers& inputs, void* output, int64_t count) const {
  if (longest_run_ == kUnbounded) {
    map_(inputs.data(), output, count);
    return;
  }
  alignas(64) std::array<std::byte, kStreamedBytes> lines;
  const auto map_piece = [&](int64_t first, int64_t length) {
    Pointers piece{};
    for (size_t i = 0; i < inputs_.size(); ++i)
      piece[i] = Advance(inputs[i], inputs_[i].repeats ? 0 : first * inputs_[i].bytes);
    void* to = Advance(output, first * output_bytes_);
    map_(piece.data(), stream_ != nullptr ? lines.data() : to, length);
    if (stream_ != nullptr) stream_(lines.data(), to, length * output_bytes_);
  };
  // Pieces after the first start on a cache line.
  const auto to_line = static_cast<int64_t>(-reinterpret_cast<uintptr_t>(output) % 64);
  int64_t done = std::min(to_line / output_bytes_, count);
  if (done > 0) map_piece(0, done);
  // Memory is fastest when read in a few places at once. An odd distance keeps them in different
  // sets of the cache.
  constexpr int64_t kPlaces = 4;
  if (const int64_t pieces = (count - done) / longest_run_ / kPlaces; pieces >= 64) {
    const int64_t apart = ((pieces - 1) | 1) * longest_run_;
    for (int64_t at = done; at < done + apart; at += longest_run_) {
      for (int64_t place = 0; place < kPlaces; ++place)
        map_piece(at + (place * apart), longest_run_);
    }
    done += kPlaces * apart;
  }
  for (; done < count; done += longest_run_) map_piece(done, std::min(longest_run_, count - done));
}

}  // namespace kjudge
