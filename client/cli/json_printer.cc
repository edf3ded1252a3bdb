#include <ctime>
#include <iostream>
#include <nlohmann/json.hpp>

#include "client/cli/printer.h"
#include "proto/convert.h"

namespace kjudge {
namespace {

using Json = nlohmann::ordered_json;

void Emit(const Json& object) {
  std::cout << object.dump(-1, ' ', false, Json::error_handler_t::replace) << "\n" << std::flush;
}

Json TextOrNull(const std::string& text) { return text.empty() ? Json(nullptr) : Json(text); }

Json DTypesJson(const DTypes& dtypes) {
  Json names = Json::array();
  for (const DType dtype : dtypes) names.push_back(std::string(NameOf(dtype)));
  return names;
}

Json ImplIdJson(const ImplId& id) {
  return {{"backend", id.backend},
          {"op", id.op},
          {"dtypes", DTypesJson(id.dtypes)},
          {"kernel_source", id.kernel_source},
          {"kernel_revision_hash", FormatRevision(id.kernel_revision_hash)}};
}

Json CandidateJson(const Candidate& candidate, Detail detail) {
  Json object = {{"impl_id", ImplIdJson(candidate.impl_id)},
                 {"name", candidate.name},
                 {"device", candidate.device},
                 {"verified", candidate.verified},
                 {"evidence", std::string(NameOf(candidate.evidence))},
                 {"kernel_ns", candidate.kernel_ns},
                 {"layout_ns", candidate.layout_ns},
                 {"transfer_ns", candidate.transfer_ns},
                 {"total_ns", candidate.total_ns}};
  const bool predicted = candidate.evidence == Evidence::kPredicted;
  if (predicted) object["confidence"] = candidate.confidence;
  if (detail != Detail::kExplained) return object;
  const Provenance& from = candidate.provenance;
  for (const Neighbour& near : from.neighbours) {
    const bool failed = near.total_ns == 0;
    object["neighbours"].push_back({{"problem", near.problem},
                                    {"distance", near.distance},
                                    {"total_ns", failed ? Json(nullptr) : Json(near.total_ns)},
                                    {"over_best", failed ? Json(nullptr) : Json(near.over_best)}});
  }
  const auto measured = [&from](const Json& value) {
    return from.hosts.empty() ? Json(nullptr) : value;
  };
  object.update({{"queue_ns", candidate.queue_ns},
                 {"error_bound", candidate.error_bound},
                 {"workspace_bytes", candidate.workspace_bytes},
                 {"samples", from.samples},
                 {"spread_ns", measured(from.spread_ns)},
                 {"age_seconds",
                  measured(std::max<int64_t>(std::time(nullptr) - from.newest_unix_seconds, 0))},
                 {"observed_error", measured(from.observed_error)},
                 {"hosts", from.hosts},
                 {"contended", from.contended}});
  return object;
}

Json ListJson(const RankedList& list, Detail detail) {
  Json object = {{"problem", list.problem}};
  if (!list.structure_key.empty()) object["structure_key"] = list.structure_key;
  if (!list.decision.empty()) object["decision"] = list.decision;
  object["candidates"] = Json::array();
  for (const Candidate& candidate : list.candidates)
    object["candidates"].push_back(CandidateJson(candidate, detail));
  object["rejected"] = Json::array();
  for (const Rejection& rejection : list.rejected) {
    object["rejected"].push_back({{"name", rejection.name},
                                  {"reason", rejection.reason},
                                  {"device", rejection.device},
                                  {"impl_id", ImplIdJson(rejection.impl_id)}});
  }
  return object;
}

Json JobJson(const v1::Job& job) {
  return {{"job", job.name()},
          {"threads", job.threads()},
          {"pick_count", job.pick_count()},
          {"created_unix_seconds", job.created_unix_seconds()},
          {"used_unix_seconds", job.used_unix_seconds()}};
}

class JsonPrinter final : public Printer {
 public:
  void Status(const std::string& address, const v1::GetStatusResponse& status) override {
    Emit({{"status", status.store_error().empty() ? "serving" : "degraded"},
          {"server", address},
          {"version", status.version()},
          {"host", status.host()},
          {"pid", status.pid()},
          {"uptime_seconds", status.uptime_seconds()},
          {"measurements", status.measurements()},
          {"queued", status.queued()},
          {"tuning_runs", status.tuning_runs()},
          {"reserved_bytes", status.reserved_bytes()},
          {"max_memory_bytes", status.max_memory_bytes()},
          {"store", status.store()},
          {"store_revision", status.store_revision()},
          {"unstored", status.unstored()},
          {"store_error", TextOrNull(status.store_error())}});
  }

  void Devices(const v1::ListDevicesResponse& devices) override {
    for (const auto& device : devices.devices()) {
      const auto known = [](auto value) { return value == 0 ? Json(nullptr) : Json(value); };
      Emit({{"device", TextOrNull(device.device())},
            {"class", device.class_name()},
            {"backend", device.device_class().backend()},
            {"model", device.device_class().model()},
            {"kernels", device.kernels()},
            {"memory_bytes", known(device.memory_bytes())},
            {"free_bytes", device.memory_bytes() == 0 ? Json(nullptr) : Json(device.free_bytes())},
            {"largest_buffer_bytes", known(device.largest_buffer_bytes())},
            {"transfer_latency_ns", known(device.rates().transfer_latency_ns())},
            {"transfer_bytes_per_ns", known(device.rates().transfer_bytes_per_ns())}});
    }
    // Every row is a device or a class, so these are notes.
    for (const auto& absent : devices.absent())
      std::cerr << absent.name() << " is absent: " << absent.reason() << "\n";
  }

  absl::Status Kernels(const v1::ListKernelsResponse& kernels) override {
    for (const auto& entry : kernels.kernels()) {
      KJ_ASSIGN_OR_RETURN(const KernelInfo kernel, FromProto(entry.kernel()));
      Emit({{"impl_id", ImplIdJson(kernel.id)},
            {"name", kernel.name},
            {"device", entry.device()},
            {"classification", std::string(NameOf(Classify(kernel.id)))},
            {"threads", kernel.threads},
            {"error_bound", kernel.error_bound},
            {"bit_stable", kernel.bit_stable},
            {"verified", entry.verified()},
            {"banned", entry.banned()},
            {"quarantine", TextOrNull(entry.quarantine())}});
    }
    return absl::OkStatus();
  }

  void List(const RankedList& list, Detail detail, const TuneResult* tuned) override {
    Json object = ListJson(list, detail);
    if (tuned != nullptr) {
      object["timed"] = tuned->timed;
      object["not_stored"] = TextOrNull(tuned->not_stored);
    }
    Emit(object);
  }

  void Planned(const GraphPlan& plan) override {
    for (const PlannedNode& node : plan.nodes) {
      Json object = {{"value", node.value},
                     {"inputs", node.inputs},
                     {"dtype", std::string(NameOf(node.dtype))},
                     {"written_dtype", std::string(NameOf(node.written_dtype))},
                     {"dtype_changed", node.dtype != node.written_dtype}};
      object.update(ListJson(node.list, Detail::kRejections));
      Emit(object);
    }
  }

  void Ran(const RunReport& report) override {
    Emit({{"problem", report.problem},
          {"impl_id", ImplIdJson(report.kernel.impl_id)},
          {"name", report.kernel.name},
          {"device", report.kernel.device},
          {"local", report.local},
          {"output", report.output_path}});
  }

  void Supported(const std::string& op, const DTypes& dtypes, bool supported) override {
    Emit({{"op", op}, {"dtypes", DTypesJson(dtypes)}, {"supported", supported}});
  }

  void Made(const std::string& path, const std::string& holder, const std::string& use) override {
    Emit({{"file", path}, {"for", holder}, {"use", use}});
  }

  void Jobs(const v1::ListJobsResponse& jobs) override {
    for (const v1::Job& job : jobs.jobs()) Emit(JobJson(job));
  }

  absl::Status JobPicks(const v1::Job& job) override {
    Json object = JobJson(job);
    object["picks"] = Json::array();
    for (const v1::JobPick& pick : job.picks()) {
      KJ_ASSIGN_OR_RETURN(const ImplId id, FromProto(pick.impl_id()));
      object["picks"].push_back({{"epoch", pick.epoch()},
                                 {"problem", pick.problem()},
                                 {"name", pick.name()},
                                 {"impl_id", ImplIdJson(id)},
                                 {"hardware", pick.hardware()},
                                 {"requirements", TextOrNull(pick.requirements())},
                                 {"ruled_out", TextOrNull(pick.ruled_out())}});
    }
    Emit(object);
    return absl::OkStatus();
  }

  void Imported(const std::string& path, const v1::ImportResponse& counts) override {
    Emit({{"imported", counts.imported()},
          {"skipped", counts.skipped()},
          {"bad", counts.bad()},
          {"file", path},
          {"device_classes", counts.device_classes()}});
  }

  absl::Status Misses(const v1::ListMissesResponse& misses, bool /*all*/) override {
    for (const v1::ListMissesResponse::Miss& miss : misses.misses()) {
      KJ_ASSIGN_OR_RETURN(const ImplId id, FromProto(miss.impl_id()));
      Emit({{"structure_key", miss.structure_key()},
            {"device_class", TextOrNull(miss.device_class())},
            {"count", miss.count()},
            {"total_ns", miss.total_ns()},
            {"problems", miss.problems()},
            {"problem", miss.problem()},
            {"name", TextOrNull(miss.name())},
            {"impl_id", miss.has_impl_id() ? ImplIdJson(id) : Json(nullptr)}});
    }
    return absl::OkStatus();
  }

  void Document(const std::string& json) override { Emit(Json::parse(json, nullptr, false)); }

  void Counts(const std::vector<std::pair<std::string, int64_t>>& counts,
              const std::string& /*sentence*/) override {
    Json object = Json::object();
    for (const auto& [name, count] : counts) object[name] = count;
    Emit(object);
  }

  void Done(const std::string& action, const std::string& subject,
            const std::string& kernel) override {
    Emit({{"done", action}, {"subject", subject}, {"name", TextOrNull(kernel)}});
  }
};

}  // namespace

std::unique_ptr<Printer> MakeJsonPrinter() { return std::make_unique<JsonPrinter>(); }

}  // namespace kjudge
