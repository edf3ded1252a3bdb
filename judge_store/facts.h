#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

#include "judge_store/record_kind.h"
#include "judge_store/store.h"
#include "kernels/core/catalogue.h"
#include "kernels/core/declaration.h"
#include "kernels/core/job.h"
#include "kernels/core/measurement.h"
#include "kernels/core/verdicts.h"

// Every record type. To add one, declare it here, list it in Fact, and raise kStoreFormat.
namespace kjudge {

// A class keeps the newest of its workers' catalogues, and as many of its clients'.
inline constexpr size_t kMaxCatalogues = 16;

struct StoredCatalogue {
  std::string device_class;
  uint64_t id = 0;
  bool from_worker = false;  // Otherwise from a client that executes locally.
  std::shared_ptr<const Catalogue> catalogue;

  static StoredCatalogue Of(const std::shared_ptr<const Catalogue>& catalogue, bool from_worker) {
    return {catalogue->class_name(), catalogue->id(), from_worker, catalogue};
  }

  static constexpr RecordKind kKind{1, "catalogue", 3, Indexing::kArranged};
  static auto Key(auto& f) { return std::tie(f.device_class, f.id); }
  static void Value(auto& io, StoredCatalogue& f);
  static StaleRankings Invalidates(auto& /*f*/) { return {.everything = true}; }
};

// Evicted by use, above --max-measurements: see PlanEviction.
template <>
struct RecordTraits<KeyedMeasurement> {
  static constexpr RecordKind kKind{2, "measurement", 3, Indexing::kArranged};
  static auto Key(auto& f) { return std::tie(f.device_class, f.problem, f.kernel, f.value.host); }
  static void Value(auto& io, KeyedMeasurement& f);
  static StaleRankings Invalidates(auto& f) {
    return {.problem = &f.problem, .predictions_of_op = &f.kernel.op};
  }
};

// The kernel passed its op's edge shapes on this class.
struct EdgeCheck {
  std::string device_class;
  ImplId kernel;
  uint8_t check_version = kCheckVersion;

  static constexpr RecordKind kKind{3, "edge_check", 3, Indexing::kArranged};
  static auto Key(auto& f) { return std::tie(f.device_class, f.kernel); }
  static void Value(auto& io, EdgeCheck& f);
  static StaleRankings Invalidates(auto& /*f*/) { return {.everything = true}; }
};

// The index has quarantines, bans and pins whole in tables, and what ranking needs in Standings.
struct Quarantine {
  ImplId kernel;
  std::string host;
  std::string reason;
  int64_t unix_seconds = 0;  // 0 in format 3.

  static constexpr RecordKind kKind{4, "quarantine", 3, Indexing::kTable};
  static auto Key(auto& f) { return std::tie(f.kernel, f.host); }
  static void Value(auto& io, auto& f) {
    io(f.reason);
    if (io.HasTail(f.unix_seconds != 0)) io(f.unix_seconds);
  }
  static StaleRankings Invalidates(auto& /*f*/) { return {.everything = true}; }
};

// Who set a pin or a ban, when and why. It is empty in format 3.
struct RuleOrigin {
  std::string who;
  bool authenticated = false;  // Otherwise `who` is the caller's own word.
  int64_t unix_seconds = 0;
  std::string reason;

  static void Tail(auto& io, RuleOrigin& f) {
    if (io.HasTail(f != RuleOrigin())) io(f.who, f.authenticated, f.unix_seconds, f.reason);
  }
  bool operator==(const RuleOrigin&) const = default;
};

struct Ban {
  std::string op;
  std::string name;
  RuleOrigin origin;

  static constexpr RecordKind kKind{5, "ban", 3, Indexing::kTable};
  static auto Key(auto& f) { return std::tie(f.op, f.name); }
  static void Value(auto& io, auto& f) { RuleOrigin::Tail(io, f.origin); }
  static StaleRankings Invalidates(auto& /*f*/) { return {.everything = true}; }
};

struct Pin {
  std::string problem;  // A ProblemKey.
  std::string name;
  RuleOrigin origin;

  static constexpr RecordKind kKind{6, "pin", 3, Indexing::kTable};
  static auto Key(auto& f) { return std::tie(f.problem); }
  static void Value(auto& io, auto& f) {
    io(f.name);
    RuleOrigin::Tail(io, f.origin);
  }
  static StaleRankings Invalidates(auto& f) { return {.problem = &f.problem}; }
};

struct StoredDeclaration {
  Declaration declaration;
  uint64_t id = 0;                             // Its catalogue's.
  std::shared_ptr<const Catalogue> catalogue;  // Not stored: it follows from the declaration.

  static constexpr RecordKind kKind{7, "declaration", 3, Indexing::kArranged};
  static auto Key(auto& f) { return std::tie(f.declaration.op, f.id); }
  static void Value(auto& io, StoredDeclaration& f);
  static StaleRankings Invalidates(auto& /*f*/) { return {}; }
};

// A lease was lost while this variant ran on this problem. A second loss fails it.
struct LostLease {
  std::string device_class;
  std::string problem;
  ImplId kernel;

  static constexpr RecordKind kKind{8, "lost_lease", 3, Indexing::kArranged};
  static auto Key(auto& f) { return std::tie(f.device_class, f.problem, f.kernel); }
  static void Value(auto& /*io*/, auto& /*f*/) {}
  static StaleRankings Invalidates(auto& /*f*/) { return {}; }
  bool operator<(const LostLease& other) const { return Key(*this) < Key(other); }
};

// It expires with its variants and picks, after --job-ttl without use.
struct Job {
  std::string name;
  int threads = 0;
  int64_t created_unix_seconds = 0;
  int64_t used_unix_seconds = 0;

  static constexpr RecordKind kKind{9, "job", 3, Indexing::kArranged};
  static auto Key(auto& f) { return std::tie(f.name); }
  static void Value(auto& io, auto& f) {
    io(f.threads, f.created_unix_seconds, f.used_unix_seconds);
  }
  static StaleRankings Invalidates(auto& /*f*/) { return {}; }
};

// What every rank must declare.
struct JobVariants {
  std::string job;
  uint64_t epoch = 0;
  std::string op;
  std::vector<DeclaredVariant> variants;

  static constexpr RecordKind kKind{10, "job_variants", 3, Indexing::kArranged};
  static auto Key(auto& f) { return std::tie(f.job, f.epoch, f.op); }
  static void Value(auto& io, auto& f) { io(f.variants); }
  static StaleRankings Invalidates(auto& /*f*/) { return {}; }
};

template <>
struct RecordTraits<JobPick> {
  static constexpr RecordKind kKind{11, "job_pick", 3, Indexing::kArranged};
  static auto Key(auto& f) {
    return std::tie(f.job, f.key.epoch, f.key.problem, f.key.hardware, f.key.requirements);
  }
  static void Value(auto& io, auto& f) { io(f.kernel, f.name, f.spellings); }
  static StaleRankings Invalidates(auto& f) { return {.problem = &f.key.problem}; }
};

template <>
struct RecordTraits<UntimedPick> {
  static constexpr RecordKind kKind{12, "untimed_pick", 3, Indexing::kTable,
                                    /*evict_above=*/1'000'000};
  static auto Key(auto& f) { return std::tie(f.device_class, f.problem, f.kernel); }
  static void Value(auto& io, auto& f) { io(f.reference, f.host); }
  static StaleRankings Invalidates(auto& f) { return {.problem = &f.problem}; }
};

// The next client is to time this external problem, however sure the prediction is.
struct RetimeOrder {
  std::string device_class;
  std::string problem;

  static constexpr RecordKind kKind{13, "retime_order", 3, Indexing::kTable,
                                    /*evict_above=*/1'000'000};
  static auto Key(auto& f) { return std::tie(f.device_class, f.problem); }
  static void Value(auto& /*io*/, auto& /*f*/) {}
  static StaleRankings Invalidates(auto& f) { return {.problem = &f.problem}; }
};

// A line of a PyTorch TunableOp file, kept as it was spelled so that it can be written again.
struct TunableLine {
  std::string device_class;
  std::string op;          // Or "Validator".
  std::string parameters;  // Or the validator's name.
  std::string result;      // The rest of the line.
  int64_t position = 0;    // Among its class's.
  std::string host;        // Its file.

  static constexpr RecordKind kKind{14, "tunable_line", 3, Indexing::kTable};
  static auto Key(auto& f) { return std::tie(f.device_class, f.op, f.parameters, f.host); }
  static void Value(auto& io, auto& f) { io(f.result, f.position); }
  static StaleRankings Invalidates(auto& /*f*/) { return {}; }
};

// How often one daemon has given one pick, or how often another tool wanted a problem.
struct Usage {
  std::string counter;       // Whose count it is. Nobody else writes it.
  std::string device_class;  // Empty for demand that any device may meet.
  std::string problem;
  std::optional<ImplId> kernel;  // None for imported demand.
  int64_t count = 0;
  std::string host;

  static constexpr RecordKind kKind{15, "usage", 3, Indexing::kTable, /*evict_above=*/100'000};
  static auto Key(auto& f) { return std::tie(f.counter, f.device_class, f.problem, f.kernel); }
  static void Value(auto& io, auto& f) { io(f.count, f.host); }
  static StaleRankings Invalidates(auto& /*f*/) { return {}; }
};

template <>
struct RecordTraits<Verdicts> {
  static constexpr RecordKind kKind{16, "verdicts", 4, Indexing::kTable, /*evict_above=*/1'000'000};
  static auto Key(auto& f) { return std::tie(f.device_class, f.problem, f.context); }
  static void Value(auto& io, auto& f) { io(f.by_variant, f.host); }
  static StaleRankings Invalidates(auto& f) { return {.problem = &f.problem}; }
};

template <>
struct RecordTraits<Incumbent> {
  static constexpr RecordKind kKind{17, "incumbent", 4, Indexing::kTable,
                                    /*evict_above=*/1'000'000};
  static auto Key(auto& f) { return std::tie(f.device_class, f.problem); }
  static void Value(auto& io, auto& f) { io(f.kernel); }
  static StaleRankings Invalidates(auto& f) { return {.problem = &f.problem}; }
};

// This host could not repeat the fault for which another quarantined the kernel.
struct Acquittal {
  ImplId kernel;
  std::string host;

  static constexpr RecordKind kKind{18, "acquittal", 4, Indexing::kArranged};
  static auto Key(auto& f) { return std::tie(f.kernel, f.host); }
  static void Value(auto& /*io*/, auto& /*f*/) {}
  static StaleRankings Invalidates(auto& /*f*/) { return {.everything = true}; }
};

// A time when a job's ranks used a variant that the daemon had not given as the job's pick.
struct JobEpisode {
  enum class Kind : uint8_t { kGuessed, kAgreed, kRepicked };  // As in sharing.proto.

  std::string job;
  uint64_t id = 0;
  Kind kind = Kind::kGuessed;
  uint64_t epoch = 0;
  std::string problem;
  std::string name;
  std::string host;
  int64_t began_unix_seconds = 0;
  int64_t ended_unix_seconds = 0;

  static constexpr RecordKind kKind{19, "job_episode", 4, Indexing::kTable,
                                    /*evict_above=*/100'000};
  static auto Key(auto& f) { return std::tie(f.job, f.id); }
  static void Value(auto& io, auto& f) {
    io(f.kind, f.epoch, f.problem, f.name, f.host, f.began_unix_seconds, f.ended_unix_seconds);
  }
  static StaleRankings Invalidates(auto& /*f*/) { return {}; }
};

// An operator wants this kernel in place of the job's pick of `key.epoch`.
struct JobRepick {
  std::string job;
  JobPickKey key;
  std::string name;

  static constexpr RecordKind kKind{20, "job_repick", 4, Indexing::kTable};
  static auto Key(auto& f) {
    return std::tie(f.job, f.key.problem, f.key.hardware, f.key.requirements);
  }
  static void Value(auto& io, auto& f) { io(f.key.epoch, f.name); }
  static StaleRankings Invalidates(auto& f) { return {.problem = &f.key.problem}; }
};

// How far one daemon's journal has reached the store. It is written together with those records.
struct JournalMark {
  uint64_t journal = 0;
  uint64_t last_token = 0;

  static constexpr RecordKind kKind{21, "journal_mark", 4, Indexing::kTable,
                                    /*evict_above=*/100'000};
  static auto Key(auto& f) { return std::tie(f.journal); }
  static void Value(auto& io, auto& f) { io(f.last_token); }
  static StaleRankings Invalidates(auto& /*f*/) { return {}; }
};

// A fused-MoE config file of vLLM or SGLang, kept as it was spelled so that it can be written
// again.
struct MoeConfig {
  std::string device_class;
  std::string layer;      // Its problems' key, without the count of tokens.
  std::string file_name;  // After SGLang's folder for a version of Triton, if it was in one.
  std::string text;
  std::string host;  // Its file.

  static constexpr RecordKind kKind{22, "moe_config", 4, Indexing::kTable};
  static auto Key(auto& f) { return std::tie(f.device_class, f.layer); }
  static void Value(auto& io, auto& f) { io(f.file_name, f.text, f.host); }
  static StaleRankings Invalidates(auto& /*f*/) { return {}; }
};

// How long it took a client to check and time an external problem's variants.
struct TuningCost {
  std::string device_class;
  std::string problem;
  int64_t nanoseconds = 0;
  std::string last_job;  // That timed any of them. Empty outside a job.

  static constexpr RecordKind kKind{23, "tuning_cost", 4, Indexing::kTable,
                                    /*evict_above=*/1'000'000};
  static auto Key(auto& f) { return std::tie(f.device_class, f.problem); }
  static void Value(auto& io, auto& f) { io(f.nanoseconds, f.last_job); }
  static StaleRankings Invalidates(auto& /*f*/) { return {}; }
};

// What one run of one daemon has done for a job. sharing.proto's JobSummary explains the fields.
struct JobTally {
  struct Refusal {
    std::string problem;
    std::string name;
    std::string reason;
  };

  std::string job;
  uint64_t counter = 0;                  // Whose it is. Nobody else writes it.
  int64_t job_created_unix_seconds = 0;  // Tells the job from an earlier one of its name.
  int64_t tuned = 0;
  int64_t predicted = 0;
  int64_t reused = 0;
  int64_t untuned = 0;
  int64_t refused = 0;
  std::vector<Refusal> refusals;
  int64_t tuning_ns = 0;
  int64_t waiting_ns = 0;
  int64_t tuning_saved_ns = 0;
  int64_t kernel_saved_ns = 0;

  static constexpr RecordKind kKind{24, "job_tally", 4, Indexing::kTable, /*evict_above=*/100'000};
  static auto Key(auto& f) { return std::tie(f.job, f.counter); }
  static void Value(auto& io, auto& f) {
    io(f.job_created_unix_seconds, f.tuned, f.predicted, f.reused, f.untuned, f.refused, f.refusals,
       f.tuning_ns, f.waiting_ns, f.tuning_saved_ns, f.kernel_saved_ns);
  }
  static StaleRankings Invalidates(auto& /*f*/) { return {}; }
};

// How far the search of one problem among one list of variants has come.
struct SearchRecord {
  std::string device_class;
  std::string problem;
  uint64_t catalogue = 0;
  int64_t spent_ns = 0;
  // The largest limits that it has ended at, or found no use for. Both are 0 until then.
  int64_t trials = 0;
  int64_t budget_ns = 0;
  bool is_vote_cut_short = false;  // By a limit, so a launch without one takes it again.

  static constexpr RecordKind kKind{25, "search", 4, Indexing::kTable, /*evict_above=*/1'000'000};
  static auto Key(auto& f) { return std::tie(f.device_class, f.problem, f.catalogue); }
  static void Value(auto& io, auto& f) {
    io(f.spent_ns, f.trials, f.budget_ns);
    if (io.HasTail(f.is_vote_cut_short)) io(f.is_vote_cut_short);
  }
  static StaleRankings Invalidates(auto& f) { return {.problem = &f.problem}; }
};

// In any order.
using Fact =
    std::variant<StoredCatalogue, KeyedMeasurement, EdgeCheck, Quarantine, Ban, Pin,
                 StoredDeclaration, LostLease, Job, JobVariants, JobPick, UntimedPick, RetimeOrder,
                 TunableLine, Usage, Verdicts, Incumbent, Acquittal, JobEpisode, JobRepick,
                 JournalMark, MoeConfig, TuningCost, JobTally, SearchRecord>;

// Calls `visit.operator()<Kind>()` for each record type.
constexpr void ForEachRecordType(auto visit) {
  [&visit]<typename... Kinds>(std::variant<Kinds...>* /*fact*/) {
    (visit.template operator()<Kinds>(), ...);
  }(static_cast<Fact*>(nullptr));
}

inline constexpr auto kRecordKinds = []<typename... Kinds>(std::variant<Kinds...>* /*fact*/) {
  return std::array{RecordTraits<Kinds>::kKind...};
}(static_cast<Fact*>(nullptr));

// Sets a fact, or erases the one with its key.
struct Change {
  Fact fact;
  bool erase = false;
  std::optional<int64_t> expected_revision;  // As in RecordWrite.
};

Record Encode(const Change& change);
// DATA_LOSS for bytes that Encode did not write.
absl::StatusOr<Change> Decode(const Record& record);

}  // namespace kjudge
