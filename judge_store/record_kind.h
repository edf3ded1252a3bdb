#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

namespace kjudge {

// The terms in which facts.h declares a record type.

enum class Indexing : uint8_t {
  kTable,     // Index::table has it, with no more code.
  kArranged,  // The index has a Set and an Erase for it, and import.cc an IsStored.
};

struct RecordKind {
  uint8_t number = 0;      // Stored, so never changed or used again.
  absl::string_view name;  // In exports.
  int first_format = 0;    // A new type needs a new kStoreFormat.
  Indexing indexing = Indexing::kTable;
  size_t evict_above = 0;  // A table that has more loses its oldest tenth. 0 is no limit.
};

// The rankings that a change to a record may alter, which clients must then ask for again.
struct StaleRankings {
  bool everything = false;
  const std::string* problem = nullptr;
  const std::string* predictions_of_op = nullptr;
};

// Each record type has these static members, or a specialisation does for a struct of kernels/core:
//   kKind            its RecordKind
//   Key(fact)        a tie of the fields that tell it from others of its type
//   Value(io, fact)  reads or writes the other fields, as in bytes.h
//   Invalidates(fact)
// The first three are the stored format.
template <typename Fact>
struct RecordTraits : Fact {};

template <typename Fact>
concept TableFact = RecordTraits<Fact>::kKind.indexing == Indexing::kTable;

}  // namespace kjudge
