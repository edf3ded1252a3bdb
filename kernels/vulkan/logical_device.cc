#include "kernels/vulkan/logical_device.h"

#include <algorithm>

#include "kernels/base/text.h"

namespace kjudge::vulkan {

absl::StatusOr<std::unique_ptr<LogicalDevice>> LogicalDevice::Open(const Options& options,
                                                                   size_t index) {
  auto device = std::make_unique<LogicalDevice>();
  KJ_ASSIGN_OR_RETURN(device->instance_, Instance::Create(options));
  KJ_ASSIGN_OR_RETURN(std::vector<Adapter> adapters, FindAdapters(*device->instance_));
  if (index >= adapters.size()) {
    return Error(absl::StatusCode::kNotFound, "there is no device vulkan:", index,
                 "; the last is vulkan:", adapters.size() - 1);
  }
  device->adapter_ = std::move(adapters[index]);
  KJ_RETURN_IF_ERROR(device->Start(options));
  return device;
}

absl::Status LogicalDevice::Start(const Options& options) {
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = adapter_.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkBool32 narrow = traits().narrow_storage ? VK_TRUE : VK_FALSE;
  VkPhysicalDeviceVulkan12Features v12{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
      .storageBuffer8BitAccess = narrow};
  const VkPhysicalDeviceVulkan11Features v11{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES,
      .pNext = &v12,
      .storageBuffer16BitAccess = narrow};
  const char* const budget = VK_EXT_MEMORY_BUDGET_EXTENSION_NAME;
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &v11,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .enabledExtensionCount = adapter_.reports_budget ? 1U : 0U,
                                .ppEnabledExtensionNames = &budget};
  VkDevice device = nullptr;
  KJ_RETURN_IF_ERROR(
      ResultStatus(instance_->api().vkCreateDevice(adapter_.handle, &info, nullptr, &device),
                   "open " + adapter_.device_class.model));
  api_ = LoadDeviceApi(instance_->api().vkGetDeviceProcAddr, device);
  device_ = {device, [this](VkDevice owned) { api_.vkDestroyDevice(owned, nullptr); }};
  if (options.adjust) options.adjust(adapter_.traits, api_);
  return absl::OkStatus();
}

absl::Status LogicalDevice::Check(VkResult result, absl::string_view doing) const {
  return result == VK_ERROR_DEVICE_LOST ? CheckVital(result, doing) : ResultStatus(result, doing);
}

absl::Status LogicalDevice::CheckVital(VkResult result, absl::string_view doing) const {
  if (result == VK_SUCCESS) return absl::OkStatus();
  const std::scoped_lock lock(mutex_);
  health_.Update(absl::UnavailableError(ResultStatus(result, doing).message()));
  return health_;
}

absl::Status LogicalDevice::health() const {
  const std::scoped_lock lock(mutex_);
  return health_;
}

// Drivers list the plainer and faster types first.
std::optional<uint32_t> LogicalDevice::MemoryTypeFor(uint32_t allowed, BufferUse use) const {
  constexpr VkMemoryPropertyFlags kMappable =
      VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
  const auto first_with = [&](VkMemoryPropertyFlags flags) -> std::optional<uint32_t> {
    for (uint32_t i = 0; i < adapter_.memory.memoryTypeCount; ++i) {
      const VkMemoryType& type = adapter_.memory.memoryTypes[i];
      if (((allowed >> i) & 1U) != 0 && (type.propertyFlags & flags) == flags &&
          (use == BufferUse::kStaging || type.heapIndex == adapter_.heap)) {
        return i;
      }
    }
    return std::nullopt;
  };
  if (use == BufferUse::kStorage) return first_with(VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT);
  // The host reads uncached memory very slowly.
  const std::optional<uint32_t> cached = first_with(kMappable | VK_MEMORY_PROPERTY_HOST_CACHED_BIT);
  return cached ? cached : first_with(kMappable);
}

absl::StatusOr<Buffer> LogicalDevice::CreateBuffer(int64_t bytes, BufferUse use) const {
  const std::string doing = "allocate " + FormatBytes(bytes);
  const VkBufferUsageFlags shader_use = use == BufferUse::kStorage
                                            ? VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
                                            : VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT;
  const VkBufferCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
      .size = static_cast<VkDeviceSize>(bytes),
      .usage = shader_use | VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT};
  Buffer buffer;
  KJ_ASSIGN_OR_RETURN(buffer.handle,
                      Create(api_.vkCreateBuffer, api_.vkDestroyBuffer, info, doing));
  VkMemoryRequirements needs{};
  api_.vkGetBufferMemoryRequirements(handle(), buffer.handle.get(), &needs);
  const std::optional<uint32_t> type = MemoryTypeFor(needs.memoryTypeBits, use);
  if (!type) return Error(absl::StatusCode::kInternal, "cannot ", doing, ": no memory type suits");
  const VkMemoryAllocateInfo allocation{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                        .allocationSize = needs.size,
                                        .memoryTypeIndex = *type};
  KJ_ASSIGN_OR_RETURN(buffer.memory,
                      Create(api_.vkAllocateMemory, api_.vkFreeMemory, allocation, doing));
  KJ_RETURN_IF_ERROR(
      Check(api_.vkBindBufferMemory(handle(), buffer.handle.get(), buffer.memory.get(), 0), doing));
  if (use == BufferUse::kStaging) {
    void* mapped = nullptr;
    KJ_RETURN_IF_ERROR(Check(
        api_.vkMapMemory(handle(), buffer.memory.get(), 0, VK_WHOLE_SIZE, 0, &mapped), doing));
    buffer.mapped = static_cast<std::byte*>(mapped);
  }
  return buffer;
}

std::optional<int64_t> LogicalDevice::BudgetLeft() const {
  if (!adapter_.reports_budget) return std::nullopt;
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 memory{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, .pNext = &budget};
  instance_->api().vkGetPhysicalDeviceMemoryProperties2(adapter_.handle, &memory);
  const VkDeviceSize allowed = budget.heapBudget[adapter_.heap];
  return allowed - std::min(allowed, budget.heapUsage[adapter_.heap]);
}

}  // namespace kjudge::vulkan
