#pragma once

#include "kernels/runtime/kernel.h"

namespace kjudge {

// Each adds its kernels for one thread count. No kernel includes this list, so a new line here
// retires no timings.
void AddOneDnnKernels(int threads, Registry& registry);
void AddOneDnnBf16Kernels(int threads, Registry& registry);
void AddBlisKernels(int threads, Registry& registry);
void AddLibxsmmKernels(int threads, Registry& registry);
void AddSimdGemmKernels(int threads, Registry& registry);
void AddFewRowKernels(int threads, Registry& registry);
void AddUnaryKernels(int threads, Registry& registry);
void AddBinaryKernels(int threads, Registry& registry);
void AddMoveKernels(int threads, Registry& registry);
void AddReductionKernels(int threads, Registry& registry);
void AddRowKernels(int threads, Registry& registry);
void AddFlashAttentionKernels(int threads, Registry& registry);
void AddDecodeAttentionKernels(int threads, Registry& registry);
void AddOneDnnConvKernels(int threads, Registry& registry);
void AddIm2colKernels(int threads, Registry& registry);
void AddDirectConvKernels(int threads, Registry& registry);

}  // namespace kjudge
