// kjudge-worker, plus the faulty kernels that $KJUDGE_TEST_KERNELS lists. $KJUDGE_TEST_REVISION
// changes their revisions, and $KJUDGE_TEST_DEVICES lists names to offer the one CPU under.

#include "absl/strings/str_split.h"
#include "kernels/core/hash.h"
#include "kernels/core/host.h"
#include "kernels/cpu/cpu_device.h"
#include "server/worker/worker_main.h"
#include "tests/support/faulty_kernels.h"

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

}  // namespace
}  // namespace kjudge

int main(int argc, char** argv) {
  std::vector<kjudge::DeviceFactory> devices;
  for (const std::string& name : kjudge::ListIn("KJUDGE_TEST_DEVICES"))
    devices.push_back({name, kjudge::MakeFaultyDevice});
  if (devices.empty()) devices.push_back({"cpu", kjudge::MakeFaultyDevice});
  return kjudge::WorkerMain(argc, argv, devices);
}
