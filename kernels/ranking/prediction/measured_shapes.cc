#include "kernels/ranking/prediction/measured_shapes.h"

#include <algorithm>
#include <cmath>

#include "kernels/base/hash.h"
#include "kernels/core/spelling.h"
#include "kernels/ranking/combine.h"

namespace kjudge {
namespace {

// The rest of an ImplId is the same throughout a family.
uint64_t ColumnKey(const ImplId& kernel) {
  return StableHash(kernel.kernel_source, kernel.kernel_revision_hash);
}

std::string FamilyKey(const std::string& device_class, const ShapeOutline& outline) {
  return absl::StrCat(device_class, " ", outline.family);
}

// Nothing if all its timings are of an earlier protocol.
std::optional<float> LogTimeOf(const CombinedTiming& timing) {
  const auto failed = [](const Observation& seen) { return seen.value.failure != Failure::kNone; };
  if (std::ranges::any_of(timing.observations, failed)) return kNoTime;
  if (!timing.timed) return std::nullopt;
  return static_cast<float>(std::log(std::max(
      static_cast<double>(timing.kernel_ns) + static_cast<double>(timing.layout_ns), 1.0)));
}

}  // namespace

std::optional<uint32_t> ShapeFamily::ColumnOf(const ImplId& kernel) const {
  const auto found = columns_.find(ColumnKey(kernel));
  return found == columns_.end() ? std::nullopt : std::optional(found->second);
}

void ShapeFamily::Update(CoordinateSpan point, const std::string& problem,
                         std::span<const Observation> observations) {
  rows_.Erase(point, problem);
  const CombinedTimings timings = Combine(observations);
  ShapeRow row{.problem = problem};
  row.cells.reserve(timings.size());
  for (const CombinedTiming& timing : timings) {
    const std::optional<float> log_time = LogTimeOf(timing);
    if (!log_time) continue;
    if (!timing.observations[0].value.found_name.empty()) {
      row.found_log_time = std::min(row.found_log_time, *log_time);
      continue;
    }
    const auto next = static_cast<uint32_t>(columns_.size());
    const uint32_t column = columns_.try_emplace(ColumnKey(*timing.kernel), next).first->second;
    row.cells.push_back({column, *log_time});
  }
  std::ranges::sort(row.cells, {}, &ShapeRow::Cell::column);
  if (!row.cells.empty()) rows_.Insert(point, std::move(row));
}

void MeasuredShapes::Update(const std::string& device_class, const std::string& problem,
                            std::span<const Observation> observations) {
  const absl::StatusOr<CheckedProblem> parsed = ParseProblem(problem);
  if (!parsed.ok()) return;  // Of an op that only a newer daemon has.
  const ShapeOutline outline = OutlineOf(*parsed);
  const auto family = families_.try_emplace(FamilyKey(device_class, outline)).first;
  family->second.Update(CoordinatesOf(*parsed, outline), problem, observations);
  if (family->second.rows().size() == 0) families_.erase(family);
}

const ShapeFamily* MeasuredShapes::Find(const std::string& device_class,
                                        const ShapeOutline& outline) const {
  const auto found = families_.find(FamilyKey(device_class, outline));
  return found == families_.end() ? nullptr : &found->second;
}

}  // namespace kjudge
