#pragma once

#include <cstdint>
#include <string>

namespace kjudge {

// What makes timings transferable between devices. It has no host name and no ordinal.
struct DeviceClass {
  std::string backend;
  std::string model;
  std::string architecture;  // Instruction set or compute capability.
  int64_t cache_bytes = 0;   // Last level; 0 when unknown.
  int multiprocessors = 0;   // 0 for CPUs, whose thread counts are kernel variants.
  std::string driver;

  // "cpu/amd-epyc-7763/avx2/32768k". The store and the API identify a class by this.
  std::string Name() const;

  bool operator==(const DeviceClass&) const = default;
};

// Calibrated on a device, for estimates. A rate per nanosecond is also giga-units per second.
struct DeviceRates {
  int threads = 1;                 // How many threads reached `peak_bytes_per_ns`.
  double flops_per_ns = 0;         // One thread.
  double cached_bytes_per_ns = 0;  // One thread, within the last-level cache.
  double bytes_per_ns = 0;         // One thread, from memory.
  double peak_bytes_per_ns = 0;
  double strided_bytes_per_ns = 0;   // Of a copy to contiguous.
  double fork_ns = 0;                // To start and join threads.
  double transfer_latency_ns = 0;    // To or from host memory.
  double transfer_bytes_per_ns = 0;  // 0 for a device that works in host memory.
  bool contended = false;            // Worth calibrating again.

  bool calibrated() const { return flops_per_ns > 0; }
  bool operator==(const DeviceRates&) const = default;
};

}  // namespace kjudge
