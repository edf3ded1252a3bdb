#include "kernels/reference/reference.h"

#include <algorithm>
#include <array>

#include "kernels/reference/ops.h"

namespace kjudge {
namespace {

struct ReferenceRow {
  absl::string_view op;
  Reference (*make)(const CheckedProblem&, const ElementReaders&);
};

constexpr std::array kReferences = {
    ReferenceRow{"matmul", MatmulReference},
    ReferenceRow{"add", AddReference},
    ReferenceRow{"mul", MulReference},
    ReferenceRow{"neg", NegReference},
    ReferenceRow{"relu", ReluReference},
    ReferenceRow{"gelu_tanh", GeluTanhReference},
    ReferenceRow{"sum", SumReference},
    ReferenceRow{"softmax", SoftmaxReference},
    ReferenceRow{"layer_norm", LayerNormReference},
    ReferenceRow{"copy", ConversionReference},
    ReferenceRow{"cast", ConversionReference},
};

}  // namespace

absl::StatusOr<Reference> ReferenceFor(const CheckedProblem& problem,
                                       std::span<const void* const> buffers) {
  const auto* row =
      std::ranges::find(kReferences, absl::string_view(problem.op()), &ReferenceRow::op);
  if (row == kReferences.end() || !std::ranges::all_of(problem.dtypes(), HasElementAccess)) {
    return Error(absl::StatusCode::kUnimplemented, "there is no reference for ", problem.op(), " ",
                 FormatDTypes(problem.dtypes()));
  }
  ElementReaders readers;
  for (size_t i = 0; i < buffers.size(); ++i) {
    readers.push_back({problem.inputs()[i].dtype, buffers[i], problem.inputs()[i].offset});
  }
  return row->make(problem, readers);
}

absl::Status RunReference(const CheckedProblem& problem, std::span<const void* const> buffers,
                          void* output) {
  KJ_ASSIGN_OR_RETURN(const Reference reference, ReferenceFor(problem, buffers));
  const int64_t count = ElementCount(problem.output().shape);
  for (int64_t i = 0; i < count; ++i) {
    StoreElement(problem.output().dtype, output, i, reference(i).value);
  }
  return absl::OkStatus();
}

}  // namespace kjudge
