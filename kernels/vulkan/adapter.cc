#include "kernels/vulkan/adapter.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "kernels/base/host.h"
#include "kernels/core/operand.h"

namespace kjudge::vulkan {
namespace {

absl::Status Lacks(const Adapter& adapter, absl::string_view what) {
  return Error(absl::StatusCode::kNotFound, adapter.properties.deviceName, " lacks ", what);
}

// The three parts of a class fit its name's limit together.
std::string Clipped(absl::string_view text) { return std::string(text.substr(0, 72)); }

DeviceClass ClassOf(const VkPhysicalDeviceProperties& device,
                    const VkPhysicalDeviceVulkan12Properties& driver) {
  const absl::string_view version = driver.driverInfo;
  return {.backend = "vulkan",
          .model = Clipped(device.deviceName),
          .architecture = absl::StrFormat("%04x-%04x", device.vendorID, device.deviceID),
          .driver = Clipped(version.empty() ? absl::StrCat(device.driverVersion) : version)};
}

// A software device's speed is its host's, so that belongs in its class.
std::string HostArchitecture() {
  const std::string cpus = ReadSystemFile("/proc/cpuinfo");
  const size_t colon = cpus.find(':', cpus.find("model name"));
  const std::string model =
      colon == std::string::npos ? "cpu" : cpus.substr(colon + 1, cpus.find('\n', colon) - colon);
  return absl::StrCat(Clipped(absl::StripAsciiWhitespace(model)), " x", UsableCpus());
}

absl::Status ChooseQueue(const InstanceApi& api, Adapter& adapter) {
  uint32_t count = 0;
  api.vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, &count, nullptr);
  std::vector<VkQueueFamilyProperties> families(count);
  api.vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, &count, families.data());
  const auto family = std::ranges::find_if(families, [](const VkQueueFamilyProperties& f) {
    return (f.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0 && f.timestampValidBits > 0;
  });
  if (family == families.end()) return Lacks(adapter, "a compute queue with timestamps");
  adapter.queue_family = family - families.begin();
  adapter.timestamp_bits = family->timestampValidBits;
  return absl::OkStatus();
}

absl::Status ReadMemory(const InstanceApi& api, Adapter& adapter) {
  VkPhysicalDeviceMemoryProperties2 memory{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  api.vkGetPhysicalDeviceMemoryProperties2(adapter.handle, &memory);
  adapter.memory = memory.memoryProperties;
  for (uint32_t i = 0; i < adapter.memory.memoryHeapCount; ++i) {
    const VkMemoryHeap& heap = adapter.memory.memoryHeaps[i];
    const auto bytes = static_cast<int64_t>(heap.size);
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0 &&
        bytes > adapter.traits.memory_bytes) {
      adapter.heap = i;
      adapter.traits.memory_bytes = bytes;
    }
  }
  uint32_t count = 0;
  const auto list = [&](VkExtensionProperties* into) {
    return ResultStatus(
        api.vkEnumerateDeviceExtensionProperties(adapter.handle, nullptr, &count, into),
        "list a Vulkan device's extensions");
  };
  KJ_RETURN_IF_ERROR(list(nullptr));
  std::vector<VkExtensionProperties> extensions(count);
  KJ_RETURN_IF_ERROR(list(extensions.data()));
  adapter.reports_budget = std::ranges::any_of(extensions, [](const VkExtensionProperties& e) {
    return absl::string_view(e.extensionName) == VK_EXT_MEMORY_BUDGET_EXTENSION_NAME;
  });
  return absl::OkStatus();
}

bool HasNarrowStorage(const InstanceApi& api, VkPhysicalDevice handle) {
  VkPhysicalDeviceVulkan12Features v12{.sType =
                                           VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan11Features v11{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, .pNext = &v12};
  VkPhysicalDeviceFeatures2 all{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                .pNext = &v11};
  api.vkGetPhysicalDeviceFeatures2(handle, &all);
  return v11.storageBuffer16BitAccess == VK_TRUE && v12.storageBuffer8BitAccess == VK_TRUE;
}

absl::StatusOr<Adapter> Examine(const InstanceApi& api, VkPhysicalDevice handle) {
  Adapter adapter{.handle = handle};
  api.vkGetPhysicalDeviceProperties(handle, &adapter.properties);
  if (adapter.properties.apiVersion < VK_API_VERSION_1_2) return Lacks(adapter, "Vulkan 1.2");
  VkPhysicalDeviceVulkan12Properties v12{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceVulkan11Properties v11{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, .pNext = &v12};
  VkPhysicalDeviceProperties2 all{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                  .pNext = &v11};
  api.vkGetPhysicalDeviceProperties2(handle, &all);
  const VkPhysicalDeviceLimits& limits = adapter.properties.limits;
  if (v12.shaderSignedZeroInfNanPreserveFloat32 == VK_FALSE)
    return Lacks(adapter, "shaderSignedZeroInfNanPreserveFloat32");
  if (v12.shaderRoundingModeRTEFloat32 == VK_FALSE)
    return Lacks(adapter, "shaderRoundingModeRTEFloat32");
  // Three inputs, the output and the scratch.
  if (limits.maxPerStageDescriptorStorageBuffers < 5)
    return Lacks(adapter, "five storage buffers a shader");
  KJ_RETURN_IF_ERROR(ChooseQueue(api, adapter));
  KJ_RETURN_IF_ERROR(ReadMemory(api, adapter));

  Traits& traits = adapter.traits;
  traits.software = adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  traits.narrow_storage = HasNarrowStorage(api, handle);
  traits.groups = limits.maxComputeWorkGroupCount[0];
  traits.invocations =
      std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]);
  traits.shared_bytes = limits.maxComputeSharedMemorySize;
  // Within 2 GiB, every index and byte offset fits 32 bits, signed or not.
  const std::array<uint64_t, 3> bounds = {limits.maxStorageBufferRange, v11.maxMemoryAllocationSize,
                                          1U << 31};
  traits.largest_buffer_bytes = std::ranges::min(bounds) / kFullAlignment * kFullAlignment;

  adapter.device_class = ClassOf(adapter.properties, v12);
  adapter.uuid =
      absl::BytesToHexString({reinterpret_cast<const char*>(v11.deviceUUID), VK_UUID_SIZE});
  if (traits.software) {
    adapter.device_class.architecture = HostArchitecture();
    adapter.uuid = MachineId();
  }
  return adapter;
}

auto PlaceInList(const Adapter& adapter) {
  constexpr std::array kOrder = {
      VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
      VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_OTHER};
  return std::tuple(std::ranges::find(kOrder, adapter.properties.deviceType) - kOrder.begin(),
                    adapter.uuid, adapter.device_class.Name());
}

}  // namespace

absl::StatusOr<std::vector<Adapter>> FindAdapters(const Instance& instance) {
  const InstanceApi& api = instance.api();
  uint32_t count = 0;
  const VkResult counted = api.vkEnumeratePhysicalDevices(instance.handle(), &count, nullptr);
  // The loader reports drivers that find no hardware as a failure to initialise.
  if (counted == VK_ERROR_INITIALIZATION_FAILED || (counted == VK_SUCCESS && count == 0)) {
    return absl::NotFoundError(
        "no Vulkan driver finds a device; check the GPU's driver and access to its device files");
  }
  KJ_RETURN_IF_ERROR(ResultStatus(counted, "list the Vulkan devices"));
  std::vector<VkPhysicalDevice> handles(count);
  KJ_RETURN_IF_ERROR(
      ResultStatus(api.vkEnumeratePhysicalDevices(instance.handle(), &count, handles.data()),
                   "list the Vulkan devices"));
  handles.resize(count);

  std::vector<Adapter> adapters;
  std::vector<std::string> refusals;
  for (VkPhysicalDevice handle : handles) {
    if (absl::StatusOr<Adapter> adapter = Examine(api, handle); adapter.ok()) {
      adapters.push_back(*std::move(adapter));
    } else {
      refusals.emplace_back(adapter.status().message());
    }
  }
  if (adapters.empty()) return absl::NotFoundError(absl::StrJoin(refusals, "; "));
  std::ranges::sort(adapters, {}, PlaceInList);
  return adapters;
}

}  // namespace kjudge::vulkan
