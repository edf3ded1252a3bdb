#include <cstring>

#include "kernels/judge/edge_check.h"
#include "kernels/judge/first_run.h"
#include "kernels/judge/timing_session.h"
#include "tests/support/faulty_kernels.h"
#include "tests/support/matchers.h"

namespace kjudge {
namespace {

using testing::HasSubstr;

// Its clock moves only when a kernel says so.
class ScriptedDevice final : public Device {
 public:
  const DeviceClass& device_class() const override { return class_; }
  std::string uuid() const override { return "scripted"; }
  DeviceRates Calibrate() const override { return {}; }
  bool IsQuiet(int /*threads*/) const override { return true; }

  Elapsed Time(absl::FunctionRef<void()> work) const override {
    const int64_t start = now;
    work();
    timed.push_back(now - start);
    return {now - start, contended};
  }

  absl::StatusOr<Launch> PrepareCopy(const Operand& view) const override {
    return [this, view](const KernelArguments& arguments) {
      now += 700;
      const CheckedProblem problem = CheckedProblem::From({"copy", {view}}).value();
      const void* buffer = static_cast<const float*>(arguments.inputs[0]) - view.offset;
      return RunReference(problem, {&buffer, 1}, arguments.output);
    };
  }

  // A kernel that takes `nanoseconds` a call.
  Kernel Taking(int64_t nanoseconds, const std::string& behaviour = "good") {
    Kernel kernel = FaultyKernel(behaviour);
    kernel.prepare = [this, nanoseconds,
                      prepare = kernel.prepare](const CheckedProblem& problem) -> Launch {
      return
          [this, nanoseconds, launch = prepare(problem).value()](const KernelArguments& arguments) {
            now += nanoseconds;
            return launch(arguments);
          };
    };
    return kernel;
  }

  mutable int64_t now = 0;
  mutable std::vector<int64_t> timed;
  bool contended = false;

 private:
  DeviceClass class_;
};

Verdict VerdictFor(const std::string& behaviour, const std::string& line = "neg f32:100") {
  return VerifyOn(ScriptedDevice(), FaultyKernel(behaviour), ProblemOf(line)).value();
}

TEST(Verify, PassesACorrectKernel) { EXPECT_TRUE(VerdictFor("good", "neg f32:9x7:T").passed()); }

TEST(Verify, CatchesWrongAndSlightlyWrongResults) {
  EXPECT_EQ(VerdictFor("wrong").failure, Failure::kWrong);
  EXPECT_THAT(VerdictFor("subtle").reason, HasSubstr("output 50 is"));
}

TEST(Verify, PoisonShowsAnUnwrittenOutputEvenWhenOutputsAreSampled) {
  EXPECT_THAT(VerdictFor("unwritten").reason, HasSubstr("output 50 is"));
  EXPECT_THAT(VerdictFor("unwritten", "neg f32:8000000").reason, HasSubstr("output 4000000 "));
}

TEST(Verify, GuardBandShowsAWritePastTheOutput) {
  EXPECT_THAT(VerdictFor("overrun").reason, HasSubstr("past its output"));
}

TEST(Verify, InputsMustBeUnchanged) {
  EXPECT_EQ(VerdictFor("clobber").reason, "changed its inputs");
}

TEST(Verify, AnErrorFailsTheKernelButLackOfMemoryBlamesNone) {
  EXPECT_EQ(VerdictFor("declines").failure, Failure::kError);
  EXPECT_ERROR(VerifyOn(ScriptedDevice(), FaultyKernel("no-memory"), ProblemOf("neg f32:4")),
               kResourceExhausted, "no memory");
}

TEST(EdgeScratches, EachKernelIsJudgedOnItsOwnWhenTheyAreShared) {
  EdgeScratches kept;
  const auto passes = [&kept](const Kernel& kernel) {
    return CheckEdges(ScriptedDevice(), kernel, ProblemOf("neg f32:4"), &kept).value().passed();
  };
  EXPECT_FALSE(passes(FaultyKernel("overrun")));
  EXPECT_TRUE(passes(FaultyKernel("slow")));
  EXPECT_FALSE(kept.empty());
  EXPECT_FALSE(passes(FaultyKernel("wrong")));
}

TEST(EdgeCheck, NamesTheShapeThatFailed) {
  EXPECT_THAT(
      CheckEdges(ScriptedDevice(), FaultyKernel("overrun"), ProblemOf("neg f32:4")).value().reason,
      HasSubstr("on neg f32:scalar"));
}

TEST(EdgeCheck, UsesTheWantedProblemWhenLimitsExcludeEveryEdgeShape) {
  Kernel narrow = FaultyKernel("wrong-late");
  EXPECT_TRUE(CheckEdges(ScriptedDevice(), narrow, ProblemOf("neg f32:5000")).value().passed());
  narrow.info.shape_limits = {{"elements", 5000, 5000}};
  EXPECT_FALSE(CheckEdges(ScriptedDevice(), narrow, ProblemOf("neg f32:5000")).value().passed());
}

std::vector<Measurement> MeasureAll(const Device& device, const std::vector<Kernel>& kernels,
                                    const std::string& line = "neg f32:8") {
  std::vector<const Kernel*> entrants;
  entrants.reserve(kernels.size());
  for (const Kernel& kernel : kernels) entrants.push_back(&kernel);
  TimingSession session = TimingSession::Begin(device, ProblemOf(line), entrants).value();
  while (session.Next()) EXPECT_OK(session.Step());
  std::vector<Measurement> found;
  found.reserve(kernels.size());
  for (size_t i = 0; i < kernels.size(); ++i)
    found.push_back(session.MeasurementOf(i).value_or(Measurement{}));
  return found;
}

TEST(TimingSession, VerifiesBeforeTimingAndRepairsDamageForTheNextKernel) {
  ScriptedDevice device;
  const std::vector<Measurement> found =
      MeasureAll(device, {FaultyKernel("clobber"), FaultyKernel("overrun"), FaultyKernel("wrong"),
                          device.Taking(5000)});
  for (int i = 0; i < 3; ++i) EXPECT_EQ(found[i].samples, 0);
  EXPECT_EQ(found[3].median_ns, 5000);
}

TEST(TimingSession, AgreementShowsOneWrongOutputOfMillionsWhicheverKernelComesFirst) {
  const std::string large = "neg f32:8000000";
  ASSERT_TRUE(VerdictFor("one-in-millions", large).passed());
  ScriptedDevice device;
  const Kernel right = device.Taking(10'000'000);
  const Kernel wrong = device.Taking(10'000'000, "one-in-millions");
  const auto has_time = [](bool timed) {
    return testing::ResultOf([](const Measurement& found) { return found.samples > 0; }, timed);
  };
  EXPECT_THAT(MeasureAll(device, {right, wrong}, large),
              testing::ElementsAre(has_time(true), has_time(false)));
  EXPECT_THAT(MeasureAll(device, {wrong, wrong, right}, large),
              testing::ElementsAre(has_time(false), has_time(false), has_time(true)));
}

// Of `op`'s reference, after `spoil`.
Verdict VerdictOnSpoiled(const std::string& op, std::vector<float> x,
                         const std::function<void(std::vector<float>&)>& spoil) {
  const CheckedProblem problem = ProblemOf(absl::StrCat(op, " f32:", x.size()));
  const std::array<const void*, 1> inputs = {x.data()};
  std::vector<float> y(x.size());
  EXPECT_OK(RunReference(problem, inputs, y.data()));
  spoil(y);
  return VerdictOnOutput(problem, Expectation::Compute(problem, inputs, 1).value(), y.data(), 1e-6);
}

TEST(Verify, OneLargeOutputExcusesNoOther) {
  std::vector<float> x(256, 1.5);
  x[0] = 1e8;
  EXPECT_TRUE(VerdictOnSpoiled("neg", x, [](std::vector<float>&) {}).passed());
  EXPECT_THAT(VerdictOnSpoiled("neg", x, [](std::vector<float>& y) { y[9] = 0; }).reason,
              HasSubstr("output 9 is 0, not -1.5"));
}

Verdict FirstRunVerdict(const Kernel& kernel, const std::vector<float>& x) {
  const ScriptedDevice device;
  const CheckedProblem problem = ProblemOf(absl::StrCat("neg f32:", x.size()));
  const std::array<const void*, 1> inputs = {x.data()};
  std::vector<float> y(x.size());
  EXPECT_OK(BoundKernel::Bind(device, kernel, problem)->Run(inputs, y.data()));
  return CheckFirstRun(device, kernel, problem, inputs, y.data(), {}).value();
}

// Gives 0 for inputs above `limit`, which seeded ones never are.
Kernel WrongAbove(float limit) {
  Kernel kernel = FaultyKernel("good");
  kernel.prepare = [limit](const CheckedProblem& problem) -> Launch {
    return [limit, count = ElementCount(problem.output().shape)](const KernelArguments& arguments) {
      const auto* x = static_cast<const float*>(arguments.inputs[0]);
      std::transform(x, x + count, static_cast<float*>(arguments.output),
                     [limit](float value) { return value > limit ? 0 : -value; });
      return absl::OkStatus();
    };
  };
  return kernel;
}

TEST(FirstRun, BlamesAKernelForItsOwnFaultButNotForExtremeValues) {
  EXPECT_TRUE(FirstRunVerdict(FaultyKernel("good"), std::vector<float>(5000, 3)).passed());
  EXPECT_FALSE(FirstRunVerdict(FaultyKernel("wrong-late"), std::vector<float>(5000, 3)).passed());
  EXPECT_FALSE(FirstRunVerdict(WrongAbove(10), std::vector<float>(64, 30)).passed());
  EXPECT_TRUE(FirstRunVerdict(WrongAbove(1e20), std::vector<float>(64, 1e30)).passed());
}

TEST(TimingSession, CatchesAKernelThatWorksOnlyTheFirstTime) {
  EXPECT_EQ(MeasureAll(ScriptedDevice(), {FaultyKernel("lazy")})[0].samples, 0);
  EXPECT_EQ(VerdictFor("lazy").failure, Failure::kWrong);
}

TEST(TimingSession, BatchesTinyKernelsAboveTheClocksResolutionAfterAWarmUp) {
  ScriptedDevice device;
  EXPECT_EQ(MeasureAll(device, {device.Taking(50)})[0].median_ns, 50);
  EXPECT_EQ(device.timed.front(), 50);
  EXPECT_EQ(device.timed.back(), 1'000'000);
}

TEST(TimingSession, TimesTheLayoutFixApart) {
  ScriptedDevice device;
  const Measurement found = MeasureAll(device, {device.Taking(5000)}, "neg f32:2x4:T")[0];
  EXPECT_EQ(found.median_ns, 5000);
  EXPECT_EQ(found.layout_ns, 700);
}

TEST(TimingSession, MarksSamplesTakenUnderContention) {
  ScriptedDevice device;
  device.contended = true;
  EXPECT_TRUE(MeasureAll(device, {device.Taking(5000)})[0].contended);
}

TEST(BoundKernel, ChecksAPointersRealAlignment) {
  const void* seen = nullptr;
  Kernel fussy = FaultyKernel("good");
  fussy.info.layout_limits = {{.align_bytes = 64}};
  fussy.prepare = [&seen](const CheckedProblem&) -> Launch {
    return [&seen](const KernelArguments& arguments) {
      seen = arguments.inputs[0];
      return absl::OkStatus();
    };
  };
  const ScriptedDevice device;
  BoundKernel bound = BoundKernel::Bind(device, fussy, ProblemOf("neg f32:2")).value();
  alignas(64) std::array<float, 4> data = {0, 1, 2, 3};
  const void* misaligned = &data[1];
  ASSERT_OK(bound.Run({&misaligned, 1}, &data[3]));
  EXPECT_EQ(reinterpret_cast<uintptr_t>(seen) % 64, 0);
  EXPECT_EQ(static_cast<const float*>(seen)[1], 2);
  misaligned = reinterpret_cast<const char*>(data.data()) + 1;
  EXPECT_INVALID(bound.Run({&misaligned, 1}, &data[3]), "not aligned");
}

}  // namespace
}  // namespace kjudge
