#include "client/native/descriptions.h"

#include <nanobind/stl/string.h>

namespace kjudge {
namespace {

template <typename... Rest>
nb::dict Record(const char* name, const auto& value, const Rest&... rest) {
  nb::dict fields;
  if constexpr (sizeof...(rest) > 0) fields = Record(rest...);
  fields[name] = value;
  return fields;
}

nb::list ListOf(const auto& items, const auto& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return list;
}

nb::dict FieldsOfId(const ImplId& id) {
  return Record("backend", id.backend, "op", id.op,  //
                "dtypes", ListOf(id.dtypes, [](DType dtype) { return static_cast<int>(dtype); }),
                "kernel_source", id.kernel_source, "kernel_revision_hash", id.kernel_revision_hash);
}

nb::dict FieldsOfShapeLimit(const ShapeLimit& limit) {
  return Record("extent", limit.extent, "least", limit.least, "most", limit.most);
}

nb::dict FieldsOfLayoutLimit(const LayoutLimit& limit) {
  return Record("input", limit.input, "layout", static_cast<int>(limit.layout),  //
                "align_bytes", limit.align_bytes, "copy_allowed", limit.copy_allowed);
}

}  // namespace

nb::dict FieldsOf(const DeviceClass& device_class) {
  const DeviceClass& c = device_class;
  return Record("backend", c.backend, "model", c.model, "architecture", c.architecture,  //
                "cache_bytes", c.cache_bytes, "multiprocessors", c.multiprocessors,      //
                "driver", c.driver);
}

nb::dict FieldsOf(const DeviceRates& rates) {
  return Record("threads", rates.threads, "flops_per_ns", rates.flops_per_ns,  //
                "cached_bytes_per_ns", rates.cached_bytes_per_ns,              //
                "bytes_per_ns", rates.bytes_per_ns,                            //
                "peak_bytes_per_ns", rates.peak_bytes_per_ns,                  //
                "strided_bytes_per_ns", rates.strided_bytes_per_ns,            //
                "fork_ns", rates.fork_ns, "transfer_latency_ns", rates.transfer_latency_ns,
                "transfer_bytes_per_ns", rates.transfer_bytes_per_ns, "contended", rates.contended);
}

nb::dict FieldsOf(const KernelInfo& kernel) {
  return Record("impl_id", FieldsOfId(kernel.id), "name", kernel.name,               //
                "shape_limits", ListOf(kernel.shape_limits, FieldsOfShapeLimit),     //
                "layout_limits", ListOf(kernel.layout_limits, FieldsOfLayoutLimit),  //
                "compute_efficiency", kernel.cost.compute_efficiency,                //
                "memory_efficiency", kernel.cost.memory_efficiency,                  //
                "call_ns", kernel.cost.call_ns, "piece_ns", kernel.cost.piece_ns,    //
                "threads", kernel.threads, "workspace_bytes", kernel.workspace_bytes, "error_bound",
                kernel.error_bound, "bit_stable", kernel.bit_stable,  //
                "reduced_precision", kernel.reduced_precision);
}

nb::dict FieldsOf(const Verdict& verdict) {
  return Record("failure", static_cast<int>(verdict.failure), "reason", verdict.reason,  //
                "error", verdict.error);
}

}  // namespace kjudge
