#include "kernels/cpu/cpu_info.h"

#include <sched.h>
#include <unistd.h>

#include <ctime>
#include <map>
#include <thread>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/base/host.h"
#include "kernels/base/text.h"
#include "kernels/cpu/simd/target.h"

namespace kjudge {
namespace {

// Virtual machines often hide the marketing name, so the family and model numbers follow it.
std::string CpuModel() {
  std::map<std::string, std::string> fields;
  const std::string text = ReadSystemFile("/proc/cpuinfo");
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::pair<absl::string_view, absl::string_view> field =
        absl::StrSplit(line, absl::MaxSplits(':', 1));
    fields.emplace(absl::StripAsciiWhitespace(field.first),
                   absl::StripAsciiWhitespace(field.second));
  }
  std::string model;
  for (const char* name : {"model name", "cpu family", "model", "CPU implementer", "CPU part"}) {
    if (!fields[name].empty()) absl::StrAppend(&model, model.empty() ? "" : " ", fields[name]);
  }
  return model.empty() ? "unknown" : model;
}

int64_t LastLevelCacheBytes() {
  int64_t largest = 0;
  for (int index = 0; index < 8; ++index) {
    const std::string path =
        absl::StrCat("/sys/devices/system/cpu/cpu0/cache/index", index, "/size");
    largest = std::max(largest, ParseBytes(ReadSystemFile(path)).value_or(0));
  }
  return largest;
}

// The time that the CPUs in `affinity` have spent working for anyone.
double BusySeconds(const cpu_set_t& affinity) {
  int64_t ticks = 0;
  const std::string text = ReadSystemFile("/proc/stat");
  for (absl::string_view line : absl::StrSplit(text, '\n')) {
    if (!absl::ConsumePrefix(&line, "cpu") || absl::StartsWith(line, " ")) continue;
    const std::vector<absl::string_view> fields = absl::StrSplit(line, ' ');
    size_t cpu = 0;
    if (fields.size() < 9 || !absl::SimpleAtoi(fields[0], &cpu) || !CPU_ISSET(cpu, &affinity))
      continue;
    for (const size_t column : {1, 2, 3, 6, 7, 8}) {  // All but idle and waiting for a disk.
      if (int64_t count = 0; absl::SimpleAtoi(fields[column], &count)) ticks += count;
    }
  }
  return static_cast<double>(ticks) / static_cast<double>(sysconf(_SC_CLK_TCK));
}

}  // namespace

DeviceClass DetectCpuClass() {
  return {.backend = "cpu",
          .model = CpuModel(),
          .architecture = absl::AsciiStrToLower(BestSimdTarget().name),
          .cache_bytes = LastLevelCacheBytes()};
}

double CpusLeftByOthers(std::chrono::milliseconds period) {
  cpu_set_t affinity;
  if (sched_getaffinity(0, sizeof(affinity), &affinity) != 0) return UsableCpus();
  const auto others = [&] {
    return BusySeconds(affinity) - (static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  };
  const double before = others();
  std::this_thread::sleep_for(period);
  return CPU_COUNT(&affinity) -
         ((others() - before) / std::chrono::duration<double>(period).count());
}

}  // namespace kjudge
