#pragma once

#include <memory>
#include <span>

#include "kernels/runtime/backend.h"

namespace kjudge {

// This machine's CPU with every built-in kernel, at thread counts up to the CPUs it may use.
std::unique_ptr<Device> MakeCpuDevice();
std::unique_ptr<Device> MakeCpuDevice(std::span<const int> thread_counts);
Backend CpuBackend();

}  // namespace kjudge
