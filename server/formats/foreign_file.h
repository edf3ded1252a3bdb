#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "kernels/core/problem.h"
#include "server/formats/number_column.h"

namespace kjudge {

// What another tool's file says, whatever its format.
class ForeignFile {
 public:
  enum class Outcome : uint8_t {
    kTimed,
    kFailed,
    kWon,     // With no time.
    kWanted,  // It has no kernel either.
  };

  // All but the name may be empty.
  struct Variant {
    std::string name;
    std::string revision;
    std::string device_class;
    std::string backend;

    bool operator==(const Variant&) const = default;

    template <typename State>
    friend State AbslHashValue(State state, const Variant& variant) {
      return State::combine(std::move(state), variant.name, variant.revision, variant.device_class,
                            variant.backend);
    }
  };

  struct Row {
    uint32_t problem = 0;
    uint32_t variant = 0;
    Outcome outcome = Outcome::kTimed;
    int64_t nanoseconds = 0;
  };

  struct KeyedProblem {
    std::string key;
    std::string op;
    DTypes dtypes;
    std::string backend;  // Where its operands are, if they say.
  };

  // A TunableOp result as it was spelled.
  struct Spelling {
    size_t row = 0;
    std::string op;
    std::string parameters;
    std::string result;
  };

  // A fused-MoE config as it was spelled. See MoeConfig in facts.h.
  struct MoeSpelling {
    std::string layer;
    std::string file_name;
    std::string text;
  };

  static constexpr size_t kMostRows = 5'000'000;
  static constexpr size_t kMostProblems = 1'000'000;
  static constexpr size_t kMostVariants = 100'000;

  // `unit_ns` is what 1 stands for in `time`, which is a number or "inf".
  absl::Status AddTiming(const CheckedProblem& problem, Variant variant, absl::string_view time,
                         double unit_ns);
  absl::Status Add(const CheckedProblem& problem, Variant variant, Outcome outcome,
                   int64_t nanoseconds = 0);
  // Notes a bad row, and returns only what must stop the reading.
  absl::Status Take(const absl::Status& outcome, absl::string_view unit, int64_t number);

  const std::vector<Row>& rows() const { return rows_; }
  const std::vector<KeyedProblem>& problems() const { return problems_; }
  const std::vector<Variant>& variants() const { return variants_; }
  int64_t bad_rows() const { return bad_rows_; }
  // Of the first few, each starting with its place.
  const std::vector<std::string>& complaints() const { return complaints_; }

  std::vector<std::pair<std::string, std::string>> validators;
  std::vector<Spelling> spellings;
  std::optional<MoeSpelling> moe;
  std::vector<std::string> notes;  // What was passed over, though it is not bad.
  bool is_empty = false;

 private:
  std::vector<Row> rows_;
  std::vector<KeyedProblem> problems_;
  std::vector<Variant> variants_;
  absl::flat_hash_map<std::string, uint32_t> problem_numbers_;
  absl::flat_hash_map<Variant, uint32_t> variant_numbers_;
  int64_t bad_rows_ = 0;
  std::vector<std::string> complaints_;
};

// For a name that a user gave.
absl::Status CheckClassName(const std::string& name);

// Finds the format from the content: a timings CSV, a TunableOp file, Triton's autotune.json or a
// fused-MoE config. An error is about the whole file; bad rows are in the result.
absl::StatusOr<ForeignFile> ReadForeignFile(absl::string_view text, absl::string_view path,
                                            DecimalMark decimal = DecimalMark::kUnstated);

}  // namespace kjudge
