#include <sstream>

#include "judge_store/archive/import.h"
#include "judge_store/postgres/postgres_store.h"
#include "judge_store/sqlite/sqlite_store.h"
#include "kernels/base/host.h"
#include "kernels/core/found_kernel.h"
#include "server/exchange/imported_kernels.h"
#include "tests/support/matchers.h"
#include "tests/support/postgres_process.h"

namespace kjudge {
namespace {

// What the samples in tests/data hold: one fact of each type, with no field at its default.
const KernelInfo& SampleKernel() {
  static const KernelInfo kKernel{
      {"cpu", "neg", {DType::kF32, DType::kBF16}, "simd", 0xFEDC'BA98'7654'3210},
      "simd/neg-t2",
      {{"elements", 2, 99}},
      {{0, Layout::kBlasMatrix, 16, false}},
      {0.5, 0.25, 3, 4},
      2,
      4096,
      1e-6,
      false,
      true};
  return kKernel;
}

Catalogue SampleCatalogue() {
  return Catalogue::From({"cpu", "Model 1", "avx2", 1 << 20, 3, "1.2"},
                         {2, 1.5, 2.5, 3.5, 4.5, 5.5, 6.5, 7.5, 8.5, true}, {SampleKernel()})
      .value();
}

Measurement SampleMeasurement() {
  return {1000, 20, 300, 1100, 1'790'000'000,  42,       2e-7,
          9,    1,  2,   true, Failure::kHang, "node-1", "why"};
}

// From version 2. The hash is in the sample's measurements and picks, so it must not change.
void ExpectSharingSample(const SharingIndex& sharing) {
  const ImplId variant{"cpu", "team.scan", {DType::kF16}, "python", 0x3F46'F58B'48C8'7C94};
  const std::vector<DeclaredVariant> variants = {{"serial", 7}, {"tree", 8}};
  ASSERT_EQ(sharing.DeclarationsOf("team.scan").size(), 1);
  const StoredDeclaration& declared = sharing.DeclarationsOf("team.scan")[0];
  EXPECT_EQ(
      declared.declaration,
      (Declaration{
          SampleCatalogue().device_class(), "team.scan", {DType::kF16}, "python", 2, variants}));
  EXPECT_EQ(declared.catalogue->kernels()[1].id, variant);
  EXPECT_EQ(declared.catalogue->id(), declared.id);
  const std::string device_class = SampleCatalogue().class_name();
  const std::string problem = ProblemKey(ProblemOf("team.scan f16:8@cuda:1 Scale=0.50 mode=Up"));
  EXPECT_TRUE(sharing.lost_leases().contains({device_class, problem, variant}));

  const JobEntry* entry = sharing.FindJob("run-42");
  ASSERT_NE(entry, nullptr);
  EXPECT_EQ(
      std::tie(entry->job.threads, entry->job.created_unix_seconds, entry->job.used_unix_seconds),
      std::tuple(2, 1'790'000'000, 1'790'000'060));
  EXPECT_EQ(entry->ops.at({3, "team.scan"}).variants, variants);
  const JobPickKey key{3, problem, device_class, RequirementsKey({0.25, true, 4096})};
  EXPECT_EQ(entry->picks.at(key), (JobPick{"run-42", key, variant, "tree", {"another spelling"}}));
}

// From version 3. A found kernel's hash is in its measurements, so it must not change either.
void ExpectFoundSample(const Index& index) {
  const std::span<const Observation> observations =
      index.Observations(SampleCatalogue().class_name(), "neg f32:8");
  ASSERT_EQ(observations.size(), 1);
  Measurement expected = SampleMeasurement();
  expected.found_name = "simd/neg-t2@tile8";
  EXPECT_EQ(observations[0].value, expected);
  EXPECT_EQ(SampleCatalogue().Resolve(*observations[0].kernel, expected.found_name),
            FoundKernelInfo(SampleKernel(), "tile8"));
}

// From version 4.
void ExpectVerdictsSample(const Index& index) {
  const std::string device_class = SampleCatalogue().class_name();
  const std::vector<const Verdicts*> verdicts = index.VerdictsOn(device_class, "team.scan f16:9");
  ASSERT_EQ(verdicts.size(), 1);
  EXPECT_EQ(std::tie(verdicts[0]->context, verdicts[0]->host), std::tuple(77, "node-1"));
  EXPECT_EQ(verdicts[0]->by_variant,
            (std::vector<VariantVerdict>{
                {5, Ruling::kPassed}, {6, Ruling::kUnchecked}, {7, Ruling::kFailed, "why"}}));
  EXPECT_EQ(*index.IncumbentOf(device_class, "neg f32:8"), SampleKernel().id);
  EXPECT_EQ(index.standings().VerdictOn(SampleKernel().id, device_class, "node-2"), "");
  EXPECT_NE(index.standings().DoubtOn(SampleKernel().id, "node-3"), nullptr);
}

void ExpectWholeSample(const Ledger& ledger, int version) {
  const Ledger::View view = ledger.Read();
  const std::string device_class = "cpu/model-1/avx2/1024k/3sm/1.2";
  const StoredCatalogue* stored = view.index.FindCatalogue(device_class, SampleCatalogue().id());
  ASSERT_NE(stored, nullptr);
  EXPECT_TRUE(*stored->catalogue == SampleCatalogue() && stored->from_worker);
  const std::span<const Observation> observations =
      view.index.Observations(device_class, ProblemKey(ProblemOf("neg f32:4x3:T:o=3")));
  ASSERT_EQ(observations.size(), 1);
  EXPECT_EQ(observations[0].value, SampleMeasurement());
  EXPECT_EQ(*observations[0].kernel, SampleKernel().id);
  EXPECT_EQ(*observations[0].anchor, SampleKernel().id);
  const Standings& standings = view.index.standings();
  EXPECT_EQ(standings.VerdictOn(SampleKernel().id, device_class, "node-1"), "crashed");
  // What passed the first check is kept, but has to pass again.
  EXPECT_EQ(standings.IsChecked(SampleKernel().id, device_class), version >= 4);
  EXPECT_EQ(standings.Of(SampleKernel().id)->outdated_classes.contains(device_class), version < 4);
  EXPECT_TRUE(standings.IsBanned("neg", "simd/neg-t2"));
  EXPECT_EQ(standings.pins.at("neg f32:8"), "simd/neg-t2");
  if (version >= 2) ExpectSharingSample(view.index.sharing());
  if (version >= 3) ExpectFoundSample(view.index);
  if (version >= 4) ExpectVerdictsSample(view.index);
}

std::string SampleFile(const std::string& kind, int version, const std::string& suffix) {
  return ReadFile(absl::StrCat(KJUDGE_SOURCE_DIR "/tests/data/", kind, "-v", version, suffix))
      .value();
}

// PostgreSQL and export files begin with it.
constexpr int kFirstSharedFormat = 3;

TEST(StoreFormat, BothDatabasesAreAtTheCurrentVersion) {
  EXPECT_EQ(StoreMigrations().size(), kStoreFormat);
  EXPECT_EQ(SchemaSteps().back().format, kStoreFormat);
}

TEST(StoreFormat, EveryVersionsSampleOpensWhole) {
  for (int version = 1; version <= kStoreFormat; ++version) {
    const TemporaryDirectory directory;
    const std::string path = directory / kStoreFileName;
    ASSERT_OK(Database::Open(path, Database::Mode::kCreate)
                  ->Execute(SampleFile("store", version, ".sql")));
    ExpectWholeSample(*Ledger::Open(OpenSqliteStore(path).value(), {}).value(), version);
  }
}

TEST(StoreFormat, EveryVersionsPostgresSampleOpensWholeAndTakesWrites) {
  for (int version = kFirstSharedFormat; version <= kStoreFormat; ++version) {
    PostgresProcess server;
    ASSERT_OK(server.Start());
    ASSERT_OK(server.Execute(SampleFile("postgres", version, ".sql")));
    const std::unique_ptr<Ledger> ledger =
        Ledger::Open(OpenPostgresStore(server.url()).value(), {}).value();
    EXPECT_OK(ledger->Write({{Ban{"neg", "another"}}}));
    ExpectWholeSample(*ledger, version);
  }
}

TEST(StoreFormat, EveryVersionsExportImportsWhole) {
  for (int version = kFirstSharedFormat; version <= kStoreFormat; ++version) {
    const TemporaryDirectory directory;
    const std::unique_ptr<Ledger> ledger =
        Ledger::Open(OpenSqliteStore(directory / kStoreFileName).value(), {}).value();
    std::istringstream file(SampleFile("export", version, ".jsonl"));
    ASSERT_OK(ImportExport(file, *ledger, [] { return false; }));
    // An import counts as a use of a job, so the sample's time of use is put back.
    Job job = ledger->Read().index.sharing().FindJob("run-42")->job;
    EXPECT_GT(std::exchange(job.used_unix_seconds, 1'790'000'060), 1'700'000'000);
    ASSERT_OK(ledger->Write({{job}}));
    ExpectWholeSample(*ledger, version);
  }
}

// From version 3. An imported kernel's hash must not change, or a second import would repeat it.
TEST(StoreFormat, UntimedPicksRetimeOrdersTunableLinesAndCountsOpenWhole) {
  const TemporaryDirectory directory;
  const std::unique_ptr<Ledger> ledger =
      Ledger::Open(OpenSqliteStore(directory / kStoreFileName).value(), {}).value();
  std::istringstream file(SampleFile("export", 3, "-tables.jsonl"));
  ASSERT_EQ(ImportExport(file, *ledger, [] { return false; }).value().imported, 5);
  const Ledger::View view = ledger->Read();
  const std::string old = "unknown/old/imported";
  const std::string product = "matmul f16:8x8 f16:8x8";
  const std::string host = "import:stream-57bc3786";
  const ImplId kernel = ImportedKernels({"unknown", "old", "imported"}, view.index)
                            .Declare("matmul", DTypes(3, DType::kF16), "Default", "");
  const UntimedPick& pick = *view.index.UntimedPicks(old, product).at(0);
  EXPECT_EQ(std::tie(pick.kernel, pick.reference, pick.host), std::tuple(kernel, 0, host));
  EXPECT_NE(
      view.index.table<RetimeOrder>().Find({SampleCatalogue().class_name(), "team.scan f16:9"}),
      nullptr);
  const TunableLine* line =
      view.index.table<TunableLine>().Find({old, "GemmTunableOp_Half_NN", "nn_8_8_8", "", 0, host});
  ASSERT_NE(line, nullptr);
  EXPECT_EQ(std::tie(line->result, line->position), std::tuple("Default,inf", 1));
  std::vector<std::tuple<std::string, std::optional<ImplId>, int64_t>> counts;
  for (const Usage& usage : view.index.table<Usage>().facts())
    counts.emplace_back(usage.problem, usage.kernel, usage.count);
  EXPECT_EQ(counts,
            (decltype(counts){{"matmul f16:4x4 f16:4x4", std::nullopt, 2}, {product, kernel, 1}}));
}

}  // namespace
}  // namespace kjudge
