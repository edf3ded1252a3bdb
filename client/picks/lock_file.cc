#include "client/picks/lock_file.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "kernels/base/files.h"
#include "kernels/base/status.h"
#include "kernels/core/spelling.h"
#include "kernels/core/verdicts.h"
#include "proto/convert_sharing.h"

namespace kjudge {
namespace {

constexpr int kLockVersion = 1;

std::set<std::string> ClassesOf(const JobPick& pick) {
  return absl::StrSplit(pick.key.hardware, '+');
}

// A pick among several devices is for only one of them.
bool RunsOn(const JobPick& pick, const std::string& device_class) {
  const auto classes = ClassesOf(pick);
  return classes.contains(device_class) &&
         (classes.size() == 1 || device_class.starts_with(pick.kernel.backend + "/"));
}

}  // namespace

absl::StatusOr<LockFile> LockFile::Read(const std::string& path) {
  KJ_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kLockFile));
  LockFile lock;
  lock.path_ = path;
  KJ_RETURN_IF_ERROR(Located(lock.Load(text), path));
  return lock;
}

absl::Status LockFile::Load(const std::string& text) {
  v1::LockFile message;
  google::protobuf::util::JsonParseOptions options;
  options.ignore_unknown_fields = true;
  const absl::string_view json = absl::StripPrefix(text, "\uFEFF");
  const auto parsed =
      google::protobuf::util::JsonStringToMessage({json.data(), json.size()}, &message, options);
  if (message.kjudge_lock() > kLockVersion) {
    return Invalid("the lock file has format version ", message.kjudge_lock(),
                   ", from a newer kjudge");
  }
  if (!parsed.ok() || message.kjudge_lock() != kLockVersion || !message.has_job()) {
    return Invalid("not a whole lock file in UTF-8, as `kjudge job export` writes it");
  }
  for (const v1::JobPick& entry : message.job().picks()) {
    KJ_ASSIGN_OR_RETURN(JobPick pick, FromProto(entry));
    classes_.merge(ClassesOf(pick));
    ops_.insert(pick.kernel.op);
    picks_[entry.problem()].push_back(std::move(pick));
  }
  for (auto& [problem, picks] : picks_) std::ranges::sort(picks, {}, &JobPick::key);
  for (const v1::JobVariants& op : message.job().ops()) {
    variants_[{op.epoch(), op.op()}] = FromProto(op.variants());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> LockFile::Format(v1::Job job) {
  google::protobuf::RepeatedPtrField<v1::JobPick> all;
  all.Swap(job.mutable_picks());
  for (v1::JobPick& pick : all) {
    pick.clear_replacement();
    if (pick.ruled_out().empty()) *job.add_picks() = std::move(pick);
  }
  // Equal picks give equal files.
  job.clear_created_unix_seconds();
  job.clear_used_unix_seconds();
  job.clear_pick_count();
  job.clear_episodes();
  job.clear_summary();
  v1::LockFile message;
  message.set_kjudge_lock(kLockVersion);
  message.set_check_version(kCheckVersion);
  *message.mutable_job() = std::move(job);
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = true;
  options.preserve_proto_field_names = true;
  std::string text;
  if (google::protobuf::util::MessageToJsonString(message, &text, options).ok()) return text;
  return absl::InternalError("cannot write the job as JSON");
}

absl::Status LockFile::CheckHardware(const std::string& op, const std::string& device_class) const {
  if (device_class.empty() || classes_.contains(device_class)) return absl::OkStatus();
  const std::string backend = device_class.substr(0, device_class.find('/') + 1);
  const auto same_backend = [&](const std::string& locked) { return locked.starts_with(backend); };
  if (!ops_.contains(op) && std::ranges::none_of(classes_, same_backend)) return absl::OkStatus();
  return Error(absl::StatusCode::kFailedPrecondition, "the lock file ", path_,
               " is for other hardware: it has ", absl::StrJoin(classes_, " and "),
               ", and this is ", device_class);
}

absl::StatusOr<std::vector<const JobPick*>> LockFile::Find(const CheckedProblem& problem,
                                                           const Requirements& requirements,
                                                           uint64_t epoch,
                                                           const std::string& device_class) const {
  KJ_RETURN_IF_ERROR(CheckHardware(problem.op(), device_class));
  const std::string key = ProblemKey(problem);
  std::map<std::string, const JobPick*> by_hardware;
  if (const auto found = picks_.find(key); found != picks_.end()) {
    for (const JobPick& pick : found->second) {
      if (pick.key.requirements != RequirementsKey(requirements) ||
          (!device_class.empty() && !RunsOn(pick, device_class))) {
        continue;
      }
      const JobPick*& chosen = by_hardware[pick.key.hardware];
      if (chosen == nullptr || pick.key.epoch <= epoch) chosen = &pick;
    }
  }
  if (const auto own = by_hardware.find(device_class); own != by_hardware.end())
    return std::vector{own->second};
  std::vector<const JobPick*> picks;
  picks.reserve(by_hardware.size());
  for (const auto& [hardware, pick] : by_hardware) picks.push_back(pick);
  if (!picks.empty()) return picks;
  return Error(absl::StatusCode::kNotFound, "the lock file ", path_, " has no pick for ", key);
}

absl::Status LockFile::CheckVariants(const JobPick& pick,
                                     std::span<const DeclaredVariant> ours) const {
  const auto found = variants_.find({pick.key.epoch, pick.kernel.op});
  std::string difference = found == variants_.end() ? "the op has variants that it does not list"
                                                    : DescribeDifference(found->second, ours);
  if (difference.empty() && std::ranges::count(ours, pick.name, &DeclaredVariant::name) == 0) {
    difference = pick.name + " is missing";
  }
  if (difference.empty()) return absl::OkStatus();
  return Error(absl::StatusCode::kFailedPrecondition, "the lock file ", path_,
               " is for other revisions of ", pick.kernel.op, ": here ", difference);
}

}  // namespace kjudge
