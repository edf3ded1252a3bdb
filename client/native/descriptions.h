#pragma once

#include "client/native/raise.h"
#include "kernels/core/device_class.h"
#include "kernels/core/kernel_info.h"
#include "kernels/judge/scratch.h"

namespace kjudge {

// Each is the fields of the message of kjudge.v1 that stands for it, for Python to build it from.
nb::dict FieldsOf(const DeviceClass& device_class);
nb::dict FieldsOf(const DeviceRates& rates);
nb::dict FieldsOf(const KernelInfo& kernel);
nb::dict FieldsOf(const Verdict& verdict);

}  // namespace kjudge
