#include <cstring>

#include "kernels/cpu/attention_decode.source_hash.h"
#include "kernels/cpu/attention_plan.h"
#include "kernels/cpu/simd/dot_math.h"
#include "kernels/cpu/simd/slab_math.h"

namespace kjudge {
namespace {

constexpr int64_t kMostDecodeDepth = 1024;

// For decoding, where queries are too few to fill a vector: both products are few-row ones.
class FewQueryAttention {
 public:
  FewQueryAttention(const CheckedProblem& problem, int threads)
      : splits_(SplitsOfKeys(AttentionShapeOf(problem), threads)),
        plan_(problem, kMostFewRows, 1, splits_ > 1 ? 1 : threads),
        score_(DotMathOf(plan_.dtype)),
        mix_(SlabMathOf(plan_.dtype)),
        query_pitch_(SpreadPitch(plan_.shape.depth, plan_.compute_bytes)),
        score_pitch_(SpreadPitch(kKeysTogether, plan_.compute_bytes)),
        value_pitch_(SpreadPitch(plan_.shape.value_depth, plan_.compute_bytes)) {
    const int64_t column =
        std::min(kMostFewRows, plan_.shape.group() * plan_.shape.queries) * plan_.compute_bytes;
    layout_.Add(query_pitch_ * column);
    values_at_ = layout_.Add(value_pitch_ * column);
    largest_at_ = layout_.Add(column);
    total_at_ = layout_.Add(column);
    scores_at_ = layout_.Add(score_pitch_ * column);
    mask_at_ = layout_.Add(kKeysTogether * plan_.compute_bytes);
    flags_at_ = layout_.Add(kKeysTogether);
  }

  absl::Status operator()(const KernelArguments& arguments) const {
    if (splits_ > 1) return SplitKeys(arguments);
    return plan_.Run(arguments, layout_, [this](const AttentionTask& task, std::byte* workspace) {
      Attend(task, {0, task.keys.rows}, workspace);
      Finish(task, workspace);
    });
  }

 private:
  static constexpr int64_t kKeysTogether = 480;

  // With fewer key heads than threads, several threads share each head's keys.
  static int SplitsOfKeys(const AttentionShape& shape, int threads) {
    return std::min(threads / (shape.batch * shape.key_heads), shape.keys / 256);
  }

  absl::Status SplitKeys(const KernelArguments& arguments) const {
    const int parts = plan_.shape.batch * plan_.shape.key_heads * splits_;
    KJ_ASSIGN_OR_RETURN(const Workspace workspace, Workspace::Borrow(parts, layout_.bytes()));
    ForEachPart(parts, [&](int part) {
      const AttentionTask task = plan_.TaskAt(arguments, part / splits_);
      Attend(task, PartOf(task.keys.rows, 8, part % splits_, splits_), workspace.Of(part));
    });
    for (int first = 0; first < parts; first += splits_) {
      const AttentionTask task = plan_.TaskAt(arguments, first / splits_);
      for (int part = first + 1; part < first + splits_; ++part) {
        for (int64_t row = 0; row < task.rows.size(); ++row)
          plan_.math.merge_row(StateOf(workspace.Of(first), row), StateOf(workspace.Of(part), row));
      }
      Finish(task, workspace.Of(first));
    }
    plan_.SpreadHiddenNaNs(arguments);
    return absl::OkStatus();
  }

  void Attend(const AttentionTask& task, IndexRange share, std::byte* workspace) const {
    const int64_t rows = task.rows.size();
    const bool several_passes = rows > 6;
    void* scores = workspace + scores_at_;
    std::memset(workspace, 0, largest_at_);
    plan_.LoadQueries(task, workspace, query_pitch_);
    plan_.math.begin(StateOf(workspace, 0), rows);
    for (int64_t first = share.begin; first < share.end; first += kKeysTogether) {
      const int64_t count = std::min(kKeysTogether, share.end - first);
      const Tile keys = task.keys.Part(first, 0, count, kMostDecodeDepth, plan_.bytes);
      std::memset(scores, 0, rows * score_pitch_ * plan_.compute_bytes);
      if (keys.columns > 0) {
        score_({{workspace, rows, keys.columns, query_pitch_},
                keys.Transposed(),
                scores,
                score_pitch_,
                /*streams=*/8,
                /*prefetch=*/false});
      }
      for (int64_t row = 0; row < rows; ++row) {
        const int64_t visible = plan_.Visible(task.rows.begin + row, first, keys.rows);
        ScoreBlock state = StateOf(workspace, row);
        state.keys = keys.rows;
        state.visible = &visible;
        if (plan_.has_mask()) {
          const int64_t own = task.rows.begin + row;
          plan_.LoadMask(task, {own, own + 1}, {first, first + visible}, workspace + mask_at_, 1,
                         workspace + flags_at_);
          state.added = workspace + mask_at_;
        }
        plan_.math.weigh_row(state);
      }
      mix_({{scores, rows, keys.rows, score_pitch_},
            task.values.Part(first, 0, count, kMostDecodeDepth, plan_.bytes),
            workspace + values_at_,
            value_pitch_,
            /*streams=*/several_passes ? 32 : 8,
            /*prefetch=*/several_passes});
    }
  }

  void Finish(const AttentionTask& task, std::byte* workspace) const {
    for (int64_t row = 0; row < task.rows.size(); ++row) {
      const ScoreBlock state = StateOf(workspace, row);
      plan_.math.finish_row(state);
      plan_.Store(state.values, task, task.rows.begin + row, 1);
    }
  }

  ScoreBlock StateOf(std::byte* workspace, int64_t row) const {
    const int64_t offset = row * plan_.compute_bytes;
    return {.scores = workspace + scores_at_ + (offset * score_pitch_),
            .scale = plan_.shape.scale,
            .largest = workspace + largest_at_ + offset,
            .total = workspace + total_at_ + offset,
            .values = workspace + values_at_ + (offset * value_pitch_),
            .value_depth = plan_.shape.value_depth};
  }

  int splits_;
  AttentionPlan plan_;
  MultiplyFewRows score_;
  MultiplyFewRows mix_;
  int64_t query_pitch_;
  int64_t score_pitch_;
  int64_t value_pitch_;
  WorkspaceLayout layout_;
  int64_t values_at_ = 0;
  int64_t largest_at_ = 0;
  int64_t total_at_ = 0;
  int64_t scores_at_ = 0;
  int64_t mask_at_ = 0;
  int64_t flags_at_ = 0;
};

}  // namespace

void AddDecodeAttentionKernels(int threads, Registry& registry) {
  for (const DTypes& dtypes : AttentionSignatures()) {
    KernelInfo info = AttentionVariant(SimdOrigin(kAttentionDecodeSourceHash), dtypes, "decode",
                                       kMostDecodeDepth, threads);
    info.shape_limits.push_back(AtMost("rows_a_key_head", kMostFewRows));
    info.layout_limits = {{1, Layout::kRowMajorMatrix}, {2, Layout::kRowMajorMatrix}};
    info.cost.compute_efficiency *= 1.05;
    info.cost.memory_efficiency = 0.9;
    info.workspace_bytes = threads * (int64_t{2} << 20);
    registry.Add({std::move(info), [=](const CheckedProblem& problem) -> Launch {
                    return FewQueryAttention(problem, threads);
                  }});
  }
}

}  // namespace kjudge
