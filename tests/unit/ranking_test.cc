#include "kernels/ranking/combine.h"
#include "kernels/ranking/price.h"
#include "tests/unit/ranking_world.h"

namespace kjudge {
namespace {

using testing::HasSubstr;

std::vector<KernelInfo> NumberedKernels(int count) {
  std::vector<KernelInfo> kernels;
  kernels.reserve(count);
  for (int i = 0; i < count; ++i) kernels.push_back(NegKernel(absl::StrCat("k", i), 100 + i));
  return kernels;
}

TEST(Enumerate, EveryKernelOfTheOpAndDtypesWithNoTopN) {
  std::vector<KernelInfo> kernels = NumberedKernels(50);
  kernels.emplace_back(NegKernel("other op")).id.op = "relu";
  kernels.emplace_back(NegKernel("other dtypes")).id.dtypes = {DType::kF16, DType::kF16};
  const RankedList list = RankingWorld(kernels).Ranked();
  EXPECT_EQ(list.candidates.size(), 50);
  EXPECT_TRUE(list.rejected.empty());
}

TEST(Enumerate, PlacementsGoInOrder) {
  RankingWorld world({NegKernel("first")});
  world.devices.emplace_back("cpu:1", CatalogueOf({NegKernel("second")}));
  EXPECT_EQ(world.Order(), (Names{"first", "second"}));
  std::swap(world.devices[0], world.devices[1]);
  EXPECT_EQ(world.Order(), (Names{"second", "first"}));
}

TEST(Enumerate, PlacementWithNoKernelAddsNothing) {
  RankingWorld world({NegKernel("a")});
  AddGpu(world, {});
  EXPECT_EQ(world.Order(), Names{"a"});
}

TEST(Enumerate, NoPlacementsGiveNoCandidates) {
  RankingWorld world({NegKernel("a")});
  world.devices.clear();
  EXPECT_EQ(world.Order(), Names{});
}

TEST(Enumerate, NoCandidateSaysWhatIsAvailable) {
  RankingWorld world({NegKernel("a")});
  world.problem = ProblemOf("neg i8:4");
  EXPECT_EQ(world.Ranked().no_kernel, "no kernel for neg i8 -> i8; available: f32 -> f32");
}

TEST(Order, AnIncumbentLosesOnlyToAClearLead) {
  const auto winner_if_the_other_takes = [](int64_t median_ns, int64_t spread_ns) {
    const std::vector<KernelInfo> kernels = NumberedKernels(2);
    RankingWorld world(kernels);
    world.index.Apply(
        {Incumbent{world.devices[0].second.class_name(), ProblemKey(world.problem), kernels[1].id}},
        1);
    world.Record(kernels[0], {.median_ns = median_ns, .spread_ns = spread_ns, .samples = 16});
    world.Record(kernels[1], {.median_ns = 1000, .samples = 16});
    return world.Winner().name;
  };
  EXPECT_EQ(winner_if_the_other_takes(980, 0), "k1");
  EXPECT_EQ(winner_if_the_other_takes(900, 0), "k0");
  EXPECT_EQ(winner_if_the_other_takes(900, 200), "k1");
}

TEST(Filter, AKernelThatAnotherHostFoundWrongIsNotVerifiedUntilThisOneHasLooked) {
  const KernelInfo kernel = NegKernel("a");
  RankingWorld world({kernel});
  world.index.Apply({EdgeCheck{world.devices[0].second.class_name(), kernel.id}}, 1);
  EXPECT_TRUE(world.Winner().verified);
  world.index.Apply({Quarantine{kernel.id, "there", "why"}}, 2);
  EXPECT_FALSE(world.Winner().verified);
  world.index.Apply({Acquittal{kernel.id, "here"}}, 3);
  EXPECT_TRUE(world.Winner().verified);
}

TEST(Filter, ShapeLimitsRefuseInASentence) {
  KernelInfo small = NegKernel("small");
  small.shape_limits = {AtMost("elements", 128)};
  EXPECT_EQ(RankingWorld({small}).FirstRejection(), "elements = 250 is above 128");
  small.shape_limits = {AtLeast("elements", 250), AtMost("elements", 250)};
  EXPECT_EQ(RankingWorld({small}).Order(), Names{"small"});
}

TEST(Filter, LayoutLimitsRefuseWhenNoCopyIsAllowed) {
  KernelInfo strict = NegKernel("strict");
  strict.layout_limits = {
      {.layout = Layout::kContiguous, .align_bytes = 16, .copy_allowed = false}};
  RankingWorld world({strict});
  world.problem = ProblemOf("neg f32:10x25:T");
  EXPECT_EQ(world.FirstRejection(), "operand 1 is not contiguous");
  world.problem = ProblemOf("neg f32:10x25:o=1");
  EXPECT_EQ(world.FirstRejection(), "operand 1 is aligned to 4 bytes, below 16");
}

TEST(Filter, ReducedPrecisionIsOptIn) {
  KernelInfo tf32 = NegKernel("tf32");
  tf32.reduced_precision = true;
  tf32.error_bound = 1e-3;
  RankingWorld world({tf32});
  EXPECT_THAT(world.FirstRejection(), HasSubstr("below its operands' precision"));
  world.requirements.max_error = 1e-3;
  EXPECT_EQ(world.Order(), Names{"tf32"});
  world.requirements.max_error = 1e-4;
  EXPECT_EQ(world.FirstRejection(), "its error of up to 0.001 is above 0.0001");
}

TEST(Filter, ObservedErrorCountsWhenItExceedsTheBound) {
  RankingWorld world({NegKernel("a")});
  Measurement imprecise = TimingOf(5);
  imprecise.error = 0.5;
  world.Record(NegKernel("a"), imprecise);
  world.requirements.max_error = 0.1;
  EXPECT_THAT(world.FirstRejection(), HasSubstr("0.5"));
}

TEST(Filter, DeterminismThreadsAndWorkspaceAreRequirements) {
  KernelInfo greedy = NegKernel("greedy");
  greedy.bit_stable = false;
  greedy.threads = 4;
  greedy.workspace_bytes = 2048;
  RankingWorld world({greedy});
  EXPECT_EQ(world.Order(), Names{"greedy"});
  world.requirements = {.deterministic = true};
  EXPECT_THAT(world.FirstRejection(), HasSubstr("bit-stable"));
  world.requirements = {.threads = 3};
  EXPECT_EQ(world.FirstRejection(), "needs 4 threads, above the budget of 3");
  world.requirements = {.max_workspace_bytes = 1024};
  EXPECT_EQ(world.FirstRejection(), "needs 2 KiB of workspace, above the cap of 1 KiB");
}

TEST(Filter, MemoryCountsTensorsAndWorkspace) {
  RankingWorld world({NegKernel("a")});
  world.memory_bytes = 1999;
  EXPECT_THAT(world.FirstRejection(), HasSubstr("of memory"));
  world.memory_bytes = 2000;
  EXPECT_EQ(world.Order(), Names{"a"});
}

TEST(Filter, QuarantineHoldsOnItsHostAndEverywhereOnceASecondAgrees) {
  RankingWorld world({NegKernel("a")});
  world.index.Apply({Quarantine{NegKernel("a").id, "there", "crashed"}}, 1);
  EXPECT_EQ(world.Order(), Names{"a"});
  world.host = "there";
  EXPECT_EQ(world.FirstRejection(), "quarantined: crashed");
  world.host = "here";
  world.index.Apply({Quarantine{NegKernel("a").id, "yonder", "crashed"}}, 2);
  EXPECT_EQ(world.FirstRejection(), "quarantined: crashed");
}

TEST(Filter, QuarantineEndsWithTheRevision) {
  KernelInfo edited = NegKernel("a");
  ++edited.id.kernel_revision_hash;
  RankingWorld world({edited});
  world.index.Apply({Quarantine{NegKernel("a").id, "here", "crashed"}}, 1);
  EXPECT_EQ(world.Order(), Names{"a"});
}

TEST(Filter, FailedVerificationOutweighsAnotherHostsTiming) {
  RankingWorld world({NegKernel("a")});
  world.Record(NegKernel("a"), TimingOf(1));
  world.Record(NegKernel("a"),
               {.failure = Failure::kWrong, .host = "there", .reason = "gave zeros"});
  EXPECT_EQ(world.FirstRejection(), "failed verification on there: gave zeros");
  EXPECT_THAT(world.Ranked(Detail::kRetained).no_kernel, HasSubstr("gave zeros"));
}

TEST(Price, EstimateIsTheSlowerOfComputeAndMemoryPlusOverhead) {
  const CheckedProblem problem = ProblemOf("neg f32:1000");  // 1,000 flops and 8,000 bytes.
  const auto estimate = [&](double flops_per_ns) {
    DeviceRates rates = kInstantRates;
    rates.flops_per_ns = flops_per_ns;
    rates.bytes_per_ns = 4;
    return EstimateKernelNs(NegKernel("a", 7), problem, CatalogueOf({}, rates));
  };
  EXPECT_EQ(estimate(1), 2007);
  EXPECT_EQ(estimate(0.1), 10'007);
}

TEST(Price, TotalIsKernelPlusLayoutFixPlusTransfer) {
  KernelInfo dense = NegKernel("dense", 100, "cuda");
  dense.layout_limits = {{.layout = Layout::kContiguous}};
  RankingWorld world({});
  AddGpu(world, {dense});
  world.problem = ProblemOf("neg f32:10x25:T");
  const Candidate winner = world.Winner();
  EXPECT_EQ(winner.kernel_ns, 100);
  EXPECT_EQ(winner.layout_ns, 1050);
  EXPECT_EQ(winner.transfer_ns, 5100);
  EXPECT_EQ(winner.total_ns, 6250);
  EXPECT_EQ(winner.workspace_bytes, 1000);
}

TEST(Price, DataStaysWhereItIsUnlessMovingPays) {
  RankingWorld world({NegKernel("host", 1000)});
  AddGpu(world, {NegKernel("card", 10, "cuda")});
  EXPECT_EQ(world.Winner().device, "cpu");
  world.problem = ProblemOf("neg f32:10x25@cuda:0");
  EXPECT_EQ(world.Winner().total_ns, 10);
  EXPECT_EQ(world.Ranked().candidates[1].transfer_ns, 5100);
}

TEST(Price, SumsSaturate) {
  RankingWorld world({NegKernel("host")});
  AddGpu(world, {NegKernel("endless", 1e300, "cuda")});
  EXPECT_EQ(world.Ranked().candidates[1].total_ns, kUnbounded);
}

TEST(Price, SlowMeasurementLosesToFastEstimate) {
  RankingWorld world({NegKernel("measured", 1), NegKernel("estimated", 100)});
  world.Record(NegKernel("measured"), TimingOf(500));
  EXPECT_EQ(world.Order(), (Names{"estimated", "measured"}));
}

TEST(Price, EachCandidateSaysWhichEvidenceItHas) {
  RankingWorld world({NegKernel("measured"), NegKernel("estimated")});
  world.devices.emplace_front("cpu:1",
                              CatalogueOf({NegKernel("unpriced 1"), NegKernel("unpriced 2")}, {}));
  world.Record(NegKernel("measured"), TimingOf(5));
  const std::vector<Candidate> candidates = world.Ranked().candidates;
  EXPECT_EQ(world.Order(), (Names{"measured", "estimated", "unpriced 1", "unpriced 2"}));
  EXPECT_EQ(candidates[0].evidence, Evidence::kMeasured);
  EXPECT_EQ(candidates[1].evidence, Evidence::kEstimated);
  EXPECT_EQ(candidates[2].evidence, Evidence::kNone);
}

TEST(Price, TimingsOfAnotherProtocolDoNotRank) {
  RankingWorld world({NegKernel("a")});
  Measurement outdated = TimingOf(5);
  outdated.protocol = kProtocolVersion + 1;
  world.Record(NegKernel("a"), outdated);
  EXPECT_EQ(world.Winner().evidence, Evidence::kEstimated);
}

TEST(Order, WithNoMeasurementsTheStaticWinnerWins) {
  EXPECT_EQ(RankingWorld({NegKernel("slow", 9), NegKernel("fast", 3)}).Order(),
            (Names{"fast", "slow"}));
}

TEST(Order, TiesGoToTheEstimateThenToEnumerationOrder) {
  const std::vector<KernelInfo> kernels = {NegKernel("z", 9), NegKernel("y", 3), NegKernel("x", 9)};
  RankingWorld world(kernels);
  for (const KernelInfo& kernel : kernels) world.Record(kernel, TimingOf(50));
  EXPECT_EQ(world.Order(), (Names{"y", "z", "x"}));
}

TEST(Retain, FillsToEightWithTheNextFastest) {
  const RankingWorld world(NumberedKernels(20));
  EXPECT_EQ(world.Order(Detail::kRetained),
            (Names{"k0", "k1", "k2", "k3", "k4", "k5", "k6", "k7"}));
  EXPECT_EQ(world.Order(Detail::kAll).size(), 20);
}

TEST(Retain, KeepsTheParetoFrontierOverPrecisionAndWorkspace) {
  std::vector<KernelInfo> kernels = NumberedKernels(20);
  for (KernelInfo& kernel : kernels) {
    kernel.error_bound = kernel.name == "k15" ? 0 : 1e-5;
    kernel.workspace_bytes = kernel.name == "k19" ? 0 : 64;
  }
  EXPECT_EQ(RankingWorld(kernels).Order(Detail::kRetained),
            (Names{"k0", "k1", "k2", "k3", "k4", "k5", "k15", "k19"}));
}

TEST(Retain, KeepsAtMost32) {
  std::vector<KernelInfo> kernels = NumberedKernels(50);
  for (int i = 0; i < 50; ++i) kernels[i].workspace_bytes = 50 - i;
  EXPECT_EQ(RankingWorld(kernels).Order(Detail::kRetained).size(), 32);
}

TEST(Retain, KeepsTheBestOfEachDeviceAndBackend) {
  RankingWorld world(NumberedKernels(20));
  AddGpu(world, {NegKernel("card", 1e6, "cuda")});
  EXPECT_EQ(world.Order(Detail::kRetained).back(), "card");
}

TEST(SelectAgain, LaterMeasurementChangesTheNextPickUnlessPinned) {
  RankingWorld world({NegKernel("a", 10), NegKernel("b", 20)});
  EXPECT_EQ(world.Winner().name, "a");
  world.Record(NegKernel("b"), TimingOf(5));
  EXPECT_EQ(world.Winner().name, "b");
  world.pin = "a";
  EXPECT_EQ(world.Ranked().decision, "a is pinned by an operator");
}

TEST(SelectAgain, NoMeasurementIsSharedAcrossSourceRevisionOpDtypesOrClass) {
  RankingWorld world({NegKernel("a")});
  std::vector<KernelInfo> others(4, NegKernel("a"));
  others[0].id.kernel_source = "other";
  ++others[1].id.kernel_revision_hash;
  others[2].id.op = "relu";
  others[3].id.dtypes[0] = DType::kF16;
  for (const KernelInfo& other : others) world.Record(other, TimingOf(1));
  world.index.Apply(
      {KeyedMeasurement{
          "cpu/other", ProblemKey(world.problem), NegKernel("a").id, {}, TimingOf(1)}},
      1);
  EXPECT_EQ(world.Winner().evidence, Evidence::kEstimated);
}

TEST(Precedence, BanThenRequirementsThenJobPickThenPinThenOrder) {
  KernelInfo job = NegKernel("job", 30);
  job.threads = 2;
  RankingWorld world({NegKernel("fastest", 10), NegKernel("pinned", 20), job});
  world.pin = "pinned";
  world.job_pick = job.id;
  EXPECT_EQ(world.Order(), (Names{"job", "pinned", "fastest"}));
  world.requirements.threads = 1;
  EXPECT_EQ(world.Order(), (Names{"pinned", "fastest"}));
  world.index.Apply({Ban{"neg", "pinned"}}, 1);
  world.index.Apply({Ban{"neg", "job"}}, 2);
  EXPECT_EQ(world.Order(), Names{"fastest"});
  EXPECT_EQ(world.Ranked().rejected[1].reason, "banned by an operator");
}

TEST(Verified, NeedsTheEdgeCheckOnThisClass) {
  RankingWorld world({NegKernel("a")});
  world.Record(NegKernel("a"), TimingOf(5));
  world.index.Apply({EdgeCheck{"cpu/other", NegKernel("a").id}}, 1);
  EXPECT_FALSE(world.Winner().verified);
  world.index.Apply({EdgeCheck{world.devices[0].second.class_name(), NegKernel("a").id}}, 2);
  EXPECT_TRUE(world.Winner().verified);
}

TEST(Noise, ContendedTimingRanksOnlyWhereNothingCleanerExists) {
  RankingWorld world({NegKernel("a")});
  Measurement contended = TimingOf(900, "busy");
  contended.contended = true;
  world.Record(NegKernel("a"), contended);
  EXPECT_EQ(world.Winner().kernel_ns, 900);
  EXPECT_TRUE(world.Winner().provenance.contended);
  world.Record(NegKernel("a"), TimingOf(1000, "quiet"));
  EXPECT_EQ(world.Winner().kernel_ns, 1000);
  EXPECT_EQ(world.Winner().provenance.hosts, Names{"quiet"});
}

TEST(Noise, SlowHostChangesNoOrderEvenWhenItAloneTimedAKernel) {
  RankingWorld world({NegKernel("a"), NegKernel("b"), NegKernel("c")});
  world.Record(NegKernel("a"), TimingOf(100, "fast"));
  world.Record(NegKernel("b"), TimingOf(200, "fast"));
  world.Record(NegKernel("b"), TimingOf(1000, "a slow one"));
  world.Record(NegKernel("c"), TimingOf(400, "a slow one"));
  EXPECT_EQ(world.Order(), (Names{"c", "a", "b"}));
  EXPECT_EQ(world.Winner().kernel_ns, 80);
}

TEST(Noise, AnAnchorTiesALaterRunToAnEarlierOne) {
  RankingWorld world({NegKernel("old"), NegKernel("new")});
  world.Record(NegKernel("old"), TimingOf(100, "here", 1));
  Measurement on_a_slow_day = TimingOf(150, "here", 2);
  on_a_slow_day.anchor_ns = 200;
  world.Record(NegKernel("new"), on_a_slow_day, NegKernel("old").id);
  EXPECT_EQ(world.Winner().name, "new");
  EXPECT_EQ(world.Winner().kernel_ns, 75);
}

TEST(Combine, EachOfManyKernelsIsFoundHoweverTheirRevisionsAreSpread) {
  for (const uint64_t step : {uint64_t{0}, uint64_t{3}, uint64_t{0x9E37'79B9'7F4A'7C15}}) {
    std::vector<ImplId> kernels;
    kernels.reserve(1000);
    for (uint64_t i = 0; i < 1000; ++i)
      kernels.push_back({"cpu", "neg", {DType::kF32}, std::to_string(i), i * step});
    std::ranges::sort(kernels, std::less<>());
    std::vector<Observation> observations;
    for (size_t i = 0; i < kernels.size(); i += 2) observations.push_back({.kernel = &kernels[i]});
    const CombinedTimings timings = Combine(observations);
    for (size_t i = 0; i < kernels.size(); ++i)
      EXPECT_EQ(FindTiming(timings, kernels[i]), i % 2 == 0 ? &timings[i / 2] : nullptr);
  }
}

}  // namespace
}  // namespace kjudge
