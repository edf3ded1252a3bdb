#include "server/exchange/foreign_import.h"

#include <algorithm>
#include <ctime>

#include "absl/strings/str_join.h"
#include "kernels/core/hash.h"
#include "kernels/core/ops/external.h"
#include "kernels/core/text.h"
#include "kernels/ranking/combine.h"
#include "server/exchange/row_homes.h"
#include "server/exchange/tunable_lines.h"

namespace kjudge {
namespace {

using RowOutcome = ForeignFile::Outcome;

// Whether the store says this already, of one host or of all together. No time is a failure.
bool HasTiming(const Index& index, const RowHome& home, const std::string& problem,
               int64_t nanoseconds) {
  const std::span<const Observation> all = index.Observations(home.device_class, problem);
  const auto own = std::ranges::equal_range(
      all, home.kernel, std::less<>(),
      [](const Observation& seen) -> const ImplId& { return *seen.kernel; });
  if (own.empty()) return false;
  const auto is_same = [&](const Observation& seen) {
    return seen.value.failure == Failure::kNone ? seen.value.median_ns == nanoseconds
                                                : nanoseconds == 0;
  };
  if (std::ranges::any_of(own, is_same)) return true;
  const CombinedTimings timings = Combine(all);
  const CombinedTiming& combined = *FindTiming(timings, home.kernel);
  return combined.timed && combined.kernel_ns + combined.layout_ns == nanoseconds;
}

struct Placed {
  const ForeignFile::Row* row;
  const RowHome* home;

  // Equal for rows that repeat each other.
  auto Key() const {
    return std::tuple_cat(std::tuple(row->problem, row->outcome == RowOutcome::kWon), home->Key());
  }
};

class ForeignImport {
 public:
  ForeignImport(const ForeignFile& file, RowHomes homes, const ImportOrder& order, Ledger& ledger)
      : file_(file),
        homes_(std::move(homes)),
        host_(absl::StrCat(kImportHostPrefix, order.file_name.empty()
                                                  ? "unnamed"
                                                  : Printable(order.file_name).substr(0, 200))),
        wants_class_(!order.device_class.empty()),
        ledger_(ledger),
        is_new_(file.rows().size()) {}

  absl::StatusOr<ImportSummary> Run(absl::FunctionRef<bool()> stop) {
    Place();
    KJ_ASSIGN_OR_RETURN(std::vector<Change> declarations, homes_.Declarations());
    if (!file_.spellings.empty()) {
      const std::string device_class = homes_.FilesClass().Name();
      KJ_ASSIGN_OR_RETURN(
          part_, MergeTunableLines(file_, device_class, host_, ledger_.Read().index, is_new_));
    }
    KJ_RETURN_IF_ERROR(ledger_.Write(std::move(declarations)));
    for (std::span<const Placed> rest = placed_; !rest.empty();) {
      const auto end = std::ranges::find_if(
          rest, [&](const Placed& other) { return other.Key() != rest[0].Key(); });
      AddRepeats({rest.begin(), end});
      rest = {end, rest.end()};
      if (part_.size() < kChangesPerPart) continue;
      if (stop()) return absl::CancelledError("the import was stopped");
      KJ_RETURN_IF_ERROR(WritePart());
    }
    KJ_RETURN_IF_ERROR(WritePart());
    summary_.counts.imported = std::ranges::count(is_new_, true);
    summary_.counts.skipped = std::ranges::count(is_new_, false) + file_.bad_rows();
    summary_.bad = file_.bad_rows();
    summary_.complaints = file_.complaints();
    return summary_;
  }

 private:
  void Place() {
    if (wants_class_) demands_home_.device_class = homes_.FilesClass().Name();
    for (const ForeignFile::Row& row : file_.rows()) {
      const RowHome* home = row.outcome == RowOutcome::kWanted ? &demands_home_ : HomeOf(row);
      if (home == nullptr) continue;
      placed_.push_back({&row, home});
      if (!home->device_class.empty()) summary_.device_classes.insert(home->device_class);
    }
    std::ranges::sort(placed_, [](const Placed& a, const Placed& b) {
      return a.Key() != b.Key() ? a.Key() < b.Key() : a.row->nanoseconds < b.row->nanoseconds;
    });
  }

  // Null for a row that only repeats what a client measured.
  const RowHome* HomeOf(const ForeignFile::Row& row) {
    const std::optional<RowHome>& own = homes_.OwnKernel(row);
    if (!own || row.outcome == RowOutcome::kWon) return &homes_.Declare(row);
    // A client's variant must not pass for checked, so only a built-in kernel takes the row.
    if (!IsExternalOp(own->kernel.op)) return &*own;
    const std::string& problem = file_.problems()[row.problem].key;
    return HasTiming(ledger_.Read().index, *own, problem, row.nanoseconds) ? nullptr
                                                                           : &homes_.Declare(row);
  }

  void AddRepeats(std::span<const Placed> repeats) {
    std::optional<Fact> fact = NewFact(repeats, ledger_.Read().index);
    if (!fact) return;
    part_.push_back({*std::move(fact)});
    for (const Placed& placed : repeats) is_new_[placed.row - file_.rows().data()] = true;
  }

  std::optional<Fact> NewFact(std::span<const Placed> repeats, const Index& index) const {
    const auto& [row, home] = repeats[0];
    const std::string& problem = file_.problems()[row->problem].key;
    const auto if_new = [&index]<typename Kind>(Kind fact) {
      return index.table<Kind>().Find(fact) == nullptr ? std::optional<Fact>(std::move(fact))
                                                       : std::nullopt;
    };
    if (row->outcome == RowOutcome::kWanted) {
      return if_new(Usage{std::string(kImportSource), home->device_class, problem, std::nullopt,
                          std::ssize(repeats), host_});
    }
    if (row->outcome == RowOutcome::kWon)
      return if_new(UntimedPick{home->device_class, problem, home->kernel, 0, host_});
    // A failure has no time, so it is sorted first.
    Measurement value = row->outcome == RowOutcome::kFailed
                            ? Measurement{.failure = Failure::kError, .reason = "its time is inf"}
                            : TimingOf(repeats);
    if (HasTiming(index, *home, problem, value.median_ns)) return std::nullopt;
    value.host = host_;
    value.run = StableHash(host_);
    value.unix_seconds = std::time(nullptr);
    return KeyedMeasurement{home->device_class, problem, home->kernel, {}, std::move(value)};
  }

  static Measurement TimingOf(std::span<const Placed> sorted) {
    const size_t count = sorted.size();
    const auto at = [&](size_t place) { return sorted[place].row->nanoseconds; };
    return {.median_ns = (at((count - 1) / 2) + at(count / 2)) / 2,
            .spread_ns = at(count - 1 - (count / 4)) - at(count / 4),
            .samples = static_cast<int32_t>(count)};
  }

  absl::Status WritePart() {
    for (std::vector<Change>& part : InParts(std::exchange(part_, {})))
      KJ_RETURN_IF_ERROR(ledger_.Write(std::move(part)));
    return absl::OkStatus();
  }

  const ForeignFile& file_;
  RowHomes homes_;
  std::string host_;
  bool wants_class_;
  Ledger& ledger_;
  std::vector<bool> is_new_;  // For each row.
  RowHome demands_home_;
  std::vector<Placed> placed_;
  std::vector<Change> part_;
  ImportSummary summary_;
};

absl::Status RefuseBadRows(const ForeignFile& file) {
  const int64_t untold = file.bad_rows() - std::ssize(file.complaints());
  return Invalid(absl::StrJoin(file.complaints(), "\n"),
                 untold > 0 ? absl::StrCat("\nand ", untold, " more bad rows") : "",
                 "\nnothing was imported; --skip-bad would import the other ", file.rows().size(),
                 " rows");
}

}  // namespace

absl::StatusOr<ImportSummary> ImportForeignFile(absl::string_view text, const ImportOrder& order,
                                                Ledger& ledger, absl::FunctionRef<bool()> stop) {
  KJ_ASSIGN_OR_RETURN(const ForeignFile file, ReadForeignFile(text, order.file_name));
  if (file.bad_rows() > 0 && !order.skip_bad) return RefuseBadRows(file);
  // So that nothing is taken for missing only because the index is behind.
  KJ_RETURN_IF_ERROR(ledger.Write({}));
  KJ_ASSIGN_OR_RETURN(RowHomes homes, RowHomes::For(file, order.device_class, ledger));
  return ForeignImport(file, std::move(homes), order, ledger).Run(stop);
}

}  // namespace kjudge
