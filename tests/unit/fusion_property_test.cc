#include <array>
#include <cmath>
#include <limits>
#include <random>
#include <sstream>

#include "kernels/ranking/fusion/cast_rules.h"
#include "kernels/reference/reference.h"
#include "tests/support/matchers.h"
#include "tests/unit/plan_world.h"

namespace kjudge {
namespace {

class GraphMaker {
 public:
  explicit GraphMaker(int seed) : random_(seed) {}

  // Many casts, and mostly of recent values, so that chains and shared casts are common.
  std::string Make() {
    for (int i = 0; i < 3; ++i) {
      std::string operand = SomeDType();
      operand += OneOf({":3x3", ":3x3", ":3x3:T", ":3x3:s=-3,1:o=6", ":3x3:s=0,1", ":3"});
      Define(operand, ParseOperand(operand).value());
    }
    while (values_.size() < 18) {
      if (random_() % 2 == 0) {
        AddCast(SomeDType());
      } else {
        AddOp();
      }
    }
    return text_;
  }

  int64_t SomePrice() { return 1 + static_cast<int64_t>(random_() % 100); }

 private:
  std::string OneOf(std::initializer_list<const char*> words) {
    return std::data(words)[random_() % words.size()];
  }
  std::string SomeDType() {
    if (random_() % 4 == 0) return OneOf({"i64", "i32", "i16", "i8", "u32", "u8", "bool"});
    return OneOf({"f32", "f32", "f32", "f16", "bf16", "bf16", "f64"});
  }
  size_t SomeValue() {
    const size_t reach = random_() % 2 == 0 ? 2 : values_.size();
    return values_.size() - 1 - (random_() % reach);
  }

  size_t Define(const std::string& words, Operand operand) {
    absl::StrAppend(&text_, "v", values_.size(), " = ", words, "\n");
    values_.push_back(std::move(operand));
    return values_.size() - 1;
  }

  size_t AddCast(const std::string& dtype) {
    const size_t source = SomeValue();
    return Define(absl::StrCat("cast v", source, " to=", dtype),
                  Operand::Contiguous(ParseDType(dtype).value(), values_[source].shape));
  }

  // Most operands are cast to one dtype first. The op is left out if it does not type-check.
  void AddOp() {
    const std::array ops = {OneOf({"neg", "exp", "softmax", "copy"}),
                            OneOf({"add", "mul", "matmul", "matmul", "lt", "eq"}),
                            OneOf({"linear", "where"})};
    const size_t arity = 1 + (random_() % ops.size());
    const std::string dtype = SomeDType();
    Problem problem{.op = ops.at(arity - 1)};
    std::string words = problem.op;
    for (size_t i = 0; i < arity; ++i) {
      const bool condition = problem.op == "where" && i == 0;
      const size_t input = random_() % 4 == 0 ? SomeValue() : AddCast(condition ? "u8" : dtype);
      problem.inputs.push_back(values_[input]);
      absl::StrAppend(&words, " v", input);
    }
    const absl::StatusOr<CheckedProblem> checked = CheckedProblem::From(std::move(problem));
    if (checked.ok()) Define(words, checked->output());
  }

  std::mt19937 random_;
  std::string text_;
  std::vector<Operand> values_;
};

using ValueBuffer = std::array<double, 9>;  // Room for 3x3 of any dtype.

// Values that each narrowing rounds, overflows or flushes, among ordinary ones.
ValueBuffer AwkwardValues(DType dtype, std::mt19937& random) {
  constexpr Wide kInfinity = std::numeric_limits<Wide>::infinity();
  constexpr std::array<Wide, 16> kAwkward = {1.001L,     -0.0L,
                                             0.1L,       257,
                                             -129,       2049,
                                             70001,      16777217,
                                             -3.7L,      1e-7L,
                                             1e-40L,     4294967295,
                                             1e39L,      9007199254740993.0L,
                                             -kInfinity, std::numeric_limits<Wide>::quiet_NaN()};
  ValueBuffer buffer{};
  for (int64_t i = 0; i < std::ssize(buffer); ++i) {
    const Wide ordinary = (static_cast<Wide>(random() % 20001) / 997) - 10;
    StoreElement(dtype, buffer.data(), i,
                 random() % 4 == 0 ? kAwkward.at(random() % kAwkward.size()) : ordinary);
  }
  return buffer;
}

std::string SpellElements(const Operand& dense, const ValueBuffer& buffer) {
  std::ostringstream text;
  text << NameOf(dense.dtype) << ":" << FormatShape(dense.shape) << std::hexfloat;
  for (int64_t i = 0; i < ElementCount(dense.shape); ++i) {
    const Wide value = LoadElement(dense.dtype, buffer.data(), i);
    text << " " << (std::isnan(value) ? std::fabs(value) : value);
  }
  return text.str();
}

// Runs the plan with the reference, and gives each of the graph's outputs as text.
std::map<std::string, std::string> EvaluatePlan(const Graph& graph, const GraphPlan& plan,
                                                int seed) {
  std::mt19937 random(seed);
  std::map<std::string, ValueBuffer> buffers;
  std::map<std::string, std::string> outputs;
  for (const GraphValue& value : graph) {
    if (value.problem) {
      outputs[value.name] = "not produced";
    } else {
      buffers[value.name] = AwkwardValues(value.operand.dtype, random);
    }
    for (const size_t input : value.inputs) outputs.erase(graph[input].name);
  }
  for (const PlannedNode& node : plan.nodes) {
    const CheckedProblem problem = ProblemOf(node.list.problem);
    std::vector<const void*> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs) inputs.push_back(buffers.at(name).data());
    ValueBuffer& result = buffers[node.value];
    EXPECT_OK(RunReference(problem, inputs, result.data()));
    if (outputs.contains(node.value)) outputs[node.value] = SpellElements(problem.output(), result);
  }
  return outputs;
}

TEST(FusionProperty, ExactFusionChangesNoOutput) {
  size_t dropped = 0;
  for (int seed = 0; seed < 1000; ++seed) {
    GraphMaker maker(seed);
    const std::string text = maker.Make();
    const Graph graph = ParseGraph(text, "g.txt").value();
    PlanWorld world{.price = [&maker] { return maker.SomePrice(); }};
    const GraphPlan fused = world.Plan(text, Fusion::kExact).value();
    const GraphPlan written = world.Plan(text, Fusion::kOff).value();
    ASSERT_EQ(EvaluatePlan(graph, fused, seed), EvaluatePlan(graph, written, seed)) << text;
    ASSERT_EQ(fused.nodes.size() + fused.dropped.size(), written.nodes.size()) << text;
    dropped += fused.dropped.size();
  }
  EXPECT_GT(dropped, 1000);
}

TEST(FusionProperty, RelaxedFusionKeepsEveryOutputAndNarrowsNoRange) {
  size_t changed = 0;
  for (int seed = 0; seed < 1000; ++seed) {
    const std::string text = GraphMaker(seed).Make();
    const GraphPlan plan = PlanWorld().Plan(text, Fusion::kRelaxed).value();
    ASSERT_THAT(EvaluatePlan(ParseGraph(text, "g.txt").value(), plan, seed),
                testing::Each(testing::Pair(testing::_, testing::Ne("not produced"))))
        << text;
    for (const PlannedNode& node : plan.nodes) {
      if (node.dtype == node.written_dtype) continue;
      ++changed;
      ASSERT_TRUE(IsFloat(node.dtype) && IsFloat(node.written_dtype)) << text;
      ASSERT_FALSE(WidensRange(node.dtype, node.written_dtype)) << text;
    }
  }
  EXPECT_GT(changed, 100);
}

}  // namespace
}  // namespace kjudge
