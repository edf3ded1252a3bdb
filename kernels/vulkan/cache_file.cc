#include "kernels/vulkan/cache_file.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_format.h"
#include "kernels/base/hash.h"
#include "kernels/base/host.h"

namespace kjudge::vulkan {
namespace {

// A file is this, then the driver's data.
std::string Checksum(absl::string_view data) {
  return absl::StrFormat("kjudge pipelines %016x\n", StableHash(data));
}

}  // namespace

CacheFile::CacheFile(const std::string& directory, const VkPhysicalDeviceProperties& device)
    : header_{.headerSize = sizeof(header_),
              .headerVersion = VK_PIPELINE_CACHE_HEADER_VERSION_ONE,
              .vendorID = device.vendorID,
              .deviceID = device.deviceID} {
  std::ranges::copy(device.pipelineCacheUUID, header_.pipelineCacheUUID);
  if (directory.empty()) return;
  // Hosts with other drivers may share a home directory.
  path_ = absl::StrFormat("%s/vulkan-%016x.pipelines", directory,
                          StableHash(&header_, sizeof(header_), device.driverVersion));
}

std::string CacheFile::Read() const {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path_, ignored)) return "";
  const std::string file = ReadFile(path_).value_or("");
  const size_t start = Checksum("").size();
  if (file.size() < start + sizeof(header_)) return "";
  std::string data = file.substr(start);
  if (!file.starts_with(Checksum(data)) || std::memcmp(data.data(), &header_, sizeof(header_)) != 0)
    return "";
  return data;
}

void CacheFile::Write(absl::string_view data) const {
  constexpr size_t kMostBytes = 256 << 20;
  if (path_.empty()) return;
  std::error_code error;
  // The pipelines of old builds add up, and a driver drops none.
  if (data.size() > kMostBytes) {
    std::filesystem::remove(path_, error);
    return;
  }
  std::filesystem::create_directories(std::filesystem::path(path_).parent_path(), error);
  const std::string draft = absl::StrCat(path_, ".", absl::Hex(RandomId()));
  std::ofstream file(draft, std::ios::binary);
  file << Checksum(data) << data;
  file.close();
  if (file) std::filesystem::rename(draft, path_, error);
  if (!file || error) std::filesystem::remove(draft, error);
}

}  // namespace kjudge::vulkan
