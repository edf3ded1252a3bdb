#include "kernels/cpu/packed_gemm.h"

#include <cstring>

#include "kernels/cpu/parallel.h"

namespace kjudge {
namespace {

constexpr int64_t kPackedLeftBytes = 4 << 20;
constexpr int64_t kMostSumsBytes = 1 << 20;

// The size of equal blocks of at most about `most` that cover `extent`.
int64_t EvenBlock(int64_t extent, int64_t most, int64_t multiple) {
  return std::max(
      RoundUp(CeilDivide(extent, std::max<int64_t>(CeilDivide(extent, most), 1)), multiple),
      multiple);
}

}  // namespace

RightPacker::RightPacker(DType from, DType compute, const GemmTiling& tiling)
    : pack_(PanelMath(tiling.pairs ? compute : from, compute)) {
  if (tiling.pairs) pairs_ = BestPairMath();
}

void RightPacker::operator()(const Tile& block, void* panels) const {
  const bool is_aligned = reinterpret_cast<uintptr_t>(block.first) % sizeof(float) == 0;
  if (pairs_.pack == nullptr) {
    pack_(block, panels, 0, block.rows);
  } else if (is_aligned && HasPairsInRows(block.Transposed())) {
    pack_(PairsInRows(block.Transposed()).Transposed(), panels, 0, block.rows / 2);
  } else {
    pairs_.pack(block, panels);
  }
}

struct PackedGemm::Worker {
  const Factors& factors;
  const KernelArguments& arguments;
  std::byte* workspace;
  Tile packed_band;  // Of the left factor.
};

PackedGemm::PackedGemm(const Shape& shape, DType left, DType compute, const Epilogue& epilogue,
                       DType output, GemmTiling tiling, int threads)
    : shape_(shape),
      math_(tiling.pairs ? PairedGemmMath() : GemmMathOf(compute)),
      epilogue_(epilogue),
      pairs_(tiling.pairs),
      in_place_(epilogue.in_place() && shape.order != SumsOrder::kTransposed),
      left_bytes_(BytesOf(left)),
      packed_bytes_(BytesOf(tiling.pairs ? left : compute)),
      compute_bytes_(BytesOf(compute)),
      output_bytes_(BytesOf(output)),
      threads_(threads) {
  const Tile& a = shape.left;
  const bool in_place = a.column_step == 1 || shape.columns <= 2 * math_.panel_columns;
  if (left != compute || !in_place) copy_left_ = TileMath(left, tiling.pairs ? left : compute);
  ChooseBlocks(tiling);
  layout_.Add(depth_ * columns_ * compute_bytes_);
  if (copy_left_ != nullptr) {
    const int64_t blocks = keeps_left_ ? CeilDivide(a.columns, depth_) : 1;
    left_at_ = layout_.Add(blocks * rows_ * SpreadPitch(depth_, packed_bytes_) * packed_bytes_);
  }
  const int64_t summed_rows = keeps_sums_ ? rows_ : RowsFinishedTogether();
  if (!in_place_) sums_at_ = layout_.Add(summed_rows * columns_ * compute_bytes_);
}

// A transposed store fills whole cache lines.
int64_t PackedGemm::RowsFinishedTogether() const {
  return (shape_.order == SumsOrder::kTransposed ? 16 : 4) * math_.tile_rows;
}

void PackedGemm::ChooseBlocks(GemmTiling tiling) {
  const int64_t m = shape_.left.rows;
  const int64_t n = shape_.columns;
  const int64_t k = shape_.left.columns;
  const int64_t panel = math_.panel_columns;
  depth_ = EvenBlock(k, tiling.depth * 4 / compute_bytes_, tiling.pairs ? 2 : 1);
  // A shallow product has room for more columns.
  const int64_t room = tiling.depth * tiling.columns * 4 / compute_bytes_ / depth_;
  columns_ = EvenBlock(n, std::min(room, kMostColumns) / panel * panel, panel);
  keeps_sums_ = in_place_ || depth_ < k;
  int64_t most_rows =
      in_place_ || !keeps_sums_ ? 4096 : kMostSumsBytes / (columns_ * compute_bytes_);
  if (copy_left_ != nullptr) {
    const int64_t block_row = SpreadPitch(depth_, packed_bytes_) * packed_bytes_;
    const int64_t kept_rows =
        kPackedLeftBytes / (block_row * std::max<int64_t>(CeilDivide(k, depth_), 1));
    keeps_left_ = n > columns_ && kept_rows >= 48;
    most_rows = std::min(most_rows, keeps_left_ ? kept_rows : (128 << 10) / block_row);
  }
  bands_ = CeilDivide(m, most_rows);
  strips_ = CeilDivide(n, columns_);
  // Threads need a few tasks each to finish together. Another band packs the right factor again,
  // and another strip reads the left again.
  const auto tasks = [this] { return shape_.batch * bands_ * strips_; };
  while (tasks() < 8 * threads_ && tasks() % threads_ != 0) {
    const bool tall = m / bands_ >= 2 * n / strips_ || n / strips_ < 2 * panel;
    if (tall && m / bands_ < 2 * math_.tile_rows) break;
    ++(tall ? bands_ : strips_);
  }
  rows_ = RoundUp(CeilDivide(m, bands_), math_.tile_rows);
  columns_ = RoundUp(CeilDivide(n, strips_), panel);
}

absl::Status PackedGemm::Run(const Factors& factors, const KernelArguments& arguments) const {
  KJ_ASSIGN_OR_RETURN(const Workspace workspace, Workspace::Borrow(threads_, layout_.bytes()));
  TaskQueue queue(shape_.batch * bands_ * strips_, threads_);
  ForEachPart(threads_, [&](int part) {
    Worker worker{factors, arguments, workspace.Of(part)};
    queue.Drain(part, [&](int64_t task) { RunTask(task, worker); });
  });
  return absl::OkStatus();
}

void PackedGemm::RunTask(int64_t task, Worker& worker) const {
  const int64_t m = shape_.left.rows;
  const int64_t n = shape_.columns;
  const int64_t matrix = task / (bands_ * strips_);
  const IndexRange rows = PartOf(m, math_.tile_rows, task / strips_ % bands_, bands_);
  const IndexRange columns = PartOf(n, math_.panel_columns, task % strips_, strips_);
  if (rows.size() == 0 || columns.size() == 0) return;
  Tile whole = shape_.left;
  whole.first = worker.factors.left(matrix);
  const Tile band = whole.Part(rows.begin, 0, rows.size(), whole.columns, left_bytes_);
  const bool packed_already = keeps_left_ && std::exchange(worker.packed_band, band) == band;

  void* output = Advance(worker.arguments.output,
                         (((matrix * m + rows.begin) * n) + columns.begin) * output_bytes_);
  PanelProduct product{.b = worker.workspace,
                       .columns = columns.size(),
                       .c = in_place_ ? output : worker.workspace + sums_at_,
                       .c_pitch = in_place_ ? n : columns_};
  for (int64_t from = 0; from == 0 || from < band.columns; from += depth_) {
    product.a = LeftBlock(band, from, packed_already, worker.workspace);
    product.accumulate = from > 0;
    if (const int64_t depth = std::min(depth_, band.columns - from); depth > 0) {
      worker.factors.pack_right({matrix, from, columns.begin, depth, columns.size()},
                                worker.workspace);
    }
    if (from + depth_ < band.columns || (in_place_ && epilogue_.does_nothing())) {
      math_.multiply(product);
      continue;
    }
    const int64_t together = RowsFinishedTogether();
    for (int64_t top = 0; top < band.rows; top += together) {
      PanelProduct part = product;
      part.a = product.a.Part(top, 0, together, depth_, compute_bytes_);
      if (keeps_sums_) part.c = Advance(product.c, top * product.c_pitch * compute_bytes_);
      math_.multiply(part);
      Finish(part, matrix, rows.begin + top, columns.begin, worker.arguments);
    }
  }
}

void PackedGemm::Finish(const PanelProduct& sums, int64_t matrix, int64_t top, int64_t left,
                        const KernelArguments& arguments) const {
  const int64_t m = shape_.left.rows;
  const int64_t n = shape_.columns;
  const int64_t row_in_group = (matrix % shape_.group * m) + top;
  Epilogue::Block block{sums.c, sums.c_pitch, sums.a.rows, sums.columns, {row_in_group, 1, 0}};
  if (shape_.order == SumsOrder::kTransposed) {
    block.output_pitch = shape_.group * m;
    const int64_t line = (matrix / shape_.group * n) + left;
    block.output =
        Advance(arguments.output, ((line * block.output_pitch) + row_in_group) * output_bytes_);
    epilogue_.FinishTransposed(block, arguments.inputs);
    return;
  }
  if (shape_.order == SumsOrder::kBiasByColumn) block.bias = {left};
  block.output_pitch = n;
  block.output = Advance(arguments.output, (((matrix * m + top) * n) + left) * output_bytes_);
  epilogue_.Finish(block, arguments.inputs);
}

Tile PackedGemm::LeftBlock(const Tile& band, int64_t from, bool packed_already,
                           std::byte* workspace) const {
  const Tile block = band.Part(0, from, band.rows, depth_, left_bytes_);
  if (copy_left_ == nullptr) return block;
  const int64_t pitch = SpreadPitch(depth_, packed_bytes_);
  std::byte* packed =
      workspace + left_at_ + (keeps_left_ ? from / depth_ * rows_ * pitch * packed_bytes_ : 0);
  // In slices, whose copies stay in the first-level cache while a transpose fills them.
  constexpr int64_t kSlice = 128;
  for (int64_t top = 0; !packed_already && top < block.rows; top += kSlice) {
    copy_left_(block.Part(top, 0, kSlice, depth_, left_bytes_),
               packed + (top * pitch * packed_bytes_), pitch);
  }
  if (!pairs_) return {packed, block.rows, block.columns, pitch};
  for (int64_t row = 0; block.columns % 2 == 1 && row < block.rows; ++row)
    std::memset(packed + (((row * pitch) + block.columns) * packed_bytes_), 0, packed_bytes_);
  return {packed, block.rows, CeilDivide(block.columns, 2), pitch / 2};
}

}  // namespace kjudge
