#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include "kernels/base/status.h"

namespace kjudge {

namespace nb = nanobind;

// As the package's own exception, or MemoryError. It needs the GIL.
inline void RaiseIfError(const absl::Status& status) {
  if (status.ok()) return;
  const char* name = "Error";
  if (absl::IsInvalidArgument(status)) name = "InvalidArgument";
  if (absl::IsNotFound(status)) name = "NotFound";
  if (absl::IsFailedPrecondition(status)) name = "Refused";
  const nb::object kind = absl::IsResourceExhausted(status)
                              ? nb::borrow(PyExc_MemoryError)
                              : nb::object(nb::module_::import_("kjudge.errors").attr(name));
  PyErr_SetString(kind.ptr(), std::string(status.message()).c_str());
  throw nb::python_error();
}

template <typename T>
T ValueOrRaise(absl::StatusOr<T> result) {
  RaiseIfError(result.status());
  return *std::move(result);
}

template <typename Work>
auto WithoutGil(const Work& work) {
  const nb::gil_scoped_release released;
  return work();
}

}  // namespace kjudge
