// Stands in for both libvulkan.so.1 and libcuda.so.1. The first device of the loader at
// $REAL_LOADER becomes an NVIDIA GPU, which is number 1 of CUDA's two.
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <vulkan/vulkan_core.h>

static PFN_vkEnumeratePhysicalDevices enumerate;
static PFN_vkGetPhysicalDeviceProperties describe;
static PFN_vkGetPhysicalDeviceProperties2 describe_fully;

static VkResult FirstOnly(VkInstance instance, uint32_t* count, VkPhysicalDevice* devices) {
  *count = 1;
  if (devices != NULL) enumerate(instance, count, devices);
  return VK_SUCCESS;
}

static void Disguise(VkPhysicalDevice device, VkPhysicalDeviceProperties* properties) {
  describe(device, properties);
  properties->vendorID = 0x10DE;
  properties->deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU;
}

static void DisguiseFully(VkPhysicalDevice device, VkPhysicalDeviceProperties2* properties) {
  describe_fully(device, properties);
  memset(((VkPhysicalDeviceVulkan11Properties*)properties->pNext)->deviceUUID, '1', VK_UUID_SIZE);
}

#define WRAP(function, kept, wrapper)   \
  if (strcmp(name, #function) == 0) {   \
    kept = (PFN_##function)real;        \
    return (PFN_vkVoidFunction)wrapper; \
  }

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* name) {
  const PFN_vkGetInstanceProcAddr find =
      dlsym(dlopen(getenv("REAL_LOADER"), RTLD_NOW | RTLD_LOCAL), "vkGetInstanceProcAddr");
  const PFN_vkVoidFunction real = find(instance, name);
  WRAP(vkEnumeratePhysicalDevices, enumerate, FirstOnly)
  WRAP(vkGetPhysicalDeviceProperties, describe, Disguise)
  WRAP(vkGetPhysicalDeviceProperties2, describe_fully, DisguiseFully)
  return real;
}

int cuInit(unsigned flags) { return *getenv("CUDA_VISIBLE_DEVICES") == '\0' ? 100 : 0; }

// A device is its digit in a list such as "0,1".
int cuDeviceGet(int* device, int ordinal) {
  const char* visible = getenv("CUDA_VISIBLE_DEVICES");
  if (2 * ordinal >= strlen(visible)) return 101;
  *device = visible[2 * ordinal];
  return 0;
}

int cuDeviceGetUuid(void* uuid, int device) {
  memset(uuid, device, VK_UUID_SIZE);
  return 0;
}
