#include "kernels/runtime/device.h"

#include <algorithm>

#include "kernels/base/mapping.h"

namespace kjudge {

Elapsed Device::TimeCalls(int64_t calls, absl::FunctionRef<void()> call) const {
  return Time([&] {
    for (int64_t i = 0; i < calls; ++i) call();
  });
}

absl::StatusOr<DeviceMemory> Device::Allocate(int64_t bytes) const {
  KJ_ASSIGN_OR_RETURN(Mapping pages, Mapping::Anonymous(std::max<int64_t>(bytes, 1)));
  const auto owner = std::make_shared<Mapping>(std::move(pages));
  return DeviceMemory(owner, owner->data());
}

absl::Status Device::Upload(std::span<const std::byte> from, void* to) const {
  std::ranges::copy(from, static_cast<std::byte*>(to));
  return absl::OkStatus();
}

absl::Status Device::Download(const void* from, std::span<std::byte> to) const {
  std::copy_n(static_cast<const std::byte*>(from), to.size(), to.data());
  return absl::OkStatus();
}

std::vector<KernelInfo> Device::DescribeKernels() const {
  std::vector<KernelInfo> infos;
  infos.reserve(registry_.kernels().size());
  for (const Kernel& kernel : registry_.kernels()) infos.push_back(kernel.info);
  return infos;
}

}  // namespace kjudge
