#include <omp.h>

#include <map>
#include <oneapi/dnnl/dnnl.hpp>

#include "kernels/core/ops/rows.h"
#include "tests/bench/baselines.h"

namespace kjudge {
namespace {

using dnnl::memory;

class PrimitiveBuilder {
 public:
  explicit PrimitiveBuilder(const BaselineOperands& operands)
      : operands_(operands), problem_(operands.problem) {}

  // Throws dnnl::error where oneDNN has no implementation.
  std::optional<dnnl::primitive> Build() {
    const std::string& op = problem_.op();
    const memory::desc x = Input(0, DNNL_ARG_SRC, op != "sum");
    if (op == "sum") return Sum(x);
    const memory::desc y = Bind(DNNL_ARG_DST, problem_.output(), operands_.output);
    constexpr auto kForward = dnnl::prop_kind::forward_inference;
    if (op == "matmul") return dnnl::matmul({{x, Input(1, DNNL_ARG_WEIGHTS, true), y}, engine_});
    if (op == "add" || op == "mul") {
      const auto algorithm =
          op == "add" ? dnnl::algorithm::binary_add : dnnl::algorithm::binary_mul;
      return dnnl::binary({{algorithm, x, Input(1, DNNL_ARG_SRC_1, true), y}, engine_});
    }
    if (op == "cast" || op == "copy")
      return dnnl::reorder(dnnl::reorder::primitive_desc(engine_, x, engine_, y));
    if (x != y) return std::nullopt;
    if (op == "relu")
      return dnnl::eltwise_forward({{kForward, dnnl::algorithm::eltwise_relu, x}, engine_});
    if (op == "neg")
      return dnnl::eltwise_forward({{kForward, dnnl::algorithm::eltwise_linear, x, -1}, engine_});
    if (op == "gelu_tanh")
      return dnnl::eltwise_forward({{kForward, dnnl::algorithm::eltwise_gelu_tanh, x}, engine_});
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
  dnnl::primitive Sum(const memory::desc& x) {
    Problem kept = problem_.problem();
    kept.attributes["keepdim"] = true;
    const memory::desc y =
        Bind(DNNL_ARG_DST, CheckedProblem::From(kept).value().output(), operands_.output);
    return dnnl::reduction({{dnnl::algorithm::reduction_sum, x, y, 0, 0}, engine_});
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
    const std::map<DType, memory::data_type> types = {{DType::kF32, memory::data_type::f32},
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
