#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/core/problem.h"

namespace kjudge {

// What an Op's trial has to know of raw buffers. `buffer` is the start of an operand's.

// Whether it is as in a warm-up or after an overflow, so that wrong variants could agree.
bool IsBlank(const Operand& input, const void* buffer);

// Of fresh values. An op that refuses one is tried on the next.
enum class FreshRange : uint8_t { kAny, kPositive, kNegative };
void FillFresh(const Operand& input, void* buffer, FreshRange range, uint64_t seed);

// Moves each float by about a rounding. An odd draw mirrors the one before it.
void Nudge(const Operand& input, void* buffer, int draw, uint64_t seed);

// The narrowest float dtype as which an output's bytes read as ordinary numbers; nothing if there
// is none, as for integers. Too narrow a reading could only refuse a variant, never pass one.
std::optional<DType> FloatDTypeOf(std::span<const std::byte> output, const CheckedProblem& problem);

// For a dtype with a unit.
std::vector<double> FloatsIn(std::span<const std::byte> bytes, DType dtype);

}  // namespace kjudge
