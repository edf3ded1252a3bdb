#include "kernels/core/ops/conv2d.h"

#include <algorithm>

#include "kernels/base/checked_math.h"
#include "kernels/core/ops/elementwise.h"

namespace kjudge {
namespace {

// One number serves both axes, and the least is the default.
absl::Status NormalisePair(Attributes& attributes, const char* name, int64_t least) {
  constexpr int64_t kMost = 1 << 20;
  Dims pair = AttributeOr(attributes, name, Dims{least});
  if (pair.empty() || pair.size() > 2 || std::ranges::min(pair) < least ||
      std::ranges::max(pair) > kMost) {
    return Invalid("needs a ", name, " of one or two numbers from ", least, " to ", kMost, ", got ",
                   FormatAttribute(pair));
  }
  if (pair.front() == pair.back()) pair.resize(1);
  attributes.erase(name);
  if (pair != Dims{least}) attributes[name] = pair;
  return absl::OkStatus();
}

// `output` is 0 where the filter is larger than the padded input.
ConvAxis ReadConvAxis(const Problem& problem, size_t axis) {
  const auto of_axis = [&](const char* name, int64_t fallback) {
    const Dims pair = AttributeOr(problem.attributes, name, Dims{fallback});
    return axis == 2 ? pair.front() : pair.back();
  };
  ConvAxis along{.input = problem.inputs[0].shape[axis],
                 .taps = problem.inputs[1].shape[axis],
                 .stride = of_axis("stride", 1),
                 .padding = of_axis("padding", 0),
                 .dilation = of_axis("dilation", 1)};
  const int64_t padded = SaturatingAdd(along.input, 2 * along.padding);
  if (along.taps > 0 && SaturatingMultiply(along.taps - 1, along.dilation) < padded) {
    along.output = ((padded - along.reach() - 1) / along.stride) + 1;
  }
  return along;
}

ConvShape ReadConvShape(const Problem& problem) {
  const Dims& weights = problem.inputs[1].shape;
  const int64_t groups = AttributeOr(problem.attributes, "groups", Dims{1})[0];
  return {.batch = problem.inputs[0].shape[0],
          .groups = groups,
          .channels = weights[1],
          .filters = weights[0] / groups,
          .y = ReadConvAxis(problem, 2),
          .x = ReadConvAxis(problem, 3),
          .channels_last = AttributeOr(problem.attributes, "channels_last", false)};
}

absl::Status NormaliseGroups(Problem& problem) {
  const Dims& x = problem.inputs[0].shape;
  const Dims& weights = problem.inputs[1].shape;
  const Dims groups = AttributeOr(problem.attributes, "groups", Dims{1});
  if (groups.size() != 1 || groups[0] < 1) {
    return Invalid("needs groups of one number above 0, got ", FormatAttribute(groups));
  }
  if (weights[0] % groups[0] != 0) {
    return Invalid("needs filters that divide into ", groups[0], " groups, got ", weights[0]);
  }
  if (SaturatingMultiply(weights[1], groups[0]) != x[1]) {
    return Invalid("needs input channels equal to groups times the weights' channels, got ", x[1],
                   " in ", FormatShape(x), ", and ", groups[0], " times ", weights[1], " in ",
                   FormatShape(weights));
  }
  if (groups[0] == 1) problem.attributes.erase("groups");
  return absl::OkStatus();
}

// The padded input that one row of one group's output depends on, in whole strides.
int64_t WindowElements(const ConvShape& s) {
  const int64_t rows = RoundUp(s.y.reach() + 1, s.y.stride);
  const int64_t columns = SaturatingMultiply(s.x.output + (s.x.reach() / s.x.stride), s.x.stride);
  return SaturatingMultiply(std::max<int64_t>(s.channels, 1), SaturatingMultiply(rows, columns));
}

absl::StatusOr<Inference> InferConv2d(Problem& problem) {
  KJ_RETURN_IF_ERROR(CheckOneDType(problem.inputs));
  const Dims& x = problem.inputs[0].shape;
  const Dims& weights = problem.inputs[1].shape;
  if (x.size() != 4 || weights.size() != 4) {
    return Invalid("needs an NCHW input and OIHW weights, of rank 4, got ", FormatShape(x), " and ",
                   FormatShape(weights));
  }
  KJ_RETURN_IF_ERROR(NormalisePair(problem.attributes, "stride", 1));
  KJ_RETURN_IF_ERROR(NormalisePair(problem.attributes, "padding", 0));
  KJ_RETURN_IF_ERROR(NormalisePair(problem.attributes, "dilation", 1));
  KJ_RETURN_IF_ERROR(NormaliseGroups(problem));
  const ConvShape s = ReadConvShape(problem);
  if (s.y.output == 0 || s.x.output == 0) {
    return Invalid("needs a filter of at least 1x1 that fits the padded input once dilated, got ",
                   s.y.taps, "x", s.x.taps, " on ", s.y.input, "x", s.x.input);
  }
  if (problem.inputs.size() > 2 && problem.inputs[2].shape != Dims{weights[0]}) {
    return Invalid("needs a bias of shape ", weights[0], " to match weights of ",
                   FormatShape(weights), ", got ", FormatShape(problem.inputs[2].shape));
  }
  if (!s.channels_last) problem.attributes.erase("channels_last");
  Dims output = {s.batch, s.y.output, s.x.output};
  output.insert(s.channels_last ? output.end() : output.begin() + 1, weights[0]);
  const double flops = 2 * static_cast<double>(ElementCount(output)) *
                       static_cast<double>(ElementCount({s.channels, s.y.taps, s.x.taps}));
  const int64_t largest = std::max({ElementCount(x), ElementCount(weights), ElementCount(output)});
  const int64_t smallest = std::min({ElementCount(x), ElementCount(weights), ElementCount(output)});
  const int64_t image = std::max(ElementCount({x[1], x[2], x[3]}),
                                 ElementCount({weights[0], s.y.output, s.x.output}));
  return Inference{.output = Operand::Contiguous(problem.inputs[0].dtype, std::move(output)),
                   .flops = flops,
                   .pieces = static_cast<double>(s.batch) * static_cast<double>(s.groups),
                   .extents = {{"filters_a_group", s.filters},
                               {"window", WindowElements(s)},
                               {"elements", largest},
                               {"groups", s.groups},
                               {"channels_a_group", s.channels},
                               {"smallest", smallest},
                               {"image", image},
                               {"channels_last", s.channels_last ? 1 : 0, /*is_opt_in=*/true}}};
}

}  // namespace

OpDefinition Conv2dOp() {
  return {
      .name = "conv2d",
      .fuel_name = "Conv2D",
      .op_class = OpClass::kConvolution,
      .arity = 2,
      .takes_one_more = true,
      .operand_names = "input, filters and bias",
      .attributes = {{"stride", AttributeType::kIntegers},
                     {"padding", AttributeType::kIntegers},
                     {"dilation", AttributeType::kIntegers},
                     {"groups", AttributeType::kIntegers},
                     {"channels_last", AttributeType::kBool}},
      .infer = InferConv2d,
      .edge_cases = {
          "$0:1x1x1x1 $1:1x1x1x1", "$0:0x2x4x4 $1:3x2x3x3", "$0:1x0x4x4 $1:3x0x3x3",
          "$0:1x2x0x3 $1:2x2x1x1 padding=1", "$0:2x5x7x9:o=1 $1:7x5x1x1:o=3",
          "$0:1x3x11x19 $1:8x3x3x3 padding=1",
          "$0:2x4x13x10:T $1:6x2x3x2:T stride=2,3 padding=2,1 groups=2",
          "$0:1x5x9x37 $1:5x1x3x3 padding=2 dilation=2 groups=5",
          "$0:1x2x17x15:s=0,1,30,2 $1:3x2x5x5 stride=2 dilation=1,3 padding=4",
          "$0:1x67x5x5 $1:13x67x3x3", "$0:2x9x4x5 $1:9x9x3x3 $2:9 padding=1",
          "$0:2x4x6x5:s=120,1,20,4 $1:6x2x3x3 padding=1 groups=2 channels_last=true",
          "$0:2x3x5x4 $1:5x3x2x2 channels_last=true", "$0:1x0x2x2 $1:3x0x1x1 $2:3",
          "$0:2x4x7x9 $1:6x2x3x3 $2:6:s=2 groups=2",
          "$0:1x3x9x11 $1:27x3x3x3 $2:27:o=1 stride=2 padding=1",
          "$0:2x5x9x8:s=360,1,40,5 $1:29x5x3x3:s=45,1,15,5 $2:29 padding=1 channels_last=true"}};
}

ConvShape ConvShapeOf(const CheckedProblem& problem) { return ReadConvShape(problem.problem()); }

}  // namespace kjudge
