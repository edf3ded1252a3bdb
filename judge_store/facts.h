#pragma once

#include <memory>
#include <string>
#include <variant>

#include "judge_store/sharing_facts.h"
#include "judge_store/store.h"
#include "kernels/core/catalogue.h"
#include "kernels/core/measurement.h"
#include "kernels/core/verdicts.h"

namespace kjudge {

// Keyed by its class and id.
struct StoredCatalogue {
  std::string device_class;
  uint64_t id = 0;
  bool from_worker = false;  // Otherwise from a client that executes locally.
  std::shared_ptr<const Catalogue> catalogue;

  static StoredCatalogue Of(const std::shared_ptr<const Catalogue>& catalogue, bool from_worker) {
    return {catalogue->class_name(), catalogue->id(), from_worker, catalogue};
  }
};

// The kernel passed its op's edge shapes on this class.
struct EdgeCheck {
  std::string device_class;
  ImplId kernel;
  uint8_t check_version = kCheckVersion;
};

// This host could not repeat the fault for which another quarantined the kernel.
struct Acquittal {
  ImplId kernel;
  std::string host;
};

// Keyed by kernel and host.
struct Quarantine {
  ImplId kernel;
  std::string host;
  std::string reason;
};

struct Ban {
  std::string op;
  std::string name;
};

// Keyed by the ProblemKey.
struct Pin {
  std::string problem;
  std::string name;
};

// The next client is to time this external problem, however sure the prediction is.
struct RetimeOrder {
  std::string device_class;
  std::string problem;

  auto Key() const { return std::tie(device_class, problem); }
};

// A line of a PyTorch TunableOp file, kept as it was spelled so that it can be written again.
struct TunableLine {
  std::string device_class;
  std::string op;          // Or "Validator".
  std::string parameters;  // Or the validator's name.
  std::string result;      // The rest of the line.
  int64_t position = 0;    // Among its class's.
  std::string host;        // Its file.

  auto Key() const { return std::tie(device_class, op, parameters, host); }
};

// How often one daemon has given one pick, or how often another tool wanted a problem.
struct Usage {
  std::string counter;       // Whose count it is. Nobody else writes it.
  std::string device_class;  // Empty for demand that any device may meet.
  std::string problem;
  std::optional<ImplId> kernel;  // None for imported demand.
  int64_t count = 0;
  std::string host;

  auto Key() const { return std::tie(counter, device_class, problem, kernel); }
};

// In the order of RecordType.
using Fact = std::variant<StoredCatalogue, KeyedMeasurement, EdgeCheck, Quarantine, Ban, Pin,
                          StoredDeclaration, LostLease, Job, JobVariants, JobPick, UntimedPick,
                          RetimeOrder, TunableLine, Usage, Verdicts, Incumbent, Acquittal>;

// Sets a fact, or erases the one with its key.
struct Change {
  Fact fact;
  bool erase = false;
  std::optional<int64_t> expected_revision;  // As in RecordWrite.
};

Record Encode(const Change& change);
// DATA_LOSS for bytes that Encode did not write.
absl::StatusOr<Change> Decode(const Record& record);

}  // namespace kjudge
