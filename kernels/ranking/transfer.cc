#include "absl/strings/strip.h"
#include "kernels/ranking/entry.h"
#include "kernels/ranking/price.h"

namespace kjudge {
namespace {

bool IsDevice(absl::string_view device, absl::string_view name) {
  return device == name || device == absl::StripSuffix(name, ":0");
}

// Whether data on `device` is where the site computes. "cuda" alone is the first card for an
// operand, and any card for a site that stands for a class.
bool IsAt(absl::string_view device, const Site& site) {
  return IsDevice(device, site.device) || NamesDevice(site.device, device);
}

const DeviceRates* LinkOf(const Site& site) {
  return site.link != nullptr ? site.link : &site.catalogue->rates();
}

// Null for a device that nothing is known of.
const DeviceRates* LinkOf(absl::string_view device, const RankInput& input) {
  for (const Site& site : input.sites) {
    if (IsAt(device, site)) return LinkOf(site);
  }
  for (const DeviceLink& other : input.links) {
    if (IsDevice(device, other.device)) return other.rates;
  }
  return nullptr;
}

}  // namespace

int64_t InboundTransferNs(const RankInput& input, const Site& site) {
  int64_t total = 0;
  for (const Operand& operand : input.problem.inputs()) {
    const bool on_host = operand.device.empty() || operand.device == "cpu";
    if (on_host ? LinkOf(site)->transfer_bytes_per_ns == 0 : IsAt(operand.device, site)) continue;
    const int64_t bytes = DistinctBytes(operand);
    if (!on_host)
      total = SaturatingAdd(total, EstimateTransferNs(bytes, LinkOf(operand.device, input)));
    total = SaturatingAdd(total, EstimateTransferNs(bytes, LinkOf(site)));
  }
  return total;
}

int64_t UnplacedBytes(const RankInput& input, const Site& site) {
  int64_t bytes = IsAt(input.output_device, site) ? 0 : DenseBytes(input.problem.output());
  for (const Operand& operand : input.problem.inputs()) {
    if (!IsAt(operand.device, site)) bytes += DistinctBytes(operand);
  }
  return bytes;
}

}  // namespace kjudge
