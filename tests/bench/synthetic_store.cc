#include "tests/bench/synthetic_store.h"

#include <ctime>
#include <random>

#include "judge_store/facts.h"
#include "judge_store/sqlite/sqlite_store.h"
#include "kernels/base/hash.h"
#include "kernels/core/spelling.h"

namespace kjudge {

std::shared_ptr<const Catalogue> SyntheticCatalogue() {
  std::vector<KernelInfo> kernels;
  for (int i = 0; i < kSyntheticKernels; ++i) {
    const std::string source = i % 2 == 0 ? "onednn" : "blis";
    const std::string name = absl::StrCat(source, "/tiling", i, "-t1");
    kernels.push_back(
        {.id = {"cpu", "matmul", DTypes(3, DType::kF32), source, RevisionHash(1, name, "")},
         .name = name,
         .shape_limits = {AtMost("m", 1 << 20)},
         .layout_limits = {{.input = 0, .layout = Layout::kBlasMatrix},
                           {.input = 1, .layout = Layout::kBlasMatrix}},
         .error_bound = 1e-5});
  }
  const DeviceClass device_class{.backend = "cpu",
                                 .model = "synthetic 64-core processor",
                                 .architecture = "avx2",
                                 .cache_bytes = 32 << 20};
  const DeviceRates rates{.flops_per_ns = 90,
                          .cached_bytes_per_ns = 50,
                          .bytes_per_ns = 20,
                          .peak_bytes_per_ns = 30,
                          .strided_bytes_per_ns = 4};
  return std::make_shared<const Catalogue>(
      Catalogue::From(device_class, rates, std::move(kernels)).value());
}

CheckedProblem SyntheticProblem(int64_t index) {
  const int64_t m = 1 + (index % 1000);
  const int64_t k = 64 * (1 + index / 1000 % 32);
  const int64_t n = 256 * (1 + index / 32'000);
  return CheckedProblem::From(
             {"matmul",
              {Operand::Contiguous(DType::kF32, {m, k}), Operand::Contiguous(DType::kF32, {k, n})}})
      .value();
}

std::vector<RecordWrite> SyntheticRun(int64_t index) {
  static const std::shared_ptr<const Catalogue> kCatalogue = SyntheticCatalogue();
  std::mt19937_64 random(index);
  const std::string key = ProblemKey(SyntheticProblem(index));
  // The host's name is too long to be stored inline, as most real ones are.
  Measurement value{.spread_ns = 900,
                    .unix_seconds = std::time(nullptr),
                    .run = random(),
                    .error = 3e-7,
                    .samples = 9,
                    .host = "node-0123.cluster.example"};
  std::vector<RecordWrite> writes;
  for (const KernelInfo& kernel : kCatalogue->kernels()) {
    value.median_ns = std::uniform_int_distribution<int64_t>(100'000, 900'000)(random);
    writes.push_back({Encode(
        {KeyedMeasurement{kCatalogue->class_name(), key, kernel.id, std::nullopt, value}})});
  }
  return writes;
}

absl::Status FillSyntheticStore(Store& store, int64_t problems) {
  std::vector<RecordWrite> writes = {{Encode({StoredCatalogue::Of(SyntheticCatalogue(), true)})}};
  for (int64_t index = 0; index < problems; ++index) {
    std::ranges::move(SyntheticRun(index), std::back_inserter(writes));
    if (writes.size() >= 50'000)
      KJ_RETURN_IF_ERROR(store.Append(RandomId(), std::exchange(writes, {})).status());
  }
  return store.Append(RandomId(), writes).status();
}

absl::Status FillSyntheticStore(const std::string& path, int64_t problems) {
  KJ_ASSIGN_OR_RETURN(const std::unique_ptr<Store> store, OpenSqliteStore(path));
  return FillSyntheticStore(*store, problems);
}

}  // namespace kjudge
