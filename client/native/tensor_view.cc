#include "client/native/tensor_view.h"

#include <algorithm>

namespace kjudge {
namespace {

// DLPackExchangeAPI of major version 1, as far as the one function that is used here.
struct ExchangeInterface {
  uint32_t major_version;
  uint32_t minor_version;
  void* previous;
  void* allocate;
  void* manage;
  void* wrap;
  int (*describe)(void* object, nb::dlpack::dltensor* tensor);
};

const ExchangeInterface* ExchangeInterfaceOf(nb::handle type) {
  constexpr const char* kName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0) return nullptr;
  const auto* found = static_cast<ExchangeInterface*>(PyCapsule_GetPointer(capsule.ptr(), kName));
  return found->major_version == 1 ? found : nullptr;
}

bool Import(nb::handle object, TensorView& view) {
  if (!nb::try_cast(object, view.owner, /*convert=*/false)) return false;
  const nb::ndarray<nb::ro>& array = view.owner;
  view.tensor = {.data = array.data_handle(),
                 .device = {array.device_type(), array.device_id()},
                 .ndim = static_cast<int32_t>(array.ndim()),
                 .dtype = array.dtype(),
                 .shape = const_cast<int64_t*>(array.shape_ptr()),
                 .strides = const_cast<int64_t*>(array.stride_ptr()),
                 .byte_offset = array.byte_offset()};
  return true;
}

}  // namespace

void TensorReader::Learn(nb::handle type, nb::object to_capsule) {
  if (std::ranges::any_of(kinds_, [&](const Kind& kind) { return kind.type.is(type); })) return;
  const ExchangeInterface* exchange = to_capsule.is_none() ? nullptr : ExchangeInterfaceOf(type);
  kinds_.push_back({nb::borrow(type), std::move(to_capsule),
                    exchange != nullptr ? exchange->describe : nullptr});
}

bool TensorReader::Read(nb::handle object, bool for_writing, TensorView& view) const {
  const auto kind =
      std::ranges::find_if(kinds_, [&](const Kind& known) { return known.type.is(object.type()); });
  if (kind == kinds_.end()) return false;
  view.is_torch = !kind->to_capsule.is_none();
  if (view.is_torch) return ReadTorch(*kind, object, view);
  if (!for_writing) return Import(object, view);
  nb::ndarray<> writable;
  return nb::try_cast(object, writable, /*convert=*/false) && Import(object, view);
}

bool TensorReader::ReadTorch(const Kind& kind, nb::handle object, TensorView& view) const {
  // DLPack has no word for a view whose values are the negatives of its memory's.
  if (object.attr(is_negated_)().is(Py_True)) return false;
  if (kind.describe != nullptr && kind.describe(object.ptr(), &view.tensor) == 0) return true;
  if (kind.describe != nullptr) {
    PyErr_Clear();
    return false;
  }
  try {
    return Import(kind.to_capsule(object), view);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    return false;
  }
}

}  // namespace kjudge
