#include <omp.h>

#include <map>
#include <oneapi/dnnl/dnnl.hpp>

#include "kernels/core/ops/conv2d.h"
#include "kernels/core/ops/matmul.h"
#include "kernels/core/ops/rows.h"
#include "tests/bench/baselines.h"

namespace kjudge {
namespace {

using dnnl::memory;

using dnnl::algorithm;
using NamedAlgorithm = std::pair<absl::string_view, algorithm>;

constexpr auto kBinaryAlgorithms = std::to_array<NamedAlgorithm>({
    {"add", algorithm::binary_add},
    {"sub", algorithm::binary_sub},
    {"mul", algorithm::binary_mul},
    {"div", algorithm::binary_div},
    {"maximum", algorithm::binary_max},
    {"minimum", algorithm::binary_min},
    {"eq", algorithm::binary_eq},
    {"ne", algorithm::binary_ne},
    {"lt", algorithm::binary_lt},
    {"le", algorithm::binary_le},
    {"gt", algorithm::binary_gt},
    {"ge", algorithm::binary_ge},
});
constexpr auto kUnaryAlgorithms = std::to_array<NamedAlgorithm>({
    {"relu", algorithm::eltwise_relu},
    {"neg", algorithm::eltwise_linear},
    {"sqr", algorithm::eltwise_square},
    {"sqrt", algorithm::eltwise_sqrt},
    {"abs", algorithm::eltwise_abs},
    {"tanh", algorithm::eltwise_tanh},
    {"exp", algorithm::eltwise_exp},
    {"log", algorithm::eltwise_log},
    {"sigmoid", algorithm::eltwise_logistic},
    {"silu", algorithm::eltwise_swish},
    {"gelu", algorithm::eltwise_gelu_erf},
    {"gelu_tanh", algorithm::eltwise_gelu_tanh},
    {"round", algorithm::eltwise_round},
});
constexpr auto kReductionAlgorithms = std::to_array<NamedAlgorithm>({
    {"sum", algorithm::reduction_sum},
    {"mean", algorithm::reduction_mean},
    {"max", algorithm::reduction_max},
    {"min", algorithm::reduction_min},
});

std::optional<algorithm> Find(std::span<const NamedAlgorithm> algorithms, absl::string_view op) {
  const auto found = std::ranges::find(algorithms, op, &NamedAlgorithm::first);
  return found == algorithms.end() ? std::nullopt : std::optional(found->second);
}

float AlphaOf(absl::string_view op) {
  if (op == "neg") return -1;
  return op == "silu" ? 1 : 0;
}

class PrimitiveBuilder {
 public:
  explicit PrimitiveBuilder(const BaselineOperands& operands)
      : operands_(operands), problem_(operands.problem) {}

  // Throws dnnl::error where oneDNN has no implementation.
  std::optional<dnnl::primitive> Build() {
    const std::string& op = problem_.op();
    const bool reduces = problem_.definition().op_class == OpClass::kReduction;
    const memory::desc x = Input(0, DNNL_ARG_SRC, !reduces);
    if (reduces) return Reduction(x);
    const memory::desc y = Bind(DNNL_ARG_DST, problem_.output(), operands_.output);
    if (op == "matmul") return dnnl::matmul({{x, Input(1, DNNL_ARG_WEIGHTS, true), y}, engine_});
    if (op == "linear") return Linear(x, y);
    if (op == "conv2d") return Convolution(x, y);
    if (const auto binary = Find(kBinaryAlgorithms, op))
      return dnnl::binary({{*binary, x, Input(1, DNNL_ARG_SRC_1, true), y}, engine_});
    if (op == "cast" || op == "copy")
      return dnnl::reorder(dnnl::reorder::primitive_desc(engine_, x, engine_, y));
    if (x != y) return std::nullopt;
    if (const auto unary = Find(kUnaryAlgorithms, op))
      return dnnl::eltwise_forward({{kForward, *unary, x, AlphaOf(op)}, engine_});
    if (op == "softmax") return dnnl::softmax_forward({{kForward, x, x.data.ndims - 1}, engine_});
    if (op != "layer_norm") return std::nullopt;
    Input(1, DNNL_ARG_SCALE, false);
    Input(2, DNNL_ARG_SHIFT, false);
    const auto flags = dnnl::normalization_flags::use_scale | dnnl::normalization_flags::use_shift;
    return dnnl::layer_normalization_forward(
        {{kForward, x, static_cast<float>(EpsilonOf(problem_)), flags}, engine_});
  }

  const dnnl::engine& engine() const { return engine_; }
  const std::unordered_map<int, memory>& arguments() const { return arguments_; }

 private:
  static constexpr auto kForward = dnnl::prop_kind::forward_inference;

  std::optional<dnnl::primitive> Reduction(const memory::desc& x) {
    const auto reduction = Find(kReductionAlgorithms, problem_.op());
    if (!reduction) return std::nullopt;
    Problem kept = problem_.problem();
    kept.attributes["keepdim"] = true;
    const memory::desc y =
        Bind(DNNL_ARG_DST, CheckedProblem::From(kept).value().output(), operands_.output);
    return dnnl::reduction({{*reduction, x, y, 0, 0}, engine_});
  }

  dnnl::primitive Linear(const memory::desc& x, const memory::desc& y) {
    const absl::string_view activation = NameOf(ActivationOf(problem_));
    dnnl::post_ops then;
    if (const auto unary = Find(kUnaryAlgorithms, activation))
      then.append_eltwise(1, *unary, AlphaOf(activation), 0);
    dnnl::primitive_attr attributes;
    attributes.set_post_ops(then);
    return dnnl::matmul({{x, Input(1, DNNL_ARG_WEIGHTS, true), Input(2, DNNL_ARG_BIAS, true), y},
                         attributes,
                         engine_});
  }

  // On the operands' own layouts, as our kernels are.
  dnnl::primitive Convolution(const memory::desc& x, const memory::desc& y) {
    const ConvShape s = ConvShapeOf(problem_);
    Operand filters = problem_.inputs()[1];
    if (s.groups > 1) {
      filters.shape[0] = s.filters;
      filters.shape.insert(filters.shape.begin(), s.groups);
      filters.strides.insert(filters.strides.begin(), s.filters * filters.strides[0]);
    }
    const memory::dims padding = {s.y.padding, s.x.padding};
    return dnnl::convolution_forward({{kForward,
                                       dnnl::algorithm::convolution_direct,
                                       x,
                                       Bind(DNNL_ARG_WEIGHTS, filters, operands_.inputs[1]),
                                       y,
                                       {s.y.stride, s.x.stride},
                                       {s.y.dilation - 1, s.x.dilation - 1},
                                       padding,
                                       padding},
                                      engine_});
  }

  // oneDNN broadcasts only between equal ranks.
  memory::desc Input(int index, int argument, bool pad_rank) {
    Operand view = problem_.inputs()[index];
    while (pad_rank && view.shape.size() < problem_.output().shape.size()) {
      view.strides.insert(view.strides.begin(), ElementCount(view.shape));
      view.shape.insert(view.shape.begin(), 1);
    }
    return Bind(argument, view,
                static_cast<const std::byte*>(operands_.inputs[index]) +
                    (view.offset * BytesOf(view.dtype)));
  }

  memory::desc Bind(int argument, const Operand& view, const void* first) {
    const std::map<DType, memory::data_type> types = {{DType::kU8, memory::data_type::u8},
                                                      {DType::kF32, memory::data_type::f32},
                                                      {DType::kF16, memory::data_type::f16},
                                                      {DType::kBF16, memory::data_type::bf16}};
    const auto type = types.contains(view.dtype) ? types.at(view.dtype) : memory::data_type::undef;
    const memory::desc description({view.shape.begin(), view.shape.end()}, type,
                                   memory::dims(view.strides.begin(), view.strides.end()));
    arguments_[argument] = memory(description, engine_, const_cast<void*>(first));
    return description;
  }

  const BaselineOperands& operands_;
  const CheckedProblem& problem_;
  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  std::unordered_map<int, memory> arguments_;
};

}  // namespace

void AddOneDnnPrimitive(const BaselineOperands& operands, int threads,
                        std::vector<Baseline>& baselines) {
  omp_set_num_threads(threads);
  try {
    PrimitiveBuilder builder(operands);
    const std::optional<dnnl::primitive> primitive = builder.Build();
    if (!primitive) return;
    baselines.push_back(
        {absl::StrCat("onednn primitive t", threads),
         [threads, ready = *primitive, engine = builder.engine(),
          stream = dnnl::stream(builder.engine()), arguments = builder.arguments()] {
           omp_set_num_threads(threads);
           ready.execute(stream, arguments);
         }});
  } catch (const dnnl::error&) {
    return;  // It does not have this op for these operands.
  }
}

}  // namespace kjudge
