#include <cmath>

#include "kernels/base/limits.h"
#include "proto/convert.h"

namespace kjudge {

static_assert(v1::Kernel::LAYOUT_BLAS_MATRIX == static_cast<int>(Layout::kBlasMatrix));
static_assert(v1::FAILURE_HANG == static_cast<int>(Failure::kHang));

void ToProto(const DeviceClass& device_class, v1::DeviceClass* message) {
  message->set_backend(device_class.backend);
  message->set_model(device_class.model);
  message->set_architecture(device_class.architecture);
  message->set_cache_bytes(device_class.cache_bytes);
  message->set_multiprocessors(device_class.multiprocessors);
  message->set_driver(device_class.driver);
}

DeviceClass FromProto(const v1::DeviceClass& message) {
  return {message.backend(),     message.model(),           message.architecture(),
          message.cache_bytes(), message.multiprocessors(), message.driver()};
}

void ToProto(const DeviceRates& rates, v1::DeviceRates* message) {
  message->set_threads(rates.threads);
  message->set_flops_per_ns(rates.flops_per_ns);
  message->set_cached_bytes_per_ns(rates.cached_bytes_per_ns);
  message->set_bytes_per_ns(rates.bytes_per_ns);
  message->set_peak_bytes_per_ns(rates.peak_bytes_per_ns);
  message->set_strided_bytes_per_ns(rates.strided_bytes_per_ns);
  message->set_fork_ns(rates.fork_ns);
  message->set_transfer_latency_ns(rates.transfer_latency_ns);
  message->set_transfer_bytes_per_ns(rates.transfer_bytes_per_ns);
  message->set_contended(rates.contended);
}

DeviceRates FromProto(const v1::DeviceRates& message) {
  return {.threads = message.threads() == 0 ? 1 : message.threads(),
          .flops_per_ns = message.flops_per_ns(),
          .cached_bytes_per_ns = message.cached_bytes_per_ns(),
          .bytes_per_ns = message.bytes_per_ns(),
          .peak_bytes_per_ns = message.peak_bytes_per_ns(),
          .strided_bytes_per_ns = message.strided_bytes_per_ns(),
          .fork_ns = message.fork_ns(),
          .transfer_latency_ns = message.transfer_latency_ns(),
          .transfer_bytes_per_ns = message.transfer_bytes_per_ns(),
          .contended = message.contended()};
}

void ToProto(const KernelInfo& kernel, v1::Kernel* message) {
  ToProto(kernel.id, message->mutable_impl_id());
  message->set_name(kernel.name);
  for (const ShapeLimit& limit : kernel.shape_limits) {
    v1::Kernel::ShapeLimit* added = message->add_shape_limits();
    added->set_extent(limit.extent);
    added->set_least(limit.least);
    added->set_most(limit.most);
  }
  for (const LayoutLimit& limit : kernel.layout_limits) {
    v1::Kernel::LayoutLimit* added = message->add_layout_limits();
    added->set_input(limit.input);
    added->set_layout(static_cast<v1::Kernel::Layout>(limit.layout));
    added->set_align_bytes(limit.align_bytes);
    added->set_copy_allowed(limit.copy_allowed);
  }
  message->set_compute_efficiency(kernel.cost.compute_efficiency);
  message->set_memory_efficiency(kernel.cost.memory_efficiency);
  message->set_call_ns(kernel.cost.call_ns);
  message->set_piece_ns(kernel.cost.piece_ns);
  message->set_threads(kernel.threads);
  message->set_workspace_bytes(kernel.workspace_bytes);
  message->set_error_bound(kernel.error_bound);
  message->set_bit_stable(kernel.bit_stable);
  message->set_reduced_precision(kernel.reduced_precision);
}

absl::StatusOr<KernelInfo> FromProto(const v1::Kernel& message) {
  KJ_ASSIGN_OR_RETURN(ImplId id, FromProto(message.impl_id()));
  KernelInfo kernel{.id = std::move(id),
                    .name = message.name(),
                    .cost = {message.compute_efficiency(), message.memory_efficiency(),
                             message.call_ns(), message.piece_ns()},
                    .threads = message.threads(),
                    .workspace_bytes = message.workspace_bytes(),
                    .error_bound = message.error_bound(),
                    .bit_stable = message.bit_stable(),
                    .reduced_precision = message.reduced_precision()};
  for (const v1::Kernel::ShapeLimit& limit : message.shape_limits()) {
    kernel.shape_limits.push_back({limit.extent(), limit.least(), limit.most()});
  }
  for (const v1::Kernel::LayoutLimit& limit : message.layout_limits()) {
    if (!v1::Kernel::Layout_IsValid(limit.layout()))
      return Invalid("unknown layout number ", limit.layout());
    kernel.layout_limits.push_back({limit.input(), static_cast<Layout>(limit.layout()),
                                    limit.align_bytes(), limit.copy_allowed()});
  }
  return kernel;
}

void ToProto(const Catalogue& catalogue, v1::Catalogue* message) {
  ToProto(catalogue.device_class(), message->mutable_device_class());
  ToProto(catalogue.rates(), message->mutable_rates());
  for (const KernelInfo& kernel : catalogue.kernels()) ToProto(kernel, message->add_kernels());
}

absl::StatusOr<Catalogue> FromProto(const v1::Catalogue& message) {
  std::vector<KernelInfo> kernels;
  for (const v1::Kernel& kernel : message.kernels()) {
    KJ_ASSIGN_OR_RETURN(kernels.emplace_back(), FromProto(kernel));
  }
  return Catalogue::From(FromProto(message.device_class()), FromProto(message.rates()),
                         std::move(kernels));
}

void ToProto(const Finding& finding, v1::Finding* message) {
  const auto& [kernel, value] = finding;
  ToProto(kernel, message->mutable_impl_id());
  message->set_median_ns(value.median_ns);
  message->set_spread_ns(value.spread_ns);
  message->set_layout_ns(value.layout_ns);
  message->set_samples(value.samples);
  message->set_error(value.error);
  message->set_contended(value.contended);
  message->set_failure(static_cast<v1::Failure>(value.failure));
  message->set_reason(value.reason);
}

absl::StatusOr<Finding> FromProto(const v1::Finding& message, bool timed) {
  KJ_ASSIGN_OR_RETURN(ImplId kernel, FromProto(message.impl_id()));
  if (!v1::Failure_IsValid(message.failure()))
    return Invalid("unknown failure number ", message.failure());
  if (message.reason().size() > kMaxReasonBytes)
    return Invalid("a reason is above the limit of ", kMaxReasonBytes, " bytes");
  if (message.failure() != v1::FAILURE_NONE) {
    if (message.reason().empty()) return Invalid("a failure needs a reason");
    return Finding{std::move(kernel),
                   Measurement{.failure = static_cast<Failure>(message.failure()),
                               .reason = message.reason()}};
  }
  if (timed &&
      (message.median_ns() <= 0 || message.samples() <= 0 || message.spread_ns() < 0 ||
       message.layout_ns() < 0 || !std::isfinite(message.error()) || message.error() < 0)) {
    return Invalid(
        "a timing needs a median and a sample count above 0, and a finite spread, layout time and "
        "error of 0 or more");
  }
  return Finding{std::move(kernel), Measurement{.median_ns = message.median_ns(),
                                                .spread_ns = message.spread_ns(),
                                                .layout_ns = message.layout_ns(),
                                                .error = message.error(),
                                                .samples = message.samples(),
                                                .contended = message.contended()}};
}

}  // namespace kjudge
