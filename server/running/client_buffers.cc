#include "server/running/client_buffers.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "kernels/core/hash.h"
#include "kernels/core/limits.h"
#include "kernels/core/selection.h"

namespace kjudge {

struct ClientBuffers::Buffer {
  ~Buffer() {
    for (const auto& device : devices) device->ForgetBuffer(handle);
  }

  const Devices& devices;
  uint64_t handle;
  FileDescriptor file;
  ino_t inode;
  int64_t bytes;
  bool writable;
  MemoryBudget::Reservation reservation;
};

absl::StatusOr<uint64_t> ClientBuffers::Share(FileDescriptor file, int64_t bytes) {
  if (buffers_.size() >= kMaxSharedBuffers) {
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
  buffers_[handle] = BufferPtr(new Buffer{devices_, handle, std::move(file), found.st_ino, bytes,
                                          writable, std::move(reservation)});
  return handle;
}

absl::Status ClientBuffers::Release(uint64_t handle) {
  KJ_RETURN_IF_ERROR(Find(handle).status());
  buffers_.erase(handle);
  return absl::OkStatus();
}

absl::StatusOr<ClientBuffers::BufferPtr> ClientBuffers::Find(uint64_t handle) const {
  const auto found = buffers_.find(handle);
  if (found != buffers_.end()) return found->second;
  return Error(absl::StatusCode::kFailedPrecondition, "the handle ", FormatRevision(handle),
               " is stale: it was released, or belongs to another connection");
}

absl::StatusOr<ClientBuffers::BufferPtr> ClientBuffers::Locate(
    const v1::BufferRequest::Extent& extent, const Operand& view) const {
  KJ_ASSIGN_OR_RETURN(BufferPtr buffer, Find(extent.handle()));
  if (extent.offset() < 0 || extent.bytes() < 0 || extent.offset() > buffer->bytes ||
      extent.bytes() > buffer->bytes - extent.offset()) {
    return Invalid(extent.bytes(), " bytes at offset ", extent.offset(),
                   " reach outside a shared buffer of ", buffer->bytes);
  }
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
  KJ_RETURN_IF_ERROR(CheckHostBuffers(problem, sizes));
  if (run.outputs_size() != 1)
    return Invalid(problem.op(), " has 1 output, got ", run.outputs_size());
  const absl::StatusOr<BufferPtr> output = Locate(run.outputs(0), problem.output());
  if (!output.ok()) return Located(output.status(), "the output");
  if (!(*output)->writable) return Invalid("the output's buffer is read-only");
  const int64_t output_start = run.outputs(0).offset();
  const int64_t output_end = output_start + DenseBytes(problem.output());

  PlacedTensors placed;
  const auto add_region = [&placed](const BufferPtr& buffer) {
    worker::Tensors::Region* region = placed.layout.add_regions();
    region->set_bytes(buffer->bytes);
    region->set_buffer(buffer->handle);
    placed.descriptors.push_back(buffer->file.get());
    placed.owners.push_back(buffer);
  };
  for (int i = 0; i < run.inputs_size(); ++i) {
    const Operand& view = problem.inputs()[i];
    const absl::StatusOr<BufferPtr> input = Locate(run.inputs(i), view);
    if (!input.ok()) return Located(input.status(), "operand ", i + 1);
    const int64_t start = run.inputs(i).offset();
    if ((*input)->inode == (*output)->inode &&
        std::max(start + FirstByte(view), output_start) <
            std::min(start + BufferBytes(view), output_end)) {
      return Invalid("the output overlaps operand ", i + 1);
    }
    worker::Tensors::Input* place = placed.layout.add_inputs();
    place->set_region(i);
    place->set_offset(start);
    add_region(*input);
  }
  add_region(*output);
  placed.layout.set_output_offset(output_start);
  return placed;
}

}  // namespace kjudge
