// The part of the CUDA runtime that the backend and its tests call.

#include <algorithm>
#include <cstring>
#include <string_view>

#include "tests/cuda/emulator/block.h"
#include "tests/cuda/emulator/gpu.h"

namespace kjudge::emulator {
namespace {

cudaError_t Misuse(Gpu& gpu, const char* what) {
  if (gpu.complaint.empty()) gpu.complaint = what;
  return cudaErrorInvalidValue;
}

// `work` takes the Gpu, and may return an error.
template <typename Work>
cudaError_t CallWithoutContext(const Work& work) {
  Gpu& gpu = *Gpu::current;
  if (++gpu.calls == gpu.settings.failing_call) return cudaErrorUnknown;
  if (gpu.lost != cudaSuccess) return gpu.lost;
  if constexpr (std::is_void_v<decltype(work(gpu))>) {
    work(gpu);
  } else if (const cudaError_t error = work(gpu); gpu.lost == cudaSuccess) {
    return error;
  }
  return gpu.lost;
}

// The real runtime would start GPU 0 here, whichever device was meant.
template <typename Work>
cudaError_t Call(const Work& work) {
  Gpu& gpu = *Gpu::current;
  return gpu.context == &gpu ? CallWithoutContext(work) : Misuse(gpu, "the device is not current");
}

template <typename Work>
cudaError_t CallOnPool(cudaMemPool_t pool, const Work& work) {
  return pool != nullptr ? Call(work) : Misuse(*Gpu::current, "there is no such pool");
}

cudaError_t Queue(cudaStream_t stream, std::function<void()> work) {
  return Call([&](Gpu& gpu) {
    if (!gpu.streams.contains(stream)) return Misuse(gpu, "there is no such stream");
    stream->queued.push_back(std::move(work));
    return cudaSuccess;
  });
}

template <typename T>
cudaError_t Make(T** handle) {
  return Call([&](Gpu& gpu) {
    *handle = new T();
    ++gpu.handles;
  });
}

// The handle goes whatever the status.
cudaError_t Destroyed() {
  --Gpu::current->handles;
  return Call([](Gpu&) {});
}

cudaError_t Allocate(void** address, size_t bytes, cudaMemPool_t pool) {
  return Call([&](Gpu& gpu) {
    const size_t more =
        bytes - (pool != nullptr ? std::min(bytes, pool->reserved - pool->used) : 0);
    if (more > gpu.settings.memory_bytes - gpu.reserved_bytes) return cudaErrorMemoryAllocation;
    *address =
        gpu.memory.Allocate(bytes, gpu.settings.last_blocks > 0 ? std::byte{0} : std::byte{0xFF});
    if (*address == nullptr) return cudaErrorMemoryAllocation;
    gpu.owners[*address] = {pool, bytes};
    gpu.reserved_bytes += more;
    if (pool != nullptr) *pool = {pool->reserved + more, pool->used + bytes};
    return cudaSuccess;
  });
}

void Free(Gpu& gpu, void* address) {
  const auto [pool, bytes] = gpu.owners.at(address);
  (pool != nullptr ? pool->used : gpu.reserved_bytes) -= bytes;
  gpu.owners.erase(address);
  gpu.memory.Free(address);
}

void Transfer(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  Gpu& gpu = *Gpu::current;
  if (gpu.memory.Holds(kind == cudaMemcpyHostToDevice ? to : from, bytes)) {
    std::memcpy(to, from, bytes);
  } else {
    gpu.Fault(cudaErrorIllegalAddress, "a transfer left its allocation");
  }
}

int GetContext(void** context) {
  *context = Gpu::current->context;
  return 0;
}

int SetContext(void* context) {
  Gpu::current->context = context;
  return 0;
}

}  // namespace

// The toolkit's names for the parameters are not in our style.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

const char* cudaGetErrorString(cudaError_t /*error*/) {
  const std::string& complaint = Gpu::current->complaint;
  return complaint.empty() ? "an emulated error" : complaint.c_str();
}

cudaError_t cudaGetLastError() { return Gpu::current->lost; }

cudaError_t cudaDriverGetVersion(int* version) {
  return CallWithoutContext([&](Gpu&) { *version = CUDART_VERSION; });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int ordinal) {
  return CallWithoutContext([&](Gpu& gpu) {
    *properties = {.name = "Emulated GPU"};
    properties->major = 9;
    properties->multiProcessorCount = gpu.settings.multiprocessors;
    properties->l2CacheSize = gpu.settings.cache_bytes;
    properties->totalGlobalMem = gpu.settings.memory_bytes;
    properties->maxGridSize[0] = gpu.settings.most_blocks;
    return ordinal == 0 ? cudaSuccess : cudaErrorInvalidDevice;
  });
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/,
                                             unsigned long long /*flags*/,  // NOLINT(*-runtime-int)
                                             cudaDriverEntryPointQueryResult* /*result*/) {
  return CallWithoutContext([&](Gpu&) {
    const std::string_view wanted = name;
    if (wanted == "cuCtxGetCurrent") *function = reinterpret_cast<void*>(GetContext);
    if (wanted == "cuCtxSetCurrent") *function = reinterpret_cast<void*>(SetContext);
  });
}

cudaError_t cudaSetDevice(int /*ordinal*/) {
  return CallWithoutContext([](Gpu& gpu) { gpu.context = &gpu; });
}

cudaError_t cudaDeviceSynchronize() {
  return Call([](Gpu& gpu) {
    for (cudaStream_t stream : gpu.streams) gpu.Drain(stream);
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const cudaError_t error = Make(stream);
  if (error == cudaSuccess) Gpu::current->streams.insert(*stream);
  return error;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  Gpu::current->Drain(stream);
  Gpu::current->streams.erase(stream);
  delete stream;
  return Destroyed();
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return Call([&](Gpu& gpu) { gpu.Drain(stream); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return Call([&](Gpu&) { return stream->queued.empty() ? cudaSuccess : cudaErrorNotReady; });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) { return Make(event); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  if (Gpu::current->streams.contains(event->pending_on)) Gpu::current->Drain(event->pending_on);
  delete event;
  return Destroyed();
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const cudaError_t error = Queue(stream, [event] {
    event->time_ns = Gpu::current->now_ns;
    if (--event->records == 0) event->pending_on = nullptr;
  });
  if (error == cudaSuccess) *event = {stream, event->records + 1};
  return error;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return Call([&](Gpu&) { return event->records == 0 ? cudaSuccess : cudaErrorNotReady; });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return Call([&](Gpu& gpu) {
    while (event->records > 0 && gpu.lost == cudaSuccess) gpu.Step(event->pending_on);
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t stop) {
  return Call([&](Gpu&) {
    *milliseconds = static_cast<float>(stop->time_ns - start->time_ns) / 1e6F;
    return start->records + stop->records == 0 ? cudaSuccess : cudaErrorNotReady;
  });
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* /*properties*/) {
  return Gpu::current->settings.has_pools ? Make(pool) : cudaErrorNotSupported;
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t pool) {
  Gpu& gpu = *Gpu::current;
  gpu.reserved_bytes -= pool->reserved - pool->used;
  for (auto& [address, owner] : gpu.owners) {
    if (owner.first == pool) owner.first = nullptr;
  }
  delete pool;
  return Destroyed();
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr /*attribute*/,
                                    void* /*value*/) {
  return CallOnPool(pool, [](Gpu&) {});
}

cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
  return CallOnPool(pool, [&](Gpu&) {
    *static_cast<uint64_t*>(value) =
        attribute == cudaMemPoolAttrUsedMemCurrent ? pool->used : pool->reserved;
  });
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t /*kept*/) {
  return CallOnPool(pool, [&](Gpu& gpu) {
    gpu.reserved_bytes -= pool->reserved - pool->used;
    pool->reserved = pool->used;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return Call([&](Gpu& gpu) {
    *total = gpu.settings.memory_bytes;
    *free = *total - gpu.reserved_bytes;
  });
}

cudaError_t cudaMalloc(void** address, size_t bytes) { return Allocate(address, bytes, nullptr); }

// It waits for no stream, which is the least that CUDA promises.
cudaError_t cudaFree(void* address) {
  const cudaError_t error = Call([](Gpu&) {});
  Free(*Gpu::current, address);
  return error;
}

cudaError_t cudaMallocFromPoolAsync(void** address, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t /*stream*/) {
  if (pool == nullptr) return Misuse(*Gpu::current, "there is no such pool");
  return Allocate(address, bytes, pool);
}

cudaError_t cudaFreeAsync(void* address, cudaStream_t stream) {
  if (!Gpu::current->settings.has_pools) return cudaErrorNotSupported;
  return Queue(stream, [address] { Free(*Gpu::current, address); });
}

cudaError_t cudaHostAlloc(void** address, size_t bytes, unsigned /*flags*/) {
  return Call([&](Gpu& gpu) {
    *address = operator new(bytes);
    ++gpu.handles;
  });
}

cudaError_t cudaFreeHost(void* address) {
  for (cudaStream_t stream : Gpu::current->streams) Gpu::current->Drain(stream);
  operator delete(address);
  return Destroyed();
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return Queue(stream, [=] { Transfer(to, from, bytes, kind); });
}

cudaError_t cudaMemsetAsync(void* address, int value, size_t bytes, cudaStream_t stream) {
  return Queue(stream, [=] {
    const std::vector<std::byte> filled(bytes, static_cast<std::byte>(value));
    Transfer(address, filled.data(), bytes, cudaMemcpyHostToDevice);
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* /*attributes*/, const void* function) {
  return Call([&](Gpu&) { return function != nullptr ? cudaSuccess : cudaErrorInvalidValue; });
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  Gpu& gpu = *Gpu::current;
  const auto* kernel = static_cast<const KernelEntry*>(function);
  const LaunchRecord launch{grid.x, static_cast<int>(block.x), stream};
  if (launch.blocks < 1 || launch.blocks > gpu.settings.most_blocks)
    return Misuse(gpu, "a grid has no blocks, or too many");
  if (launch.threads < 1 || launch.threads % 32 != 0 ||
      launch.threads > std::min(kernel->most_threads, kMostBlockThreads))
    return Misuse(gpu, "a block is not of whole warps within its kernel's bounds");
  if (shared_bytes > 48 << 10) return Misuse(gpu, "a block has too much shared memory");
  const auto* first = static_cast<const std::byte*>(arguments[0]);
  return Queue(stream, [=, &gpu, parameters = std::vector(first, first + kernel->parameter_bytes),
                        first_block = *static_cast<const int64_t*>(arguments[1])] {
    gpu.RunGrid(*kernel, parameters.data(), first_block, shared_bytes, launch);
  });
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace kjudge::emulator
