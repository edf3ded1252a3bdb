#include "kernels/core/catalogue.h"

#include <algorithm>
#include <cmath>

#include "absl/container/flat_hash_set.h"
#include "kernels/base/hash.h"
#include "kernels/base/limits.h"
#include "kernels/base/text.h"
#include "kernels/core/found_kernel.h"
#include "kernels/core/ops/external.h"

namespace kjudge {
namespace {

bool AllAtLeast(double least, std::initializer_list<double> values) {
  return std::ranges::all_of(values, [least](double v) { return std::isfinite(v) && v >= least; });
}

constexpr double kLeastRate = 1e-9;

absl::Status CheckRates(const DeviceRates& rates) {
  if (rates == DeviceRates{}) return absl::OkStatus();
  if (rates.threads < 1 ||
      !AllAtLeast(kLeastRate, {rates.flops_per_ns, rates.cached_bytes_per_ns, rates.bytes_per_ns,
                               rates.peak_bytes_per_ns, rates.strided_bytes_per_ns}) ||
      !AllAtLeast(0, {rates.fork_ns, rates.transfer_latency_ns, rates.transfer_bytes_per_ns})) {
    return Invalid("a device's rates must be finite and above 0");
  }
  return absl::OkStatus();
}

absl::Status CheckKernel(const KernelInfo& kernel, const DeviceClass& device_class) {
  KJ_RETURN_IF_ERROR(CheckName("its name", kernel.name));
  KJ_RETURN_IF_ERROR(CheckName("its op", kernel.id.op));
  KJ_RETURN_IF_ERROR(CheckName("its source", kernel.id.kernel_source));
  if (kernel.id.backend != device_class.backend) {
    return Invalid("its backend ", Quoted(kernel.id.backend), " is not the device's");
  }
  if ((kernel.id.dtypes.empty() && !IsExternalOp(kernel.id.op)) ||
      kernel.id.dtypes.size() > kMaxOperands + 1) {
    return Invalid("it needs from 1 to ", kMaxOperands + 1, " dtypes");
  }
  if (kernel.threads < 1 || kernel.threads > kMaxThreads || kernel.workspace_bytes < 0 ||
      !AllAtLeast(kLeastRate, {kernel.cost.compute_efficiency, kernel.cost.memory_efficiency}) ||
      !AllAtLeast(0, {kernel.cost.call_ns, kernel.cost.piece_ns, kernel.error_bound})) {
    return Invalid("its threads, workspace, cost terms or error bound are out of range");
  }
  for (const ShapeLimit& limit : kernel.shape_limits) {
    KJ_RETURN_IF_ERROR(CheckName("a limit's extent", limit.extent));
  }
  for (const LayoutLimit& limit : kernel.layout_limits) {
    if (limit.input < 0 || limit.input >= std::ssize(kernel.id.dtypes) - 1 ||
        limit.layout > Layout::kBlasMatrix || limit.align_bytes < 1 || limit.align_bytes > 64) {
      return Invalid("its layout limit on input ", limit.input, " is out of range");
    }
  }
  return absl::OkStatus();
}

absl::string_view OpOf(const KernelInfo& kernel) { return kernel.id.op; }
const DTypes& DTypesOf(const KernelInfo& kernel) { return kernel.id.dtypes; }

}  // namespace

Catalogue::Catalogue(DeviceClass device_class, DeviceRates rates, std::vector<KernelInfo> kernels)
    : device_class_(std::move(device_class)),
      class_name_(device_class_.Name()),
      id_(StableHash(class_name_)),
      rates_(rates),
      kernels_(std::move(kernels)) {
  std::ranges::stable_sort(kernels_, [](const KernelInfo& a, const KernelInfo& b) {
    return std::tie(a.id.op, a.id.dtypes) < std::tie(b.id.op, b.id.dtypes);
  });
  for (const KernelInfo& kernel : kernels_) id_ = StableHash(FormatImplId(kernel.id), id_);
}

absl::StatusOr<Catalogue> Catalogue::From(DeviceClass device_class, DeviceRates rates,
                                          std::vector<KernelInfo> kernels) {
  KJ_RETURN_IF_ERROR(CheckDeviceName(device_class.backend));
  KJ_RETURN_IF_ERROR(CheckName("a device's model", device_class.model));
  KJ_RETURN_IF_ERROR(CheckName("a device class's name", device_class.Name()));
  KJ_RETURN_IF_ERROR(CheckRates(rates));
  absl::flat_hash_set<ImplId> seen;
  for (const KernelInfo& kernel : kernels) {
    KJ_RETURN_IF_ERROR(Located(CheckKernel(kernel, device_class), "kernel ", Quoted(kernel.name)));
    if (!seen.insert(kernel.id).second) {
      return Invalid("two kernels have the ImplId ", FormatImplId(kernel.id));
    }
  }
  Catalogue catalogue(std::move(device_class), rates, std::move(kernels));
  for (const KernelInfo& kernel : catalogue.kernels_) {
    if (const size_t count = catalogue.KernelsFor(kernel.id.op).size(); count > kMaxVariantsPerOp) {
      return Invalid(kernel.id.op, " has ", count, " variants, above the limit of ",
                     kMaxVariantsPerOp);
    }
  }
  return catalogue;
}

std::span<const KernelInfo> Catalogue::KernelsFor(absl::string_view op) const {
  const auto found = std::ranges::equal_range(kernels_, op, std::less<>(), OpOf);
  return {found.begin(), found.end()};
}

std::span<const KernelInfo> Catalogue::KernelsFor(absl::string_view op,
                                                  const DTypes& dtypes) const {
  const std::span<const KernelInfo> of_op = KernelsFor(op);
  const auto found = std::ranges::equal_range(of_op, dtypes, std::less<>(), DTypesOf);
  return {found.begin(), found.end()};
}

const KernelInfo* Catalogue::Find(const ImplId& id) const {
  for (const KernelInfo& kernel : KernelsFor(id.op, id.dtypes)) {
    if (kernel.id == id) return &kernel;
  }
  return nullptr;
}

std::optional<KernelInfo> Catalogue::Resolve(const ImplId& id, absl::string_view name) const {
  if (const KernelInfo* listed = Find(id)) return *listed;
  return FoundKernelAmong(KernelsFor(id.op, id.dtypes), id, name);
}

}  // namespace kjudge
