#include <algorithm>
#include <array>
#include <set>
#include <sstream>

#include "absl/strings/str_replace.h"
#include "judge_store/postgres/postgres_store.h"
#include "judge_store/sqlite/sqlite_store.h"
#include "kernels/base/host.h"
#include "kernels/core/found_kernel.h"
#include "server/exchange/imported_kernels.h"
#include "server/records/stored_classes.h"
#include "tests/support/import_export.h"
#include "tests/support/matchers.h"
#include "tests/support/postgres_process.h"

namespace kjudge {
namespace {

// What the samples in tests/data hold: facts of every type.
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

// The hash is in the sample's measurements and picks, so it must not change.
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

// A found kernel's hash is in its measurements, so it must not change either.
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

// An imported kernel's hash must not change, or a second import would repeat it.
void ExpectTablesSample(const Index& index) {
  const std::string old = "unknown/old/imported";
  const std::string product = "matmul f16:8x8 f16:8x8";
  const std::string host = "import:stream-57bc3786";
  const ImplId kernel =
      ImportedKernels({"unknown", "old", "imported"}, CataloguesOfClass(old, index))
          .Declare("matmul", DTypes(3, DType::kF16), "Default", "");
  const UntimedPick& pick = *index.UntimedPicks(old, product).at(0);
  EXPECT_EQ(std::tie(pick.kernel, pick.reference, pick.host), std::tuple(kernel, 0, host));
  EXPECT_NE(index.table<RetimeOrder>().Find({SampleCatalogue().class_name(), "team.scan f16:9"}),
            nullptr);
  const TunableLine* line =
      index.table<TunableLine>().Find({old, "GemmTunableOp_Half_NN", "nn_8_8_8", "", 0, host});
  ASSERT_NE(line, nullptr);
  EXPECT_EQ(std::tie(line->result, line->position), std::tuple("Default,inf", 1));
  std::vector<std::tuple<std::string, std::optional<ImplId>, int64_t>> counts;
  for (const Usage& usage : index.table<Usage>().facts())
    counts.emplace_back(usage.problem, usage.kernel, usage.count);
  EXPECT_EQ(counts,
            (decltype(counts){{"matmul f16:4x4 f16:4x4", std::nullopt, 2}, {product, kernel, 1}}));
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

// Format 3 has no origins, and no times of quarantines.
void ExpectRulesSample(const Index& index, int version) {
  const Quarantine* quarantine = index.table<Quarantine>().Find({SampleKernel().id, "node-1"});
  const Ban* ban = index.table<Ban>().Find({"neg", "simd/neg-t2"});
  const Pin* pin = index.table<Pin>().Find({"neg f32:8"});
  ASSERT_TRUE(quarantine != nullptr && ban != nullptr && pin != nullptr);
  const bool old = version < 4;
  EXPECT_EQ(quarantine->unix_seconds, old ? 0 : 1'790'000'001);
  EXPECT_EQ(ban->origin, (old ? RuleOrigin() : RuleOrigin{"ops", true, 1'790'000'002, "slow"}));
  EXPECT_EQ(pin->origin, (old ? RuleOrigin() : RuleOrigin{"ada@node-1", false, 1'790'000'003}));
}

// From version 4.
void ExpectJobHistorySample(const Index& index) {
  const JobPickKey& key = index.sharing().FindJob("run-42")->picks.begin()->first;
  const JobEpisode* episode = index.table<JobEpisode>().Find({"run-42", 9});
  ASSERT_NE(episode, nullptr);
  EXPECT_EQ(std::tie(episode->kind, episode->epoch, episode->problem, episode->name, episode->host,
                     episode->began_unix_seconds, episode->ended_unix_seconds),
            std::tuple(JobEpisode::Kind::kAgreed, 3, key.problem, "tree", "node-1", 1'790'000'004,
                       1'790'000'005));
  const JobRepick* repick = index.table<JobRepick>().Find({"run-42", key});
  ASSERT_NE(repick, nullptr);
  EXPECT_EQ(std::tie(repick->key, repick->name), std::tuple(key, "serial"));
}

// From version 4.
void ExpectMoeSample(const Index& index) {
  const MoeConfig* config =
      index.table<MoeConfig>().Find({"cuda/nvidia-h200/imported", "moe.experts e=4 n=1024"});
  ASSERT_NE(config, nullptr);
  EXPECT_EQ(std::tie(config->file_name, config->text, config->host),
            std::tuple("E=4,N=1024,device_name=NVIDIA_H200.json", R"({"1": {"BLOCK_SIZE_M": 16}})",
                       "import:/x"));
}

// From version 4.
void ExpectEffortSample(const Index& index) {
  const TuningCost* cost = index.table<TuningCost>().Find({"cpu/x", "team.scan f16:9"});
  const JobTally* tally = index.table<JobTally>().Find({"run-42", 13});
  ASSERT_TRUE(cost != nullptr && tally != nullptr);
  EXPECT_EQ(std::tie(cost->nanoseconds, cost->last_job), std::tuple(99, "run-42"));
  EXPECT_EQ(std::tie(tally->job_created_unix_seconds, tally->tuned, tally->predicted, tally->reused,
                     tally->untuned, tally->refused, tally->tuning_ns, tally->waiting_ns,
                     tally->tuning_saved_ns, tally->kernel_saved_ns),
            std::tuple(1'790'000'000, 1, 2, 3, 4, 5, 6, 7, 8, 9));
  const SearchRecord* search = index.table<SearchRecord>().Find({"cpu/x", "team.scan f16:9", 5});
  ASSERT_NE(search, nullptr);
  EXPECT_EQ(std::tie(search->spent_ns, search->trials, search->budget_ns), std::tuple(6, 7, 8));
  const auto& [problem, name, reason] = tally->refusals.at(0);
  EXPECT_EQ(std::tie(problem, name, reason), std::tuple("team.scan f16:9", "tree", "why"));
}

// The sample has each record type of its version and no other, and each is still written alike.
void ExpectEveryRecordType(Ledger& ledger, int version) {
  std::set<int> declared;
  for (const RecordKind& kind : kRecordKinds) {
    if (kind.first_format <= version) declared.insert(kind.number);
  }
  std::set<int> stored;
  const auto note = [&stored](const Record& record, int64_t /*revision*/) {
    stored.insert(static_cast<int>(record.type));
    EXPECT_EQ(Encode(Decode(record).value()), record);
    return absl::OkStatus();
  };
  EXPECT_OK(ledger.WithStore([&note](Store& store) { return store.Snapshot(note).status(); }));
  EXPECT_EQ(stored, declared) << "a new record type needs a new kStoreFormat, with its own sample";
}

void ExpectWholeSample(Ledger& ledger, int version) {
  ExpectEveryRecordType(ledger, version);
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
  ExpectSharingSample(view.index.sharing());
  ExpectFoundSample(view.index);
  ExpectTablesSample(view.index);
  ExpectRulesSample(view.index, version);
  if (version < 4) return;
  ExpectVerdictsSample(view.index);
  ExpectJobHistorySample(view.index);
  ExpectMoeSample(view.index);
  ExpectEffortSample(view.index);
  const JournalMark* mark = view.index.table<JournalMark>().Find({11});
  EXPECT_TRUE(mark != nullptr && mark->last_token == 12);
}

std::string SampleFile(const std::string& kind, int version, const std::string& suffix) {
  return ReadFile(absl::StrCat(KJUDGE_SOURCE_DIR "/tests/data/", kind, "-v", version, suffix))
      .value();
}

// Every version has a sample export. One that changes no table needs no dumps.
constexpr std::array kDumpedFormats = {3, 4};

TEST(StoreFormat, BothDatabasesAreAtTheCurrentVersion) {
  EXPECT_EQ(FormatAfter(StoreMigrations()), kStoreFormat);
  EXPECT_EQ(SchemaSteps().back().format, kStoreFormat);
}

// An older daemon would call a store damaged that had a type unknown to it under its own version.
TEST(StoreFormat, NoRecordTypeJoinsAnExistingVersion) {
  const auto count_up_to = [](int version) {
    return std::ranges::count_if(
        kRecordKinds, [version](const RecordKind& kind) { return kind.first_format <= version; });
  };
  EXPECT_EQ(count_up_to(3), 15);
  EXPECT_EQ(count_up_to(4), 25);
}

TEST(StoreFormat, EveryVersionsSampleOpensWhole) {
  for (const int version : kDumpedFormats) {
    const TemporaryDirectory directory;
    const std::string path = directory / kStoreFileName;
    ASSERT_OK(Database::Open(path, Database::Mode::kCreate)
                  ->Execute(SampleFile("store", version, ".sql")));
    ExpectWholeSample(*Ledger::Open(OpenSqliteStore(path).value(), {}).value(), version);
  }
}

TEST(StoreFormat, EveryVersionsPostgresSampleOpensWholeAndTakesWrites) {
  for (const int version : kDumpedFormats) {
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
  for (int version = kOldestStoreFormat; version <= kStoreFormat; ++version) {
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

TEST(StoreFormat, UnreleasedVersionsAreRefusedAndLeftUntouched) {
  PostgresProcess server;
  ASSERT_OK(server.Start());
  ASSERT_OK(server.Execute(SampleFile("postgres", 3, ".sql")));
  for (const int version : {1, 2}) {
    const std::string cause =
        absl::StrCat("format version ", version, ", which was never released");
    const TemporaryDirectory directory;
    const std::string path = directory / "old.sqlite";
    ASSERT_OK(Database::Open(path, Database::Mode::kCreate)
                  ->Execute(absl::StrCat(SampleFile("store", 3, ".sql"),
                                         "PRAGMA user_version = ", version)));
    const std::string before = ReadFile(path).value();
    EXPECT_ERROR(OpenSqliteStore(path), kFailedPrecondition, cause);
    EXPECT_TRUE(ReadFile(path).value() == before);

    ASSERT_OK(server.Execute(absl::StrCat("UPDATE kjudge_head SET format = ", version)));
    EXPECT_ERROR(OpenPostgresStore(server.url()), kFailedPrecondition, cause);
    EXPECT_EQ(server.QueryInteger("SELECT format FROM kjudge_head").value(), version);

    const std::unique_ptr<Ledger> ledger =
        Ledger::Open(OpenSqliteStore(directory / kStoreFileName).value(), {}).value();
    std::istringstream file(absl::StrReplaceAll(
        SampleFile("export", 3, ".jsonl"), {{"export\":3", absl::StrCat("export\":", version)}}));
    EXPECT_INVALID(ImportExport(file, *ledger, [] { return false; }), cause);
    EXPECT_EQ(ledger->Read().index.revision(), 0);
  }
}

}  // namespace
}  // namespace kjudge
