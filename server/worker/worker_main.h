#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "kernels/runtime/device.h"

namespace kjudge {

struct DeviceFactory {
  std::string name;  // "cpu", "cuda:0".
  std::function<std::unique_ptr<Device>()> make;
};

// The whole of a worker program: serves the daemon that spawned it, and exits when that goes.
int WorkerMain(int argc, char** argv, const std::vector<DeviceFactory>& devices);

}  // namespace kjudge
