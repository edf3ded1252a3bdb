#include "server/running/client_buffers.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "kernels/base/hash.h"
#include "kernels/base/limits.h"
#include "kernels/core/selection.h"

namespace kjudge {

struct ClientBuffers::Memfd {
  ~Memfd() {
    for (const auto& device : devices) device->ForgetBuffer(handle);
  }

  worker::Region Whole(bool for_writing) const {
    worker::Region region;
    region.set_bytes(bytes);
    region.set_buffer(handle);
    region.set_writable(for_writing);
    return region;
  }

  const Devices& devices;
  uint64_t handle;
  FileDescriptor file;
  ino_t inode;
  int64_t bytes;
  bool writable;
  MemoryBudget::Reservation reservation;
};

bool ClientBuffers::Buffer::IsSameMemory(const Buffer& other) const {
  return held != nullptr ? held == other.held
                         : other.shared != nullptr && shared->inode == other.shared->inode;
}

void ClientBuffers::Buffer::AddTo(PlacedTensors& placed, int64_t offset, int64_t bytes,
                                  bool writable) const {
  if (held != nullptr) {
    placed.AddHeld(held, offset, bytes);
  } else {
    placed.AddInRegion(placed.AddRegion(shared->Whole(writable), shared->file.get(), shared),
                       offset);
  }
}

absl::StatusOr<uint64_t> ClientBuffers::Share(FileDescriptor file, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (shared_.size() >= kMaxSharedBuffers) {
    return Error(absl::StatusCode::kResourceExhausted, "this connection is at its limit of ",
                 kMaxSharedBuffers, " shared buffers");
  }
  // Touching a file that has shrunk, or a huge page that was punched out, would kill the worker.
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct statfs system = {};
  struct stat found = {};
  if (seals < 0 || fstatfs(file.get(), &system) != 0 || system.f_type != TMPFS_MAGIC ||
      fstat(file.get(), &found) != 0) {
    return Invalid("the descriptor is not a memfd of ordinary pages");
  }
  if ((seals & F_SEAL_SHRINK) == 0) return Invalid("the memfd is not sealed with F_SEAL_SHRINK");
  if (bytes <= 0) return Invalid("a shared buffer needs 1 byte or more, got ", bytes);
  if (found.st_size < bytes) {
    return Invalid("the memfd is short: it has ", found.st_size, " bytes, and not ", bytes);
  }
  const int access = fcntl(file.get(), F_GETFL) & O_ACCMODE;
  if (access == O_WRONLY) return Invalid("the memfd is not open for reading");
  const bool writable = access == O_RDWR && (seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE)) == 0;
  KJ_ASSIGN_OR_RETURN(MemoryBudget::Reservation reservation, memory_.Reserve(bytes));
  const uint64_t handle = RandomId();
  shared_[handle] = std::shared_ptr<const Memfd>(new Memfd{
      devices_, handle, std::move(file), found.st_ino, bytes, writable, std::move(reservation)});
  return handle;
}

absl::StatusOr<uint64_t> ClientBuffers::Allocate(ManagedDevice& device, int64_t bytes) {
  if (const std::lock_guard lock(mutex_); held_.size() >= kMaxDeviceBuffers) {
    return Error(absl::StatusCode::kResourceExhausted, "this connection is at its limit of ",
                 kMaxDeviceBuffers, " buffers on devices");
  }
  KJ_ASSIGN_OR_RETURN(MemoryBudget::Reservation share,
                      memory_.ReserveOn(device.name(), device.room().total_bytes, bytes));
  KJ_ASSIGN_OR_RETURN(const std::shared_ptr<const HeldBuffer> buffer,
                      HeldBuffer::Allocate(device, bytes, memory_));
  const std::lock_guard lock(mutex_);
  held_[buffer->handle()] = buffer;
  device_shares_[buffer->handle()] = std::move(share);
  return buffer->handle();
}

absl::Status ClientBuffers::Release(uint64_t handle) {
  KJ_RETURN_IF_ERROR(Find(handle).status());
  const std::lock_guard lock(mutex_);
  shared_.erase(handle);
  held_.erase(handle);
  device_shares_.erase(handle);
  return absl::OkStatus();
}

absl::StatusOr<ClientBuffers::Buffer> ClientBuffers::Find(uint64_t handle) const {
  const std::lock_guard lock(mutex_);
  if (const auto found = shared_.find(handle); found != shared_.end()) return Buffer{found->second};
  if (const auto found = held_.find(handle); found != held_.end())
    return Buffer{.held = found->second};
  return Error(absl::StatusCode::kFailedPrecondition, "the handle ", FormatRevision(handle),
               " is stale: it was released, or belongs to another connection");
}

absl::StatusOr<ClientBuffers::Buffer> ClientBuffers::Locate(
    const v1::BufferRequest::Extent& extent) const {
  KJ_ASSIGN_OR_RETURN(Buffer buffer, Find(extent.handle()));
  const int64_t size = buffer.held != nullptr ? buffer.held->bytes() : buffer.shared->bytes;
  if (extent.offset() < 0 || extent.bytes() < 0 || extent.offset() > size ||
      extent.bytes() > size - extent.offset()) {
    return Invalid(extent.bytes(), " bytes at offset ", extent.offset(), " reach outside a ",
                   buffer.held != nullptr ? "device's" : "shared", " buffer of ", size);
  }
  return buffer;
}

absl::StatusOr<ClientBuffers::Buffer> ClientBuffers::Locate(const v1::BufferRequest::Extent& extent,
                                                            const Operand& view) const {
  KJ_ASSIGN_OR_RETURN(Buffer buffer, Locate(extent));
  if (extent.offset() % BytesOf(view.dtype) != 0) {
    return Invalid("offset ", extent.offset(), " is not aligned to its ", BytesOf(view.dtype),
                   "-byte elements");
  }
  KJ_RETURN_IF_ERROR(CheckFitsBuffer(view, extent.bytes()));
  return buffer;
}

absl::StatusOr<PlacedTensors> ClientBuffers::Place(const CheckedProblem& problem,
                                                   const v1::BufferRequest::Run& run) const {
  std::vector<int64_t> sizes;
  for (const v1::BufferRequest::Extent& input : run.inputs()) sizes.push_back(input.bytes());
  KJ_RETURN_IF_ERROR(CheckBufferSizes(problem, sizes));
  if (run.outputs_size() != 1)
    return Invalid(problem.op(), " has 1 output, got ", run.outputs_size());
  const absl::StatusOr<Buffer> output = Locate(run.outputs(0), problem.output());
  if (!output.ok()) return Located(output.status(), "the output");
  if (output->shared != nullptr && !output->shared->writable)
    return Invalid("the output's buffer is read-only");
  const int64_t output_start = run.outputs(0).offset();
  const int64_t output_bytes = DenseBytes(problem.output());

  PlacedTensors placed;
  for (int i = 0; i < run.inputs_size(); ++i) {
    const Operand& view = problem.inputs()[i];
    const absl::StatusOr<Buffer> input = Locate(run.inputs(i), view);
    if (!input.ok()) return Located(input.status(), "operand ", i + 1);
    KJ_RETURN_IF_ERROR(
        CheckResidency(problem, i, input->held == nullptr ? "" : input->held->device().name()));
    const int64_t start = run.inputs(i).offset();
    if (input->IsSameMemory(*output) &&
        std::max(start + FirstByte(view), output_start) <
            std::min(start + BufferBytes(view), output_start + output_bytes)) {
      return Invalid("the output overlaps operand ", i + 1);
    }
    // Read-only, so that it is whole for the next candidate if one fails.
    input->AddTo(placed, start, BufferBytes(view), /*writable=*/false);
  }
  output->AddTo(placed, output_start, output_bytes, /*writable=*/true);
  return placed;
}

absl::StatusOr<ClientBuffers::Movement> ClientBuffers::PlanTransfer(
    const v1::BufferRequest::Transfer& transfer, bool to_device) const {
  KJ_ASSIGN_OR_RETURN(Buffer buffer, Locate(transfer.buffer()));
  if (buffer.held == nullptr) return Invalid("the buffer to write or read is not a device's");
  const int64_t bytes = transfer.buffer().bytes();
  Movement movement{std::move(buffer.held)};
  movement.request.set_offset(transfer.buffer().offset());
  movement.request.set_bytes(bytes);
  movement.request.set_to_device(to_device);
  const int64_t data_bytes = to_device && !transfer.has_shared() ? bytes : 0;
  if (std::ssize(transfer.data()) != data_bytes)
    return Invalid("the request needs ", data_bytes, " bytes of data, got ",
                   transfer.data().size());
  movement.request.set_data(transfer.data());
  if (!transfer.has_shared()) return movement;

  KJ_ASSIGN_OR_RETURN(const Buffer other, Locate(transfer.shared()));
  if (other.shared == nullptr) return Invalid("the other side is not a shared buffer");
  if (transfer.shared().bytes() != bytes)
    return Invalid("the two sides differ: ", bytes, " and ", transfer.shared().bytes(), " bytes");
  if (!to_device && !other.shared->writable) return Invalid("the shared buffer is read-only");
  *movement.request.mutable_region() = other.shared->Whole(!to_device);
  movement.request.set_region_offset(transfer.shared().offset());
  movement.descriptors = {other.shared->file.get()};
  movement.owner = other.shared;
  return movement;
}

}  // namespace kjudge
