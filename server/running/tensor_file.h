#pragma once

#include <sys/mman.h>

#include "kernels/base/file_descriptor.h"
#include "kernels/base/host.h"
#include "server/base/memory_budget.h"

namespace kjudge {

// Memory of the daemon's own that a worker can map.
struct TensorFile {
  // Reserves the memory first.
  static absl::StatusOr<TensorFile> Create(int64_t bytes, MemoryBudget& budget) {
    KJ_ASSIGN_OR_RETURN(MemoryBudget::Reservation reservation, budget.Reserve(bytes));
    FileDescriptor file(memfd_create("kjudge-tensors", MFD_CLOEXEC));
    if (!file || ftruncate(file.get(), bytes) != 0)
      return SystemError(absl::StatusCode::kResourceExhausted,
                         "make shared memory for the tensors");
    return TensorFile{std::move(reservation), std::move(file)};
  }

  MemoryBudget::Reservation reservation{nullptr, {}};
  FileDescriptor file;
};

}  // namespace kjudge
