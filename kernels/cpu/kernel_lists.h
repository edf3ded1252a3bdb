#pragma once

#include "kernels/runtime/kernel.h"

namespace kjudge {

// Each adds its kernels for one thread count. No kernel includes this list, so a new line here
// retires no timings.
void AddOneDnnKernels(int threads, Registry& registry);
void AddBlisKernels(int threads, Registry& registry);
void AddLibxsmmKernels(int threads, Registry& registry);
void AddElementwiseKernels(int threads, Registry& registry);
void AddSumKernels(int threads, Registry& registry);
void AddRowKernels(int threads, Registry& registry);
void AddCastKernels(int threads, Registry& registry);
void AddCopyKernels(int threads, Registry& registry);

}  // namespace kjudge
