#include "kernels/vulkan/memory_pool.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "kernels/base/text.h"

namespace kjudge::vulkan {
namespace {

constexpr int64_t kBlockBytes = 32 << 20;
constexpr int64_t kKeptBytes = 256 << 20;

// Above any host address, and never used twice, so that a pointer of the host's or of another
// device is noticed.
uintptr_t FreshAddress(int64_t bytes) {
  static std::atomic<uintptr_t> next = uintptr_t{1} << 60;
  return next.fetch_add(bytes + kFullAlignment);
}

}  // namespace

MemoryPool::~MemoryPool() {
  // A failed queue may still be running what it had accepted.
  if (queue_.Finish().ok()) return;
  device_.Check(device_.api().vkDeviceWaitIdle(device_.handle()), "wait").IgnoreError();
}

absl::StatusOr<DeviceMemory> MemoryPool::Allocate(int64_t bytes) {
  KJ_RETURN_IF_ERROR(device_.health());
  if (bytes < 0) return Invalid("cannot allocate ", bytes, " bytes");
  if (const int64_t largest = device_.traits().largest_buffer_bytes; bytes > largest) {
    return Error(absl::StatusCode::kResourceExhausted, "cannot allocate ", FormatBytes(bytes),
                 ": the Vulkan device's largest buffer is ", FormatBytes(largest));
  }
  bytes = RoundUp(std::max<int64_t>(bytes, 1), kFullAlignment);
  std::unique_lock lock(mutex_);
  std::optional<uintptr_t> address = Take(bytes);
  while (!address) {
    KJ_RETURN_IF_ERROR(Grow(bytes));
    address = Take(bytes);
  }
  lock.unlock();
  return DeviceMemory(std::bit_cast<std::byte*>(*address),
                      [this](std::byte* start) { Release(std::bit_cast<uintptr_t>(start)); });
}

// From the smallest gap that fits.
std::optional<uintptr_t> MemoryPool::Take(int64_t bytes) {
  Block* best = nullptr;
  int64_t offset = 0;
  int64_t room = kUnbounded;
  for (Block& block : blocks_) {
    // A small allocation must not keep a huge block from the driver.
    if (block.bytes > kBlockBytes && bytes < block.bytes / 2) continue;
    for (const auto& [start, size] : block.gaps) {
      if (size < bytes || size >= room) continue;
      best = &block;
      offset = start;
      room = size;
    }
  }
  if (best == nullptr) return std::nullopt;
  best->gaps.erase(offset);
  if (room > bytes) best->gaps[offset + bytes] = room - bytes;
  allocations_[best->address + offset] = {best, bytes};
  used_bytes_ += bytes;
  return best->address + offset;
}

absl::Status MemoryPool::Grow(int64_t bytes) {
  KJ_RETURN_IF_ERROR(TrimTo(kKeptBytes));
  absl::Status added = AddBlock(std::max(bytes, kBlockBytes));
  if (!absl::IsResourceExhausted(added)) return added;
  KJ_RETURN_IF_ERROR(TrimTo(0));
  return AddBlock(bytes);
}

absl::Status MemoryPool::AddBlock(int64_t bytes) {
  // Some drivers would oblige from the host's memory, slowly or until the process is killed.
  if (const int64_t total = device_.traits().memory_bytes; held_bytes_ + bytes > total) {
    return Error(absl::StatusCode::kResourceExhausted, "cannot allocate ", FormatBytes(bytes),
                 ": the Vulkan device is out of memory, with ", FormatBytes(used_bytes_), " of ",
                 FormatBytes(total), " in use");
  }
  KJ_ASSIGN_OR_RETURN(Buffer buffer, device_.CreateBuffer(bytes, BufferUse::kStorage));
  blocks_.push_back({std::move(buffer), FreshAddress(bytes), bytes, {{0, bytes}}});
  held_bytes_ += bytes;
  return absl::OkStatus();
}

void MemoryPool::Release(uintptr_t address) {
  const std::scoped_lock lock(mutex_);
  const auto [block, bytes] = allocations_.extract(address).mapped();
  used_bytes_ -= bytes;
  std::map<int64_t, int64_t>& gaps = block->gaps;
  const auto join_next = [&gaps](std::map<int64_t, int64_t>::iterator gap) {
    const auto next = std::next(gap);
    if (next == gaps.end() || gap->first + gap->second != next->first) return;
    gap->second += next->second;
    gaps.erase(next);
  };
  const auto gap = gaps.emplace(address - block->address, bytes).first;
  join_next(gap);
  if (gap != gaps.begin()) join_next(std::prev(gap));
}

absl::Status MemoryPool::Trim() {
  const std::scoped_lock lock(mutex_);
  return TrimTo(kKeptBytes);
}

absl::Status MemoryPool::TrimTo(int64_t unused_bytes) {
  for (auto block = blocks_.begin(); block != blocks_.end();) {
    if (block->unused() && block->bytes > unused_bytes) {
      KJ_RETURN_IF_ERROR(queue_.Finish());
      held_bytes_ -= block->bytes;
      block = blocks_.erase(block);
      continue;
    }
    if (block->unused()) unused_bytes -= block->bytes;
    ++block;
  }
  return absl::OkStatus();
}

absl::StatusOr<Location> MemoryPool::Locate(const void* address, int64_t before,
                                            int64_t after) const {
  const auto number = std::bit_cast<uintptr_t>(address);
  const std::scoped_lock lock(mutex_);
  if (const auto above = allocations_.upper_bound(number); above != allocations_.begin()) {
    const auto& [start, allocation] = *std::prev(above);
    const auto offset = static_cast<int64_t>(std::min<uintptr_t>(number - start, kUnbounded));
    if (before <= offset && after <= allocation.bytes - offset) {
      return Location{{allocation.block->buffer.handle.get(), start - allocation.block->address,
                       static_cast<VkDeviceSize>(allocation.bytes)},
                      offset};
    }
  }
  return Invalid("its ", FormatBytes(before + after),
                 " are not within one buffer of this Vulkan device");
}

MemoryRoom MemoryPool::Room() const {
  const Traits& traits = device_.traits();
  const int64_t budget = device_.BudgetLeft().value_or(kUnbounded);
  const std::scoped_lock lock(mutex_);
  return {
      .total_bytes = traits.memory_bytes,
      .free_bytes = std::min(budget, traits.memory_bytes - held_bytes_) + held_bytes_ - used_bytes_,
      .largest_buffer_bytes = traits.largest_buffer_bytes};
}

}  // namespace kjudge::vulkan
