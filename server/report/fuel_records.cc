#include "server/report/fuel_records.h"

#include <map>
#include <nlohmann/json.hpp>
#include <ostream>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "kernels/core/op.h"
#include "server/report/dispatches.h"

namespace kjudge {
namespace {

using FuelJson = nlohmann::ordered_json;

constexpr int kFuelSchema = 2;

FuelJson FuelImplId(const ImplId& id) {
  std::string backend = id.backend;
  if (!backend.empty()) backend[0] = absl::ascii_toupper(backend[0]);
  const absl::StatusOr<const OpDefinition*> op = FindOp(id.op);
  const bool fuel_has_it = op.ok() && !(*op)->fuel_name.empty();
  FuelJson dtypes = FuelJson::array();
  for (const DType dtype : id.dtypes) dtypes.push_back(absl::AsciiStrToUpper(NameOf(dtype)));
  return {{"backend", backend},
          {"op", fuel_has_it ? std::string((*op)->fuel_name) : id.op},
          {"dtypes", dtypes},
          {"kernel_source", id.kernel_source},
          {"kernel_revision_hash", id.kernel_revision_hash}};
}

FuelJson FuelHardware(const DeviceClass& device_class) {
  FuelJson hardware = {{"hardware_sku", device_class.model},
                       {"driver_version", device_class.driver}};
  absl::string_view architecture = device_class.architecture;
  if (int number = 0; device_class.backend == "cuda" && absl::ConsumePrefix(&architecture, "sm_") &&
                      absl::SimpleAtoi(architecture, &number))
    hardware["compute_capability"] = {number / 10, number % 10};
  return hardware;
}

FuelJson FuelCandidates(const std::vector<Candidate>& candidates) {
  FuelJson list = FuelJson::array();
  for (const Candidate& candidate : candidates) {
    FuelJson entry = {{"impl_id", FuelImplId(candidate.impl_id)}};
    if (candidate.evidence == Evidence::kMeasured)
      entry["latency_ns"] = SaturatingAdd(candidate.kernel_ns, candidate.layout_ns);
    list.push_back(std::move(entry));
  }
  return list;
}

// The problems of one structure for which one kernel was picked on one class.
struct FuelGroup {
  DispatchCount commonest;
  int64_t count = 0;
};

void WriteLine(FuelJson record, const FuelGroup& group, std::ostream& out) {
  record["count"] = group.count;
  record["hw"] = FuelHardware(group.commonest.device_class);
  out << record.dump(-1, ' ', false, FuelJson::error_handler_t::replace) << "\n";
}

}  // namespace

void WriteFuelRecords(const Ledger& ledger, const Dispatcher& dispatcher,
                      const std::string& device_class, bool detailed, std::ostream& out) {
  std::map<std::tuple<std::string, std::optional<std::string>, ImplId>, FuelGroup> groups;
  ForEachDispatch(ledger, dispatcher, device_class, [&groups](const DispatchCount& dispatch) {
    if (dispatch.imported) return;  // Nothing was dispatched.
    FuelGroup& group =
        groups[{dispatch.device_class.Name(), dispatch.structure_key, dispatch.pick.impl_id}];
    if (dispatch.count > group.commonest.count) group.commonest = dispatch;
    group.count = SaturatingAdd(group.count, dispatch.count);
  });
  for (const auto& [key, group] : groups) {
    const DispatchCount& dispatch = group.commonest;
    FuelJson record = {{"schema", kFuelSchema}};
    if (dispatch.structure_key) record["structure_key"] = *dispatch.structure_key;
    record["chosen"] = FuelImplId(dispatch.pick.impl_id);
    if (detailed) record["candidates"] = FuelCandidates(dispatch.candidates);
    WriteLine(std::move(record), group, out);
  }
  for (const auto& [key, group] : groups) {
    const DispatchCount& dispatch = group.commonest;
    if (!dispatch.is_miss()) continue;
    WriteLine({{"schema", kFuelSchema},
               {"wanted", dispatch.structure_key.value_or("")},
               {"fallback", FuelImplId(dispatch.pick.impl_id)}},
              group, out);
  }
}

}  // namespace kjudge
