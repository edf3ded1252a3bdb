#include "server/devices/device_set.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_join.h"
#include "kernels/base/text.h"
#include "server/base/log.h"

namespace kjudge {
namespace {

using Names = std::vector<std::string>;

// Asks a worker that drives no device. A driver that crashes while it looks costs only its backend.
class DeviceLister {
 public:
  explicit DeviceLister(std::string program) : program_(std::move(program)) {}

  absl::StatusOr<Names> List(const std::string& backend) {
    if (process_ == nullptr) {
      KJ_ASSIGN_OR_RETURN(process_, WorkerProcess::Spawn(program_, "none", -1));
    }
    worker::Request request;
    request.mutable_list()->set_backend(backend);
    WorkerOutcome outcome = process_->Call(request, kHousekeepingTimeout);
    if (!outcome.reply) {
      process_.reset();
      return Error(absl::StatusCode::kFailedPrecondition, program_,
                   " did not answer as a kjudge worker: it ", outcome.how);
    }
    KJ_ASSIGN_OR_RETURN(const worker::Reply reply, Unwrap(*std::move(outcome.reply)));
    return Names(reply.names().begin(), reply.names().end());
  }

 private:
  std::string program_;
  std::unique_ptr<WorkerProcess> process_;
};

const AbsentDevice* WhyAbsent(const std::string& name, const std::vector<AbsentDevice>& absent) {
  const auto found = std::ranges::find_if(absent, [&](const AbsentDevice& entry) {
    return NamesDevice(name, entry.name) || NamesDevice(entry.name, name);
  });
  return found == absent.end() ? nullptr : &*found;
}

// The devices to start, in the worker's order. Backends that nobody wants are not loaded.
absl::StatusOr<Names> ChooseDevices(const std::optional<Names>& wanted, const std::string& program,
                                    std::vector<AbsentDevice>& absent) {
  DeviceLister lister(program);
  KJ_ASSIGN_OR_RETURN(const Names backends, lister.List(""));
  Names offered;
  Names known;
  for (const std::string& backend : backends) {
    if (wanted && std::ranges::count(*wanted, absl::string_view(backend), BackendOf) == 0) {
      absent.push_back({backend, "--devices leaves it out"});
      known.push_back(backend);
    } else if (const absl::StatusOr<Names> listed = lister.List(backend); listed.ok()) {
      offered.insert(offered.end(), listed->begin(), listed->end());
    } else {
      absent.push_back({backend, std::string(listed.status().message())});
    }
  }
  if (!wanted) return offered;
  known.insert(known.end(), offered.begin(), offered.end());
  for (const std::string& name : *wanted) {
    if (std::ranges::any_of(offered, [&](const auto& device) { return NamesDevice(name, device); }))
      continue;
    if (const AbsentDevice* why = WhyAbsent(name, absent))
      return Invalid("--devices names ", Quoted(name), ", which is absent: ", why->reason);
    return Invalid("--devices names ", Quoted(name), Suggestion(name, known),
                   ", but the worker has only ", absl::StrJoin(known, " "));
  }
  std::erase_if(offered, [&](const std::string& device) {
    return std::ranges::none_of(*wanted,
                                [&](const auto& name) { return NamesDevice(name, device); });
  });
  return offered;
}

}  // namespace

absl::StatusOr<Devices> Devices::Start(const std::optional<Names>& wanted,
                                       const DeviceOptions& options, Ledger& ledger) {
  Devices devices;
  if (wanted && wanted->empty()) return devices;
  KJ_ASSIGN_OR_RETURN(const Names names,
                      ChooseDevices(wanted, options.worker_program, devices.absent_));
  std::map<std::string, std::shared_ptr<Hardware>> by_uuid;
  for (const std::string& name : names) {
    absl::StatusOr<std::unique_ptr<ManagedDevice>> device =
        ManagedDevice::Start(name, options, ledger);
    if (!device.ok()) {
      if (wanted || name == "cpu") return Located(device.status(), name);
      LogWarning(absl::StrCat("going on without ", name, ": ", device.status().message()));
      devices.absent_.push_back({name, std::string(device.status().message())});
      continue;
    }
    const auto hardware = by_uuid.try_emplace((*device)->uuid(), std::make_shared<Hardware>());
    (*device)->ShareHardware(hardware.first->second);
    devices.started_.push_back(*std::move(device));
  }
  return devices;
}

bool Devices::Knows(const std::string& name) const {
  const auto named = [&](const auto& device) { return NamesDevice(name, device->name()); };
  return started_.empty() || std::ranges::any_of(started_, named) ||
         WhyAbsent(name, absent_) != nullptr;
}

absl::StatusOr<ManagedDevice*> Devices::Named(const std::string& name) const {
  KJ_RETURN_IF_ERROR(CheckDeviceName(name));
  for (const auto& device : started_) {
    if (NamesDevice(name, device->name())) return device.get();
  }
  return absl::NotFoundError(DescribeMissing({name}));
}

std::string Devices::DescribeMissing(const Names& names) const {
  std::string text = "the daemon has no device";
  for (const std::string& name : names) {
    absl::StrAppend(&text, " ", name);
    if (const AbsentDevice* why = WhyAbsent(name, absent_))
      absl::StrAppend(&text, " (", why->reason, ")");
  }
  text += started_.empty() ? "; available: none" : "; available:";
  for (const auto& device : started_) absl::StrAppend(&text, " ", device->name());
  return text;
}

}  // namespace kjudge
