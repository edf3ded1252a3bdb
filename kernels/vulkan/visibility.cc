#include "kernels/vulkan/visibility.h"

#include <dlfcn.h>

#include <array>
#include <cstdlib>
#include <set>
#include <string>

#include "absl/strings/escaping.h"
#include "kernels/vulkan/adapter.h"

namespace kjudge::vulkan {
namespace {

// Only the driver knows what the variable's numbers mean. If it does not work, none is known.
// Its calls are declared here because this backend is built without the CUDA toolkit.
std::set<std::string> UuidsThatCudaSees() {
  // Never closed: the driver starts threads.
  void* driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (driver == nullptr) return {};
  const auto init = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  const auto get = reinterpret_cast<int (*)(int*, int)>(dlsym(driver, "cuDeviceGet"));
  const auto identify = reinterpret_cast<int (*)(void*, int)>(dlsym(driver, "cuDeviceGetUuid"));
  if (init == nullptr || get == nullptr || identify == nullptr || init(0) != 0) return {};
  std::set<std::string> uuids;
  for (int ordinal = 0, device = 0; get(&device, ordinal) == 0; ++ordinal) {
    std::array<char, VK_UUID_SIZE> uuid{};
    if (identify(uuid.data(), device) == 0)
      uuids.insert(absl::BytesToHexString({uuid.data(), uuid.size()}));
  }
  return uuids;
}

bool IsHiddenFromCuda(const Adapter& adapter) {
  constexpr uint32_t kNvidia = 0x10DE;
  return adapter.properties.vendorID == kNvidia && std::getenv("CUDA_VISIBLE_DEVICES") != nullptr &&
         !UuidsThatCudaSees().contains(adapter.uuid);
}

}  // namespace

absl::StatusOr<std::vector<size_t>> VisibleAdapters(const Options& options) {
  KJ_ASSIGN_OR_RETURN(const std::unique_ptr<Instance> instance, Instance::Create(options));
  KJ_ASSIGN_OR_RETURN(const std::vector<Adapter> adapters, FindAdapters(*instance));
  std::vector<size_t> visible;
  for (size_t i = 0; i < adapters.size(); ++i) {
    if (!IsHiddenFromCuda(adapters[i])) visible.push_back(i);
  }
  if (visible.empty()) return absl::NotFoundError("CUDA_VISIBLE_DEVICES hides every Vulkan device");
  return visible;
}

}  // namespace kjudge::vulkan
