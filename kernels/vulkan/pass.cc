#include "kernels/vulkan/pass.h"

#include <algorithm>

#include "kernels/base/text.h"

namespace kjudge::vulkan {
namespace {

// The bytes that a view reaches, around its first element. None for an empty one.
struct Reach {
  int64_t element_bytes = 1;
  int64_t before = 0;
  int64_t after = 0;
};

Reach ReachOf(const Operand& view) {
  if (ElementCount(view.shape) == 0) return {};
  const int64_t first = view.offset * BytesOf(view.dtype);
  return {BytesOf(view.dtype), first - FirstByte(view), BufferBytes(view) - first};
}

std::vector<uint32_t> AllConstants(const Program& program) {
  std::vector<uint32_t> constants = {Word(program.group), 0, 0, 0,
                                     static_cast<uint32_t>(program.dtypes.back())};
  for (size_t i = 0; i + 1 < program.dtypes.size(); ++i)
    constants[i + 1] = static_cast<uint32_t>(program.dtypes[i]);
  std::ranges::copy(program.constants, std::back_inserter(constants));
  return constants;
}

// The workgroups of one dispatch.
int64_t WaveOf(const Pass& pass, const Traits& traits) {
  const int64_t wave = std::min(pass.groups, traits.groups);
  if (pass.terms <= pass.slice) return wave;
  return std::clamp<int64_t>(traits.scratch_bytes / pass.carry_bytes, 1, wave);
}

int64_t ScratchOf(const Pass& pass, const Traits& traits) {
  return pass.terms > pass.slice ? WaveOf(pass, traits) * pass.carry_bytes : pass.scratch_bytes;
}

struct PassLaunch {
  absl::Status operator()(const KernelArguments& arguments) const {
    if (arguments.stream != nullptr) return Invalid("a Vulkan kernel takes no CUDA stream");
    Dispatch dispatch{.pipeline = pipeline};
    KJ_RETURN_IF_ERROR(
        Located(Bind(arguments.output, output, kOutputBinding, dispatch), "the output"));
    // Bindings that are never read still need a buffer.
    dispatch.buffers.fill(VkDescriptorBufferInfo(dispatch.buffers[kOutputBinding]));
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i].after == 0) continue;
      KJ_RETURN_IF_ERROR(
          Located(Bind(arguments.inputs[i], inputs[i], i, dispatch), "operand ", i + 1));
    }
    DeviceMemory scratch;
    if (scratch_bytes > 0) {
      KJ_ASSIGN_OR_RETURN(scratch, context->pool.Allocate(scratch_bytes));
      KJ_ASSIGN_OR_RETURN(const Location location, context->pool.Locate(scratch.get(), 0, 0));
      dispatch.buffers[kScratchBinding] = location.allocation;
    }
    for (const Pass& pass : passes) KJ_RETURN_IF_ERROR(Run(pass, dispatch));
    return absl::OkStatus();
  }

  absl::Status Bind(const void* address, const Reach& reach, size_t binding,
                    Dispatch& dispatch) const {
    KJ_ASSIGN_OR_RETURN(const Location location,
                        context->pool.Locate(address, reach.before, reach.after));
    if (location.offset % reach.element_bytes != 0)
      return Invalid("it is not aligned to its ", reach.element_bytes, "-byte elements");
    dispatch.buffers[binding] = location.allocation;
    dispatch.pushed.first[binding] = Word(location.offset / reach.element_bytes);
    return absl::OkStatus();
  }

  absl::Status Run(const Pass& pass, Dispatch& dispatch) const {
    dispatch.parameters = pass.parameters;
    const int64_t wave = WaveOf(pass, context->traits());
    for (int64_t group = 0; group < pass.groups; group += wave) {
      dispatch.pushed.first_group = Word(group);
      dispatch.groups = Word(std::min(wave, pass.groups - group));
      for (int64_t begin = 0; begin == 0 || begin < pass.terms; begin += pass.slice) {
        dispatch.pushed.begin = Word(begin);
        dispatch.pushed.end = Word(std::min(begin + pass.slice, pass.terms));
        dispatch.pushed.last = dispatch.pushed.end == pass.terms ? 1 : 0;
        KJ_RETURN_IF_ERROR(context->queue.Run(dispatch));
      }
    }
    return absl::OkStatus();
  }

  Context* context = nullptr;
  VkPipeline pipeline = nullptr;
  std::vector<Reach> inputs;
  Reach output;
  std::vector<Pass> passes;
  int64_t scratch_bytes = 0;
};

}  // namespace

absl::StatusOr<Launch> LaunchOf(Context& context, const Program& program,
                                std::span<const Operand> inputs, const Operand& output,
                                std::vector<Pass> passes) {
  const Traits& traits = context.traits();
  PassLaunch launch{.context = &context, .output = ReachOf(output), .passes = std::move(passes)};
  int64_t largest = launch.output.after;
  for (const Operand& input : inputs) {
    const Reach& reach = launch.inputs.emplace_back(ReachOf(input));
    largest = std::max(largest, reach.before + reach.after);
  }
  if (largest > traits.largest_buffer_bytes) {
    return Error(absl::StatusCode::kResourceExhausted, "a tensor of ", FormatBytes(largest),
                 " is above the Vulkan device's largest buffer of ",
                 FormatBytes(traits.largest_buffer_bytes));
  }
  for (const Pass& pass : launch.passes) {
    if (pass.terms > kMostCount || pass.slice < 1) {
      return Error(absl::StatusCode::kUnimplemented, "a sum of ", pass.terms,
                   " terms is too long for the Vulkan device");
    }
    launch.scratch_bytes = std::max(launch.scratch_bytes, ScratchOf(pass, traits));
  }
  KJ_ASSIGN_OR_RETURN(launch.pipeline,
                      context.pipelines.Get(*program.shader, AllConstants(program)));
  return Launch(std::move(launch));
}

}  // namespace kjudge::vulkan
