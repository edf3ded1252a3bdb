#include "kernels/vulkan/instance.h"

#include <array>
#include <cstdlib>

#include "kernels/base/host.h"

namespace kjudge::vulkan {
namespace {

constexpr const char* kValidationLayer = "VK_LAYER_KHRONOS_validation";

VKAPI_ATTR VkBool32 VKAPI_CALL Forward(VkDebugUtilsMessageSeverityFlagBitsEXT /*severity*/,
                                       VkDebugUtilsMessageTypeFlagsEXT /*types*/,
                                       const VkDebugUtilsMessengerCallbackDataEXT* data,
                                       void* listener) {
  (*static_cast<std::function<void(absl::string_view)>*>(listener))(data->pMessage);
  return VK_FALSE;
}

// Mesa's implicit layer looks for a display to order devices by, and without a runtime directory
// that prints an error. Only the environment can turn the layer off.
void SilenceDeviceSelection() {
  if (!Environment("XDG_RUNTIME_DIR").starts_with('/')) setenv("NODEVICE_SELECT", "1", 0);
}

template <typename Function>
Function FindFunction(PFN_vkGetInstanceProcAddr find, VkInstance instance, const char* name) {
  return reinterpret_cast<Function>(find(instance, name));
}

absl::Status CreationStatus(VkResult result) {
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) {
    return absl::NotFoundError(
        "no Vulkan driver is installed; install the GPU vendor's, or mesa-vulkan-drivers");
  }
  if (result == VK_ERROR_LAYER_NOT_PRESENT) {
    return Error(absl::StatusCode::kFailedPrecondition, "validation was asked for, but ",
                 kValidationLayer, " is not installed");
  }
  return ResultStatus(result, "start Vulkan");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Instance>> Instance::Create(const Options& options) {
  KJ_ASSIGN_OR_RETURN(const PFN_vkGetInstanceProcAddr find, OpenLoader(options.loader.c_str()));
  SilenceDeviceSelection();
  auto instance = std::make_unique<Instance>();
  instance->on_validation_ = options.on_validation;
  KJ_RETURN_IF_ERROR(instance->Start(find));
  return instance;
}

absl::Status Instance::Start(PFN_vkGetInstanceProcAddr find) {
  const VkApplicationInfo application{.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                      .pApplicationName = "kjudge",
                                      .apiVersion = VK_API_VERSION_1_2};
  // General messages are the loader's remarks on drivers that have no hardware here.
  const VkDebugUtilsMessengerCreateInfoEXT listening{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT |
                     VK_DEBUG_UTILS_MESSAGE_TYPE_PERFORMANCE_BIT_EXT,
      .pfnUserCallback = Forward,
      .pUserData = &on_validation_};
  const auto hazards = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT;
  // The layer would keep its verdicts on shaders in a file, and skip them the next time.
  const auto verdicts = VK_VALIDATION_FEATURE_DISABLE_SHADER_VALIDATION_CACHE_EXT;
  const VkValidationFeaturesEXT checks{.sType = VK_STRUCTURE_TYPE_VALIDATION_FEATURES_EXT,
                                       .pNext = &listening,
                                       .enabledValidationFeatureCount = 1,
                                       .pEnabledValidationFeatures = &hazards,
                                       .disabledValidationFeatureCount = 1,
                                       .pDisabledValidationFeatures = &verdicts};
  const std::array extensions = {VK_EXT_DEBUG_UTILS_EXTENSION_NAME,
                                 VK_EXT_VALIDATION_FEATURES_EXTENSION_NAME};
  VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                            .pApplicationInfo = &application};
  if (on_validation_) {
    info.pNext = &checks;
    info.enabledLayerCount = 1;
    info.ppEnabledLayerNames = &kValidationLayer;
    info.enabledExtensionCount = extensions.size();
    info.ppEnabledExtensionNames = extensions.data();
  }
  VkInstance instance = nullptr;
  KJ_RETURN_IF_ERROR(CreationStatus(FindFunction<PFN_vkCreateInstance>(
      find, nullptr, "vkCreateInstance")(&info, nullptr, &instance)));
  api_ = LoadInstanceApi(find, instance);
  instance_ = {instance, [this](VkInstance owned) { api_.vkDestroyInstance(owned, nullptr); }};
  if (!on_validation_) return absl::OkStatus();

  const auto create = FindFunction<PFN_vkCreateDebugUtilsMessengerEXT>(
      find, instance, "vkCreateDebugUtilsMessengerEXT");
  const auto destroy = FindFunction<PFN_vkDestroyDebugUtilsMessengerEXT>(
      find, instance, "vkDestroyDebugUtilsMessengerEXT");
  VkDebugUtilsMessengerEXT messenger = nullptr;
  KJ_RETURN_IF_ERROR(ResultStatus(create(instance, &listening, nullptr, &messenger),
                                  "listen to the validation layer"));
  messenger_ = {messenger,
                [=](VkDebugUtilsMessengerEXT owned) { destroy(instance, owned, nullptr); }};
  return absl::OkStatus();
}

}  // namespace kjudge::vulkan
