#pragma once

#include <nanobind/ndarray.h>

#include <cstddef>
#include <vector>

#include "client/native/raise.h"

namespace kjudge {

// A Python object's elements, for as long as the object lives unchanged.
struct TensorView {
  nb::dlpack::dltensor tensor;
  bool is_torch = false;
  nb::ndarray<nb::ro> owner;  // Of the shape and the strides, unless the object itself is.

  std::byte* first() const { return static_cast<std::byte*>(tensor.data) + tensor.byte_offset; }
};

// Views the tensors of the exact types that it was told of. A subclass may mean something else.
class TensorReader {
 public:
  // For torch's types, `to_capsule` makes a DLPack capsule where they lack DLPack's C interface.
  // It is None for NumPy's.
  void Learn(nb::handle type, nb::object to_capsule);

  // False for any other object, or one whose memory cannot be used as it is.
  bool Read(nb::handle object, bool for_writing, TensorView& view) const;

 private:
  struct Kind {
    nb::object type;
    nb::object to_capsule;
    int (*describe)(void* object, nb::dlpack::dltensor* tensor) = nullptr;
  };

  bool ReadTorch(const Kind& kind, nb::handle object, TensorView& view) const;

  std::vector<Kind> kinds_;
  nb::object is_negated_ = nb::steal(PyUnicode_InternFromString("is_neg"));
};

}  // namespace kjudge
