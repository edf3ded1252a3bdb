#include <cstring>

#include "kernels/base/host.h"
#include "kernels/base/mapping.h"
#include "kernels/core/spelling.h"
#include "tests/bench/tuned_kernel.h"

namespace kjudge {
namespace {

constexpr int64_t kRotatedBytes = 512 << 20;

// Reads kWords of each cache line. One is enough to move the line, and the CPU then runs further
// ahead, which suits some machines and not others.
template <int kStreams, int kWords>
uint64_t ReadInStreams(const std::byte* data, int64_t bytes) {
  using Word = uint64_t __attribute__((vector_size(16)));
  // Streams a whole number of pages apart would compete for the same sets of the cache.
  const int64_t apart = (bytes / kStreams / 4096 * 4096) - 320;
  std::array<Word, kWords> totals{};
  for (int64_t at = 0; at < apart; at += 64) {
#pragma GCC unroll 64
    for (int i = 0; i < kStreams * kWords; ++i)
      totals[i % kWords] ^=
          reinterpret_cast<const Word*>(data + (i / kWords * apart) + at)[i % kWords];
  }
  uint64_t total = 0;
  for (const Word word : totals) total += word[0] + word[1];
  return total;
}

// Each call reads `bytes` in all, from the next part of the pool.
template <int kWords, int... kStreams>
void AddReaders(const Mapping& pool, int64_t bytes, int threads, int64_t& turn,
                std::vector<Timed>& readers) {
  for (const auto& reader : {std::pair(kStreams, &ReadInStreams<kStreams, kWords>)...}) {
    const auto call = [&pool, bytes, threads, &turn, read = reader.second] {
      const std::byte* start = pool.data() + (turn++ % (pool.size() / bytes) * bytes);
      const int64_t share = bytes / threads / 64 * 64;
      uint64_t total = 0;
#pragma omp parallel for num_threads(threads) reduction(+ : total)
      for (int thread = 0; thread < threads; ++thread)
        total += read(start + (thread * share), share);
      asm volatile("" : : "r"(total));  // Or nothing would be read.
    };
    readers.push_back({{absl::StrCat(reader.first, " streams, ", 16 * kWords, " B a line"), call}});
  }
}

absl::StatusOr<BenchRow> MeasureBandwidth(TunedKernel& tuned) {
  const CheckedProblem& problem = tuned.problem;
  KJ_ASSIGN_OR_RETURN(Scratch scratch, Scratch::For(problem, 5));
  KJ_RETURN_IF_ERROR(tuned.CheckedCall(scratch).status());

  // Copies of the operands lie one after another, and each call takes the next.
  std::vector<int64_t> starts = {0};
  for (const Operand& input : problem.inputs())
    starts.push_back(RoundUp(starts.back() + BufferBytes(input), 4096) + 768);
  const int64_t output_bytes = DenseBytes(problem.output());
  const int64_t set_bytes = RoundUp(std::max<int64_t>(starts.back() + output_bytes, 1 << 20), 4096);
  const int64_t sets = CeilDivide(kRotatedBytes, set_bytes);
  KJ_ASSIGN_OR_RETURN(const Mapping pool, Mapping::Anonymous(sets * set_bytes));
  pool.Populate(true);
  std::vector<std::vector<InputBuffer>> inputs(sets);
  for (int64_t set = 0; set < sets; ++set) {
    for (size_t i = 0; i < problem.inputs().size(); ++i) {
      std::byte* copy = pool.data() + (set * set_bytes) + starts[i];
      inputs[set].emplace_back(copy, BufferBytes(problem.inputs()[i]));
      std::memcpy(copy, scratch.inputs()[i], inputs[set].back().size());
    }
  }
  int64_t turn = 0;
  Timed ours{{tuned.kernel.candidate().name, [&] {
                const int64_t set = turn++ % sets;
                const OutputBuffer output(pool.data() + (set * set_bytes) + starts.back(),
                                          output_bytes);
                tuned.kernel.Run(inputs[set], output).IgnoreError();
              }}};
  const int threads = std::min(tuned.threads, UsableCpus());
  std::vector<Timed> readers;
  AddReaders<1, 1, 2, 4, 8, 16>(pool, set_bytes, threads, turn, readers);
  AddReaders<4, 1, 2, 4, 8, 16>(pool, set_bytes, threads, turn, readers);
  Interleave(ours, readers, 1.3);

  const Timed& best = *std::ranges::min_element(readers, {}, &Timed::median);
  const auto traffic = static_cast<double>(problem.TrafficBytes());
  const double bandwidth = static_cast<double>(set_bytes) / best.median();
  return BenchRow{.name = FormatProblem(problem),
                  .ours_ns = ours.median(),
                  .baseline = best.work.name,
                  .baseline_ns = traffic / bandwidth,
                  .kernel = ours.work.name,
                  .figures = {{"gb_per_s", traffic / ours.median()},
                              {"share", traffic / ours.median() / bandwidth}}};
}

}  // namespace

// A row's baseline is the time that reading as many bytes takes at the best rate found.
absl::Status BandwidthSuite(const BenchOptions& options, const EmitRow& emit) {
  KJ_ASSIGN_OR_RETURN(const std::vector<WorkloadRow> rows, ReadRows(options.workloads));
  Tuner tuner(options.threads);
  for (const WorkloadRow& row : rows) {
    KJ_ASSIGN_OR_RETURN(TunedKernel tuned, tuner.Tune(row.problem));
    KJ_ASSIGN_OR_RETURN(const BenchRow measured, MeasureBandwidth(tuned));
    emit(measured);
  }
  return absl::OkStatus();
}

}  // namespace kjudge
