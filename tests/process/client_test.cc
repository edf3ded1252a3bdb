#include <future>
#include <numeric>
#include <thread>

#include "client/local/local_executor.h"
#include "client/transport/connection.h"
#include "kernels/base/hash.h"
#include "kernels/cpu/cpu_device.h"
#include "kjudge/v1/usage.grpc.pb.h"
#include "proto/convert.h"
#include "tests/support/allocation_count.h"
#include "tests/support/client_helpers.h"
#include "tests/support/daemon_process.h"
#include "tests/support/faulty_kernels.h"
#include "tests/support/matchers.h"

namespace kjudge {
namespace {

using namespace std::chrono_literals;

class ClientTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(daemon_.Start()); }

  void RestartWithTestKernels(const std::string& behaviours) {
    daemon_.Stop();
    setenv("KJUDGE_TEST_KERNELS", behaviours.c_str(), 1);
    ASSERT_OK(daemon_.Start({"--worker", SiblingProgram("kjudge-test-worker")}));
  }

  std::string PickOf(const Query& query) const {
    return client_.Pick(query).value()->candidates[0].name;
  }

  void Ban(const std::string& op, const std::string& kernel) const {
    ASSERT_OK(daemon_.Connect().Ban(op, kernel));
  }

  // Returns the kernel's name, having checked its result.
  static std::string NegateLocally(const LocalExecutor& executor) {
    const std::vector<float> x = {1, -2, 3};
    std::vector<float> y(3);
    const absl::StatusOr<Candidate> ran =
        executor.Run(QueryOf("neg f32:3"), std::array{BytesIn(x)}, BytesOut(y));
    EXPECT_THAT(y, testing::ElementsAre(-1, 2, -3));
    return ran.ok() ? ran->name : ran.status().ToString();
  }

  DaemonProcess daemon_;
  Client client_ = daemon_.Connect();
  Query product_ = QueryOf("matmul f32:24x24 f32:24x24");
};

TEST_F(ClientTest, PlanFusesAsAskedAndLocatesErrors) {
  const std::string graph = "x = f32:4\nh = cast x to=bf16\ny = neg h";
  EXPECT_EQ(client_.Plan(graph).value().nodes.size(), 2);
  const GraphPlan relaxed = client_.Plan(graph, Fusion::kRelaxed).value();
  ASSERT_EQ(relaxed.nodes.size(), 1);
  EXPECT_EQ(relaxed.nodes[0].list.problem, "neg f32:4");
  EXPECT_EQ(relaxed.nodes[0].written_dtype, DType::kBF16);
  EXPECT_INVALID(client_.Plan(graph + "h"), "graph:3: unknown name 'hh'");
}

TEST_F(ClientTest, CachedPickMakesNoCallAndAllocatesNothing) {
  ASSERT_TRUE(
      Eventually([&] { return client_.Pick(product_).value() == client_.Pick(product_).value(); }));
  daemon_.Halt(SIGSTOP);
  const int64_t before = AllocationCount();
  const bool answered = client_.Pick(product_).ok();
  EXPECT_EQ(AllocationCount(), before);
  EXPECT_TRUE(answered);
  kill(daemon_.pid(), SIGCONT);
}

TEST_F(ClientTest, ANeighboursTuningReachesTheCache) {
  const auto evidence = [&] { return client_.Pick(product_).value()->candidates[0].evidence; };
  EXPECT_EQ(evidence(), Evidence::kEstimated);
  const CheckedProblem neighbour = ProblemOf("matmul f32:25x24 f32:24x24");
  ASSERT_OK(daemon_.Connect().Tune({&neighbour, 1}));
  EXPECT_TRUE(Eventually([&] { return evidence() == Evidence::kPredicted; }));
}

TEST_F(ClientTest, PicksFromTheCacheAreCountedOnceEach) {
  {
    const Client client = daemon_.Connect();
    for (int i = 0; i < 1000; ++i) ASSERT_OK(client.Pick(QueryOf("neg f32:8")));
  }
  grpc::ClientContext context;
  v1::ListMissesResponse listed;
  ASSERT_TRUE(
      v1::Usage::NewStub(client_.connection().channel())->ListMisses(&context, {}, &listed).ok());
  ASSERT_EQ(listed.misses_size(), 1);
  EXPECT_EQ(listed.misses(0).count(), 1000);
}

TEST_F(ClientTest, AnotherClientsTuningAndBansReachTheCache) {
  EXPECT_EQ(client_.Pick(product_).value()->candidates[0].evidence, Evidence::kEstimated);
  ASSERT_OK(daemon_.Connect().Tune({&product_.problem(), 1}));
  EXPECT_TRUE(Eventually([&] {
    return client_.Pick(product_).value()->candidates[0].evidence == Evidence::kMeasured;
  }));
  const std::string winner = PickOf(product_);
  Ban("matmul", winner);
  EXPECT_TRUE(Eventually([&] { return PickOf(product_) != winner; }));
}

TEST_F(ClientTest, CachedPicksSurviveAnOutageAndAreRefreshedAfterIt) {
  const std::string winner = PickOf(product_);
  daemon_.Stop(SIGKILL);
  for (int i = 0; i < 20; ++i) {
    EXPECT_EQ(PickOf(product_), winner);
    std::this_thread::sleep_for(10ms);
  }
  ASSERT_OK(daemon_.Start());
  Ban("matmul", winner);
  EXPECT_TRUE(Eventually([&] { return PickOf(product_) != winner; }));
}

TEST_F(ClientTest, PickThatWasRuledOutDoesNotReturnDuringAnOutage) {
  const Client client = daemon_.Connect({.wait_for_daemon = false});
  const Query query = QueryOf("neg f32:3");
  const std::shared_ptr<const RankedList> list = client.Pick(query).value();
  for (const Candidate& candidate : list->candidates) Ban("neg", candidate.name);
  ASSERT_TRUE(Eventually([&] { return absl::IsNotFound(client.Pick(query).status()); }));
  daemon_.Stop();
  EXPECT_ERROR(client.Pick(query), kUnavailable, "no daemon");
}

TEST_F(ClientTest, CallWaitsForARestartingDaemon) {
  ASSERT_OK(client_.Supports("neg", {}));
  daemon_.Stop();
  auto pick = std::async(std::launch::async,
                         [&] { return daemon_.Connect({.timeout = 60s}).Pick(product_).status(); });
  ASSERT_OK(daemon_.Start());
  EXPECT_OK(pick.get());
  EXPECT_OK(client_.Tune({&product_.problem(), 1}));
}

TEST_F(ClientTest, DeadlineEndsCallsToAFrozenOrAbsentDaemon) {
  const Client impatient = daemon_.Connect({.timeout = 1s});
  ASSERT_OK(impatient.Supports("neg", {}));
  daemon_.Halt(SIGSTOP);
  EXPECT_ERROR(impatient.Pick(product_), kDeadlineExceeded, "");
  daemon_.Stop(SIGKILL);
  EXPECT_ERROR(impatient.Tune({&product_.problem(), 1}), kUnavailable,
               "no daemon answers at unix:");
}

TEST_F(ClientTest, NoKernelIsNotFoundAndSaysWhatIsAvailable) {
  EXPECT_ERROR(client_.Pick(QueryOf("neg i8:4")), kNotFound, "available: bf16 -> bf16, f16");
}

TEST_F(ClientTest, ListsLongerThanTheLimitAreSplit) {
  const std::vector<CheckedProblem> problems(10'001, ProblemOf("neg f32:4"));
  EXPECT_EQ(client_.Rank(problems).value().size(), problems.size());
}

TEST_F(ClientTest, TuneReportsProgressAndCanBeCancelled) {
  RestartWithTestKernels("hang");
  const std::stop_source stop;
  std::string running;
  const TuneOptions options{.stop = stop.get_token(),
                            .on_progress = [&](size_t, const std::string& kernel) {
                              running = kernel;
                              stop.request_stop();
                            }};
  EXPECT_ERROR(client_.Tune(std::array{ProblemOf("neg f32:4")}, {}, options), kCancelled, "");
  EXPECT_EQ(running, "test/hang");
}

TEST_F(ClientTest, TensorOf256MiBGivesEqualResultsOnTheDaemonAndLocally) {
  const Query query = QueryOf("gelu_tanh f32:8192x8192");
  std::vector<float> x(size_t{8192} * 8192);
  for (size_t i = 0; i < x.size(); ++i) x[i] = (static_cast<float>(i % 10'007) / 1000) - 5;
  std::vector<float> remote(x.size());
  std::vector<float> local(x.size());
  const absl::StatusOr<Candidate> there =
      client_.Run(query, std::array{BytesIn(x)}, BytesOut(remote));
  const absl::StatusOr<Candidate> here =
      LocalExecutor::Create(client_)->Run(query, std::array{BytesIn(x)}, BytesOut(local));
  ASSERT_OK(there);
  ASSERT_OK(here);
  EXPECT_EQ(there->impl_id, here->impl_id);
  EXPECT_TRUE(remote == local);
  EXPECT_NEAR(remote[(10'007 * 6700) + 6000], 0.841192, 1e-6);
}

TEST_F(ClientTest, BuffersAreCheckedBeforeAnythingRuns) {
  const Query query = QueryOf("neg f32:4:o=1");
  std::vector<float> x(5);
  std::vector<float> y(4);
  LocalKernel kernel = LocalExecutor::Create(client_)->Prepare(query).value();
  EXPECT_INVALID(client_.Run(query, std::array{BytesIn(y)}, BytesOut(x)),
                 "operand 1: the view reaches outside its buffer");
  EXPECT_INVALID(kernel.Run(std::array{BytesIn(y)}, BytesOut(x)),
                 "operand 1: the view reaches outside its buffer");
  EXPECT_INVALID(kernel.Run(std::array{BytesIn(x)}, BytesOut(y).first(15)), "the output");
  EXPECT_INVALID(kernel.Run({}, BytesOut(y)), "needs 1 buffers");
  EXPECT_INVALID(kernel.Run(std::array{BytesIn(x)}, BytesOut(x)), "overlaps");
}

TEST_F(ClientTest, AnImplIdRunsThatKernelHereOrThere) {
  const Query query = QueryOf("neg f32:3");
  ImplId last = client_.Pick(query).value()->candidates.back().impl_id;
  const LocalExecutor executor = LocalExecutor::Create(client_, MakeCpuDevice()).value();
  const std::vector<float> x = {1, 2, 3};
  std::vector<float> y(3);
  EXPECT_EQ(executor.Run(query, std::array{BytesIn(x)}, BytesOut(y), last).value().impl_id, last);
  EXPECT_THAT(y, testing::ElementsAre(-1, -2, -3));
  const auto there = [&] {
    return client_.Run(query, std::array{BytesIn(x)}, BytesOut(y), {.impl_id = last});
  };
  EXPECT_EQ(there().value().impl_id, last);
  ++last.kernel_revision_hash;
  EXPECT_ERROR(there(), kNotFound, "unknown ImplId");
  EXPECT_ERROR(executor.Prepare(query, last), kNotFound, "unknown ImplId");
}

TEST_F(ClientTest, LocalExecutionMovesOnWhenARevisionIsNotLinkedIn) {
  RestartWithTestKernels("good");
  const Query query = QueryOf("neg f32:3");
  const std::shared_ptr<const RankedList> list = client_.Pick(query).value();
  ASSERT_EQ(list->candidates[0].name, "test/good");
  const std::shared_ptr<Device> other_build = MakeCpuDevice();
  other_build->registry().Add(FaultyKernel("good", /*revision=*/2));
  const LocalExecutor executor = LocalExecutor::Create(client_, other_build).value();
  EXPECT_EQ(executor.Prepare(query, *list).value().candidate().impl_id,
            list->candidates[1].impl_id);
  EXPECT_ERROR(executor.Prepare(query, *list, "test/good"), kNotFound,
               "not linked with its revision");
}

TEST_F(ClientTest, WrongKernelThatOnlyTheClientHasIsCheckedThereAndQuarantined) {
  const std::shared_ptr<Device> device = MakeCpuDevice();
  device->registry().Add(FaultyKernel("wrong"));
  const LocalExecutor executor = LocalExecutor::Create(client_, device).value();
  EXPECT_EQ(NegateLocally(executor), "simd/neg-t1");
  EXPECT_ERROR(
      LocalExecutor::Create(daemon_.Connect(), device)->Prepare(QueryOf("neg f32:9"), "test/wrong"),
      kNotFound, "quarantined: gave a wrong result");
}

TEST_F(ClientTest, AFirstLocalRunThatIsWrongIsRepeatedWithAnotherKernel) {
  const std::shared_ptr<Device> device = MakeCpuDevice();
  device->registry().Add(FaultyKernel("wrong-late"));
  const LocalExecutor executor = LocalExecutor::Create(client_, device).value();
  ASSERT_EQ(NegateLocally(executor), "test/wrong-late");
  const std::vector<float> x(5000, 2);
  std::vector<float> y(5000);
  ASSERT_OK(executor.Run(QueryOf("neg f32:5000"), std::array{BytesIn(x)}, BytesOut(y)));
  EXPECT_THAT(y, testing::Each(-2));
  EXPECT_ERROR(LocalExecutor::Create(daemon_.Connect(), device)
                   ->Prepare(QueryOf("neg f32:9"), "test/wrong-late"),
               kNotFound, "quarantined: gave a wrong result");
}

TEST_F(ClientTest, AKernelThatAnotherHostFoundWrongIsCheckedOnThatProblemBeforeItRunsHere) {
  const std::shared_ptr<Device> device = MakeCpuDevice();
  const Kernel kernel = FaultyKernel("subtle-late");
  device->registry().Add(kernel);
  ASSERT_EQ(NegateLocally(LocalExecutor::Create(client_, device).value()), "test/subtle-late");
  v1::ReportRequest report;
  report.set_device_class(device->device_class().Name());
  report.set_host("another");
  ToProto(Finding{kernel.info.id, {.failure = Failure::kWrong, .reason = "wrong on neg f32:5000"}},
          report.add_checks());
  ASSERT_OK(client_.connection().Call(&Connection::Stub::Report, report));
  EXPECT_EQ(NegateLocally(LocalExecutor::Create(daemon_.Connect(), device).value()), "simd/neg-t1");
}

TEST_F(ClientTest, CrashingKernelIsCheckedInAWorkerAndNeverRunsInTheClient) {
  RestartWithTestKernels("crash");
  const std::shared_ptr<Device> device = MakeCpuDevice();
  device->registry().Add(FaultyKernel("crash", StableHash("")));
  EXPECT_EQ(NegateLocally(LocalExecutor::Create(client_, device).value()), "simd/neg-t1");
}

TEST_F(ClientTest, LocalExecutionNeedsNoDeviceOnTheDaemonAndOutlivesIt) {
  DaemonProcess bare;
  ASSERT_OK(bare.Start({"--devices", "none"}));
  const Client client = bare.Connect();
  EXPECT_FALSE(client.Supports("neg", {DType::kF32, DType::kF32}).value());
  const LocalExecutor executor = LocalExecutor::Create(client).value();
  EXPECT_TRUE(client.Supports("neg", {DType::kF32, DType::kF32}).value());
  EXPECT_EQ(NegateLocally(executor), "simd/neg-t1");
  bare.Stop(SIGKILL);
  EXPECT_EQ(NegateLocally(executor), "simd/neg-t1");
}

TEST_F(ClientTest, LocalExecutionHasTheReferenceAsALastResort) {
  const std::shared_ptr<const RankedList> list = client_.Pick(QueryOf("neg f32:3")).value();
  for (const Candidate& candidate : list->candidates) Ban("neg", candidate.name);
  EXPECT_EQ(NegateLocally(LocalExecutor::Create(daemon_.Connect()).value()), "reference");
}

}  // namespace
}  // namespace kjudge
