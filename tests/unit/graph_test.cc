#include "kernels/core/graph.h"

#include "kernels/base/limits.h"
#include "tests/support/matchers.h"

namespace kjudge {
namespace {

absl::StatusOr<Graph> GraphFrom(const std::string& text) { return ParseGraph(text, "g.txt"); }

std::string SpellingOf(const GraphValue& value) {
  return value.problem ? FormatProblem(*value.problem) : "an input";
}

TEST(GraphText, NodesTakeTheOperandsOfEarlierValues) {
  const Graph graph =
      GraphFrom("x = f32:4x3:T@cuda:0\nh = Cast x to=BFloat16\n\ny = sum h axes=1").value();
  ASSERT_EQ(graph.size(), 3);
  EXPECT_EQ(SpellingOf(graph[0]), "an input");
  EXPECT_EQ(SpellingOf(graph[1]), "cast f32:4x3:T@cuda:0 to=bf16");
  EXPECT_EQ(SpellingOf(graph[2]), "sum bf16:4x3 axes=1");
  EXPECT_THAT(graph[2].inputs, testing::ElementsAre(1));
  EXPECT_EQ(graph[2].line, 4);
}

TEST(GraphText, TakesWhatEditorsAndPeopleWrite) {
  const Graph graph =
      GraphFrom(
          "\uFEFF# y = neg x\r\nx=f32:4\u00D73:s=1,4\r\n\th\u00A0=cast x to=f16 # Half.\r"
          "blk.0/Y= add h h")
          .value();
  ASSERT_EQ(graph.size(), 3);
  EXPECT_EQ(SpellingOf(graph[1]), "cast f32:4x3:T to=f16");
  EXPECT_EQ(graph[2].name, "blk.0/Y");
  EXPECT_EQ(graph[2].line, 4);
}

TEST(GraphText, AValueMayBeNamedLikeAnOpOrADType) {
  EXPECT_EQ(SpellingOf(GraphFrom("half = f16:4\nneg = neg half\ny = neg neg").value()[2]),
            "neg f16:4");
}

TEST(GraphText, ErrorsNameTheLineAndWhatWouldWork) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"y = neg inptu", "unknown name 'inptu' (did you mean input?)"},
      {"input = neg input", "'input' is already defined on line 1"},
      {"y = neg z\nz = neg input", "'z' is used before its definition on line 4"},
      {"y = neg y", "'y' is used in its own definition"},
      {"y = mamtul input input", "unknown op 'mamtul' (did you mean matmul?)"},
      {"y = add input other", "add needs operands of one dtype"},
      {"y = add input", "add takes 2 operands"},
      {"y = sum input axes=3", "sum "},
      {"y = my.op input", "'my.op' is an external op, whose output is unknown"},
      {"y = neg f32:4", "a node takes names, not operands"},
      {"y = input", "'input' is a value, not an op (did you mean copy input?)"},
      {"y = cast input to = f16", "'=' is not an attribute such as axes=1 (no spaces"},
      {"sum input axes=0", "'sum input axes=0' does not start with one name and ="},
      {"= neg input", "'= neg input' does not start with one name and ="},
      {"y =", "nothing follows ="},
      {"a:b = f32:4", "the name 'a:b' has a colon"},
      {"y = f32", "'f32': an operand is DTYPE:SHAPE"},
      {"y = f32:4 x 3", "an input is one operand"},
      {"y = f32:4:s=-1", "'f32:4:s=-1': the view reaches outside its buffer"},
      {std::string(257, 'y') + " = f32:4", "a value's name has 257 bytes"},
      {"y = " + std::string(kMaxLineBytes, 'y'), "the line is above the limit"}};
  for (const auto& [line, error] : cases)
    EXPECT_INVALID(GraphFrom("input = f32:4\nother = f64:4\n" + line), "g.txt:3: " + error);
}

TEST(GraphText, NeedsANode) {
  EXPECT_INVALID(GraphFrom(""), "g.txt:1: the graph ends with no nodes");
  EXPECT_INVALID(GraphFrom("# x\nx = f32:4\n"), "g.txt:2: the graph ends with no nodes");
}

TEST(GraphText, OtherEncodingsAreRefused) {
  EXPECT_INVALID(GraphFrom(std::string("x\0=\0", 4)), "g.txt is not UTF-8");
}

TEST(GraphText, LimitsAreInclusiveAndNamed) {
  std::string text;
  for (size_t i = 0; i < kMaxGraphInputs; ++i) absl::StrAppend(&text, "x", i, " = f32:4\n");
  for (size_t i = 0; i < kMaxGraphNodes; ++i) absl::StrAppend(&text, "y", i, " = neg x0\n");
  EXPECT_OK(GraphFrom(text));
  EXPECT_INVALID(GraphFrom(text + "z = neg x0"), ":40001: the graph is above the limit of 10000 n");
  EXPECT_INVALID(GraphFrom(text + "z = f32:4"), ":40001: the graph is above the limit of 30000 in");
  EXPECT_INVALID(GraphFrom(std::string(kMaxGraphBytes + 1, '#')), "above the limit of 32 MiB");
}

}  // namespace
}  // namespace kjudge
