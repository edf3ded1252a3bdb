#include "kernels/cuda/memory.h"

#include <algorithm>

namespace kjudge {

absl::StatusOr<std::unique_ptr<CudaMemory>> CudaMemory::Open(const CudaContext& context) {
  std::unique_ptr<CudaMemory> memory(new CudaMemory(context));
  KJ_ASSIGN_OR_RETURN(memory->allocations_, context.MakeStream());
  return memory;
}

absl::StatusOr<DeviceMemory> CudaMemory::Allocate(int64_t bytes) const {
  const auto refusal = [&](int64_t limit, absl::string_view what) {
    return Error(absl::StatusCode::kResourceExhausted, "cuda:", context_.ordinal(),
                 " is out of memory: ", bytes, " bytes were asked for, and it has ", limit, what);
  };
  if (bytes > total_bytes()) return refusal(total_bytes(), " in all");
  const CudaContext::Guard guard(context_);
  const absl::StatusOr<void*> address = context_.TakeFromPool(
      context_.buffer_pool(), std::max<int64_t>(bytes, 1), allocations_.get(), "allocating memory");
  if (absl::IsResourceExhausted(address.status())) return refusal(Room().free_bytes, " free");
  KJ_RETURN_IF_ERROR(address.status());
  DeviceMemory memory(static_cast<std::byte*>(*address), [this](void* dropped) { Free(dropped); });
  KJ_RETURN_IF_ERROR(
      context_.Check(cudaStreamSynchronize(allocations_.get()), "allocating memory"));
  return memory;
}

// A caller's stream may be gone by now, so only the whole device can be waited for. Errors that
// matter are kept for health().
void CudaMemory::Free(void* address) const {
  const CudaContext::Guard guard(context_);
  if (context_.used_other_streams())
    context_.Check(cudaDeviceSynchronize(), "queued work").IgnoreError();
  context_.Check(cudaFreeAsync(address, context_.stream()), "freeing memory").IgnoreError();
}

absl::StatusOr<int64_t> CudaMemory::FreeBytes() const {
  const CudaContext::Guard guard(context_);
  size_t free = 0;
  size_t total = 0;
  KJ_RETURN_IF_ERROR(context_.Check(cudaMemGetInfo(&free, &total), "reading the free memory"));
  for (cudaMemPool_t pool : {context_.buffer_pool(), context_.workspace_pool()}) {
    if (pool == nullptr) continue;  // The device has none.
    uint64_t reserved = 0;
    uint64_t used = 0;
    KJ_RETURN_IF_ERROR(
        context_.Check(cudaMemPoolGetAttribute(pool, cudaMemPoolAttrReservedMemCurrent, &reserved),
                       "a pool's size"));
    KJ_RETURN_IF_ERROR(context_.Check(
        cudaMemPoolGetAttribute(pool, cudaMemPoolAttrUsedMemCurrent, &used), "a pool's size"));
    free += reserved - std::min(used, reserved);
  }
  return static_cast<int64_t>(std::min(free, total));
}

MemoryRoom CudaMemory::Room() const {
  return {.total_bytes = total_bytes(),
          .free_bytes = FreeBytes().value_or(0),
          .largest_buffer_bytes = total_bytes()};
}

}  // namespace kjudge
