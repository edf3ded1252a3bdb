#pragma once

#include <cstdint>

#include "kernels/core/catalogue.h"

namespace kjudge {

// The expected time, max(flops / rate, bytes / bandwidth) + overhead, from calibrated rates.
int64_t EstimateKernelNs(const KernelInfo& kernel, const CheckedProblem& problem,
                         const Catalogue& catalogue);

// To copy `bytes` to contiguous on the device.
int64_t EstimateLayoutNs(int64_t bytes, const DeviceRates& rates);

// To move `bytes` between host memory and a device. Null stands for a device that the daemon
// knows nothing of, which is priced as a typical PCIe card.
int64_t EstimateTransferNs(int64_t bytes, const DeviceRates* rates);

}  // namespace kjudge
