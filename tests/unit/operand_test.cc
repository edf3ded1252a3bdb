#include "kernels/core/operand.h"

#include "kernels/core/structure_key.h"
#include "tests/support/matchers.h"

namespace kjudge {
namespace {

OperandDescription DescriptionOf(const std::string& operand) {
  return Describe(ProblemOf("copy " + operand).inputs()[0]);
}

TEST(OperandDescription, ContiguousMeansRowMajor) {
  EXPECT_TRUE(DescriptionOf("f32:4x3").contiguous);
  EXPECT_TRUE(DescriptionOf("f32:1x3:s=99,1").contiguous);
  EXPECT_FALSE(DescriptionOf("f32:4x3:T").contiguous);
  EXPECT_FALSE(DescriptionOf("f32:4x3:s=4,1").contiguous);
}

TEST(OperandDescription, BroadcastNeedsStrideZeroOnAnExtentAboveOne) {
  EXPECT_TRUE(DescriptionOf("f32:4x3:s=0,1").broadcast);
  EXPECT_FALSE(DescriptionOf("f32:1x3:s=0,1").broadcast);
}

TEST(OperandDescription, FlippedIsAnyNegativeStrideAndRawStridesAreKept) {
  const OperandDescription flipped = DescriptionOf("f32:4x3:s=-3,1:o=9");
  EXPECT_TRUE(flipped.flipped);
  EXPECT_EQ(flipped.strides, (Dims{-3, 1}));
  EXPECT_FALSE(DescriptionOf("f32:4x3:T").flipped);
}

TEST(OperandDescription, AlignmentFollowsFromTheOffsetInBytes) {
  EXPECT_EQ(DescriptionOf("f32:8").align_bytes, 256);
  EXPECT_EQ(DescriptionOf("f32:8:o=1").align_bytes, 4);
  EXPECT_EQ(DescriptionOf("f16:8:o=24").align_bytes, 16);
  EXPECT_EQ(DescriptionOf("f32:8:o=1024").align_bytes, 256);
}

TEST(OperandDescription, AlignmentIsOneForSubByteDtypesAndLowerIfTheCallerSaysSo) {
  EXPECT_EQ(DescriptionOf("f4:8").align_bytes, 1);
  EXPECT_EQ(DescriptionOf("f32:8:a=16").align_bytes, 16);
  EXPECT_EQ(DescriptionOf("f32:8:o=1:a=16").align_bytes, 4);
}

TEST(Operand, ViewMustLieInsideItsBuffer) {
  const Operand view = ProblemOf("neg f32:4x3:s=-3,1:o=9").inputs()[0];
  EXPECT_OK(CheckFitsBuffer(view, 48));
  EXPECT_INVALID(CheckFitsBuffer(view, 47), "needs 48 bytes");
}

std::string KeyOf(const std::string& line) { return ProblemKey(ProblemOf(line)); }

TEST(CanonicalProblem, HasNoResidency) { EXPECT_EQ(KeyOf("neg f32:8@cuda:0"), KeyOf("neg f32:8")); }

TEST(CanonicalProblem, HasNoStridesOfExtentOneAxes) {
  EXPECT_EQ(KeyOf("neg f32:1x8:s=77,1"), "neg f32:1x8");
  EXPECT_EQ(KeyOf("neg f32:1x8:T"), "neg f32:1x8");
  EXPECT_NE(KeyOf("neg f32:2x8:s=77,1"), KeyOf("neg f32:2x8"));
}

TEST(CanonicalProblem, HasAlignmentUpTo64BytesInPlaceOfTheOffset) {
  EXPECT_EQ(KeyOf("neg f32:8:o=16"), "neg f32:8");
  EXPECT_EQ(KeyOf("neg f32:8:o=7"), KeyOf("neg f32:8:o=1"));
  EXPECT_EQ(KeyOf("neg f32:8:a=16"), KeyOf("neg f32:8:o=12"));
  EXPECT_NE(KeyOf("neg f32:8:o=8"), KeyOf("neg f32:8"));
}

std::optional<std::string> StructureKeyOf(
    const std::string& operand, const StructureKeyProvider& provider = LayoutKeyProvider(),
    OpClass op_class = OpClass::kElementwise, const std::string& architecture = "avx2") {
  const OperandDescription description = DescriptionOf(operand);
  return provider.KeyFor(op_class, {&description, 1}, architecture);
}

TEST(StructureKey, IsSharedByProblemsThatOneSpecialisedKernelWouldServe) {
  EXPECT_TRUE(StructureKeyOf("f32:512x768").has_value());
  EXPECT_EQ(StructureKeyOf("f32:512x768"), StructureKeyOf("f32:500x784"));
}

TEST(StructureKey, SeparatesLayoutVectorWidthDivisibilityAndSize) {
  std::set<std::optional<std::string>> keys;
  for (const char* operand :
       {"f32:512x768", "f32:512x768:T", "f32:512x768:s=0,1", "f32:512x768:s=-768,1:o=400000",
        "f32:512x768:s=800,1", "f32:512x768:o=1", "f32:512x767", "f32:16x16", "f16:512x768",
        "f32:512x768:s=16777216,1"}) {
    EXPECT_TRUE(keys.insert(StructureKeyOf(operand)).second) << operand;
  }
}

TEST(StructureKey, DependsOnOpClassAndArchitecture) {
  EXPECT_NE(StructureKeyOf("f32:8"), StructureKeyOf("f32:8", LayoutKeyProvider(), OpClass::kRow));
  EXPECT_NE(StructureKeyOf("f32:8"),
            StructureKeyOf("f32:8", LayoutKeyProvider(), OpClass::kElementwise, "sm_90"));
}

TEST(StructureKey, NullProviderInventsNone) {
  EXPECT_EQ(StructureKeyOf("f32:8", NullKeyProvider()), std::nullopt);
}

}  // namespace
}  // namespace kjudge
