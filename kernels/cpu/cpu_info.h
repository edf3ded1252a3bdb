#pragma once

#include <chrono>

#include "kernels/core/device_class.h"

namespace kjudge {

DeviceClass DetectCpuClass();

// Watches for `period`: how many of the CPUs in this process's affinity nobody else used.
double CpusLeftByOthers(std::chrono::milliseconds period);

}  // namespace kjudge
