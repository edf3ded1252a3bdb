#pragma once

#include "kernels/core/op.h"

namespace kjudge {

// The height or the width of a convolution.
struct ConvAxis {
  int64_t input = 0;
  int64_t taps = 0;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t output = 0;

  // How far the last tap is from the first.
  int64_t reach() const { return (taps - 1) * dilation; }
};

struct ConvShape {
  int64_t batch = 0;
  int64_t groups = 1;
  int64_t channels = 0;  // Both are of one group.
  int64_t filters = 0;
  ConvAxis y;
  ConvAxis x;
  bool channels_last = false;  // The output is NHWC.

  // The products that make one output.
  int64_t terms() const { return channels * y.taps * x.taps; }
};

OpDefinition Conv2dOp();
ConvShape ConvShapeOf(const CheckedProblem& problem);

}  // namespace kjudge
