#include "kernels/core/ops/attention.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/base/checked_math.h"
#include "kernels/core/ops/elementwise.h"

namespace kjudge {
namespace {

double DefaultScale(int64_t depth) {
  return 1 / std::sqrt(static_cast<double>(std::max<int64_t>(depth, 1)));
}

AttentionShape ReadAttentionShape(const Problem& problem) {
  const Dims& q = problem.inputs[0].shape;
  const Dims& v = problem.inputs[2].shape;
  return {.batch = q[0],
          .heads = q[1],
          .key_heads = v[1],
          .queries = q[2],
          .keys = v[2],
          .depth = q[3],
          .value_depth = v[3],
          .causal = AttributeOr(problem.attributes, "causal", false),
          .scale = AttributeOr(problem.attributes, "scale", DefaultScale(q[3]))};
}

absl::Status CheckAttentionShapes(const Dims& q, const Dims& k, const Dims& v) {
  const auto refuse = [&](absl::string_view need) {
    return Invalid("needs ", need, ", got ", FormatShape(q), ", ", FormatShape(k), " and ",
                   FormatShape(v));
  };
  if (q.size() != 4 || k.size() != 4 || v.size() != 4) {
    return refuse("q, k and v as batch x heads x length x depth");
  }
  if (q[0] != k[0] || q[0] != v[0]) return refuse("one batch size in q, k and v");
  if (q[3] != k[3]) return refuse("one depth in q and k");
  if (k[1] != v[1] || k[2] != v[2]) return refuse("the same heads and length in k and v");
  if (q[1] != k[1] && (k[1] == 0 || q[1] % k[1] != 0)) {
    return refuse("query heads that are a multiple of the key heads");
  }
  return absl::OkStatus();
}

absl::Status CheckAttentionMask(const Operand& mask, DType dtype, const AttentionShape& s) {
  if (mask.dtype != dtype && mask.dtype != DType::kBool) {
    return Invalid("needs a mask of bool or ", NameOf(dtype), ", got ", NameOf(mask.dtype));
  }
  const Dims scores = {s.batch, s.heads, s.queries, s.keys};
  const absl::StatusOr<Dims> both = BroadcastShapes(mask.shape, scores);
  if (!both.ok() || *both != scores) {
    return Invalid("needs a mask that broadcasts to ", FormatShape(scores), ", got ",
                   FormatShape(mask.shape));
  }
  return absl::OkStatus();
}

// The largest power of two, up to 64, that divides both depths; 0 if either is 0.
int64_t DepthAlignment(const AttentionShape& s) {
  return std::min(s.depth, s.value_depth) > 0 ? std::gcd(64, std::gcd(s.depth, s.value_depth)) : 0;
}

int64_t LargestAttentionTensor(const AttentionShape& s) {
  const int64_t depth = std::max(s.depth, s.value_depth);
  return std::max(ElementCount({s.batch, s.heads, s.queries, depth}),
                  ElementCount({s.batch, s.key_heads, s.keys, depth}));
}

absl::StatusOr<Inference> InferAttention(Problem& problem) {
  constexpr double kLargestScale = 1e30;  // Scores are f32.
  constexpr int64_t kMostKeys = 1 << 24;  // The reference keeps a weight for each.
  const std::vector<Operand>& inputs = problem.inputs;
  KJ_RETURN_IF_ERROR(CheckOneDType(std::span(inputs).first(3)));
  KJ_RETURN_IF_ERROR(CheckAttentionShapes(inputs[0].shape, inputs[1].shape, inputs[2].shape));
  const AttentionShape s = ReadAttentionShape(problem);
  if (inputs.size() > 3) KJ_RETURN_IF_ERROR(CheckAttentionMask(inputs[3], inputs[0].dtype, s));
  if (std::abs(s.scale) > kLargestScale) {
    return Invalid("needs a scale of at most ", kLargestScale, " in size, got ", s.scale);
  }
  if (s.keys > kMostKeys) return Invalid("takes at most ", kMostKeys, " keys, got ", s.keys);
  if (!s.causal) problem.attributes.erase("causal");
  if (s.scale == DefaultScale(s.depth)) problem.attributes.erase("scale");

  const auto keys = static_cast<double>(s.keys);
  const auto queries = static_cast<double>(s.queries);
  const double diagonal = std::min(keys, queries);
  const double pairs =
      s.causal ? (diagonal * (diagonal + 1) / 2) + ((queries - diagonal) * keys) : queries * keys;
  const auto heads = static_cast<double>(SaturatingMultiply(s.batch, s.heads));
  const double flops_a_pair = (2 * static_cast<double>(s.depth + s.value_depth)) + 30;
  return Inference{
      .output = Operand::Contiguous(inputs[0].dtype, {s.batch, s.heads, s.queries, s.value_depth}),
      .flops = heads * pairs * flops_a_pair,
      .pieces = heads,
      .extents = {{"rows_a_key_head", SaturatingMultiply(s.group(), s.queries)},
                  {"keys", s.keys},
                  {"depth", std::max(s.depth, s.value_depth)},
                  {"value_depth", s.value_depth},
                  {"depth_alignment", DepthAlignment(s)},
                  {"elements", LargestAttentionTensor(s)}}};
}

}  // namespace

OpDefinition AttentionOp() {
  return {.name = "attention",
          .fuel_name = "FlashAttn",
          .op_class = OpClass::kAttention,
          .arity = 3,
          .takes_one_more = true,
          .operand_names = "q, k, v and mask",
          .attributes = {{"causal", AttributeType::kBool}, {"scale", AttributeType::kFloat}},
          .infer = InferAttention,
          .edge_cases = {"$0:1x1x1x1 $1:1x1x1x1 $2:1x1x1x1", "$0:1x2x3x4 $1:1x2x0x4 $2:1x2x0x4",
                         "$0:1x2x0x4 $1:1x2x3x4 $2:1x2x3x4", "$0:1x1x2x0 $1:1x1x3x0 $2:1x1x3x5",
                         "$0:2x6x1x16 $1:2x2x531x16 $2:2x2x531x16",
                         "$0:1x4x3x13:o=1 $1:1x2x7x13:o=3 $2:1x2x7x5 causal=true",
                         "$0:1x1x141x9 $1:1x1x141x9 $2:1x1x141x9 causal=true",
                         "$0:1x3x37x8:T $1:1x1x19x8:T $2:1x1x19x21:T causal=true scale=-0.5",
                         "$0:1x2x9x32:s=0,32,64,1 $1:1x2x301x32:s=0,32,64,1 $2:1x2x301x32 scale=1",
                         "$0:1x2x1x5 $1:1x1x1031x5 $2:1x1x1031x3",
                         "$0:1x2x67x16 $1:1x1x83x16 $2:1x1x83x16 causal=true",
                         "$0:1x2x3x4 $1:1x2x1x4 $2:1x2x1x4 $3:3x1",
                         "$0:1x1x2x4 $1:1x1x0x4 $2:1x1x0x4 $3:2x0",
                         "$0:2x4x1x8 $1:2x2x531x8 $2:2x2x531x8 $3:2x1x1x531",
                         "$0:1x4x3x5 $1:1x2x7x5 $2:1x2x7x3 $3:4x3x7:T causal=true",
                         "$0:1x2x37x4 $1:1x1x101x4 $2:1x1x101x4 $3:37x101:o=1"},
          .large_edge_cases = {"$0:1x2x9x1031 $1:1x1x53x1031 $2:1x1x53x7 causal=true",
                               "$0:1x1x3x5 $1:1x1x4x5 $2:1x1x4x1031",
                               "$0:1x1x3x5 $1:1x1x4x5 $2:1x1x4x1031 $3:3x4"}};
}

Dims MaskStridesOf(const CheckedProblem& problem) {
  const AttentionShape s = AttentionShapeOf(problem);
  const Operand& mask = problem.inputs().at(3);
  return BroadcastStrides(mask.shape, mask.strides, {s.batch, s.heads, s.queries, s.keys});
}

AttentionShape AttentionShapeOf(const CheckedProblem& problem) {
  return ReadAttentionShape(problem.problem());
}

}  // namespace kjudge
