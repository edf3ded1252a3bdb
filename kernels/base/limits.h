#pragma once

#include <cstddef>
#include <cstdint>

namespace kjudge {

// Each is listed in docs/api.md.
inline constexpr size_t kMaxRank = 8;
inline constexpr size_t kMaxOperands = 32;
inline constexpr size_t kMaxAttributes = 32;
inline constexpr size_t kMaxPlacements = 64;
inline constexpr size_t kMaxVariantsPerOp = 100'000;
inline constexpr size_t kMaxProblemsPerCall = 10'000;
inline constexpr size_t kMaxGraphNodes = 10'000;
inline constexpr size_t kMaxGraphInputs = 30'000;
inline constexpr size_t kMaxGraphBytes = 32 << 20;
inline constexpr size_t kMaxNameBytes = 256;
inline constexpr size_t kMaxLineBytes = 65'536;
inline constexpr size_t kMaxDeviceClasses = 1024;
inline constexpr size_t kMaxExternalOps = 16'384;
inline constexpr size_t kMaxDeclarationsPerOp = 256;
inline constexpr size_t kMaxJobs = 100'000;
inline constexpr size_t kMaxJobPicks = 1'000'000;
inline constexpr size_t kMaxSharedBuffers = 1024;    // Of one connection.
inline constexpr size_t kMaxDeviceBuffers = 16'384;  // Likewise.
inline constexpr size_t kMaxPacketBytes = 128 << 10;
// Of a device buffer's bytes in one message.
inline constexpr int64_t kMaxPacketDataBytes = 64 << 10;
inline constexpr int64_t kMaxStreamDataBytes = 2 << 20;
inline constexpr size_t kMaxReasonBytes = 4096;
inline constexpr int kMaxThreads = 4096;
inline constexpr int kMaxMessageBytes = 64 << 20;
inline constexpr int64_t kMaxFileBytes = int64_t{1} << 30;
// An op with more variants is searched, for a client that can search.
inline constexpr size_t kMaxTimedWhole = 64;
inline constexpr int64_t kDefaultTrials = 128;  // Of a search.
// Low enough that the sizes of all of a problem's tensors add up without overflow.
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 56;

}  // namespace kjudge
