#include <ctime>
#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "client/cli/printer.h"
#include "client/cli/table.h"
#include "kernels/base/checked_math.h"
#include "kernels/base/text.h"
#include "kernels/core/ops/external.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

std::string FormatAge(int64_t seconds) {
  if (seconds < 120) return absl::StrCat(std::max<int64_t>(seconds, 0), " s");
  if (seconds < 7200) return absl::StrCat(seconds / 60, " min");
  return seconds < 172'800 ? absl::StrCat(seconds / 3600, " h")
                           : absl::StrCat(seconds / 86'400, " days");
}

std::string TimeOrDash(int64_t nanoseconds) {
  return nanoseconds == 0 ? "-" : FormatNanoseconds(nanoseconds);
}

std::string RateOrDash(double rate) {
  return rate == 0 ? "-" : absl::StrFormat("%.*f", rate < 10 ? 1 : 0, rate);
}

std::string LinkOrDash(const v1::DeviceRates& rates) {
  if (rates.transfer_bytes_per_ns() == 0) return "-";
  return absl::StrCat(RateOrDash(rates.transfer_bytes_per_ns()), " GB/s + ",
                      FormatNanoseconds(SaturatingRound(rates.transfer_latency_ns())));
}

std::string MemoryOrDash(const v1::ListDevicesResponse::Device& device) {
  if (device.memory_bytes() == 0) return "-";
  return absl::StrCat(FormatBytes(device.free_bytes()), " of ", FormatBytes(device.memory_bytes()));
}

std::string EvidenceOf(const Candidate& candidate) {
  if (candidate.evidence != Evidence::kPredicted) return std::string(NameOf(candidate.evidence));
  return absl::StrFormat("predicted %.0f%%", candidate.confidence * 100);
}

// Of the predictions that could win.
void PrintNeighbours(const RankedList& list) {
  constexpr int kMostKernels = 3;
  Table table({"predicted", "rests on", ">distance", ">time there", ">over the best"});
  int kernels = 0;
  for (const Candidate& candidate : list.candidates) {
    if (candidate.provenance.neighbours.empty() || ++kernels > kMostKernels) continue;
    for (const Neighbour& near : candidate.provenance.neighbours) {
      const bool failed = near.total_ns == 0;
      table.Add({candidate.name, near.problem, absl::StrFormat("%.2f", near.distance),
                 failed ? "failed" : FormatNanoseconds(near.total_ns),
                 failed ? "-" : absl::StrFormat("%.2f", near.over_best)});
    }
  }
  if (kernels == 0) return;
  std::cout << "\n";
  table.Print(std::cout, "  ");
}

void PrintCandidates(const RankedList& list) {
  Table table({">#", "kernel", "device", ">total", "evidence", "verified", "impl id"});
  int place = 0;
  for (const Candidate& candidate : list.candidates) {
    table.Add({absl::StrCat(++place), candidate.name, candidate.device,
               TimeOrDash(candidate.total_ns), EvidenceOf(candidate),
               candidate.verified ? "yes" : "not yet", FormatImplId(candidate.impl_id)});
  }
  table.Print(std::cout, "  ");
}

void PrintExplained(const RankedList& list) {
  std::cout << "  " << list.decision << "\n\n";
  Table table({"kernel", "device", ">total", ">kernel", ">layout", ">transfer", ">queue",
               "evidence", ">samples", ">spread", ">error", ">age", "contended", "hosts"});
  for (const Candidate& candidate : list.candidates) {
    std::vector<std::string> row = {candidate.name,
                                    candidate.device,
                                    TimeOrDash(candidate.total_ns),
                                    TimeOrDash(candidate.kernel_ns),
                                    TimeOrDash(candidate.layout_ns),
                                    TimeOrDash(candidate.transfer_ns),
                                    TimeOrDash(candidate.queue_ns),
                                    EvidenceOf(candidate)};
    if (const Provenance& from = candidate.provenance; !from.hosts.empty()) {
      row.insert(row.end(), {absl::StrCat(from.samples), TimeOrDash(from.spread_ns),
                             absl::StrFormat("%.1e", from.observed_error),
                             FormatAge(std::time(nullptr) - from.newest_unix_seconds),
                             from.contended ? "yes" : "no", absl::StrJoin(from.hosts, ",")});
    }
    table.Add(std::move(row));
  }
  table.Print(std::cout, "  ");
  PrintNeighbours(list);
}

void PrintRejected(const RankedList& list, Detail detail) {
  if (list.rejected.empty()) return;
  if (detail < Detail::kAll && !list.candidates.empty()) {
    std::cout << "  " << list.rejected.size() << " rejected; `kjudge explain` says why\n";
    return;
  }
  Table table({"rejected", "device", "reason"});
  for (const Rejection& rejection : list.rejected)
    table.Add({rejection.name, rejection.device, rejection.reason});
  std::cout << "\n";
  table.Print(std::cout, "  ");
}

void PrintNodes(const GraphPlan& plan) {
  Table table({"value", "inputs", "problem", "kernel", "device", ">time", "evidence"});
  for (const PlannedNode& node : plan.nodes) {
    std::vector<std::string> row = {node.value, absl::StrJoin(node.inputs, " "), node.list.problem};
    if (node.list.candidates.empty()) {
      row.emplace_back("(none)");
    } else {
      const Candidate& pick = node.list.candidates[0];
      row.insert(row.end(), {pick.name, pick.device, TimeOrDash(pick.total_ns), EvidenceOf(pick)});
    }
    table.Add(std::move(row));
  }
  table.Print(std::cout);
}

void PrintDropped(const GraphPlan& plan) {
  if (plan.dropped.empty()) return;
  Table table({"dropped cast", ">line", "why"});
  for (const DroppedCast& cast : plan.dropped)
    table.Add({cast.value, absl::StrCat(cast.line), cast.reason});
  std::cout << "\n";
  table.Print(std::cout);
}

void PrintChangedDTypes(const GraphPlan& plan) {
  const auto changed = [](const PlannedNode& node) { return node.dtype != node.written_dtype; };
  if (std::ranges::none_of(plan.nodes, changed)) return;
  Table table({"dtype changed", "from", "to"});
  for (const PlannedNode& node : plan.nodes) {
    if (!changed(node)) continue;
    table.Add(
        {node.value, std::string(NameOf(node.written_dtype)), std::string(NameOf(node.dtype))});
  }
  std::cout << "\n";
  table.Print(std::cout);
}

void PrintTotal(const GraphPlan& plan) {
  int64_t total_ns = 0;
  size_t missing = 0;
  for (const PlannedNode& node : plan.nodes) {
    if (node.list.candidates.empty()) {
      ++missing;
    } else {
      total_ns = SaturatingAdd(total_ns, node.list.candidates[0].total_ns);
    }
  }
  const size_t counted = plan.nodes.size() - missing;
  std::cout << "\ntotal " << TimeOrDash(total_ns) << " for " << counted
            << (counted == 1 ? " node" : " nodes");
  if (missing > 0) std::cout << ", leaving out " << missing << " with no kernel";
  std::cout << "\n";
}

std::string StateOf(const v1::ListKernelsResponse::Entry& entry) {
  if (entry.banned()) return "banned";
  if (!entry.quarantine().empty()) return "quarantined: " + entry.quarantine();
  if (IsExternalOp(entry.kernel().impl_id().op())) return "checked on each problem";
  return entry.verified() ? "verified" : "not checked yet";
}

class TextPrinter final : public Printer {
 public:
  void Status(const std::string& address, const v1::GetStatusResponse& status) override {
    std::cout << "kjudged " << status.version() << " is serving at " << address << "\n";
    Table table({"", ""});
    table.Add({"process", absl::StrCat(status.pid(), " on ", status.host(), ", up ",
                                       FormatAge(status.uptime_seconds()))});
    table.Add({"measurements", absl::StrCat(status.measurements())});
    table.Add({"tuning", absl::StrCat(status.tuning_runs(), " runs since it started, ",
                                      status.queued(), " problems queued")});
    table.Add({"tensor memory", absl::StrCat(FormatBytes(status.reserved_bytes()), " of ",
                                             FormatBytes(status.max_memory_bytes()))});
    table.Add({"store", absl::StrCat(status.store(), ", at revision ", status.store_revision())});
    if (status.unstored() > 0)
      table.Add({"not stored yet", absl::StrCat(status.unstored(), " records, held in memory")});
    if (!status.store_error().empty()) table.Add({"store error", status.store_error()});
    table.Print(std::cout, "  ");
  }

  void Devices(const v1::ListDevicesResponse& devices) override {
    Table table({"device", "class", ">kernels", ">GFLOP/s", ">memory GB/s", ">transfers", ">free"});
    for (const auto& device : devices.devices()) {
      table.Add({device.device().empty() ? "(stored)" : device.device(), device.class_name(),
                 absl::StrCat(device.kernels()),
                 RateOrDash(device.rates().flops_per_ns() * device.rates().threads()),
                 RateOrDash(device.rates().peak_bytes_per_ns()), LinkOrDash(device.rates()),
                 MemoryOrDash(device)});
    }
    table.Print(std::cout);
    for (const auto& absent : devices.absent())
      std::cout << absent.name() << " is absent: " << absent.reason() << "\n";
  }

  absl::Status Kernels(const v1::ListKernelsResponse& kernels) override {
    Table table({"kernel", "device", "impl id", "kind", ">error bound", "state"});
    for (const auto& entry : kernels.kernels()) {
      KJ_ASSIGN_OR_RETURN(const KernelInfo kernel, FromProto(entry.kernel()));
      table.Add({kernel.name, entry.device(), FormatImplId(kernel.id),
                 std::string(NameOf(Classify(kernel.id))),
                 IsExternalOp(kernel.id.op) ? "-" : absl::StrFormat("%.2g", kernel.error_bound),
                 StateOf(entry)});
    }
    table.Print(std::cout);
    return absl::OkStatus();
  }

  void List(const RankedList& list, Detail detail, const TuneResult* tuned) override {
    std::cout << (std::exchange(listed_, true) ? "\n" : "") << list.problem;
    if (tuned != nullptr)
      std::cout << "  (timed " << tuned->timed << (tuned->timed == 1 ? " kernel)" : " kernels)");
    std::cout << "\n";
    if (tuned != nullptr && !tuned->not_stored.empty())
      std::cout << "  not stored yet: " << tuned->not_stored << "\n";
    if (!list.candidates.empty())
      (detail == Detail::kExplained ? PrintExplained : PrintCandidates)(list);
    PrintRejected(list, detail);
    std::cout << std::flush;
  }

  void Planned(const GraphPlan& plan) override {
    PrintNodes(plan);
    PrintDropped(plan);
    PrintChangedDTypes(plan);
    PrintTotal(plan);
  }

  void Ran(const RunReport& report) override {
    std::cout << "ran " << report.kernel.name << " (" << FormatImplId(report.kernel.impl_id) << ") "
              << (report.local ? "in this process, on " + report.kernel.device
                               : "on the daemon's " + report.kernel.device)
              << "\n"
              << "wrote " << report.output << " to " << report.output_path << "\n";
  }

  void Supported(const std::string& op, const DTypes& dtypes, bool supported) override {
    std::cout << (supported ? "yes: there is a kernel for " : "no: there is no kernel for ") << op
              << " " << FormatDTypes(dtypes) << "\n";
  }

  void Made(const std::string& /*path*/, const std::string& holder,
            const std::string& use) override {
    std::cout << "for " << holder << ":\n  " << use << "\n";
  }

  void Jobs(const v1::ListJobsResponse& jobs) override {
    Table table({"job", ">picks", ">threads", ">age", ">unused for"});
    for (const v1::Job& job : jobs.jobs()) {
      table.Add({job.name(), absl::StrCat(job.pick_count()), absl::StrCat(job.threads()),
                 FormatAge(std::time(nullptr) - job.created_unix_seconds()),
                 FormatAge(std::time(nullptr) - job.used_unix_seconds())});
    }
    table.Print(std::cout);
  }

  absl::Status JobPicks(const v1::Job& job) override {
    std::cout << "job " << job.name() << ", with a thread budget of " << job.threads() << "\n";
    Table table({">epoch", "problem", "kernel", "revision", "hardware", ""});
    for (const v1::JobPick& pick : job.picks()) {
      table.Add({absl::StrCat(pick.epoch()), pick.problem(), pick.name(),
                 FormatRevision(pick.impl_id().kernel_revision_hash()), pick.hardware(),
                 pick.ruled_out().empty() ? pick.requirements() : pick.ruled_out()});
    }
    table.Print(std::cout, "  ");
    return absl::OkStatus();
  }

  void Imported(const std::string& path, const v1::ImportResponse& counts) override {
    std::cout << Printable(path) << ": imported " << counts.imported() << ", and skipped "
              << counts.skipped() - counts.bad() << " that the store had";
    if (counts.bad() > 0) std::cout << " and " << counts.bad() << " bad";
    std::cout << "\n";
    for (const std::string& name : counts.device_classes()) std::cout << "  under " << name << "\n";
  }

  absl::Status Misses(const v1::ListMissesResponse& misses, bool all) override {
    const int shown = all ? misses.misses_size() : std::min(misses.misses_size(), 20);
    Table table(
        {">time", ">picks", ">problems", "costliest", "generic kernel", "class", "structure"});
    for (int i = 0; i < shown; ++i) {
      const v1::ListMissesResponse::Miss& miss = misses.misses(i);
      table.Add({TimeOrDash(miss.total_ns()), absl::StrCat(miss.count()),
                 absl::StrCat(miss.problems()), miss.problem(),
                 miss.name().empty() ? "(none)" : miss.name(), miss.device_class(),
                 miss.structure_key()});
    }
    if (shown == 0) {
      std::cout << "no misses: no generic kernel has been picked\n";
    } else {
      table.Print(std::cout);
    }
    if (shown < misses.misses_size())
      std::cout << "and " << misses.misses_size() - shown << " more; --all shows them\n";
    return absl::OkStatus();
  }

  void Document(const std::string& json) override { std::cout << json; }

  void Counts(const std::vector<std::pair<std::string, int64_t>>& /*counts*/,
              const std::string& sentence) override {
    std::cout << sentence << "\n";
  }

  void Done(const std::string& action, const std::string& subject,
            const std::string& kernel) override {
    std::cout << action << " " << kernel << (kernel.empty() ? "" : " for ") << subject << "\n";
  }

 private:
  bool listed_ = false;
};

}  // namespace

std::unique_ptr<Printer> MakeTextPrinter() { return std::make_unique<TextPrinter>(); }

}  // namespace kjudge
