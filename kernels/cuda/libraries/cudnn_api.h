#pragma once

#include <cudnn.h>

#include "kernels/base/status.h"

namespace kjudge {

// cuDNN is installed apart from the toolkit, so it is loaded by name: a machine that lacks it loses
// these kernels, and not the backend.
struct CudnnApi {
  decltype(&cudnnGetVersion) version = nullptr;
  decltype(&cudnnGetErrorString) error_string = nullptr;
  decltype(&cudnnGetLastErrorString) last_error = nullptr;
  decltype(&cudnnCreate) create = nullptr;
  decltype(&cudnnDestroy) destroy = nullptr;
  decltype(&cudnnSetStream) set_stream = nullptr;
  decltype(&cudnnBackendCreateDescriptor) create_descriptor = nullptr;
  decltype(&cudnnBackendDestroyDescriptor) destroy_descriptor = nullptr;
  decltype(&cudnnBackendSetAttribute) set = nullptr;
  decltype(&cudnnBackendGetAttribute) get = nullptr;
  decltype(&cudnnBackendFinalize) finalize = nullptr;
  decltype(&cudnnBackendExecute) execute = nullptr;
};

// Loads it for good. NOT_FOUND says why it cannot.
absl::Status LoadCudnn();
// Once LoadCudnn has succeeded. Only tests change it.
CudnnApi& Cudnn();

// What cuDNN does not support is UNIMPLEMENTED, lack of memory RESOURCE_EXHAUSTED, and all else
// INTERNAL.
absl::Status CheckCudnn(cudnnStatus_t status, absl::string_view what);

}  // namespace kjudge
