// kjudge-worker's CPU, plus the faulty kernels that $KJUDGE_TEST_KERNELS lists.
// $KJUDGE_TEST_REVISION changes their revisions, and $KJUDGE_TEST_DEVICES lists names to offer the
// one CPU under. $KJUDGE_TEST_GPUS, $KJUDGE_TEST_OTHERS, $KJUDGE_TEST_SLOW_LINK and
// $KJUDGE_TEST_BROKEN are test_gpu.h's options.

#include <map>

#include "absl/strings/str_split.h"
#include "kernels/base/hash.h"
#include "kernels/base/host.h"
#include "kernels/cpu/cpu_device.h"
#include "server/worker/worker_main.h"
#include "tests/support/faulty_kernels.h"
#include "tests/support/test_gpu.h"

namespace kjudge {
namespace {

std::vector<std::string> ListIn(const char* variable) {
  return absl::StrSplit(Environment(variable), ',', absl::SkipEmpty());
}

std::unique_ptr<Device> MakeFaultyDevice() {
  std::unique_ptr<Device> device = MakeCpuDevice();
  for (const std::string& behaviour : ListIn("KJUDGE_TEST_KERNELS")) {
    device->registry().Add(
        FaultyKernel(behaviour, StableHash(Environment("KJUDGE_TEST_REVISION"))));
  }
  return device;
}

int NumberIn(const char* variable, int otherwise) {
  const std::string text = Environment(variable);
  return text.empty() ? otherwise : std::stoi(text);
}

std::vector<Backend> TestBackends() {
  std::map<std::string, std::vector<std::string>> names;
  for (const std::string& name : ListIn("KJUDGE_TEST_DEVICES"))
    names[std::string(BackendOf(name))].push_back(name);
  if (names.empty()) names["cpu"] = {"cpu"};
  std::vector<Backend> backends;
  backends.reserve(names.size() + 1);
  for (const auto& backend : names) {
    backends.push_back({backend.first, [devices = backend.second] { return devices; },
                        [](size_t) { return MakeFaultyDevice(); }});
  }
  backends.push_back(TestGpuBackend({.cards = NumberIn("KJUDGE_TEST_GPUS", 0),
                                     .others_file = Environment("KJUDGE_TEST_OTHERS"),
                                     .slow_link_card = NumberIn("KJUDGE_TEST_SLOW_LINK", -1),
                                     .broken_card = NumberIn("KJUDGE_TEST_BROKEN", -1)}));
  return backends;
}

}  // namespace
}  // namespace kjudge

int main(int argc, char** argv) { return kjudge::WorkerMain(argc, argv, kjudge::TestBackends()); }
