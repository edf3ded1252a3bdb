#include "client/native/warm_calls.h"

#include <bit>

namespace kjudge {

bool WarmCalls::AddLayout(nb::handle object, bool for_writing, Call& call,
                          std::byte*& first) const {
  call.layout.push_back(reinterpret_cast<intptr_t>(object.type().ptr()));
  if (object.is_none()) return true;
  TensorView view;
  if (!reader_.Read(object, for_writing, view)) return false;
  const nb::dlpack::dltensor& tensor = view.tensor;
  if (tensor.ndim > 0 && tensor.strides == nullptr) return false;
  first = view.first();
  // A CPU's kernels take any address of an element. A GPU's are set up for their alignment.
  const bool on_host = tensor.device.device_type == nb::device::cpu::value;
  const uintptr_t most_alignment = on_host ? tensor.dtype.bits / 8 : kFullAlignment;
  const bool wants_gradient =
      minds_gradients_ && view.is_torch && nb::getattr(object, wants_gradient_).is(Py_True);
  call.layout.insert(
      call.layout.end(),
      {std::bit_cast<int64_t>(tensor.device), std::bit_cast<int32_t>(tensor.dtype), tensor.ndim,
       tensor.data == nullptr
           ? -1
           : std::countr_zero(reinterpret_cast<uintptr_t>(first) | most_alignment),
       wants_gradient ? 1 : 0});
  call.layout.insert(call.layout.end(), tensor.shape, tensor.shape + tensor.ndim);
  call.layout.insert(call.layout.end(), tensor.strides, tensor.strides + tensor.ndim);
  return true;
}

bool WarmCalls::Describe(int64_t context, nb::handle out, const nb::tuple& tensors,
                         Call& call) const {
  call.layout.push_back(context);
  for (const nb::handle tensor : tensors) {
    std::byte* first = nullptr;
    if (!AddLayout(tensor, /*for_writing=*/false, call, first)) return false;
    if (!tensor.is_none()) call.inputs.push_back(first);
  }
  return AddLayout(out, /*for_writing=*/true, call, call.output);
}

void WarmCalls::Put(int64_t context, nb::handle out, const nb::tuple& tensors, Entry entry) {
  constexpr size_t kMostEntries = 4096;
  Call call;
  if (!Describe(context, out, tensors, call)) return;
  // They go last, since letting go of an object may run Python.
  decltype(entries_) dropped;
  if (entries_.size() >= kMostEntries) dropped.swap(entries_);
  auto added = std::make_shared<const Entry>(std::move(entry));
  entries_[call.key()].swap(added);
}

bool WarmCalls::CountHit(const Entry& entry) const {
  if (entry.pick.is_none()) return true;
  PyObject* current = PyDict_GetItemWithError(fresh_.ptr(), entry.key.ptr());
  if (current == nullptr && PyErr_Occurred() != nullptr) throw nb::python_error();
  if (current != entry.pick.ptr()) return false;
  const auto hits = nb::cast<int64_t>(nb::getattr(entry.pick, hits_));
  if (static_cast<double>(hits) >= nb::cast<double>(nb::getattr(entry.pick, due_))) return false;
  nb::setattr(entry.pick, hits_, nb::int_(hits + 1));
  return true;
}

nb::object WarmCalls::Run(int64_t context, nb::handle out, const nb::tuple& tensors) {
  Call call;
  if (!Describe(context, out, tensors, call)) return nb::none();
  const auto found = entries_.find(call.key());
  if (found == entries_.end()) return nb::none();
  // A copy, since other threads may replace it while this one runs.
  const std::shared_ptr<const Entry> entry = found->second;
  LinkedPlan* plan = entry->plan.get();
  if (plan != nullptr && !out.is_none() && plan->Overlaps(call.inputs, call.output))
    return nb::none();
  if (!CountHit(*entry)) return nb::none();
  if (plan == nullptr) return nb::borrow(Py_NotImplemented);
  nb::object output = out.is_none() ? entry->allocate() : nb::borrow(out);
  if (TensorView made; out.is_none()) {
    if (!reader_.Read(output, /*for_writing=*/false, made)) return nb::none();
    call.output = made.first();
  }
  plan->Run(call.inputs, call.output,
            entry->stream.is_none() ? 0 : nb::cast<uintptr_t>(entry->stream()));
  return output;
}

}  // namespace kjudge
