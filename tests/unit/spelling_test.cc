#include "kernels/base/text.h"
#include "kernels/core/workload.h"
#include "tests/support/matchers.h"

namespace kjudge {
namespace {

std::string Respelled(const std::string& line) { return FormatProblem(ProblemOf(line)); }

TEST(Spelling, DocumentedLinesReadBackUnchanged) {
  for (const char* line : {"matmul f32:512x768 f32:768x3072", "matmul f32:1x2048 bf16:2048x5632:T",
                           "neg f32:4x3:s=-3,1:o=9", "add f16:1024@cuda:0 f16:scalar",
                           "sum f32:512x768 axes=1 keepdim=true", "cast f32:0x3:a=16 to=bf16"}) {
    EXPECT_EQ(Respelled(line), line);
  }
}

TEST(Spelling, TransposedKeepsTheLogicalShape) {
  const Operand operand = ProblemOf("neg f32:2x3x5:T").inputs()[0];
  EXPECT_EQ(operand.shape, (Dims{2, 3, 5}));
  EXPECT_EQ(operand.strides, (Dims{15, 1, 3}));
}

TEST(Spelling, TakesLetterCaseAliasesAndFuelsNames) {
  EXPECT_EQ(Respelled("MatMul FLOAT32:2X3 torch.bfloat16:3x4:t"), "matmul f32:2x3 bf16:3x4:T");
  EXPECT_EQ(Respelled("AddElementwise half:4@CPU fp16:SCALAR"), "add f16:4 f16:scalar");
  EXPECT_EQ(Respelled("SumReduce f32:2x3 AXES=-1 KeepDim=True"), "sum f32:2x3 axes=1 keepdim=true");
  EXPECT_EQ(Respelled("cast f32:2 to=Float16"), "cast f32:2 to=f16");
}

TEST(Spelling, DefaultAttributesAreOneProblem) {
  EXPECT_EQ(Respelled("sum f32:2x3 axes=1,0 keepdim=false"), "sum f32:2x3");
  EXPECT_EQ(Respelled("layer_norm f32:2x3 f32:3 f32:3 eps=0.00001"),
            "layer_norm f32:2x3 f32:3 f32:3");
}

TEST(Problem, OutputsComeFromTheOpsDefinition) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"matmul f32:2x1x4x6 bf16:3x6x5", "f32:2x3x4x5"},
      {"matmul f32:7 f32:7", "f32:scalar"},
      {"matmul f32:7 f32:2x7x3", "f32:2x3"},
      {"add f16:5x1x7 f16:3x1", "f16:5x3x7"},
      {"sum f32:2x3x4 axes=0,2", "f32:3"},
      {"sum f32:2x3 keepdim=true", "f32:1x1"},
      {"cast f32:3:s=0 to=i8", "i8:3"},
      {"softmax bf16:2x3:T", "bf16:2x3"}};
  for (const auto& [line, expected] : cases) {
    const Operand output = ProblemOf(line).output();
    EXPECT_EQ(absl::StrCat(NameOf(output.dtype), ":", FormatShape(output.shape)), expected) << line;
    EXPECT_TRUE(IsContiguous(output));
  }
}

TEST(Problem, BadInputNamesItsCause) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "no problem given"},
      {"matmull f32:2x2 f32:2x2", "did you mean matmul?"},
      {"layernorm f32:2", "did you mean layer_norm?"},
      {"neg flaot32:2", "did you mean float32?"},
      {"matmul f32:512x768 f32:512x768", "got 512x768 and 512x768 (did you mean 768x512:T?)"},
      {"matmul f32:scalar f32:2", "rank 1 or more"},
      {"matmul f16:2x2 f32:2x2", "got f16 and f32"},
      {"matmul f32:2x2", "takes 2 operands, got 1"},
      {"add f32:2x3 f32:4", "mismatched shapes 2x3 and 4"},
      {"add f32:2 i32:2", "one dtype"},
      {"neg f32", "DTYPE:SHAPE"},
      {"neg f32:2x", "not a whole number"},
      {"neg f32:-1", "negative extent"},
      {"neg f32:99999999999999999999", "overflows"},
      {"neg f32:4294967296x4294967296", "overflows"},
      {"neg f32:0x4294967296x4294967296", "overflows"},
      {"neg f32:2:s=-9223372036854775808", "overflows"},
      {"neg f32:2:o=9223372036854775807", "overflows"},
      {"add f32:4294967296x1 f32:4294967296", "add output"},
      {"neg f32:1x1x1x1x1x1x1x1x1", "rank 9 is above the limit of 8"},
      {"neg f32:4x3:s=-3,1", "outside its buffer"},
      {"neg f32:4:o=-1", "outside its buffer"},
      {"neg f32:4x3:s=1", "needs 2 strides"},
      {"neg f32:4:T", "rank 2"},
      {"neg f32:4x3:T:s=3,1", "already set"},
      {"neg f32:4:a=3", "power of two"},
      {"neg f32:4@", "is empty"},
      {"sum f32:2x3 axes=2", "no axis 2"},
      {"sum f32:2x3 axes=1,-1", "axis 1 twice"},
      {"sum f32:2x3 axis=1", "did you mean axes?"},
      {"sum f32:2x3 axes=0 axes=1", "given twice"},
      {"sum f32:2x3 keepdim=maybe", "true or false"},
      {"cast f32:2", "to=bf16"},
      {"layer_norm f32:2x3 f32:2 f32:3", "a weight of shape 3"},
      {"layer_norm f32:2x3 f32:3 f32:1x3", "a bias of shape 3"},
      {"rms_norm f32:2x3 bf16:3", "rms_norm needs operands of one dtype, got f32 and bf16"},
      {"lt f32:2 i32:2", "lt needs operands of one dtype"},
      {"where f32:2 f32:2 f32:2", "condition of u8 or bool, got f32"},
      {"where u8:2 f32:2 f16:2", "one dtype"},
      {"where u8:3 f32:2 f32:2", "mismatched shapes 3 and 2"},
      {"max f32:2x3 axes=-3", "max has no axis -3 in shape 2x3; axes run from -2 to 1"},
      {"min f32:2x0 axes=1", "cannot reduce an axis of size 0"},
      {"reduce_max_to f32:0x3 shape=3", "cannot reduce an axis of size 0"},
      {"reduce_sum_to f32:2x3", "as in shape=1,768"},
      {"reduce_sum_to f32:2x3 shape=2", "broadcasts to 2x3, got 2"},
      {"reduce_sum_to f32:2x3 shape=1,2,3", "broadcasts to 2x3, got 1x2x3"},
      {"reduce_sum_to f32:2x3 shape=-1", "sizes separated by commas"},
      {"linear f32:2x3", "takes 2 or 3 operands (x, weights and bias), got 1"},
      {"linear f32:2x3 f32:3 f32:1", "weights of shape k x n"},
      {"linear f32:2x3 f32:3x4 f32:3", "bias of shape 4"},
      {"linear f32:2x3 bf16:3x4 f16:4", "bias of its input's dtype or its weights', got f16"},
      {"linear bf16:2x3 f32:3x4 f32:4", "or f32 times f16 or bf16, got bf16 and f32"},
      {"linear f32:2x3 f32:3x4 f32:4 act=tanh", "one of none relu gelu gelu_tanh silu"},
      {"attention f32:2x3x4 f32:2x3x4 f32:2x3x4", "batch x heads x length x depth"},
      {"attention f32:1x3x2x4 f32:1x2x2x4 f32:1x2x2x4", "a multiple of the key heads"},
      {"attention f32:1x2x2x4 f32:1x0x2x4 f32:1x0x2x4", "a multiple of the key heads"},
      {"attention f32:1x2x2x4 f32:1x2x2x5 f32:1x2x2x4", "one depth in q and k"},
      {"attention f32:1x2x2x4 f32:1x2x3x4 f32:1x2x2x4", "same heads and length in k and v"},
      {"attention f32:1x1x1x1 f32:1x1x1x1 f32:1x1x1x1 scale=1e31", "at most 1e+30"},
      {"attention f32:1x1x1x1 f32:1x1x20000000x1 f32:1x1x20000000x1", "at most 16777216 keys"},
      {"conv2d f32:3x8x8 f32:4x3x3x3", "NCHW input and OIHW weights"},
      {"conv2d f32:1x4x8x8 f32:4x3x3x3", "got 4 in 1x4x8x8, and 1 times 3 in 4x3x3x3"},
      {"conv2d f32:1x4x8x8 f32:3x2x3x3 groups=2", "divide into 2 groups, got 3"},
      {"conv2d f32:1x4x8x8 f32:4x4x3x3 groups=0", "one number above 0"},
      {"conv2d f32:1x4x8x8 f32:4x4x3x3 stride=0", "stride of one or two numbers from 1"},
      {"conv2d f32:1x4x8x8 f32:4x4x3x3 padding=1,1,1", "padding of one or two numbers from 0"},
      {"conv2d f32:1x4x8x8 f32:4x4x3x3 dilation=4", "fits the padded input once dilated"},
      {"layer_norm f32:3 f32:3 f32:3 eps=nan", "finite"},
      {std::string(257, 'a') + " f32:1", "limit of 256"}};
  for (const auto& [line, words] : cases) EXPECT_INVALID(ParseProblem(line), words) << line;
  EXPECT_INVALID(CheckedProblem::From({"add", std::vector<Operand>(33)}), "limit of 32");
}

TEST(Problem, EqualAttributesHaveOneSpelling) {
  const std::vector<std::pair<const char*, const char*>> cases = {
      {"ReduceSumTo f32:2x3 shape=2x1", "reduce_sum_to f32:2x3 shape=2,1"},
      {"reduce_sum_to f32:2x0x3 shape=0x3", "reduce_sum_to f32:2x0x3 shape=0,3"},
      {"reduce_max_to f32:2x3 shape=Scalar", "reduce_max_to f32:2x3 shape=scalar"},
      {"FusedLinear f32:2 f32:2x3 f32:3 act=None", "linear f32:2 f32:2x3 f32:3"},
      {"FlashAttn f32:1x1x1x4 f32:1x1x1x4 f32:1x1x1x4 scale=0.5 causal=false",
       "attention f32:1x1x1x4 f32:1x1x1x4 f32:1x1x1x4"},
      {"Conv2D f32:1x1x4x4 f32:1x1x3x3 stride=2,2 padding=0,1 dilation=1,1 groups=1",
       "conv2d f32:1x1x4x4 f32:1x1x3x3 padding=0,1 stride=2"}};
  for (const auto& [given, normal] : cases) EXPECT_EQ(FormatProblem(ProblemOf(given)), normal);
}

std::vector<std::string> RowsOf(const std::string& text) {
  const Workload workload = ParseWorkload(text, "w.txt");
  std::vector<std::string> rows;
  rows.reserve(workload.rows.size() + workload.errors.size());
  for (const WorkloadRow& row : workload.rows)
    rows.push_back(absl::StrCat(FormatProblem(row.problem), " *", row.calls));
  for (const absl::Status& error : workload.errors) rows.emplace_back(error.message());
  return rows;
}

TEST(Workload, CrlfBomTabsAndCapitalsReadTheSameAsAcleanFile) {
  const std::vector<std::string> expected = {"neg f32:4x2 *12", "sum f32:2x3 axes=1 *1"};
  EXPECT_EQ(RowsOf("# a model\nneg f32:4x2 calls=12\n\nsum f32:2x3 axes=1\n"), expected);
  EXPECT_EQ(RowsOf("\uFEFFNEG\tF32:4X2\t CALLS=12 # note\r\n \r\nSum f32:2x3 AXES=1"), expected);
  EXPECT_EQ(RowsOf("neg\u00A0f32:4\u00D72 calls=12\rsum f32:2x3 axes=1\r"), expected);
}

TEST(Workload, ErrorsNameTheFileAndLine) {
  EXPECT_THAT(
      RowsOf("\r\nneg f32:4 calls=0\r\nnge f32:4"),
      testing::ElementsAre(testing::StartsWith("w.txt:2: 'calls=0'"),
                           testing::StartsWith("w.txt:3: unknown op 'nge' (did you mean neg?)")));
  EXPECT_THAT(RowsOf(std::string("\xFF\xFEn\0e\0", 6)),
              testing::ElementsAre(testing::HasSubstr("UTF-16")));
}

TEST(Text, SizesTakeBinarySuffixes) {
  EXPECT_EQ(ParseBytes("512M").value(), 512 << 20);
  EXPECT_EQ(ParseBytes("1.5GiB").value(), int64_t{3} << 29);
  EXPECT_EQ(ParseBytes("100").value(), 100);
  for (const char* bad : {"", "-1", "lots", "nan", "1e30G"})
    EXPECT_INVALID(ParseBytes(bad), "not a size") << bad;
}

}  // namespace
}  // namespace kjudge
