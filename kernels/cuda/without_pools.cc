// Some devices, such as many virtual GPUs, have no memory pools. There a pool is null, and its
// memory comes from cudaMalloc. The linker sends the backend's calls here (--wrap), because their
// caller, context.cc, is part of kernels' revisions, and this changes no kernel.

#include <cuda_runtime_api.h>

namespace kjudge {

// NOLINTBEGIN(misc-use-internal-linkage): the linker joins them by these names.
decltype(cudaMemPoolCreate) RealPoolCreate asm("__real_cudaMemPoolCreate");
decltype(cudaMemPoolCreate) PoolCreate asm("__wrap_cudaMemPoolCreate");
decltype(cudaMemPoolSetAttribute) RealPoolSetAttribute asm("__real_cudaMemPoolSetAttribute");
decltype(cudaMemPoolSetAttribute) PoolSetAttribute asm("__wrap_cudaMemPoolSetAttribute");
decltype(cudaMemPoolTrimTo) RealPoolTrimTo asm("__real_cudaMemPoolTrimTo");
decltype(cudaMemPoolTrimTo) PoolTrimTo asm("__wrap_cudaMemPoolTrimTo");
decltype(cudaMallocFromPoolAsync) RealMallocFromPool asm("__real_cudaMallocFromPoolAsync");
decltype(cudaMallocFromPoolAsync) MallocFromPool asm("__wrap_cudaMallocFromPoolAsync");
decltype(cudaFreeAsync) RealFreeAsync asm("__real_cudaFreeAsync");
decltype(cudaFreeAsync) FreeAsync asm("__wrap_cudaFreeAsync");
// NOLINTEND(misc-use-internal-linkage)

cudaError_t PoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  const cudaError_t error = RealPoolCreate(pool, properties);
  if (error != cudaErrorNotSupported) return error;
  (void)cudaGetLastError();
  *pool = nullptr;
  return cudaSuccess;
}

cudaError_t PoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return pool == nullptr ? cudaSuccess : RealPoolSetAttribute(pool, attribute, value);
}

cudaError_t PoolTrimTo(cudaMemPool_t pool, size_t kept_bytes) {
  return pool == nullptr ? cudaSuccess : RealPoolTrimTo(pool, kept_bytes);
}

cudaError_t MallocFromPool(void** address, size_t bytes, cudaMemPool_t pool, cudaStream_t stream) {
  return pool == nullptr ? cudaMalloc(address, bytes)
                         : RealMallocFromPool(address, bytes, pool, stream);
}

cudaError_t FreeAsync(void* address, cudaStream_t stream) {
  const cudaError_t error = RealFreeAsync(address, stream);
  if (error != cudaErrorNotSupported) return error;
  (void)cudaGetLastError();
  // cudaFree may wait for queued work, but does not promise to.
  const cudaError_t finished = cudaStreamSynchronize(stream);
  return finished == cudaSuccess ? cudaFree(address) : finished;
}

}  // namespace kjudge
