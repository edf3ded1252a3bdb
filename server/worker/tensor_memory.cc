#include "server/worker/tensor_memory.h"

#include <algorithm>
#include <array>

namespace kjudge {
namespace {

constexpr int64_t kWordBytes = 4;

}  // namespace

absl::Status CheckDescriptors(std::span<const FileDescriptor> files, int expected) {
  if (std::ssize(files) == expected) return absl::OkStatus();
  return absl::ResourceExhaustedError("the worker ran out of file descriptors");
}

absl::StatusOr<std::byte*> TensorMemory::Map(const worker::Region& region, int file,
                                             std::vector<Mapping>& for_now) {
  const std::pair key(region.buffer(), region.writable());
  if (const auto found = kept_.find(key); found != kept_.end()) return found->second.data();
  KJ_ASSIGN_OR_RETURN(Mapping mapping,
                      Mapping::OfFile(file, region.offset(), region.bytes(), region.writable()));
  // A shared buffer may be far larger than this run, whose timeout has to cover the time.
  if (region.buffer() == 0) mapping.Populate(region.writable());
  Mapping& home = region.buffer() == 0 ? for_now.emplace_back() : kept_[key];
  home = std::move(mapping);
  return home.data();
}

absl::Status TensorMemory::Allocate(const worker::Request::Allocate& request) {
  // They differ, so that a kernel which copies one band onto another is seen.
  const auto fill = static_cast<std::byte>(0x80 + (allocations_++ % 127));
  KJ_ASSIGN_OR_RETURN(BandedMemory memory, BandedMemory::Allocate(device_, request.bytes(), fill));
  // A pool's memory has other clients' data in it.
  if (device_.has_own_memory()) KJ_RETURN_IF_ERROR(Zero(memory));
  held_.emplace(request.held(), std::move(memory));
  held_bytes_ += request.bytes();
  return absl::OkStatus();
}

// By the device itself, as a copy of one broadcast word.
absl::Status TensorMemory::Zero(const BandedMemory& memory) {
  constexpr int64_t kWordsAtOnce = 16 << 20;
  constexpr std::array<std::byte, kWordBytes> kZeroWord{};
  const int64_t words = memory.size() / kWordBytes;
  if (const int64_t rest = memory.size() % kWordBytes; rest > 0) {
    KJ_RETURN_IF_ERROR(
        device_.Upload(std::span(kZeroWord).first(rest), memory.data() + (words * kWordBytes)));
  }
  if (zero_ == nullptr) {
    KJ_ASSIGN_OR_RETURN(DeviceMemory word, device_.Allocate(kWordBytes));
    KJ_RETURN_IF_ERROR(device_.Upload(kZeroWord, word.get()));
    zero_ = std::move(word);
  }
  const void* source = zero_.get();
  for (int64_t done = 0; done < words; done += kWordsAtOnce) {
    const Operand zeros{.shape = {std::min(kWordsAtOnce, words - done)}, .strides = {0}};
    KJ_ASSIGN_OR_RETURN(const Launch fill, device_.PrepareCopy(zeros));
    KJ_RETURN_IF_ERROR(fill({{&source, 1}, memory.data() + (done * kWordBytes)}));
  }
  return device_.Finish();
}

absl::StatusOr<const BandedMemory*> TensorMemory::Held(uint64_t buffer) const {
  const auto found = held_.find(buffer);
  if (found != held_.end()) return &found->second;
  return absl::FailedPreconditionError("a buffer was lost with the worker that held it");
}

absl::Status TensorMemory::Transfer(const worker::Request::Transfer& request,
                                    std::span<const FileDescriptor> files, worker::Reply& reply) {
  KJ_ASSIGN_OR_RETURN(const BandedMemory* const held, Held(request.held()));
  std::byte* const on_device = held->data() + request.offset();
  const auto bytes = static_cast<size_t>(request.bytes());
  if (bytes == 0) return absl::OkStatus();
  if (!request.has_region()) {
    if (request.to_device())
      return device_.Upload(std::as_bytes(std::span(request.data())), on_device);
    reply.mutable_data()->resize(bytes);
    return device_.Download(on_device, std::as_writable_bytes(std::span(*reply.mutable_data())));
  }
  KJ_RETURN_IF_ERROR(CheckDescriptors(files, 1));
  std::vector<Mapping> for_now;
  KJ_ASSIGN_OR_RETURN(std::byte* const region, Map(request.region(), files[0].get(), for_now));
  const std::span<std::byte> on_host(region + request.region_offset(), bytes);
  return request.to_device() ? device_.Upload(on_host, on_device)
                             : device_.Download(on_device, on_host);
}

void TensorMemory::Forget(uint64_t buffer) {
  kept_.erase({buffer, false});
  kept_.erase({buffer, true});
  if (const auto freed = held_.extract(buffer)) held_bytes_ -= freed.mapped().size();
}

}  // namespace kjudge
