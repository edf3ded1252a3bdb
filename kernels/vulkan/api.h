#pragma once

// Nothing links to libvulkan, so programs start without it. Its functions are reached only through
// tables, and no global vk symbol is defined that could clash with a client's own use of Vulkan.
#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <functional>
#include <memory>
#include <type_traits>

#include "kernels/base/status.h"

#define KJ_VULKAN_INSTANCE_FUNCTIONS(X)   \
  X(vkCreateDevice)                       \
  X(vkDestroyInstance)                    \
  X(vkEnumerateDeviceExtensionProperties) \
  X(vkEnumeratePhysicalDevices)           \
  X(vkGetDeviceProcAddr)                  \
  X(vkGetPhysicalDeviceFeatures2)         \
  X(vkGetPhysicalDeviceMemoryProperties2) \
  X(vkGetPhysicalDeviceProperties)        \
  X(vkGetPhysicalDeviceProperties2)       \
  X(vkGetPhysicalDeviceQueueFamilyProperties)

#define KJ_VULKAN_DEVICE_FUNCTIONS(X) \
  X(vkAllocateCommandBuffers)         \
  X(vkAllocateDescriptorSets)         \
  X(vkAllocateMemory)                 \
  X(vkBeginCommandBuffer)             \
  X(vkBindBufferMemory)               \
  X(vkCmdBindDescriptorSets)          \
  X(vkCmdBindPipeline)                \
  X(vkCmdCopyBuffer)                  \
  X(vkCmdDispatch)                    \
  X(vkCmdFillBuffer)                  \
  X(vkCmdPipelineBarrier)             \
  X(vkCmdPushConstants)               \
  X(vkCmdResetQueryPool)              \
  X(vkCmdWriteTimestamp)              \
  X(vkCreateBuffer)                   \
  X(vkCreateCommandPool)              \
  X(vkCreateComputePipelines)         \
  X(vkCreateDescriptorPool)           \
  X(vkCreateDescriptorSetLayout)      \
  X(vkCreateFence)                    \
  X(vkCreatePipelineCache)            \
  X(vkCreatePipelineLayout)           \
  X(vkCreateQueryPool)                \
  X(vkCreateShaderModule)             \
  X(vkDestroyBuffer)                  \
  X(vkDestroyCommandPool)             \
  X(vkDestroyDescriptorPool)          \
  X(vkDestroyDescriptorSetLayout)     \
  X(vkDestroyDevice)                  \
  X(vkDestroyFence)                   \
  X(vkDestroyPipeline)                \
  X(vkDestroyPipelineCache)           \
  X(vkDestroyPipelineLayout)          \
  X(vkDestroyQueryPool)               \
  X(vkDestroyShaderModule)            \
  X(vkDeviceWaitIdle)                 \
  X(vkEndCommandBuffer)               \
  X(vkFreeMemory)                     \
  X(vkGetBufferMemoryRequirements)    \
  X(vkGetDeviceQueue)                 \
  X(vkGetPipelineCacheData)           \
  X(vkGetQueryPoolResults)            \
  X(vkMapMemory)                      \
  X(vkQueueSubmit)                    \
  X(vkResetCommandPool)               \
  X(vkResetDescriptorPool)            \
  X(vkResetFences)                    \
  X(vkUpdateDescriptorSets)           \
  X(vkWaitForFences)

namespace kjudge::vulkan {

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `name`.
#define KJ_VULKAN_DECLARE(name) PFN_##name name = nullptr;
struct InstanceApi {
  KJ_VULKAN_INSTANCE_FUNCTIONS(KJ_VULKAN_DECLARE)
};
struct DeviceApi {
  KJ_VULKAN_DEVICE_FUNCTIONS(KJ_VULKAN_DECLARE)
};
#undef KJ_VULKAN_DECLARE

// Opens the loader, for the rest of the process's life.
absl::StatusOr<PFN_vkGetInstanceProcAddr> OpenLoader(const char* library);

InstanceApi LoadInstanceApi(PFN_vkGetInstanceProcAddr find, VkInstance instance);
DeviceApi LoadDeviceApi(PFN_vkGetDeviceProcAddr find, VkDevice device);

// A lack of memory is RESOURCE_EXHAUSTED, and a lost device UNAVAILABLE. `doing` follows "cannot".
absl::Status ResultStatus(VkResult result, absl::string_view doing);

template <typename Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, std::function<void(Handle)>>;

}  // namespace kjudge::vulkan
