#include "kernels/vulkan/command_queue.h"

#include <algorithm>
#include <limits>

#include "kernels/base/checked_math.h"
#include "kernels/core/operand.h"

namespace kjudge::vulkan {
namespace {

// A command counts 1, and a large dispatch more: drivers time whole submissions out.
constexpr uint32_t kBatchLoad = 256;
constexpr uint32_t kGroupsALoad = 4096;

constexpr VkPipelineStageFlags kWorkStages =
    VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkAccessFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;
constexpr VkAccessFlags kReads = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT;

}  // namespace

CommandQueue::~CommandQueue() {
  // What was never submitted is dropped. A lost device counts as idle.
  device_.Check(api_.vkDeviceWaitIdle(device_.handle()), "wait for the device").IgnoreError();
}

absl::Status CommandQueue::Start() {
  api_.vkGetDeviceQueue(device_.handle(), device_.adapter().queue_family, 0, &queue_);
  const VkQueryPoolCreateInfo info{.sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                   .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                   .queryCount = kTimestamps};
  KJ_ASSIGN_OR_RETURN(timestamps_, device_.Create(api_.vkCreateQueryPool, api_.vkDestroyQueryPool,
                                                  info, "create timestamp queries"));
  for (Batch& batch : batches_) KJ_RETURN_IF_ERROR(CreateBatch(batch));
  return absl::OkStatus();
}

absl::Status CommandQueue::CreateBatch(Batch& batch) const {
  constexpr absl::string_view kDoing = "create a command buffer";
  const VkCommandPoolCreateInfo pool{.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                     .flags = VK_COMMAND_POOL_CREATE_TRANSIENT_BIT,
                                     .queueFamilyIndex = device_.adapter().queue_family};
  KJ_ASSIGN_OR_RETURN(batch.pool, device_.Create(api_.vkCreateCommandPool,
                                                 api_.vkDestroyCommandPool, pool, kDoing));
  const VkCommandBufferAllocateInfo commands{
      .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
      .commandPool = batch.pool.get(),
      .level = VK_COMMAND_BUFFER_LEVEL_PRIMARY,
      .commandBufferCount = 1};
  KJ_RETURN_IF_ERROR(device_.Check(
      api_.vkAllocateCommandBuffers(device_.handle(), &commands, &batch.commands), kDoing));
  const std::array<VkDescriptorPoolSize, 2> sizes = {
      {{VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, kBatchLoad * kStorageBindings},
       {VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, kBatchLoad}}};
  const VkDescriptorPoolCreateInfo sets{.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                        .maxSets = kBatchLoad,
                                        .poolSizeCount = sizes.size(),
                                        .pPoolSizes = sizes.data()};
  KJ_ASSIGN_OR_RETURN(
      batch.descriptors,
      device_.Create(api_.vkCreateDescriptorPool, api_.vkDestroyDescriptorPool, sets, kDoing));
  const VkFenceCreateInfo fence{.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
  KJ_ASSIGN_OR_RETURN(batch.done,
                      device_.Create(api_.vkCreateFence, api_.vkDestroyFence, fence, kDoing));
  KJ_ASSIGN_OR_RETURN(batch.staging,
                      device_.CreateBuffer(device_.traits().staging_bytes, BufferUse::kStaging));
  return absl::OkStatus();
}

void CommandQueue::Barrier(const Batch& batch, VkPipelineStageFlags stages,
                           VkAccessFlags access) const {
  const VkMemoryBarrier barrier{
      .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = kWrites, .dstAccessMask = access};
  api_.vkCmdPipelineBarrier(batch.commands, kWorkStages, stages, 0, 1, &barrier, 0, nullptr, 0,
                            nullptr);
}

absl::Status CommandQueue::Await(Batch& batch) {
  constexpr absl::string_view kDoing = "finish the queued work";
  if (!batch.submitted) return absl::OkStatus();
  VkFence done = batch.done.get();
  KJ_RETURN_IF_ERROR(device_.CheckVital(api_.vkWaitForFences(device_.handle(), 1, &done, VK_TRUE,
                                                             std::numeric_limits<uint64_t>::max()),
                                        kDoing));
  batch.submitted = false;
  return device_.CheckVital(api_.vkResetFences(device_.handle(), 1, &done), kDoing);
}

absl::Status CommandQueue::Begin(Batch& batch) {
  constexpr absl::string_view kDoing = "begin a command buffer";
  KJ_RETURN_IF_ERROR(Await(batch));
  KJ_RETURN_IF_ERROR(
      device_.Check(api_.vkResetCommandPool(device_.handle(), batch.pool.get(), 0), kDoing));
  KJ_RETURN_IF_ERROR(device_.Check(
      api_.vkResetDescriptorPool(device_.handle(), batch.descriptors.get(), 0), kDoing));
  batch.staged_bytes = 0;
  const VkCommandBufferBeginInfo info{.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
                                      .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT};
  return device_.Check(api_.vkBeginCommandBuffer(batch.commands, &info), kDoing);
}

absl::Status CommandQueue::Submit() {
  constexpr absl::string_view kDoing = "submit work";
  Batch& batch = batches_[current_];
  if (batch.load == 0) return absl::OkStatus();
  batch.load = 0;
  current_ = (current_ + 1) % batches_.size();
  KJ_RETURN_IF_ERROR(device_.CheckVital(api_.vkEndCommandBuffer(batch.commands), kDoing));
  const VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = 1,
                          .pCommandBuffers = &batch.commands};
  KJ_RETURN_IF_ERROR(
      device_.CheckVital(api_.vkQueueSubmit(queue_, 1, &info, batch.done.get()), kDoing));
  batch.submitted = true;
  return absl::OkStatus();
}

absl::StatusOr<CommandQueue::Batch*> CommandQueue::NextCommand(int64_t staging_bytes) {
  KJ_RETURN_IF_ERROR(device_.health());
  if (const Batch& open = batches_[current_];
      open.load >= kBatchLoad ||
      open.staged_bytes + staging_bytes > device_.traits().staging_bytes) {
    KJ_RETURN_IF_ERROR(Submit());
  }
  Batch& batch = batches_[current_];
  if (batch.load == 0) KJ_RETURN_IF_ERROR(Begin(batch));
  ++batch.load;
  // It reaches back into earlier submissions too.
  Barrier(batch, kWorkStages, kReads | kWrites);
  return &batch;
}

absl::Status CommandQueue::Run(const Dispatch& dispatch) {
  const std::scoped_lock lock(mutex_);
  KJ_ASSIGN_OR_RETURN(Batch* const batch, NextCommand(kParameterBytes));
  VkDescriptorSetLayout set_layout = pipelines_.set_layout();
  const VkDescriptorSetAllocateInfo allocation{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
      .descriptorPool = batch->descriptors.get(),
      .descriptorSetCount = 1,
      .pSetLayouts = &set_layout};
  VkDescriptorSet set = nullptr;
  KJ_RETURN_IF_ERROR(device_.Check(
      api_.vkAllocateDescriptorSets(device_.handle(), &allocation, &set), "bind operands"));

  std::ranges::copy(dispatch.parameters, batch->staging.mapped + batch->staged_bytes);
  const VkDescriptorBufferInfo parameters{
      batch->staging.handle.get(), static_cast<VkDeviceSize>(batch->staged_bytes), kParameterBytes};
  batch->staged_bytes += kParameterBytes;
  std::array<VkWriteDescriptorSet, kStorageBindings + 1> writes{};
  for (uint32_t i = 0; i < writes.size(); ++i) {
    const bool storage = i < kStorageBindings;
    writes[i] = {.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                 .dstSet = set,
                 .dstBinding = i,
                 .descriptorCount = 1,
                 .descriptorType = storage ? VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
                                           : VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER,
                 .pBufferInfo = storage ? &dispatch.buffers[i] : &parameters};
  }
  api_.vkUpdateDescriptorSets(device_.handle(), writes.size(), writes.data(), 0, nullptr);

  api_.vkCmdBindPipeline(batch->commands, VK_PIPELINE_BIND_POINT_COMPUTE, dispatch.pipeline);
  api_.vkCmdBindDescriptorSets(batch->commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines_.layout(),
                               0, 1, &set, 0, nullptr);
  api_.vkCmdPushConstants(batch->commands, pipelines_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                          sizeof(PushConstants), &dispatch.pushed);
  api_.vkCmdDispatch(batch->commands, dispatch.groups, 1, 1);
  batch->load += dispatch.groups / kGroupsALoad;
  return absl::OkStatus();
}

absl::Status CommandQueue::Upload(std::span<const std::byte> from, VkBuffer to,
                                  VkDeviceSize offset) {
  const std::scoped_lock lock(mutex_);
  while (!from.empty()) {
    const size_t bytes = std::min(std::ssize(from), device_.traits().staging_bytes);
    KJ_ASSIGN_OR_RETURN(Batch* const batch, NextCommand(bytes));
    std::ranges::copy(from.first(bytes), batch->staging.mapped + batch->staged_bytes);
    const VkBufferCopy copy{static_cast<VkDeviceSize>(batch->staged_bytes), offset, bytes};
    api_.vkCmdCopyBuffer(batch->commands, batch->staging.handle.get(), to, 1, &copy);
    batch->staged_bytes += RoundUp(bytes, kFullAlignment);
    from = from.subspan(bytes);
    offset += bytes;
  }
  return absl::OkStatus();
}

absl::Status CommandQueue::Download(VkBuffer from, VkDeviceSize offset, std::span<std::byte> to) {
  const std::scoped_lock lock(mutex_);
  // The device fills one batch while the host empties the one before.
  Batch* arriving = nullptr;
  std::span<std::byte> arriving_part;
  const auto receive = [&]() -> absl::Status {
    if (arriving == nullptr) return absl::OkStatus();
    KJ_RETURN_IF_ERROR(Await(*arriving));
    std::copy_n(arriving->staging.mapped + arriving->staged_bytes, arriving_part.size(),
                arriving_part.data());
    return absl::OkStatus();
  };
  while (!to.empty()) {
    const size_t bytes = std::min(std::ssize(to), device_.traits().staging_bytes);
    KJ_ASSIGN_OR_RETURN(Batch* const batch, NextCommand(bytes));
    const VkBufferCopy copy{offset, static_cast<VkDeviceSize>(batch->staged_bytes), bytes};
    api_.vkCmdCopyBuffer(batch->commands, from, batch->staging.handle.get(), 1, &copy);
    Barrier(*batch, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    KJ_RETURN_IF_ERROR(Submit());
    KJ_RETURN_IF_ERROR(receive());
    arriving = batch;
    arriving_part = to.first(bytes);
    to = to.subspan(bytes);
    offset += bytes;
  }
  return receive();
}

absl::Status CommandQueue::Clear(const VkDescriptorBufferInfo& range) {
  const std::scoped_lock lock(mutex_);
  KJ_ASSIGN_OR_RETURN(const Batch* batch, NextCommand(0));
  api_.vkCmdFillBuffer(batch->commands, range.buffer, range.offset, range.range, 0);
  return absl::OkStatus();
}

absl::Status CommandQueue::Finish() {
  const std::scoped_lock lock(mutex_);
  KJ_RETURN_IF_ERROR(device_.health());
  KJ_RETURN_IF_ERROR(Submit());
  for (Batch& batch : batches_) KJ_RETURN_IF_ERROR(Await(batch));
  return absl::OkStatus();
}

absl::Status CommandQueue::Stamp(uint32_t slot) {
  const std::scoped_lock lock(mutex_);
  KJ_ASSIGN_OR_RETURN(const Batch* batch, NextCommand(0));
  api_.vkCmdResetQueryPool(batch->commands, timestamps_.get(), slot, 1);
  api_.vkCmdWriteTimestamp(batch->commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, timestamps_.get(),
                           slot);
  return absl::OkStatus();
}

absl::StatusOr<double> CommandQueue::StampedNs(uint32_t slots) {
  KJ_RETURN_IF_ERROR(Finish());
  std::array<uint64_t, kTimestamps> ticks{};
  KJ_RETURN_IF_ERROR(
      device_.Check(api_.vkGetQueryPoolResults(device_.handle(), timestamps_.get(), 0, slots,
                                               sizeof(ticks), ticks.data(), sizeof(uint64_t),
                                               VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
                    "read timestamps"));
  const Adapter& adapter = device_.adapter();
  const uint64_t valid = std::numeric_limits<uint64_t>::max() >> (64 - adapter.timestamp_bits);
  uint64_t total = 0;
  for (uint32_t i = 0; i + 1 < slots; i += 2) total += (ticks[i + 1] - ticks[i]) & valid;
  return static_cast<double>(total) * adapter.properties.limits.timestampPeriod;
}

}  // namespace kjudge::vulkan
