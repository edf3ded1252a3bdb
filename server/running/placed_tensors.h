#pragma once

#include <sys/mman.h>

#include <memory>
#include <optional>
#include <vector>

#include "kernels/base/file_descriptor.h"
#include "kernels/base/host.h"
#include "server/base/memory_budget.h"
#include "server/devices/held_buffer.h"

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

// A run's tensors, wherever they are. One that another device holds than the one that runs goes
// through a copy in host memory.
class PlacedTensors {
 public:
  // As one device's worker is told of them.
  struct Layout {
    worker::Tensors tensors;
    std::vector<int> descriptors;  // One for each region.
    bool uses_held = false;
  };

  // Returns the region's index. `owner` keeps the file open.
  int AddRegion(worker::Region region, int file, std::shared_ptr<const void> owner);
  // The inputs in order, then the output.
  void AddInRegion(int region, int64_t offset);
  void AddHeld(std::shared_ptr<const HeldBuffer> buffer, int64_t offset, int64_t bytes);
  void GuardOutput(int64_t bytes) { host_.tensors.set_guard_bytes(bytes); }

  // Null for a tensor in a region.
  ManagedDevice* HolderOf(size_t tensor) const;
  ManagedDevice* output_holder() const { return HolderOf(places_.size() - 1); }
  // An error once any buffer is lost.
  absl::Status CheckAlive() const;

  // A device that holds an input which `runner` needs and cannot reach yet, or null.
  ManagedDevice* NextToFetchFrom(const ManagedDevice& runner) const;
  // Copies the inputs that it holds to host memory. For a task on its queue.
  absl::Status FetchFrom(const ManagedDevice& holder, MemoryBudget& budget);
  // When nothing is left to fetch.
  absl::StatusOr<Layout> LayoutFor(const ManagedDevice& runner, MemoryBudget& budget);
  // After another device has run. For a task on the queue of the output's holder.
  absl::Status DeliverOutput() const;

 private:
  struct Place {
    int region = 0;
    int64_t offset = 0;
    std::shared_ptr<const HeldBuffer> held;
    int64_t bytes = 0;
    std::optional<TensorFile> copy;
  };

  static absl::Status Transfer(const Place& place, const TensorFile& copy, bool to_device);

  Layout host_;  // Only the regions.
  std::vector<std::shared_ptr<const void>> owners_;
  std::vector<Place> places_;
};

}  // namespace kjudge
