#include "kernels/vulkan/options.h"

#include <cstdio>

#include "kernels/base/host.h"

namespace kjudge::vulkan {

Options Options::FromEnvironment() {
  Options options;
  if (const std::string validate = Environment("KJUDGE_VULKAN_VALIDATE");
      !validate.empty() && validate != "0") {
    options.on_validation = [](absl::string_view message) {
      std::fputs(absl::StrCat("vulkan validation: ", message, "\n").c_str(), stderr);
    };
  }
  if (const std::string cache = Environment("XDG_CACHE_HOME"); cache.starts_with('/')) {
    options.cache_directory = cache + "/kjudge";
  } else if (const std::string home = Environment("HOME"); home.starts_with('/')) {
    options.cache_directory = home + "/.cache/kjudge";
  }
  return options;
}

}  // namespace kjudge::vulkan
