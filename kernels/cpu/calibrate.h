#pragma once

#include "kernels/runtime/device.h"

namespace kjudge {

// Measures the rates that estimates use, in a few tenths of a second.
DeviceRates CalibrateCpu(const Device& device, int cpus);

}  // namespace kjudge
