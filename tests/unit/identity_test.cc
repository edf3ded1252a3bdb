#include <cstdlib>
#include <fstream>

#include "kernels/base/host.h"
#include "kernels/base/limits.h"
#include "tests/support/catalogues.h"
#include "tests/support/matchers.h"
#include "tests/support/temporary_directory.h"

namespace kjudge {
namespace {

TEST(ImplId, EachOfTheFiveFieldsTellsKernelsApart) {
  const ImplId id = NegKernel("a").id;
  std::vector<ImplId> others(5, id);
  others[0].backend = "cuda";
  others[1].op = "relu";
  others[2].dtypes[1] = DType::kF16;
  others[3].kernel_source = "other";
  others[4].kernel_revision_hash = 0;
  for (const ImplId& other : others) {
    EXPECT_NE(other, id);
    EXPECT_NE(other < id, id < other);
  }
}

TEST(ImplId, ClassifiesBySource) {
  EXPECT_EQ(Classify({.kernel_source = "baracuda"}), ImplClass::kBaracuda);
  for (const char* vendor :
       {"cublas", "cudnn", "cutlass", "rocblas", "mkl", "aocl", "onednn", "blis", "libxsmm"}) {
    EXPECT_EQ(Classify({.kernel_source = vendor}), ImplClass::kVendor) << vendor;
  }
  EXPECT_EQ(Classify({.kernel_source = "simd"}), ImplClass::kNative);
}

TEST(Revision, FortyTilingsDiffer) {
  std::set<uint64_t> revisions;
  for (int tile = 0; tile < 40; ++tile)
    revisions.insert(RevisionHash(7, absl::StrCat("tile", tile), "1.0"));
  EXPECT_EQ(revisions.size(), 40);
}

TEST(Revision, FollowsTheSourceAndTheLibraryVersion) {
  EXPECT_NE(RevisionHash(7, "t1", "1.0"), RevisionHash(8, "t1", "1.0"));
  EXPECT_NE(RevisionHash(7, "t1", "1.0"), RevisionHash(7, "t1", "1.1"));
}

// A small source tree, hashed by the script that the build runs.
class SourceTree {
 public:
  SourceTree() {
    std::filesystem::create_directories(root_ / "cpu");
    std::filesystem::create_directories(root_ / "core");
    Append("cpu/kernel.cc", "#include <vector>\n#include \"cpu/helper.h\"\n");
    Append("cpu/helper.h", "#include \"core/values.h\"\n");
    for (const char* file : {"cpu/helper.cc", "cpu/other.cc", "core/values.h", "core/values.cc"})
      Append(file, "// code\n");
  }

  void Append(const std::string& file, const std::string& text) const {
    std::ofstream(root_ / file, std::ios::app) << text;
  }

  std::string Hash(const std::string& flags = "-O3") const {
    const std::string command =
        absl::StrCat("'" KJUDGE_CMAKE "' -DROOT=", root_.path(),
                     " -DSOURCE=cpu/kernel.cc '-DFLAGS=", flags, "' -DOUTPUT=", root_ / "hash.h",
                     " -P '" KJUDGE_SOURCE_DIR "/deploy/cmake/SourceHash.cmake'");
    EXPECT_EQ(std::system(command.c_str()), 0);
    return ReadFile(root_ / "hash.h").value();
  }

 private:
  TemporaryDirectory root_;
};

TEST(Revision, TwoBuildsOfOneSourceAgreeWhereverTheyAre) {
  EXPECT_EQ(SourceTree().Hash("-O3 -I/here -g"), SourceTree().Hash("-O3 -I/there -Werror"));
}

TEST(Revision, FollowsCodeGenerationFlags) {
  EXPECT_NE(SourceTree().Hash("-O3"), SourceTree().Hash("-O3 -ffast-math"));
}

TEST(Revision, AnEditRetiresOnlyTheTimingsThatItCouldAffect) {
  const std::string original = SourceTree().Hash();
  const auto changes = [&](const std::string& file) {
    const SourceTree tree;
    tree.Append(file, "// edit\n");
    return tree.Hash() != original;
  };
  for (const char* file : {"cpu/kernel.cc", "cpu/helper.h", "cpu/helper.cc", "core/values.h"})
    EXPECT_TRUE(changes(file)) << file;
  for (const char* file : {"cpu/other.cc", "core/values.cc"}) EXPECT_FALSE(changes(file)) << file;
}

TEST(DeviceClass, NameHasAllThatMakesTimingsTransferable) {
  const DeviceClass card{"cuda", "NVIDIA H100 (80GB)", "sm_90", 0, 132, "580.65"};
  EXPECT_EQ(card.Name(), "cuda/nvidia-h100-80gb/sm_90/132sm/580.65");
  EXPECT_EQ((DeviceClass{"cpu", "AMD EPYC", "avx2", 32 << 20}.Name()), "cpu/amd-epyc/avx2/32768k");
}

absl::StatusOr<Catalogue> TryCatalogue(std::vector<KernelInfo> kernels,
                                       DeviceRates rates = kInstantRates) {
  return Catalogue::From({"cpu", "test"}, rates, std::move(kernels));
}

TEST(Catalogue, RefusesWhatRankingCouldNotUse) {
  EXPECT_INVALID(TryCatalogue({NegKernel("a"), NegKernel("a")}), "two kernels have the ImplId");
  EXPECT_INVALID(TryCatalogue({NegKernel("a", -1)}), "out of range");
  EXPECT_INVALID(TryCatalogue({NegKernel("a", 1, "cuda")}), "not the device's");
  EXPECT_INVALID(TryCatalogue({NegKernel(std::string(257, 'n'))}), "limit of 256");
  EXPECT_INVALID(TryCatalogue({NegKernel("a")}, {.flops_per_ns = 1}), "rates");
  KernelInfo stray = NegKernel("a");
  stray.layout_limits = {{.input = 1}};
  EXPECT_INVALID(TryCatalogue({stray}), "layout limit");
}

TEST(Catalogue, HoldsAtMost100000VariantsOfAnOp) {
  std::vector<KernelInfo> kernels;
  kernels.reserve(kMaxVariantsPerOp + 1);
  for (size_t i = 0; i < kMaxVariantsPerOp; ++i) kernels.push_back(NegKernel(absl::StrCat(i)));
  EXPECT_OK(TryCatalogue(kernels));
  kernels.push_back(NegKernel("one more"));
  EXPECT_INVALID(TryCatalogue(kernels), "limit of 100000");
}

}  // namespace
}  // namespace kjudge
