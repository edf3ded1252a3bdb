#include "kernels/reference/reference.h"

#include <algorithm>
#include <iterator>

#include "kernels/reference/ops.h"

namespace kjudge {
namespace {

const std::vector<ReferenceRow>& References() {
  static const auto* const kRows = [] {
    auto* rows = new std::vector<ReferenceRow>;
    for (const auto family :
         {ElementwiseReferences, ReductionReferences, RowReferences, ProductReferences}) {
      std::ranges::move(family(), std::back_inserter(*rows));
    }
    return rows;
  }();
  return *kRows;
}

}  // namespace

absl::StatusOr<Reference> ReferenceFor(const CheckedProblem& problem,
                                       std::span<const void* const> buffers) {
  const auto row =
      std::ranges::find(References(), absl::string_view(problem.op()), &ReferenceRow::op);
  if (row == References().end() || !std::ranges::all_of(problem.dtypes(), HasElementAccess)) {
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
