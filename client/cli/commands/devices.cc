#include <iostream>

#include "absl/strings/str_format.h"
#include "client/cli/commands.h"
#include "client/cli/table.h"
#include "client/transport/connection.h"
#include "kernels/base/checked_math.h"
#include "kernels/base/text.h"

namespace kjudge {
namespace {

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

void ShowDevices(const Output& out, const v1::ListDevicesResponse& devices) {
  const auto known = [](auto value) { return value == 0 ? Json(nullptr) : Json(value); };
  Table table({"device", "class", ">kernels", ">GFLOP/s", ">memory GB/s", ">transfers", ">free"});
  for (const auto& device : devices.devices()) {
    const v1::DeviceRates& rates = device.rates();
    out.Emit(
        {{"device", TextOrNull(device.device())},
         {"class", device.class_name()},
         {"backend", device.device_class().backend()},
         {"model", device.device_class().model()},
         {"kernels", device.kernels()},
         {"memory_bytes", known(device.memory_bytes())},
         {"free_bytes", device.memory_bytes() == 0 ? Json(nullptr) : Json(device.free_bytes())},
         {"largest_buffer_bytes", known(device.largest_buffer_bytes())},
         {"transfer_latency_ns", known(rates.transfer_latency_ns())},
         {"transfer_bytes_per_ns", known(rates.transfer_bytes_per_ns())}});
    table.Add({device.device().empty() ? "(stored)" : device.device(), device.class_name(),
               absl::StrCat(device.kernels()), RateOrDash(rates.flops_per_ns() * rates.threads()),
               RateOrDash(rates.peak_bytes_per_ns()), LinkOrDash(rates), MemoryOrDash(device)});
  }
  table.Print(out.text());
  // In JSON every row is a device or a class, so these are notes.
  for (const auto& absent : devices.absent())
    (out.json() ? std::cerr : std::cout)
        << absent.name() << " is absent: " << absent.reason() << "\n";
}

}  // namespace

Action DevicesCommand(Flags& flags) {
  flags.Describe("List the daemon's devices", "--all");
  const bool* all = flags.Switch("--all", "Add every stored device class");
  return [all](const Invocation& call) -> absl::Status {
    v1::ListDevicesRequest request;
    request.set_all(*all);
    KJ_ASSIGN_OR_RETURN(const auto devices,
                        call.client.connection().Call(&Connection::Stub::ListDevices, request));
    ShowDevices(call.out, devices);
    return absl::OkStatus();
  };
}

}  // namespace kjudge
