#include "kernels/cpu/workspace.h"

#include <sys/mman.h>

#include <cstdlib>
#include <memory>
#include <utility>

#include "kernels/base/checked_math.h"

namespace kjudge {
namespace {

constexpr int64_t kCacheLine = 64;

struct Arena {
  std::unique_ptr<void, decltype(&std::free)> memory{nullptr, std::free};
  int64_t bytes = 0;
};

}  // namespace

absl::StatusOr<Workspace> Workspace::Borrow(int threads, int64_t bytes_each) {
  // In huge pages a block spreads evenly over the second-level cache.
  constexpr int64_t kHugePage = 2 << 20;
  static thread_local Arena arena;
  bytes_each = RoundUp(std::max<int64_t>(bytes_each, 1), 4096);
  if (const int64_t bytes = RoundUp(threads * bytes_each, kHugePage); bytes > arena.bytes) {
    arena = {};
    arena.memory.reset(std::aligned_alloc(kHugePage, bytes));
    if (!arena.memory) return absl::ResourceExhaustedError("there is no memory for a workspace");
    madvise(arena.memory.get(), bytes, MADV_HUGEPAGE);
    arena.bytes = bytes;
  }
  return Workspace(static_cast<std::byte*>(arena.memory.get()), bytes_each);
}

int64_t WorkspaceLayout::Add(int64_t bytes) {
  return std::exchange(bytes_, bytes_ + RoundUp(bytes, kCacheLine));
}

int64_t SpreadPitch(int64_t count, int64_t element_bytes) {
  return (CeilDivide(count * element_bytes, kCacheLine) | 1) * kCacheLine / element_bytes;
}

}  // namespace kjudge
