#include "server/report/page.h"

#include <algorithm>
#include <cmath>
#include <ostream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/base/text.h"
#include "proto/convert_sharing.h"
#include "server/report/html.h"
#include "server/report/winner_map.h"

namespace kjudge {
namespace {

using ReportRows = std::vector<std::vector<std::string>>;

constexpr size_t kMostMaps = 40;
constexpr size_t kMostReportRows = 200;

constexpr const char* kPageStart = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>kjudge report</title>
<style>
:root { color-scheme: light dark; --line: #8884; --faint: #767c86 }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 1120px; margin: 24px auto; padding: 0 16px }
h1 { margin-bottom: 0 } h2 { margin: 36px 0 4px } h3 { margin: 24px 0 0; font-size: 16px }
h3, p, td, li { overflow-wrap: anywhere } p { margin: 4px 0 8px } nav a { margin-right: 16px }
.note { color: var(--faint) } .scroll { overflow-x: auto }
table { border-collapse: collapse; width: 100%; min-width: 720px; font-size: 14px }
th, td { text-align: left; vertical-align: top; padding: 4px 14px 4px 0; border-bottom: 1px solid var(--line) }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums }
.maps { display: flex; flex-wrap: wrap; gap: 4px 12px; overflow-x: auto } svg { flex: none }
text { font-size: 11px; fill: currentColor } .ground { fill: #8881 }
.legend { display: flex; flex-wrap: wrap; gap: 2px 18px; list-style: none; margin: 4px 0; padding: 0; font-size: 14px }
.legend i { display: inline-block; width: 11px; height: 11px; margin-right: 6px }
</style></head><body>
<h1>kjudge report</h1>
)";

std::string Times(double ratio) { return ratio == 0 ? "-" : absl::StrFormat("%.2fx", ratio); }
std::string Percent(double share) { return absl::StrFormat("%.1f%%", share * 100); }

// 0 if there are none.
double MiddleOf(std::vector<double> values) {
  std::ranges::sort(values);
  return values.empty() ? 0 : values[values.size() / 2];
}

struct Gain {
  void Add(const WinnerFamily& family) {
    for (const WinnerFamily::Shape& shape : family.shapes) {
      if (shape.gain == 0) continue;
      ++compared;
      if (shape.gain > 1.05) ++beaten;
      log_sum += std::log(shape.gain);
      most = std::max(most, shape.gain);
    }
  }
  double mean() const { return compared == 0 ? 0 : std::exp(log_sum / compared); }

  double compared = 0;
  double beaten = 0;
  double log_sum = 0;
  double most = 0;
};

void WriteSummary(const Survey& survey, std::ostream& out) {
  Gain gain;
  size_t problems = 0;
  for (const WinnerFamily& family : survey.families) {
    gain.Add(family);
    problems += family.shapes.size();
  }
  out << "<p>Measured problems: " << problems << ".";
  if (gain.compared > 0)
    out << " Their winners are " << Times(gain.mean()) << " as fast as the default kernels.";
  out << "</p>\n<nav><a href=#jobs>Jobs</a><a href=#winners>Winners</a><a href=#gain>Gain</a><a "
         "href=#hosts>Hosts</a>"
         "<a href=#failures>Failures</a><a href=#misses>Misses</a></nav>\n";
}

void WriteJobs(std::span<const JobTally> jobs, std::ostream& out) {
  constexpr size_t kMostJobs = 20;
  const auto time = [](int64_t ns) { return ns == 0 ? "-" : FormatNanoseconds(ns); };
  ReportRows rows;
  ReportRows refusals;
  for (const JobTally& job : jobs) {
    rows.push_back({job.job, absl::StrCat(job.tuned), absl::StrCat(job.predicted),
                    absl::StrCat(job.reused), absl::StrCat(job.untuned), absl::StrCat(job.refused),
                    time(job.tuning_ns), time(job.waiting_ns), time(job.tuning_saved_ns),
                    time(job.kernel_saved_ns)});
    if (rows.size() > kMostJobs) continue;
    for (const auto& [problem, name, reason] : job.refusals)
      refusals.push_back({job.job, name, problem, reason});
  }
  out << "<h2 id=jobs>Jobs</h2>\n<p class=note>Times are sums over the ranks, on every device "
         "class. Tuning saved is, "
      << Escaped(kTuningSavedMeans) << ". Kernel time saved is " << Escaped(kKernelSavedMeans)
      << ".</p>\n"
      << HtmlTable({"Job", ">Tuned", ">Predicted", ">Reused", ">Not tuned", ">Variants refused",
                    ">Tuning", ">Waiting", ">Tuning saved", ">Kernel time saved"},
                   rows, kMostJobs, "There is no job.");
  if (!refusals.empty())
    out << HtmlTable({"Job", "Refused variant", "Problem", "Reason"}, refusals, kMostReportRows,
                     "");
}

void WriteWinners(const Survey& survey, std::ostream& out) {
  out << "<h2 id=winners>Which kernel wins where</h2>\n<p class=note>"
      << (survey.families.empty() ? "Nothing is measured yet. Run kjudge tune, or kjudge import."
                                  : "A cell has the colour of the kernel that wins most of its "
                                    "problems. Point at it for the counts.")
      << "</p>\n";
  const size_t shown = std::min(survey.families.size(), kMostMaps);
  for (const WinnerFamily& family : std::span(survey.families).first(shown)) {
    out << "<h3>" << Escaped(family.title) << "</h3>\n<p class=note>"
        << Escaped(family.device_class) << ": "
        << (family.shapes.size() == 1 ? ""
                                      : absl::StrCat(family.shapes.size(), " problems, such as "))
        << Escaped(family.example) << "</p>\n"
        << WinnerMap(family, survey.families);
  }
  if (shown < survey.families.size())
    out << "<p class=note>" << survey.families.size() - shown
        << " smaller maps are left out.</p>\n";
}

void WriteGains(const Survey& survey, std::ostream& out) {
  ReportRows rows;
  for (const WinnerFamily& family : survey.families) {
    Gain gain;
    gain.Add(family);
    if (gain.compared == 0) continue;
    rows.push_back({family.title, family.device_class, absl::StrFormat("%.0f", gain.compared),
                    Times(gain.mean()), Times(gain.most), Percent(gain.beaten / gain.compared)});
  }
  out << "<h2 id=gain>Gain over the default kernel</h2>\n<p class=note>The default is what would "
         "be picked with no measurements: the best estimate, or else the first declared.</p>\n"
      << HtmlTable(
             {"Op", "Device class", ">Problems", ">Geometric mean", ">Largest", ">Over 5% faster"},
             rows, kMostReportRows, "No problem has a time for its default kernel.");
}

void WriteHosts(const Survey& survey, std::ostream& out) {
  constexpr double kOutlying = 1.15;
  ReportRows rows;
  for (const auto& [key, host] : survey.hosts) {
    const double spread = MiddleOf(host.spreads);
    const double contended =
        static_cast<double>(host.contended) / static_cast<double>(host.timings);
    const double slowness = MiddleOf(host.slownesses);
    std::vector<std::string> verdicts;
    if (spread > 0.1 || contended > 0.2) verdicts.emplace_back("noisy");
    if (slowness > kOutlying) verdicts.emplace_back("outlier: slow");
    if (slowness > 0 && slowness < 1 / kOutlying) verdicts.emplace_back("outlier: fast");
    rows.push_back({key.second, key.first, absl::StrCat(host.timings),
                    host.spreads.empty() ? "-" : Percent(spread), Percent(contended),
                    Times(slowness), absl::StrJoin(verdicts, ", ")});
  }
  std::ranges::stable_partition(rows, [](const auto& row) { return !row.back().empty(); });
  out << "<h2 id=hosts>Hosts</h2>\n<p class=note>Noisy: its median spread is over 10%, or over a "
         "fifth of its timings are contended. Outlier: 15% off the other hosts, on the problems "
         "that they share.</p>\n"
      << HtmlTable({"Host", "Device class", ">Timings", ">Spread", ">Contended",
                    ">Time over others'", "Verdict"},
                   rows, kMostReportRows, "No host has timed anything.");
}

void WriteFailures(const Survey& survey, std::ostream& out) {
  constexpr size_t kLongestReason = 300;
  ReportRows rows;
  for (const auto& [key, failure] : survey.failures) {
    const auto& [device_class, op, kernel, kind] = key;
    rows.push_back({absl::StrCat(op, " ", kernel), device_class, kind,
                    failure.problems == 0 ? "-" : absl::StrCat(failure.problems), failure.where,
                    failure.reason.substr(0, kLongestReason)});
  }
  out << "<h2 id=failures>Failures</h2>\n"
      << HtmlTable({"Kernel", "Device class", "State", ">Problems", "Where", "Reason"}, rows,
                   kMostReportRows, "No kernel has failed, and none is quarantined or banned.");
}

void WriteMisses(std::span<const Miss> misses, std::ostream& out) {
  constexpr size_t kMostMisses = 30;
  ReportRows rows;
  for (const Miss& miss : misses) {
    rows.push_back({miss.total_ns == 0 ? "-" : FormatNanoseconds(miss.total_ns),
                    absl::StrCat(miss.count), miss.problem, miss.name, miss.device_class,
                    miss.structure_key});
  }
  out << "<h2 id=misses>Misses</h2>\n<p class=note>Structures that most need a specialised kernel, "
         "by the time spent in generic ones.</p>\n"
      << HtmlTable({">Time", ">Picks", "Costliest problem", "Generic kernel", "Device class",
                    "Structure"},
                   rows, kMostMisses, "No generic kernel has been picked.");
}

}  // namespace

void WriteReportPage(const Survey& survey, std::span<const Miss> misses,
                     std::span<const JobTally> jobs, std::ostream& out) {
  out << kPageStart;
  WriteSummary(survey, out);
  WriteJobs(jobs, out);
  WriteWinners(survey, out);
  WriteGains(survey, out);
  WriteHosts(survey, out);
  WriteFailures(survey, out);
  WriteMisses(misses, out);
  out << "</body></html>\n";
}

}  // namespace kjudge
