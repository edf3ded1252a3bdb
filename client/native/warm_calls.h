#pragma once

#include <memory>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "client/native/plan.h"
#include "client/native/tensor_view.h"

namespace kjudge {

// The calls of one op and its attributes that need no Python: those whose tensors are laid out as
// an earlier call's were, and whose pick is still fresh. Its methods need the GIL.
class WarmCalls {
 public:
  struct Entry {
    std::shared_ptr<LinkedPlan> plan;  // Null where the caller has a way of its own.
    nb::object allocate;               // Gives a new output.
    nb::object stream;                 // Gives the current one, or is None.
    nb::object key;                    // Of the pick, in the client's cache.
    nb::object pick;                   // None for an entry that nothing outdates.
  };

  // `fresh` is that cache. With `minds_gradients`, a tensor that wants one is part of the layout.
  WarmCalls(nb::dict fresh, bool minds_gradients)
      : fresh_(std::move(fresh)), minds_gradients_(minds_gradients) {}

  TensorReader& reader() { return reader_; }

  // `context` stands for whatever else a plan depends on. `out` and any tensor may be None.
  void Put(int64_t context, nb::handle out, const nb::tuple& tensors, Entry entry);

  // Returns the output, or NotImplemented for an entry with no plan. None means that the call is
  // not warm, and that nothing was done.
  nb::object Run(int64_t context, nb::handle out, const nb::tuple& tensors);

 private:
  struct Call {
    absl::InlinedVector<int64_t, 64> layout;
    absl::InlinedVector<const std::byte*, 4> inputs;
    std::byte* output = nullptr;

    absl::string_view key() const {
      return {reinterpret_cast<const char*>(layout.data()), layout.size() * sizeof(int64_t)};
    }
  };

  bool Describe(int64_t context, nb::handle out, const nb::tuple& tensors, Call& call) const;
  bool AddLayout(nb::handle object, bool for_writing, Call& call, std::byte*& first) const;
  bool CountHit(const Entry& entry) const;

  nb::dict fresh_;
  bool minds_gradients_;
  TensorReader reader_;
  absl::flat_hash_map<std::string, std::shared_ptr<const Entry>> entries_;
  nb::object hits_ = nb::steal(PyUnicode_InternFromString("hits"));
  nb::object due_ = nb::steal(PyUnicode_InternFromString("due"));
  nb::object wants_gradient_ = nb::steal(PyUnicode_InternFromString("requires_grad"));
};

}  // namespace kjudge
