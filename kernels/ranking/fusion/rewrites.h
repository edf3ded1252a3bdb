#pragma once

#include "kernels/ranking/fusion/draft.h"

namespace kjudge {

// Each takes any value of the draft, and does nothing where its rule does not apply. They expect
// to see values in the graph's order.

// Drops an identity cast, or one that ends a lossless round trip.
void DropIfRedundant(Draft& draft, size_t cast);

// Gives a lossless widening's source to the consumers that take it, where that is priced lower.
void FoldIfCheaper(Draft& draft, size_t cast);

// Fuel's rule: drops the casts that only this node uses, if it has a kernel at their sources'
// dtypes and so has every later node that the change reaches.
void RelaxInputs(Draft& draft, size_t node);

}  // namespace kjudge
