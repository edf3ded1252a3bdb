#include "client/local/op.h"

#include <bit>
#include <cmath>
#include <fstream>
#include <future>
#include <numeric>

#include "absl/strings/str_replace.h"
#include "client/local/hot_predictions.h"
#include "client/transport/connection.h"
#include "client/transport/job_reader.h"
#include "tests/support/allocation_count.h"
#include "tests/support/client_helpers.h"
#include "tests/support/daemon_process.h"
#include "tests/support/matchers.h"

namespace kjudge {
namespace {

class OpTest : public testing::Test {
 protected:
  void SetUp() override { ASSERT_OK(daemon_.Start()); }

  OpVariant Scaling(const std::string& name, int milliseconds, float factor = 2) {
    return {
        name, "1",
        [=, this](const CheckedProblem&, std::span<const InputBuffer> inputs, OutputBuffer output) {
          ++calls_;
          std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
          const auto* x = reinterpret_cast<const float*>(inputs[0].data());
          auto* y = reinterpret_cast<float*>(output.data());
          for (size_t i = 0; i < output.size() / sizeof(float); ++i) y[i] = factor * x[i];
          return absl::OkStatus();
        }};
  }

  Op OpOf(std::vector<OpVariant> variants, const ClientOptions& options = {}) const {
    return Op::Create(daemon_.Connect(options), "test.double", std::move(variants)).value();
  }
  Op SlowThenFast(const ClientOptions& options = {}) {
    return OpOf({Scaling("slow", 20), Scaling("fast", 0)}, options);
  }

  // The pick's name once its result is checked, or the error.
  static std::string Use(const Op& op, size_t size = 3) {
    const std::vector<float> x(size, 1.5);
    std::vector<float> y(size);
    const Query query = QueryOf(absl::StrCat("test.double f32:", size));
    const absl::Status status = op.Run(query, std::array{BytesIn(x)}, BytesOut(y));
    if (!status.ok()) return status.ToString();
    EXPECT_THAT(y, testing::Each(3));
    return op.Pick(query, std::array{BytesIn(x)}, BytesOut(y).size()).value().name;
  }

  DaemonProcess daemon_;
  std::atomic<int> calls_ = 0;
};

TEST_F(OpTest, APredictedVariantIsCheckedOnceAndNotTimed) {
  const auto make = [this] { return OpOf({Scaling("slow", 5), Scaling("fast", 0)}); };
  const Op op = make();
  for (size_t size = 32; size <= 160; size += 16) ASSERT_EQ(Use(op, size), "fast");
  const int64_t measurements = daemon_.Connect().Status()->measurements;
  calls_ = 0;
  EXPECT_EQ(Use(op, 176), "fast");
  EXPECT_EQ(calls_, 3);  // The reference, the check and the call itself.
  EXPECT_EQ(Use(make(), 176), "fast");
  EXPECT_EQ(calls_, 4);
  EXPECT_EQ(daemon_.Connect().Status()->measurements, measurements);
}

TEST_F(OpTest, TuningAheadTakesNoPrediction) {
  const Op op = OpOf({Scaling("slow", 5), Scaling("fast", 0)});
  for (size_t size = 32; size <= 160; size += 16) ASSERT_EQ(Use(op, size), "fast");
  const int64_t measurements = daemon_.Connect().Status()->measurements;
  setenv("KJUDGE_TUNE_ONLY", "1", 1);
  EXPECT_EQ(Use(op, 176), "fast");
  unsetenv("KJUDGE_TUNE_ONLY");
  EXPECT_EQ(daemon_.Connect().Status()->measurements, measurements + 2);
}

TEST(HotPredictions, APickIsDueWhenItsDoubtfulTimeRepaysTuningAndThenAtTwiceThat) {
  HotPredictions hot;
  const auto due_calls = [&hot](Evidence evidence) {
    const Candidate pick{.evidence = evidence, .kernel_ns = 1'000'000'000, .confidence = 0.875};
    std::vector<int> calls;
    for (int call = 1; call <= 100; ++call) {
      if (hot.CountCall({1, 2}, pick)) calls.push_back(call);
    }
    return calls;
  };
  EXPECT_THAT(due_calls(Evidence::kMeasured), testing::IsEmpty());
  EXPECT_THAT(due_calls(Evidence::kPredicted), testing::ElementsAre(40, 80));
}

TEST_F(OpTest, NoMoreVariantsAreTimedThanItsTrials) {
  std::vector<OpVariant> variants;
  variants.reserve(100);
  for (int i = 0; i < 100; ++i) variants.push_back(Scaling(absl::StrCat("unroll=", i), 0));
  const Client client = daemon_.Connect();
  EXPECT_INVALID(Op::Create(client, "test.double", variants, {.trials = 0}), "above 0, got 0");
  setenv("KJUDGE_TRIALS", "few", 1);
  EXPECT_INVALID(Op::Create(client, "test.double", variants), "KJUDGE_TRIALS must be");
  setenv("KJUDGE_TRIALS", "14", 1);
  const Op op = Op::Create(client, "test.double", variants).value();
  unsetenv("KJUDGE_TRIALS");
  EXPECT_THAT(Use(op), testing::StartsWith("unroll="));
  EXPECT_EQ(client.Status()->measurements, 14);
}

TEST_F(OpTest, ClientsWhoseTimingsDisagreeTuneOnceAndAgree) {
  std::vector<std::future<std::string>> picks;
  for (int rank = 0; rank < 8; ++rank) {
    const Op op =
        OpOf({Scaling("left", rank % 2 * 10), Scaling("right", (rank + 1) % 2 * 10)}, {.job = "j"});
    picks.push_back(std::async(std::launch::async, [op] { return Use(op); }));
  }
  std::set<std::string> names;
  for (auto& pick : picks) names.insert(pick.get());
  EXPECT_THAT(names, testing::ElementsAre(testing::AnyOf("left", "right")));
  const Client client = daemon_.Connect();
  EXPECT_EQ(
      client.connection().Call(&Connection::Stub::GetStatus, v1::GetStatusRequest())->tuning_runs(),
      1);
}

TEST_F(OpTest, VariantsThatAreWrongThrowOrChangeAnInputLose) {
  const auto idle = [](const auto&, auto, auto) { return absl::OkStatus(); };
  const auto throwing = [](const auto&, auto, auto) -> absl::Status {
    throw std::runtime_error("not today");
  };
  const auto clobbering = [fast = Scaling("", 0).run](const auto& problem, auto inputs,
                                                      auto output) {
    absl::Status status = fast(problem, inputs, output);
    const_cast<std::byte&>(inputs[0][0]) ^= std::byte{1};
    return status;
  };
  EXPECT_EQ(Use(OpOf({Scaling("slow", 5),
                      Scaling("wrong", 0, 2.01F),
                      {"idle", "1", idle},
                      {"throwing", "1", throwing},
                      {"clobbering", "1", clobbering}})),
            "slow");
  const CheckedProblem problem = ProblemOf("test.double f32:3");
  const auto because = [](const char* words) {
    return testing::Field(&Rejection::reason, testing::HasSubstr(words));
  };
  EXPECT_THAT(daemon_.Connect().Rank({&problem, 1})->at(0).rejected,
              testing::ElementsAre(because("differs"), because("differs"), because("not today"),
                                   because("changed an input")));
}

// Fills an output of `Out`s with `compute(inputs, i)`, after a pause.
template <typename Out, typename Compute>
OpVariant Filling(const std::string& name, int milliseconds, Compute compute) {
  return {name, "1",
          [=](const CheckedProblem&, std::span<const InputBuffer> inputs, OutputBuffer output) {
            std::this_thread::sleep_for(std::chrono::milliseconds(milliseconds));
            for (size_t i = 0; i < output.size() / sizeof(Out); ++i)
              reinterpret_cast<Out*>(output.data())[i] = compute(inputs, i);
            return absl::OkStatus();
          }};
}

template <typename T>
T At(InputBuffer buffer, size_t i) {
  return reinterpret_cast<const T*>(buffer.data())[i];
}

TEST_F(OpTest, AWarmUpOnZerosStillTellsRightFromWrong) {
  const Op op = OpOf({Scaling("slow", 5), Scaling("wrong", 0, 3), Scaling("fast", 1)});
  const std::vector<float> zeros(64);
  const Candidate pick =
      op.Pick(QueryOf("test.double f32:64"), std::array{BytesIn(zeros)}, 256).value();
  EXPECT_EQ(std::tie(pick.name, pick.verified), std::tuple("fast", true));
}

TEST_F(OpTest, AWarmUpOnIdenticalRowsStillTellsRightFromWrong) {
  const auto twice = [](auto inputs, size_t i) { return 2 * At<float>(inputs[0], i); };
  const auto first_row = [=](auto inputs, size_t i) { return twice(inputs, i % 4); };
  const Op op = OpOf({Filling<float>("slow", 5, twice), Filling<float>("wrong", 0, first_row)});
  const std::vector<float> x = {1, 2, 3, 4, 1, 2, 3, 4};
  EXPECT_EQ(op.Pick(QueryOf("test.double f32:2x4"), std::array{BytesIn(x)}, 32)->name, "slow");
}

TEST_F(OpTest, APositionOfZeroIsAWarmUp) {
  const auto from = [](auto inputs, size_t i) { return 0.3F * (At<int32_t>(inputs[0], 0) + i); };
  const auto from_zero = [](auto, size_t i) { return 0.3F * i; };
  const Op op = OpOf({Filling<float>("slow", 5, from), Filling<float>("wrong", 0, from_zero)});
  const std::vector<int32_t> position = {0};
  const Candidate pick =
      op.Pick(QueryOf("test.double i32:1"), std::array{BytesIn(position)}, 256).value();
  EXPECT_EQ(std::tie(pick.name, pick.verified), std::tuple("slow", false));
}

TEST_F(OpTest, QuantisedOutputsMayDifferByAStepOnlyOnABoundary) {
  const auto quantise = [](float (*round)(float)) {
    return [round](auto inputs, size_t i) {
      return static_cast<int8_t>(round(At<float>(inputs[0], i)));
    };
  };
  const Op op = Op::Create(daemon_.Connect(), "test.quantise",
                           {Filling<int8_t>("slow", 20, quantise(std::round)),
                            Filling<int8_t>("to_even", 5, quantise(std::rint)),
                            Filling<int8_t>("wrong", 0, quantise(std::floor))},
                           {.output_dtype = DType::kI8})
                    .value();
  const std::vector<float> x = {2.5, 7.8, 40.1, 10.5};
  EXPECT_EQ(op.Pick(QueryOf("test.quantise f32:4"), std::array{BytesIn(x)}, 4)->name, "to_even");
}

TEST_F(OpTest, ConstantIndicesKeepTheDefaultUntilARealCallAndFixNothingForAJob) {
  const auto halve = [](auto inputs, size_t i) {
    return static_cast<float>(At<int32_t>(inputs[0], i)) / 2;
  };
  const auto ignore = [](auto, size_t) { return 0.0F; };
  const Op op = OpOf({Filling<float>("slow", 5, halve), Filling<float>("wrong", 0, ignore),
                      Filling<float>("fast", 1, halve)},
                     {.job = "j"});
  std::vector<int32_t> indices(64);
  const auto pick = [&] {
    return op.Pick(QueryOf("test.double i32:64"), std::array{BytesIn(indices)}, 256).value();
  };
  for (int call = 0; call < 3; ++call) {
    const Candidate warming_up = pick();
    EXPECT_EQ(std::tie(warming_up.name, warming_up.verified), std::tuple("slow", false));
  }
  std::iota(indices.begin(), indices.end(), 0);
  const Candidate real = pick();
  EXPECT_EQ(std::tie(real.name, real.verified), std::tuple("fast", true));
}

TEST_F(OpTest, AnOutputIsReadAsItsOwnDTypeAndNotAsAnInputs) {
  std::vector<float> x(64);
  std::iota(x.begin(), x.end(), 1.1F);
  const auto pick = [&](const std::string& name, std::vector<OpVariant> variants, size_t bytes) {
    return Op::Create(daemon_.Connect(), name, std::move(variants))
        ->Pick(QueryOf(name + " f32:64"), std::array{BytesIn(x)}, bytes)
        ->name;
  };
  const auto to_bf16 = [](auto inputs, size_t i) { return At<uint16_t>(inputs[0], (2 * i) + 1); };
  const auto evens_wrong = [=](auto inputs, size_t i) {
    return static_cast<uint16_t>(to_bf16(inputs, i) + (i % 2 == 0 ? 20 : 0));
  };
  EXPECT_EQ(
      pick("test.narrow",
           {Filling<uint16_t>("slow", 5, to_bf16), Filling<uint16_t>("wrong", 0, evens_wrong)},
           128),
      "slow");
  const auto root = [](auto inputs, size_t i) {
    return std::sqrt(double{At<float>(inputs[0], i)});
  };
  const auto close = [=](auto inputs, size_t i) { return root(inputs, i) * (1 + 1e-12); };
  EXPECT_EQ(pick("test.wide",
                 {Filling<double>("slow", 5, root), Filling<double>("close", 0, close)}, 512),
            "close");
}

TEST_F(OpTest, AHalfInputDoesNotExcuseASlipInAnF32Result) {
  std::vector<uint16_t> gradients(64);
  std::iota(gradients.begin(), gradients.end(), 0x3f81);  // Just above 1, in bf16.
  const auto step = [](float rate) {
    return [rate](auto inputs, size_t i) {
      const auto gradient = std::bit_cast<float>(uint32_t{At<uint16_t>(inputs[0], i)} << 16);
      return (0.02F * std::sqrt(static_cast<float>(i + 2))) - (rate * gradient);
    };
  };
  const Op op =
      OpOf({Filling<float>("slow", 20, step(1e-4F)), Filling<float>("close", 5, step(1.002e-4F)),
            Filling<float>("wrong", 0, step(-1e-4F))});
  EXPECT_EQ(op.Pick(QueryOf("test.double bf16:64"), std::array{BytesIn(gradients)}, 256)->name,
            "close");
}

TEST_F(OpTest, AWritePastTheOutputShowsAndAnOpThatWritesNothingIsNotVerified) {
  const auto overrunning = [fast = Scaling("", 0).run](const auto& problem, auto inputs,
                                                       auto output) {
    *(output.data() + output.size()) = std::byte{0};
    return fast(problem, inputs, output);
  };
  EXPECT_EQ(Use(OpOf({Scaling("slow", 5), {"overrunning", "1", overrunning}})), "slow");
  const auto idle = [](const auto&, auto, auto) { return absl::OkStatus(); };
  const std::vector<float> x = {1, 2};
  const Candidate pick = OpOf({{"first", "1", idle}, {"second", "1", idle}})
                             .Pick(QueryOf("test.double f32:2"), std::array{BytesIn(x)}, 8)
                             .value();
  EXPECT_EQ(std::tie(pick.name, pick.verified), std::tuple("first", false));
}

TEST_F(OpTest, TheReferencesErrorIsTheCallersEvenIfItLooksLikeAnOutage) {
  const auto failing = [](const auto&, auto, auto) { return absl::UnavailableError("no licence"); };
  const Op op = OpOf({{"failing", "1", failing}, Scaling("fast", 0)});
  for (int i = 0; i < 3; ++i) EXPECT_THAT(Use(op), testing::HasSubstr("no licence"));
  EXPECT_EQ(calls_, 0);
}

TEST_F(OpTest, AWarmCallMakesNoCallAndAllocatesNothing) {
  const Op op = SlowThenFast({.on_unreachable = OnUnreachable::kStrict});
  const std::vector<float> x(3);
  std::vector<float> y(3);
  const Query query = QueryOf("test.double f32:3");
  const auto is_warm = [&] {
    const int64_t before = AllocationCount();
    return op.Run(query, std::array{BytesIn(x)}, BytesOut(y)).ok() && AllocationCount() == before;
  };
  ASSERT_TRUE(Eventually(is_warm));
  daemon_.Halt(SIGSTOP);
  EXPECT_TRUE(is_warm());
  kill(daemon_.pid(), SIGCONT);
}

TEST_F(OpTest, AJobsPickMovesWithItsEpochOrABan) {
  const Client client = daemon_.Connect({.job = "j"});
  const Op op =
      Op::Create(client, "test.double", {Scaling("slow", 20), Scaling("fast", 0)}).value();
  EXPECT_EQ(Use(op), "fast");
  ASSERT_OK(client.Pin(ProblemOf("test.double f32:3"), "slow"));
  EXPECT_EQ(Use(op), "fast");
  client.SetEpoch(1);
  EXPECT_EQ(Use(op), "slow");
  ASSERT_OK(daemon_.Connect().Ban("test.double", "slow"));
  EXPECT_TRUE(Eventually([&] { return Use(op) == "fast"; }));

  OpVariant edited = Scaling("fast", 0);
  edited.revision = "2";
  EXPECT_THAT(Use(OpOf({Scaling("slow", 20), edited}, {.job = "j"})),
              testing::HasSubstr("fast has revision"));
  EXPECT_THAT(client.Jobs().value(), testing::ElementsAre("j"));
  ASSERT_OK(client.DeleteJob("j"));
  EXPECT_THAT(client.Jobs().value(), testing::IsEmpty());
}

TEST_F(OpTest, FallbackKeepsItsDefaultForTheEpochAndStrictFails) {
  constexpr std::chrono::seconds kTimeout{2};
  const Client client = daemon_.Connect({.timeout = kTimeout});
  const Op lenient =
      Op::Create(client, "test.double", {Scaling("slow", 20), Scaling("fast", 0)}).value();
  const Op strict = SlowThenFast({.timeout = kTimeout, .on_unreachable = OnUnreachable::kStrict});
  EXPECT_EQ(Use(lenient), "fast");
  EXPECT_EQ(Use(strict), "fast");
  daemon_.Halt(SIGSTOP);
  EXPECT_THAT(Use(strict, 4), testing::HasSubstr("UNAVAILABLE: no daemon answers"));
  daemon_.Stop(SIGKILL);
  EXPECT_EQ(Use(strict), "fast");
  EXPECT_EQ(Use(lenient, 4), "slow");
  EXPECT_EQ(Use(lenient, 5), "slow");

  ASSERT_OK(daemon_.Start());
  EXPECT_EQ(Use(strict, 4), "fast");
  size_t size = 10;
  EXPECT_TRUE(Eventually([&] { return Use(lenient, ++size) == "fast"; }));
  EXPECT_EQ(Use(lenient, 4), "slow");
  client.SetEpoch(1);
  EXPECT_EQ(Use(lenient, 4), "fast");
  client.SetEpoch(0);
  ASSERT_OK(daemon_.Connect().Ban("test.double", "slow"));
  EXPECT_TRUE(Eventually([&] { return Use(lenient, 5) == "fast"; }));
}

TEST_F(OpTest, ARankWaitsForItsJobsPickAndOneThatFellBackRejoinsIt) {
  ClientOptions options{.timeout = std::chrono::milliseconds(300), .job = "j"};
  EXPECT_EQ(Use(SlowThenFast({.job = "j"})), "fast");
  const Op waiting = SlowThenFast(options);
  options.tuning_timeout = std::chrono::milliseconds(700);
  const Op impatient = SlowThenFast(options);
  options.on_unreachable = OnUnreachable::kFallback;
  const Client lenient = daemon_.Connect(options);
  const Op guessing =
      Op::Create(lenient, "test.double", {Scaling("slow", 20), Scaling("fast", 0)}).value();
  daemon_.Stop(SIGKILL);

  auto waited = std::async(std::launch::async, [&] { return Use(waiting); });
  EXPECT_THAT(Use(impatient), testing::HasSubstr("no daemon answers"));
  EXPECT_EQ(Use(guessing), "slow");
  ASSERT_OK(daemon_.Start());
  EXPECT_EQ(waited.get(), "fast");
  EXPECT_TRUE(Eventually([&] { return Use(guessing) == "fast"; }));
  const v1::Job job = ReadJob(daemon_.Connect().connection(), "j").value();
  ASSERT_EQ(job.episodes_size(), 1);
  EXPECT_EQ(job.episodes(0).name(), "slow");
}

TEST_F(OpTest, LackOfMemoryIsNotRememberedAndFixesNoDefaultForTheJob) {
  int failures = 0;
  OpVariant hungry = Scaling("fast", 0);
  hungry.run = [&failures, run = hungry.run](const auto& problem, auto inputs, auto output) {
    if (failures == 0) return run(problem, inputs, output);
    --failures;
    throw std::bad_alloc();
  };
  const auto rank = [&] { return OpOf({Scaling("slow", 20), hungry}, {.job = "j"}); };
  failures = 1;
  EXPECT_EQ(Use(rank()), "fast");
  failures = 2;
  const Op short_of_memory = rank();
  EXPECT_EQ(Use(short_of_memory, 4), "slow");
  EXPECT_EQ(Use(rank(), 4), "fast");
  EXPECT_TRUE(Eventually([&] { return Use(short_of_memory, 4) == "fast"; }));
}

TEST_F(OpTest, ALockFileGivesItsPicksWithNoDaemonAndRefusesOtherCodeOrHardware) {
  EXPECT_EQ(Use(SlowThenFast({.job = "j"})), "fast");
  const TemporaryDirectory directory;
  const std::string path = directory / "lock";
  const std::string text = daemon_.Connect().ExportJob("j").value();
  daemon_.Stop();
  std::ofstream(path) << text;
  calls_ = 0;
  EXPECT_EQ(Use(SlowThenFast({.lock_file = path})), "fast");
  EXPECT_EQ(Use(SlowThenFast({.lock_file = path}), 4), "slow");
  EXPECT_EQ(calls_, 2);
  EXPECT_THAT(Use(SlowThenFast({.lock_file = path, .on_unreachable = OnUnreachable::kStrict}), 4),
              testing::HasSubstr("has no pick for test.double f32:4"));
  EXPECT_THAT(Use(OpOf({Scaling("slow", 20)}, {.lock_file = path})),
              testing::HasSubstr("fast is missing"));
  std::ofstream(path) << absl::StrReplaceAll(text, {{"cpu/", "cpu/other-"}});
  EXPECT_THAT(Use(SlowThenFast({.lock_file = path})), testing::HasSubstr("other hardware"));
}

TEST_F(OpTest, BadOpsAndCallsAreRefused) {
  const Client client = daemon_.Connect();
  const OpVariant good = Scaling("a", 0);
  EXPECT_ERROR(Op::Create(client, "double", {good}), kInvalidArgument, "needs a dot");
  EXPECT_ERROR(Op::Create(client, "a.b", {}), kInvalidArgument, "at least one variant");
  EXPECT_ERROR(Op::Create(client, "a.b", {good, good}), kInvalidArgument, "two variants named");
  EXPECT_ERROR(Op::Create(client, "a.b", {{"a", "", good.run}}), kInvalidArgument,
               "needs a revision");
  const Op op = Op::Create(client, "a.b", {good}).value();
  const std::vector<float> x(3);
  EXPECT_ERROR(op.Pick(QueryOf("a.c f32:3"), std::array{BytesIn(x)}, 12), kInvalidArgument,
               "this op is a.b");
  EXPECT_ERROR(op.Pick(QueryOf("a.b f32:4"), std::array{BytesIn(x)}, 16), kInvalidArgument,
               "outside its buffer");
}

}  // namespace
}  // namespace kjudge
