#include "server/dispatch/placements.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"

namespace kjudge {
namespace {

absl::StatusOr<Target> CallersDevice(const Placement& placement, const Devices& devices,
                                     const Index& index) {
  const StoredCatalogue* stored = index.FindCatalogue(placement.device_class, placement.catalogue);
  if (stored == nullptr && placement.catalogue != 0) {
    return absl::FailedPreconditionError(
        "the daemon does not have this client's catalogue; add it again");
  }
  if (stored == nullptr) {
    KJ_ASSIGN_OR_RETURN(const std::string name, ClassNamedBy(placement.device_class, index));
    stored = index.FindCatalogue(name, 0);
    if (stored == nullptr) {
      return Error(absl::StatusCode::kNotFound, "only external ops are known for the class ", name);
    }
  }
  Target target{.name = placement.device.empty() ? stored->catalogue->device_class().backend
                                                 : placement.device,
                .catalogue = stored->catalogue,
                .callers_own = true,
                .host = placement.host};
  for (const auto& device : devices) {
    // Of several like cards, the caller's own name for its card is the best guess.
    if ((target.device == nullptr || device->name() == target.name) &&
        device->catalogue()->class_name() == stored->device_class)
      target.device = device.get();
  }
  return target;
}

void AddOnce(Target target, Targets& targets) {
  const auto same = [&](const Target& other) {
    return other.name == target.name && other.catalogue->id() == target.catalogue->id();
  };
  if (std::ranges::none_of(targets, same)) targets.push_back(std::move(target));
}

}  // namespace

std::string HardwareOf(const Targets& targets) {
  std::set<std::string> classes;
  for (const Target& target : targets) classes.insert(target.catalogue->class_name());
  return absl::StrJoin(classes, "+");
}

absl::StatusOr<Targets> ResolvePlacements(std::span<const Placement> placements,
                                          const Devices& devices, const Index& index) {
  Targets targets;
  const auto add_devices = [&](const std::string* name) {
    for (const auto& device : devices) {
      if (name == nullptr || NamesDevice(*name, device->name()))
        AddOnce({device->name(), device->catalogue(), device.get()}, targets);
    }
  };
  if (placements.empty()) add_devices(nullptr);
  for (const Placement& placement : placements) {
    if (placement.device_class.empty()) {
      add_devices(&placement.device);
    } else {
      KJ_ASSIGN_OR_RETURN(Target target, CallersDevice(placement, devices, index));
      AddOnce(std::move(target), targets);
    }
  }
  // One that is known to be absent is passed over, so that a script serves every machine.
  for (const Placement& placement : placements) {
    if (!targets.empty() && placement.device_class.empty() && !devices.Knows(placement.device))
      return absl::NotFoundError(devices.DescribeMissing({placement.device}));
  }
  return targets;
}

std::vector<Placement> PlacementsForJobs(const Devices& devices) {
  std::vector<Placement> placements;
  for (const auto& device : devices) {
    if (!device->is_software_gpu()) placements.push_back({.device = device->name()});
  }
  return placements;
}

std::string DescribeNoTarget(std::span<const Placement> placements, const Devices& devices) {
  if (devices.empty()) return "the daemon has no devices; name a stored device class";
  std::vector<std::string> names;
  for (const Placement& placement : placements) names.push_back(placement.device);
  return devices.DescribeMissing(names);
}

}  // namespace kjudge
