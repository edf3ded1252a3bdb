#include "kernels/core/op.h"
#include "kernels/judge/edge_check.h"
#include "tests/vulkan/fixture.h"

namespace kjudge::vulkan {
namespace {

bool HasHalves(const DTypes& dtypes) {
  return std::ranges::any_of(dtypes, [](DType dtype) { return BitsOf(dtype) == 16; });
}

class VulkanConformance : public VulkanTest {
 protected:
  // A software device is slow, so it gets fewer cases unless KJUDGE_VULKAN_THOROUGH=1.
  std::unique_ptr<Device> OpenAndGauge() {
    return Open([this](Traits& traits, DeviceApi&) {
      thorough_ = !traits.software || Environment("KJUDGE_VULKAN_THOROUGH") == "1";
    });
  }
  bool thorough() const { return thorough_; }

  // An arity of 0 takes any. A kernel for halves is its f32 twin but for its loads and stores,
  // which the maps cover. So unless thorough, it gets no special values and no random views.
  void ExpectEdgesOf(OpClass op_class, size_t arity = 0) {
    const std::unique_ptr<Device> device = OpenAndGauge();
    const bool is_map = op_class == OpClass::kElementwise || op_class == OpClass::kMove;
    Registry fully_checked;
    for (const auto& [signature, kernels] : BySignature(*device)) {
      const OpDefinition& op = *FindOp(signature.first).value();
      const size_t inputs = signature.second.size() - 1;
      if (op.op_class != op_class || (arity != 0 && inputs != arity)) continue;
      if (thorough() || is_map || !HasHalves(signature.second)) {
        for (const Kernel* kernel : kernels) fully_checked.Add(*kernel);
      } else {
        ExpectPlainEdgesConform(*device, kernels);
      }
    }
    EXPECT_FALSE(fully_checked.kernels().empty());
    device->registry() = std::move(fully_checked);
    ExpectEdgesConform(*device);
  }

 private:
  static void ExpectPlainEdgesConform(const Device& device, const Kernels& kernels) {
    EdgeScratches kept;
    for (const Kernel* kernel : kernels) {
      const CheckedProblem any = EdgeProblemsFor(kernel->info).at(0);
      const Verdict verdict = CheckEdges(device, *kernel, any, &kept).value();
      EXPECT_TRUE(verdict.passed()) << kernel->info.name << " " << verdict.reason;
    }
  }

  bool thorough_ = false;
};

TEST_F(VulkanConformance, UnaryEdges) { ExpectEdgesOf(OpClass::kElementwise, 1); }
TEST_F(VulkanConformance, BinaryEdges) { ExpectEdgesOf(OpClass::kElementwise, 2); }
TEST_F(VulkanConformance, MoveEdges) { ExpectEdgesOf(OpClass::kMove); }
TEST_F(VulkanConformance, ReductionEdges) { ExpectEdgesOf(OpClass::kReduction); }
TEST_F(VulkanConformance, RowEdges) { ExpectEdgesOf(OpClass::kRow); }
TEST_F(VulkanConformance, ProductEdges) { ExpectEdgesOf(OpClass::kMatmul, 2); }
TEST_F(VulkanConformance, BiasedProductEdges) { ExpectEdgesOf(OpClass::kMatmul, 3); }
TEST_F(VulkanConformance, AttentionEdges) { ExpectEdgesOf(OpClass::kAttention); }
TEST_F(VulkanConformance, ConvolutionEdges) { ExpectEdgesOf(OpClass::kConvolution); }

TEST_F(VulkanConformance, SeededShapes) {
  const std::unique_ptr<Device> device = OpenAndGauge();
  ExpectSeededProblemsConform(
      *device, {.count = thorough() ? 100 : 16, .most_flops = 2e6, .most_bytes = 1 << 20});
}

// A false alarm would quarantine a good kernel for every problem.
TEST_F(VulkanConformance, AwkwardProblemsRaiseNoFalseAlarm) {
  ExpectAllConform(
      *Open(),
      {"sum f32:300000:s=0", "sum f32:30x40:s=0,1 axes=0", "sum f32:90000x2 axes=0",
       "softmax f32:2x1024:s=1,0", "layer_norm f32:20000x2 f32:2 f32:2 eps=0",
       "layer_norm f32:50x1000:s=1,0 f32:1000 f32:1000 eps=1e-30",
       "layer_norm f32:8x8191:s=1,0 f32:8191 f32:8191 eps=0",
       "layer_norm f32:9x1 f32:1 f32:1 eps=1e-300", "layer_norm f32:9x9 f32:9 f32:9 eps=1e300",
       "rms_norm f32:9000x1 f32:1 eps=0", "rms_norm f32:9x9 f32:9 eps=1e50",
       "rms_norm f32:9x9 f32:9 eps=1e300", "matmul f32:2x9000:s=0,0 f32:9000x2:s=0,0",
       "attention f32:1x1x3x1024 f32:1x1x3x1024 f32:1x1x3x1 scale=1",
       "attention f32:1x1x4x1024:s=0,0,1,0 f32:1x1x3x1024:s=0,0,1,0 f32:1x1x3x1 scale=1",
       "attention f32:1x1x64x64 f32:1x1x64x64 f32:1x1x64x64 scale=1000",
       "attention f32:1x1x8x8 f32:1x1x8x8 f32:1x1x8x8 scale=-1e30",
       "attention f32:1x1x1x1 f32:1x1x2x1 f32:1x1x2x1 scale=40",
       "attention f32:1x2x9x131 f32:1x1x53x131 f32:1x1x53x259 causal=true"});
}

// Odd offsets and sizes make neighbouring invocations and guard bands share words.
TEST_F(VulkanConformance, NarrowTypesWithoutNarrowStorage) {
  ExpectAllConform(
      *Open([](Traits& traits, DeviceApi&) { traits.narrow_storage = false; }),
      {"add f16:67:o=1 f16:67:o=3", "lt bf16:19x35:T bf16:35", "exp f16:4x3:s=-3,1:o=9",
       "where u8:67:o=1 f16:67:o=3 f16:67", "cast u8:1001:o=3 to=bf16", "sum bf16:33x257 axes=0",
       "softmax f16:5x7:o=1", "matmul f16:7x13:o=1 f16:13x5:o=3"});
}

}  // namespace
}  // namespace kjudge::vulkan
