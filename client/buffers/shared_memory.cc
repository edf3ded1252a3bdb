#include "client/buffers/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>

#include "kernels/base/checked_math.h"
#include "kernels/base/host.h"

namespace kjudge {
namespace {

absl::Status MapOver(std::byte* start, int64_t bytes, int sharing, int file, int64_t offset) {
  if (mmap(start, bytes, PROT_READ | PROT_WRITE, sharing | MAP_FIXED, file, offset) != MAP_FAILED)
    return absl::OkStatus();
  return SystemError(absl::StatusCode::kResourceExhausted, "take the output back from the worker");
}

}  // namespace

absl::StatusOr<SharedMemory> SharedMemory::Create(int64_t bytes) {
  SharedMemory made;
  made.file_ = FileDescriptor(memfd_create("kjudge-buffer", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!made.file_ || ftruncate(made.file(), bytes) != 0 ||
      fcntl(made.file(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    return SystemError(absl::StatusCode::kResourceExhausted, "make a shared buffer");
  }
  KJ_ASSIGN_OR_RETURN(made.memory_, Mapping::OfFile(made.file(), 0, bytes, true));
  return made;
}

bool SharedMemory::Shares(std::span<const std::byte> part) const {
  const auto offset = static_cast<int64_t>(reinterpret_cast<uintptr_t>(part.data()) -
                                           reinterpret_cast<uintptr_t>(memory_.data()));
  if (offset < 0 || offset > memory_.size() - std::ssize(part)) return false;
  if (private_pages_.empty()) return true;
  const int64_t page = Mapping::PageBytes();
  const auto end = private_pages_.begin() + CeilDivide(offset + std::ssize(part), page);
  return std::find(private_pages_.begin() + (offset / page), end, true) == end;
}

absl::Status SharedMemory::Withdraw(std::span<std::byte> part) {
  if (part.empty() || (std::ssize(part) == memory_.size() && MoveToNewFile().ok()))
    return absl::OkStatus();
  // A page of a private mapping is copied at its first write. Unlike a copy of our own, that loses
  // nothing that another thread is writing beside `part`.
  const int64_t page = Mapping::PageBytes();
  const int64_t begin = part.data() - memory_.data();
  const int64_t end = begin + std::ssize(part);
  const int64_t first = begin / page * page;
  private_pages_.resize(CeilDivide(memory_.size(), page));
  KJ_RETURN_IF_ERROR(MapOver(memory_.data() + first, end - first, MAP_PRIVATE, file(), first));
  for (int64_t at = first; at < end; at += page) {
    private_pages_[at / page] = true;
    volatile std::byte* const touched = memory_.data() + std::max(at, begin);
    const std::byte value = *touched;
    *touched = value;
  }
  return absl::OkStatus();
}

absl::Status SharedMemory::MoveToNewFile() {
  KJ_ASSIGN_OR_RETURN(SharedMemory fresh, Create(memory_.size()));
  std::ranges::copy(bytes(), fresh.bytes().begin());
  KJ_RETURN_IF_ERROR(MapOver(memory_.data(), memory_.size(), MAP_SHARED, fresh.file(), 0));
  file_ = std::move(fresh.file_);
  return absl::OkStatus();
}

}  // namespace kjudge
