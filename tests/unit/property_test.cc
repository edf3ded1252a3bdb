#include <rapidcheck.h>

#include "judge_store/facts.h"
#include "kernels/reference/ops.h"
#include "kernels/runtime/loop_nest.h"
#include "proto/convert.h"
#include "tests/support/random_views.h"
#include "tests/unit/ranking_world.h"

namespace kjudge {
namespace {

// Seeded, so that a run is repeatable. RC_PARAMS in the environment tries other seeds.
void CheckProperty(const std::function<void()>& property) {
  setenv("RC_PARAMS", "seed=20261225 max_success=500", 0);
  EXPECT_TRUE(rc::check(property));
}

int64_t AnyIn(int64_t least, int64_t most) {
  return *rc::gen::resize(100, rc::gen::inRange<int64_t>(least, most + 1));
}

Operand AnyView() {
  Dims shape(AnyIn(0, 4));
  for (int64_t& extent : shape) extent = AnyIn(0, 9) == 0 ? 0 : AnyIn(1, 5);
  std::mt19937_64 random(AnyIn(0, 1'000'000));
  return RandomView(random, static_cast<DType>(AnyIn(1, kDTypeCount)), shape);
}

std::vector<int64_t> OffsetsOf(const Operand& view) {
  std::vector<int64_t> offsets(ElementCount(view.shape));
  for (int64_t i = 0; i < std::ssize(offsets); ++i)
    offsets[i] = OffsetOf(i, view.shape, view.strides);
  return offsets;
}

TEST(LayoutProperty, DerivedFactsAgreeWithTheElementsOffsets) {
  CheckProperty([] {
    const Operand view = AnyView();
    RC_ASSERT(Validate(view).ok());
    const std::vector<int64_t> offsets = OffsetsOf(view);
    std::vector<int64_t> dense(offsets.size());
    std::iota(dense.begin(), dense.end(), 0);
    RC_ASSERT(IsContiguous(view) == (offsets == dense));
    if (offsets.empty()) return;
    RC_ASSERT(BufferBytes(view) ==
              CeilDivide((view.offset + std::ranges::max(offsets) + 1) * BitsOf(view.dtype), 8));
    Operand early = view;
    early.offset = -std::ranges::min(offsets) - 1;
    RC_ASSERT(!Validate(early).ok());
  });
}

TEST(LayoutProperty, CanonicalFormIsValidStableAndReadsTheSameWay) {
  CheckProperty([] {
    const Operand view = AnyView();
    const Operand canonical = Canonical(view);
    RC_ASSERT(Validate(canonical).ok());
    RC_ASSERT(Canonical(canonical) == canonical);
    RC_ASSERT(OffsetsOf(canonical) == OffsetsOf(view));
    if (ElementCount(view.shape) > 0)
      RC_ASSERT(std::min(AlignBytes(canonical), 64) == std::min(AlignBytes(view), 64));
  });
}

TEST(LayoutProperty, LoopNestVisitsAnyRangeInRowMajorOrder) {
  CheckProperty([] {
    const Operand view = AnyView();
    const LoopNest<1> nest(view.shape, {view.strides});
    const int64_t begin = AnyIn(0, nest.size());
    std::vector<int64_t> visited;
    nest.ForEachRun(begin, nest.size(), AnyIn(1, 7),
                    [&](const auto& offsets, int64_t, int64_t count) {
                      for (int64_t i = 0; i < count; ++i)
                        visited.push_back(offsets[0] + (i * nest.stride(0)));
                    });
    const std::vector<int64_t> all = OffsetsOf(view);
    RC_ASSERT(visited == std::vector(all.begin() + begin, all.end()));
  });
}

CheckedProblem AnyProblem() {
  Operand x = AnyView();
  if (AnyIn(0, 3) == 0) x.device = absl::StrCat("cuda:", AnyIn(0, 9));
  if (AnyIn(0, 3) == 0) x.align_limit = 8 << AnyIn(0, 4);
  const auto rank = std::ssize(x.shape);
  std::vector<Problem> choices = {{"neg", {x}},
                                  {"add", {x, Operand::Contiguous(x.dtype, {})}},
                                  {"cast", {x}, {{"to", std::string("half")}}}};
  if (rank > 0) {
    const Operand row = Operand::Contiguous(x.dtype, {x.shape.back()});
    choices.push_back({"matmul", {x, row}});
    choices.push_back(
        {"sum", {x}, {{"axes", AnyIn(-rank, rank - 1)}, {"keepdim", AnyIn(0, 1) == 1}}});
    choices.push_back({"layer_norm",
                       {x, row, row},
                       {{"eps", std::ldexp(AnyIn(0, 999), static_cast<int>(AnyIn(-70, 70))) / 7}}});
  }
  return CheckedProblem::From(choices[AnyIn(0, std::ssize(choices) - 1)]).value();
}

TEST(SpellingProperty, LinesAndMessagesRoundTrip) {
  CheckProperty([] {
    const CheckedProblem problem = AnyProblem();
    RC_LOG() << FormatProblem(problem);
    RC_ASSERT(ProblemOf(FormatProblem(problem)).problem() == problem.problem());
    RC_ASSERT(ProblemOf(ProblemKey(problem)).problem() == problem.Canonical().problem());
    v1::Problem message;
    ToProto(problem, &message);
    RC_ASSERT(FromProto(message).value().problem() == problem.problem());
  });
}

TEST(SpellingProperty, DamagedLineIsReadOrRefusedButNeverCrashes) {
  CheckProperty([] {
    const std::vector<std::string> pieces = {
        ":", "x", "=", ",", "-", "@", " ", "0", "9223372036854775807", "\xFF", ":T", ""};
    std::string line = FormatProblem(AnyProblem());
    for (int64_t edits = AnyIn(1, 3); edits > 0; --edits) {
      line.replace(AnyIn(0, std::ssize(line) - 1), AnyIn(0, 1),
                   pieces[AnyIn(0, std::ssize(pieces) - 1)]);
    }
    const absl::StatusOr<CheckedProblem> parsed = ParseProblem(line);
    const bool sound = parsed.ok() ? ParseProblem(FormatProblem(*parsed)).ok()
                                   : absl::IsInvalidArgument(parsed.status());
    RC_ASSERT(sound);
  });
}

std::vector<KernelInfo> AnyKernels() {
  std::vector<KernelInfo> kernels;
  for (int64_t i = AnyIn(1, 40); i > 0; --i) {
    KernelInfo& kernel =
        kernels.emplace_back(NegKernel(absl::StrCat("k", i), static_cast<double>(AnyIn(1, 30))));
    kernel.threads = static_cast<int>(AnyIn(1, 3));
    kernel.workspace_bytes = AnyIn(0, 5);
  }
  return kernels;
}

TEST(RankingProperty, OrderIsByTotalAndNoKernelIsLost) {
  CheckProperty([] {
    const std::vector<KernelInfo> kernels = AnyKernels();
    RankingWorld world(kernels);
    world.requirements.threads = 2;
    for (const KernelInfo& kernel : kernels) {
      if (AnyIn(0, 1) == 1) world.Record(kernel, TimingOf(AnyIn(1, 30)));
    }
    const RankedList all = world.Ranked(Detail::kAll);
    RC_ASSERT(all.candidates.size() + all.rejected.size() == kernels.size());
    RC_ASSERT(std::ranges::is_sorted(all.candidates, {}, &Candidate::total_ns));
    const std::vector<Candidate> retained = world.Ranked(Detail::kRetained).candidates;
    RC_ASSERT(retained.size() >= std::min<size_t>(all.candidates.size(), 8));
    RC_ASSERT(std::ranges::is_sorted(retained, {}, &Candidate::total_ns));
    if (!retained.empty()) RC_ASSERT(retained[0] == all.candidates[0]);
  });
}

TEST(RankingProperty, HostSpeedsAndReportOrderChangeNoOrder) {
  CheckProperty([] {
    const std::vector<KernelInfo> kernels = AnyKernels();
    std::vector<std::pair<KernelInfo, Measurement>> reports;
    for (const char* host : {"a", "b", "c", "d"}) {
      const int64_t slowness = AnyIn(1, 9);
      for (int64_t i = 0; i < std::ssize(kernels); ++i) {
        const bool timed = i == 0 || host[0] - 'a' == i % 4 || AnyIn(0, 2) == 0;
        if (timed) reports.emplace_back(kernels[i], TimingOf(1000 * (100 - i) * slowness, host));
      }
    }
    RankingWorld in_order(kernels);
    for (const auto& [kernel, value] : reports) in_order.Record(kernel, value);
    std::ranges::shuffle(reports, std::mt19937_64(AnyIn(0, 1000)));
    RankingWorld shuffled(kernels);
    for (const auto& [kernel, value] : reports) shuffled.Record(kernel, value);
    RC_ASSERT(in_order.Ranked() == shuffled.Ranked());
    Names true_order;
    for (const KernelInfo& kernel : kernels) true_order.insert(true_order.begin(), kernel.name);
    RC_ASSERT(in_order.Order() == true_order);
  });
}

TEST(StoreProperty, DamagedRecordIsReadOrRefusedButNeverCrashes) {
  CheckProperty([] {
    const auto catalogue = std::make_shared<const Catalogue>(CatalogueOf(AnyKernels()));
    Record record = Encode({StoredCatalogue::Of(catalogue, true)});
    RC_ASSERT(*std::get<StoredCatalogue>(Decode(record).value().fact).catalogue == *catalogue);
    std::string bytes = record.value.value_or("");
    bytes[AnyIn(0, std::ssize(bytes) - 1)] = static_cast<char>(AnyIn(0, 255));
    record.value = bytes;
    const absl::Status status = Decode(record).status();
    RC_ASSERT(status.ok() || absl::IsDataLoss(status));
  });
}

}  // namespace
}  // namespace kjudge
