#include "server/exchange/foreign_import.h"

#include <algorithm>
#include <ctime>

#include "absl/strings/str_join.h"
#include "kernels/base/hash.h"
#include "kernels/base/text.h"
#include "kernels/core/ops/external.h"
#include "kernels/ranking/combine.h"
#include "server/exchange/row_homes.h"
#include "server/exchange/tunable_lines.h"

namespace kjudge {
namespace {

using RowOutcome = ForeignFile::Outcome;

// What the store says of one problem on one class. A time of 0 stands for a failure.
class KnownTimings {
 public:
  KnownTimings(const Index& index, const std::string& device_class, const std::string& problem)
      : combined_(Combine(index.Observations(device_class, problem))) {}

  // From that host; or with none, from any host or from all together.
  bool Has(const ImplId& kernel, int64_t nanoseconds, const std::string* host = nullptr) const {
    const CombinedTiming* timing = FindTiming(combined_, kernel);
    if (timing == nullptr) return false;
    const auto says_so = [&](const Observation& seen) {
      const int64_t time = seen.value.failure == Failure::kNone ? seen.value.median_ns : 0;
      return time == nanoseconds && (host == nullptr || seen.value.host == *host);
    };
    return std::ranges::any_of(timing->observations, says_so) ||
           (host == nullptr && timing->timed &&
            SaturatingAdd(timing->kernel_ns, timing->layout_ns) == nanoseconds);
  }

 private:
  CombinedTimings combined_;
};

struct Placed {
  const ForeignFile::Row* row;
  const RowHome* home;

  auto ProblemKey() const { return std::tie(row->problem, home->device_class); }
  // Equal for rows that repeat each other.
  auto Key() const {
    return std::tuple_cat(ProblemKey(), std::tuple(row->outcome == RowOutcome::kWon),
                          std::tie(home->kernel));
  }
};
using PlacedRows = std::span<const Placed>;

// Splits sorted rows where their keys differ.
template <typename Key>
std::vector<PlacedRows> RunsOf(PlacedRows rows, Key key) {
  std::vector<PlacedRows> runs;
  for (size_t first = 0, end = 1; first < rows.size(); ++end) {
    if (end < rows.size() && (rows[end].*key)() == (rows[first].*key)()) continue;
    runs.push_back(rows.subspan(first, end - first));
    first = end;
  }
  return runs;
}

// A failure has no time, so it is sorted first.
Measurement MeasurementOf(PlacedRows repeats) {
  if (repeats[0].row->outcome == RowOutcome::kFailed)
    return {.failure = Failure::kError, .reason = "its time is inf"};
  const size_t count = repeats.size();
  const auto at = [&](size_t place) { return repeats[place].row->nanoseconds; };
  return {.median_ns = (at((count - 1) / 2) + at(count / 2)) / 2,
          .spread_ns = at(count - 1 - (count / 4)) - at(count / 4),
          .samples = static_cast<int32_t>(count)};
}

// A stream has no name of its own, and must not replace the rows of another.
std::string HostFor(const ImportOrder& order, absl::string_view text) {
  constexpr size_t kLongest = 200;
  const std::string name = order.path.empty()
                               ? "stream-" + FormatRevision(StableHash(text)).substr(0, 8)
                               : Printable(order.path);
  return absl::StrCat(kImportHostPrefix,
                      name.substr(name.size() - std::min(name.size(), kLongest)));
}

class ForeignImport {
 public:
  ForeignImport(const ForeignFile& file, RowHomes homes, std::string host, Ledger& ledger)
      : file_(file),
        homes_(std::move(homes)),
        host_(std::move(host)),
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
    for (const PlacedRows rows : RunsOf(placed_, &Placed::ProblemKey)) {
      AddProblem(rows);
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
    if (homes_.was_given_a_class()) demands_home_.device_class = homes_.FilesClass().Name();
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
    const bool known = KnownTimings(ledger_.Read().index, own->device_class, problem)
                           .Has(own->kernel, row.nanoseconds);
    return known ? nullptr : &homes_.Declare(row);
  }

  // Hosts are compared by their ratios, so a file's timings of a problem go in all or none.
  void AddProblem(PlacedRows rows) {
    const std::string& problem = file_.problems()[rows[0].row->problem].key;
    const std::string& device_class = rows[0].home->device_class;
    const Ledger::View view = ledger_.Read();
    const KnownTimings known(view.index, device_class, problem);
    std::vector<PlacedRows> timed;
    bool says_more = false;
    for (const PlacedRows repeats : RunsOf(rows, &Placed::Key)) {
      const auto& [row, home] = repeats[0];
      if (row->outcome == RowOutcome::kWanted) {
        AddIfAbsent(Usage{std::string(kImportSource), device_class, problem, std::nullopt,
                          std::ssize(repeats), host_},
                    repeats, view.index);
      } else if (row->outcome == RowOutcome::kWon) {
        AddIfAbsent(UntimedPick{device_class, problem, home->kernel, 0, host_}, repeats,
                    view.index);
      } else {
        timed.push_back(repeats);
        says_more |= !known.Has(home->kernel, MeasurementOf(repeats).median_ns);
      }
    }
    for (const PlacedRows repeats : timed) {
      const ImplId& kernel = repeats[0].home->kernel;
      Measurement value = MeasurementOf(repeats);
      if (!says_more || known.Has(kernel, value.median_ns, &host_)) continue;
      value.host = host_;
      value.run = StableHash(host_);
      value.unix_seconds = std::time(nullptr);
      Add(KeyedMeasurement{device_class, problem, kernel, {}, std::move(value)}, repeats);
    }
  }

  template <TableFact Kind>
  void AddIfAbsent(Kind fact, PlacedRows repeats, const Index& index) {
    if (index.table<Kind>().Find(fact) == nullptr) Add(std::move(fact), repeats);
  }

  void Add(Fact fact, PlacedRows repeats) {
    part_.push_back({std::move(fact)});
    for (const Placed& placed : repeats) is_new_[placed.row - file_.rows().data()] = true;
  }

  absl::Status WritePart() {
    for (std::vector<Change>& part : InParts(std::exchange(part_, {})))
      KJ_RETURN_IF_ERROR(ledger_.Write(std::move(part)));
    return absl::OkStatus();
  }

  const ForeignFile& file_;
  RowHomes homes_;
  std::string host_;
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
  KJ_ASSIGN_OR_RETURN(const ForeignFile file,
                      ReadForeignFile(text, order.path.substr(order.path.rfind('/') + 1)));
  if (file.bad_rows() > 0 && !order.skip_bad) return RefuseBadRows(file);
  // So that nothing is taken for missing only because the index is behind.
  KJ_RETURN_IF_ERROR(ledger.Write({}));
  KJ_ASSIGN_OR_RETURN(RowHomes homes, RowHomes::For(file, order.device_class, ledger));
  return ForeignImport(file, std::move(homes), HostFor(order, text), ledger).Run(stop);
}

}  // namespace kjudge
