#pragma once

#include <cstdint>
#include <string>
#include <tuple>

#include "kernels/core/dtype.h"

namespace kjudge {

// Names one kernel exactly, in every process and build.
struct ImplId {
  std::string backend;
  std::string op;
  DTypes dtypes;                      // Inputs, then outputs.
  std::string kernel_source;          // The provider: "onednn", "simd".
  uint64_t kernel_revision_hash = 0;  // 0 means untracked.

  // The hash leads because it nearly always decides.
  auto Fields() const { return std::tie(kernel_revision_hash, kernel_source, backend, op, dtypes); }
  bool operator==(const ImplId& other) const { return Fields() == other.Fields(); }
  bool operator<(const ImplId& other) const { return Fields() < other.Fields(); }

  template <typename State>
  friend State AbslHashValue(State state, const ImplId& id) {
    return State::combine(std::move(state), id.kernel_revision_hash, id.kernel_source, id.op,
                          id.dtypes.size());
  }
};

enum class ImplClass : uint8_t { kBaracuda, kVendor, kNative };

ImplClass Classify(const ImplId& id);
absl::string_view NameOf(ImplClass impl_class);

// `source_hash` is made at build time by deploy/cmake/SourceHash.cmake. Never returns 0.
uint64_t RevisionHash(uint64_t source_hash, absl::string_view variant,
                      absl::string_view library_version);

// Sixteen hex digits.
std::string FormatRevision(uint64_t revision_hash);
// "cpu/matmul/f32,f32,f32/blis/9f2c41d07ab35e16".
std::string FormatImplId(const ImplId& id);
absl::StatusOr<ImplId> ParseImplId(absl::string_view text);

}  // namespace kjudge
