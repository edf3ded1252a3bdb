#include "server/exchange/foreign_import.h"

#include <algorithm>
#include <ctime>
#include <ranges>

#include "absl/strings/str_join.h"
#include "kernels/base/hash.h"
#include "kernels/base/text.h"
#include "kernels/base/utf8.h"
#include "kernels/core/ops/external.h"
#include "kernels/ranking/combine.h"
#include "server/exchange/moe_files.h"
#include "server/exchange/row_homes.h"

namespace kjudge {
namespace {

using RowOutcome = ForeignFile::Outcome;

// 0 stands for a failure.
int64_t TimeOrZero(const Measurement& value) {
  return value.failure == Failure::kNone ? value.median_ns : 0;
}

// What the store says of one problem on one class. It must not outlive the view of the index.
class KnownTimings {
 public:
  KnownTimings(const Index& index, const std::string& device_class, const std::string& problem)
      : combined_(Combine(index.Observations(device_class, problem))) {}

  // From any host, or from all together.
  bool Has(const ImplId& kernel, int64_t nanoseconds) const {
    const CombinedTiming* timing = FindTiming(combined_, kernel);
    if (timing == nullptr) return false;
    const auto says_so = [&](const Observation& seen) {
      return TimeOrZero(seen.value) == nanoseconds;
    };
    return std::ranges::any_of(timing->observations, says_so) ||
           (timing->timed && SaturatingAdd(timing->kernel_ns, timing->layout_ns) == nanoseconds);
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

// Rows and homes lie all over memory, so the sort compares numbers that stand for them.
void SortByKeyAndTime(std::vector<Placed>& rows) {
  absl::flat_hash_map<const RowHome*, std::pair<uint32_t, uint32_t>> numbers;  // Class, kernel.
  for (const Placed& placed : rows) numbers.try_emplace(placed.home);
  std::vector<const RowHome*> homes;
  homes.reserve(numbers.size());
  for (const auto& [home, number] : numbers) homes.push_back(home);
  std::ranges::sort(homes, std::less<>(),
                    [](const RowHome* home) { return std::tie(home->device_class, home->kernel); });
  for (size_t i = 1; i < homes.size(); ++i) {
    const auto [device_class, kernel] = numbers[homes[i - 1]];
    numbers[homes[i]] = {
        device_class + (homes[i]->device_class == homes[i - 1]->device_class ? 0 : 1),
        kernel + (homes[i]->kernel == homes[i - 1]->kernel ? 0 : 1)};
  }
  using Key = std::tuple<uint32_t, uint32_t, bool, uint32_t, int64_t>;
  std::vector<std::pair<Key, Placed>> keyed;
  keyed.reserve(rows.size());
  for (const Placed& placed : rows) {
    const auto [device_class, kernel] = numbers[placed.home];
    const ForeignFile::Row& row = *placed.row;
    keyed.emplace_back(
        Key(row.problem, device_class, row.outcome == RowOutcome::kWon, kernel, row.nanoseconds),
        placed);
  }
  std::ranges::sort(keyed, {}, &std::pair<Key, Placed>::first);
  std::ranges::copy(std::views::values(keyed), rows.begin());
}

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
  return absl::StrCat(kImportHostPrefix, LastBytes(name, kLongest));
}

absl::Status RefuseBadRows(const ForeignFile& file) {
  const int64_t untold = file.bad_rows() - std::ssize(file.complaints());
  return Invalid(absl::StrJoin(file.complaints(), "\n"),
                 untold > 0 ? absl::StrCat("\nand ", untold, " more bad rows") : "",
                 "\nnothing was imported; --skip-bad would import the other ", file.rows().size(),
                 " rows");
}

}  // namespace

class ForeignImport::OneFile {
 public:
  OneFile(const ForeignFile& file, RowHomes homes, std::string host, ForeignImport& whole)
      : file_(file),
        homes_(std::move(homes)),
        host_(std::move(host)),
        whole_(whole),
        is_new_(file.rows().size()),
        summary_{.bad = file.bad_rows(),
                 .complaints = file.complaints(),
                 .notes = file.notes,
                 .was_empty = file.is_empty} {}

  absl::StatusOr<ImportSummary> Gather(absl::FunctionRef<bool()> stop) {
    Place();
    if (!file_.spellings.empty()) {
      const std::string device_class = homes_.FilesClass().Name();
      KJ_RETURN_IF_ERROR(
          whole_.tunable_.Add(file_, device_class, host_, whole_.ledger_.Read().index, is_new_));
    }
    if (file_.moe) {
      KJ_RETURN_IF_ERROR(AddMoeConfig(*file_.moe));
    } else {
      for (const PlacedRows rows : RunsOf(placed_, &Placed::ProblemKey)) {
        if (stop()) return absl::CancelledError("the import was stopped");
        AddProblem(rows);
      }
    }
    summary_.counts.imported = std::ranges::count(is_new_, true);
    summary_.counts.skipped = std::ranges::count(is_new_, false) + file_.bad_rows();
    return summary_;
  }

 private:
  const std::string& ProblemOf(const ForeignFile::Row& row) const {
    return file_.problems()[row.problem].key;
  }

  void Place() {
    if (homes_.was_given_a_class()) demands_home_.device_class = homes_.FilesClass().Name();
    std::vector<Placed> clients;
    for (const ForeignFile::Row& row : file_.rows()) {
      if (row.outcome == RowOutcome::kWanted) {
        placed_.push_back({&row, &demands_home_});
        continue;
      }
      const std::optional<RowHome>& own = homes_.OwnKernel(row);
      if (!own || row.outcome == RowOutcome::kWon) {
        placed_.push_back({&row, &homes_.Declare(row)});
      } else {
        (IsExternalOp(own->kernel.op) ? clients : placed_).push_back({&row, &*own});
      }
    }
    PlaceClientsVariants(clients);
    for (const Placed& placed : placed_) {
      const std::string& device_class = placed.home->device_class;
      if (!device_class.empty()) summary_.device_classes.insert(device_class);
    }
    SortByKeyAndTime(placed_);
  }

  // A client's variant must not pass for checked. So a row that names one is kept apart, unless it
  // only repeats what the client measured.
  void PlaceClientsVariants(std::vector<Placed>& rows) {
    std::ranges::stable_sort(rows, {}, &Placed::ProblemKey);
    for (const PlacedRows run : RunsOf(rows, &Placed::ProblemKey)) {
      std::vector<const ForeignFile::Row*> unknown;
      {
        const Ledger::View view = whole_.ledger_.Read();
        const KnownTimings known(view.index, run[0].home->device_class, ProblemOf(*run[0].row));
        for (const auto& [row, home] : run) {
          if (!known.Has(home->kernel, row->nanoseconds)) unknown.push_back(row);
        }
      }
      for (const ForeignFile::Row* row : unknown) placed_.push_back({row, &homes_.Declare(*row)});
    }
  }

  absl::Status AddMoeConfig(const ForeignFile::MoeSpelling& spelling) {
    const std::string& device_class = placed_.at(0).home->device_class;
    const auto [first, is_first] =
        whole_.moe_hosts_.try_emplace({device_class, spelling.layer}, host_);
    if (!is_first) {
      summary_.notes.push_back("it was left out, since the same layer has " + first->second);
      return absl::OkStatus();
    }
    KJ_ASSIGN_OR_RETURN(
        const bool differs,
        ReplaceMoeConfig({device_class, spelling.layer, spelling.file_name, spelling.text, host_},
                         whole_.ledger_.Read().index, whole_.batch_));
    if (!differs) return absl::OkStatus();
    for (const PlacedRows repeats : RunsOf(placed_, &Placed::Key)) Add(PickOf(repeats), repeats);
    return absl::OkStatus();
  }

  void AddProblem(PlacedRows rows) {
    const Ledger::View view = whole_.ledger_.Read();
    std::vector<PlacedRows> timed;
    std::vector<PlacedRows> won;
    for (const PlacedRows repeats : RunsOf(rows, &Placed::Key)) {
      const auto& [row, home] = repeats[0];
      if (row->outcome != RowOutcome::kWanted) {
        (row->outcome == RowOutcome::kWon ? won : timed).push_back(repeats);
        continue;
      }
      Usage demand{std::string(kImportSource),
                   home->device_class,
                   ProblemOf(*row),
                   std::nullopt,
                   std::ssize(repeats),
                   host_};
      if (view.index.table<Usage>().Find(demand) == nullptr) Add(std::move(demand), repeats);
    }
    if (!won.empty()) AddWinners(won, view.index);
    if (!timed.empty()) AddTimings(timed, view.index);
  }

  UntimedPick PickOf(PlacedRows repeats) const {
    const auto& [row, home] = repeats[0];
    return {home->device_class, ProblemOf(*row), home->kernel, 0, host_};
  }

  // In place of those that the same file had before.
  void AddWinners(const std::vector<PlacedRows>& won, const Index& index) {
    std::set<ImplId> kernels;
    for (const PlacedRows repeats : won) {
      UntimedPick pick = PickOf(repeats);
      kernels.insert(pick.kernel);
      if (index.table<UntimedPick>().Find(pick) == nullptr) Add(std::move(pick), repeats);
    }
    const UntimedPick like = PickOf(won[0]);
    for (const UntimedPick* pick : index.UntimedPicks(like.device_class, like.problem)) {
      if (pick->host == host_ && !kernels.contains(pick->kernel))
        whole_.batch_.AddAbout(like.device_class, like.problem, {*pick, /*erase=*/true});
    }
  }

  // Hosts are compared by their ratios, so a file's timings of a problem go in all or none.
  void AddTimings(std::vector<PlacedRows> timed, const Index& index) {
    const std::string& problem = ProblemOf(*timed[0][0].row);
    const std::string& device_class = timed[0][0].home->device_class;
    std::erase_if(timed, [&](PlacedRows repeats) {
      const Measurement* own = index.Find(device_class, problem, repeats[0].home->kernel, host_);
      return own != nullptr && TimeOrZero(*own) == MeasurementOf(repeats).median_ns;
    });
    if (timed.empty()) return;
    const KnownTimings known(index, device_class, problem);
    const auto is_known = [&known](PlacedRows repeats) {
      return known.Has(repeats[0].home->kernel, MeasurementOf(repeats).median_ns);
    };
    if (std::ranges::all_of(timed, is_known)) return;
    for (const PlacedRows repeats : timed) {
      Measurement value = MeasurementOf(repeats);
      value.host = host_;
      value.run = StableHash(host_);
      value.unix_seconds = std::time(nullptr);
      Add(KeyedMeasurement{device_class, problem, repeats[0].home->kernel, {}, std::move(value)},
          repeats);
    }
  }

  void Add(Fact fact, PlacedRows repeats) {
    const auto& [row, home] = repeats[0];
    whole_.batch_.AddAbout(home->device_class, ProblemOf(*row), {std::move(fact)});
    for (const Placed& placed : repeats) is_new_[placed.row - file_.rows().data()] = true;
  }

  const ForeignFile& file_;
  RowHomes homes_;
  std::string host_;
  ForeignImport& whole_;
  std::vector<bool> is_new_;  // For each row.
  RowHome demands_home_;
  std::vector<Placed> placed_;
  ImportSummary summary_;
};

absl::StatusOr<ImportSummary> ForeignImport::Add(absl::string_view text, const ImportOrder& order,
                                                 absl::FunctionRef<bool()> stop) {
  KJ_ASSIGN_OR_RETURN(const ForeignFile file, ReadForeignFile(text, order.path, order.decimal));
  if (file.bad_rows() > 0 && !order.skip_bad) return RefuseBadRows(file);
  KJ_ASSIGN_OR_RETURN(RowHomes homes, RowHomes::For(file, order.device_class, classes_));
  KJ_ASSIGN_OR_RETURN(ImportSummary summary,
                      OneFile(file, std::move(homes), HostFor(order, text), *this).Gather(stop));
  KJ_RETURN_IF_ERROR(batch_.CheckSize());
  return summary;
}

absl::Status ForeignImport::Finish() {
  KJ_ASSIGN_OR_RETURN(const std::vector<Change> declarations, classes_.Declarations());
  for (const Change& change : declarations) batch_.Add(change);
  return absl::OkStatus();
}

}  // namespace kjudge
