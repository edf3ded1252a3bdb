#include "client/local/op.h"

#include <iostream>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "client/local/op_trial.h"
#include "client/local/op_values.h"
#include "client/picks/picker.h"
#include "kernels/base/hash.h"
#include "kernels/base/host.h"
#include "kernels/base/status.h"
#include "kernels/base/text.h"
#include "kernels/core/ops/external.h"
#include "kernels/core/spelling.h"
#include "kernels/core/verdicts.h"
#include "kernels/cpu/cpu_device.h"

namespace kjudge {
namespace {

// The lease under which this thread is tuning, for a variant that calls another op.
thread_local uint64_t lease_in_hand = 0;

const Device& HostCpu() {
  static const Device* const kCpu = MakeCpuDevice().release();
  return *kCpu;
}

bool MeansNoDaemon(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
         absl::IsResourceExhausted(status);
}

}  // namespace

class Op::State {
 public:
  State(Client client, std::string name, std::vector<OpVariant> variants, const OpOptions& options)
      : client_(std::move(client)), variants_(std::move(variants)), options_(options) {
    declaration_ = {
        .device_class = HostCpu().device_class(), .op = std::move(name), .source = "cpp"};
    // A verdict depends on how outputs were compared.
    const std::string comparison = absl::StrCat(
        options.max_error.value_or(-1), options.output_dtype ? NameOf(*options.output_dtype) : "");
    for (const OpVariant& variant : variants_) {
      const uint64_t seed = by_name_.empty() ? 0 : StableHash(comparison);
      declaration_.variants.push_back({variant.name, StableHash(variant.revision, seed)});
      by_name_[variant.name] = &variant;
    }
  }

  const Declaration& declaration() const { return declaration_; }

  absl::StatusOr<const OpVariant*> VariantNamed(const std::string& name) const {
    const auto found = by_name_.find(name);
    if (found != by_name_.end()) return found->second;
    return Error(absl::StatusCode::kInternal, declaration_.op, " has no variant ", name);
  }

  absl::StatusOr<PickCache::List> Pick(const Query& query, std::span<const InputBuffer> inputs,
                                       size_t output_bytes) {
    KJ_RETURN_IF_ERROR(CheckCall(query.problem(), inputs));
    Picker& picker = client_.picker();
    const Query::Key key = picker.KeyOf(query, id_);
    PickCache::List cached = picker.cache().FindFresh(key);
    if (cached != nullptr && (cached->candidates[0].verified || !IsDue(key, query, inputs)))
      return cached;
    if (cached != nullptr) picker.cache().Forget(key);
    if (PickCache::List guess = Recall(guesses_, key)) {
      const Revision before = picker.cache().Current();
      if (!picker.cache().watching() || !IsBanned(guess->candidates[0].name)) {
        picker.cache().Insert(key, guess, before, 0);
        return guess;
      }
      Remember(guesses_, key, nullptr);
    }

    absl::Status tuning;
    Picker::External external = Describe();
    external.on_lease = [&](const v1::Lease& lease, v1::ChooseRequest& request) {
      const uint64_t outer = std::exchange(lease_in_hand, lease.fence());
      OpTrial trial({client_.connection(), HostCpu(), variants_, options_}, query.problem(),
                    inputs);
      const absl::Status outcome = trial.Run(lease, output_bytes);
      lease_in_hand = outer;
      tuning = trial.check().reference_error();
      const auto& postponement = trial.check().postponement();
      Postpone(key, query, postponement);
      request.set_cannot_tune(outcome.ok() && !trial.has_results());
      request.set_provisional(postponement.has_value());
      // The reference's own error, whatever its code, says nothing about the daemon.
      return tuning.ok() ? outcome : absl::CancelledError();
    };
    const absl::StatusOr<PickCache::List> fetched = picker.Fetch(query, &external);
    KJ_RETURN_IF_ERROR(tuning);
    if (fetched.ok()) return Remember(latest_, query.key(), *fetched);
    const bool unlocked = picker.lock() != nullptr && absl::IsNotFound(fetched.status());
    if (picker.strict() || !(unlocked || MeansNoDaemon(fetched.status()))) return fetched.status();
    PickCache::List guess = Recall(latest_, query.key());
    if (guess == nullptr) guess = DefaultList(query.problem());
    std::cerr << "kjudge: using " << guess->candidates[0].name << " for " << guess->problem
              << " in this epoch: " << fetched.status().message() << "\n";
    return Remember(guesses_, key, std::move(guess));
  }

 private:
  static constexpr size_t kMostRemembered = 65'536;
  using Lists = absl::flat_hash_map<Query::Key, PickCache::List>;

  // A problem that is on its default until a call can be judged.
  struct Waiting {
    std::vector<size_t> blank_inputs;
    int64_t calls = 0;
    int64_t due = 0;
  };

  void Postpone(const Query::Key& key, const Query& query,
                const std::optional<OpCheck::Postponement>& why) {
    const std::lock_guard lock(mutex_);
    if (!why) {
      waiting_.erase(key);
      return;
    }
    if (waiting_.size() >= kMostRemembered) waiting_.clear();
    const auto [entry, is_new] = waiting_.try_emplace(key);
    entry->second.blank_inputs = why->blank_inputs;
    if (is_new && why->blank_inputs.empty()) {
      std::cerr << "kjudge: " << FormatProblem(query.problem())
                << " is not tuned or verified, since " << why->reason << "\n";
    }
  }

  // It looks ever more seldom, since a look costs a pass over the inputs, or a whole trial.
  bool IsDue(const Query::Key& key, const Query& query, std::span<const InputBuffer> inputs) {
    const std::lock_guard lock(mutex_);
    const auto found = waiting_.find(key);
    if (found == waiting_.end() || ++found->second.calls < found->second.due) return false;
    auto& [blank_inputs, calls, due] = found->second;
    due = calls + (blank_inputs.empty() ? calls : calls / 16);
    return std::ranges::none_of(blank_inputs, [&](size_t i) {
      return IsBlank(query.problem().inputs()[i], inputs[i].data());
    });
  }

  absl::Status CheckCall(const CheckedProblem& problem, std::span<const InputBuffer> inputs) const {
    if (problem.op() != declaration_.op) {
      return Invalid("the query is for ", problem.op(), ", and this op is ", declaration_.op);
    }
    if (inputs.size() != problem.inputs().size()) {
      return Invalid(problem.op(), " needs ", problem.inputs().size(), " buffers, got ",
                     inputs.size());
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Operand& input = problem.inputs()[i];
      if (!input.device.empty()) return Invalid("operand ", i + 1, " is not in host memory");
      if (absl::Status fits = CheckFitsBuffer(input, std::ssize(inputs[i])); !fits.ok()) {
        return Located(fits, "operand ", i + 1);
      }
    }
    return absl::OkStatus();
  }

  bool IsBanned(const std::string& variant) const {
    v1::ListKernelsRequest request;
    request.set_op(declaration_.op);
    const auto listed = client_.connection().Call(&Connection::Stub::ListKernels, request);
    return listed.ok() && std::ranges::any_of(listed->kernels(), [&](const auto& entry) {
             return entry.banned() && entry.kernel().name() == variant;
           });
  }

  Picker::External Describe() const {
    Picker::External external{id_, declaration_.device_class.Name(), declaration_.variants};
    v1::Declaration* declared = external.request.mutable_declaration();
    ToProto(declaration_.device_class, declared->mutable_device_class());
    declared->set_source(declaration_.source);
    ToProto(declaration_.variants, declared->mutable_variants());
    external.request.set_host(HostName());
    external.request.set_device_uuid(HostCpu().uuid());
    external.request.set_context(declaration_.variants[0].revision + kCheckVersion);
    external.request.set_within_lease(lease_in_hand);
    return external;
  }

  PickCache::List DefaultList(const CheckedProblem& problem) const {
    return std::make_shared<const RankedList>(RankedList{
        .problem = FormatProblem(problem),
        .candidates = {{.impl_id = {"cpu", problem.op(), problem.dtypes(), declaration_.source},
                        .name = variants_[0].name,
                        .device = "cpu"}}});
  }

  PickCache::List Recall(const Lists& lists, const Query::Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = lists.find(key);
    return found == lists.end() ? nullptr : found->second;
  }

  PickCache::List Remember(Lists& lists, const Query::Key& key, PickCache::List list) {
    const std::lock_guard lock(mutex_);
    if (lists.size() >= kMostRemembered) lists.clear();
    return lists[key] = std::move(list);
  }

  Client client_;
  uint64_t id_ = RandomId();
  std::vector<OpVariant> variants_;
  OpOptions options_;
  Declaration declaration_;
  absl::flat_hash_map<std::string, const OpVariant*> by_name_;
  std::mutex mutex_;
  Lists guesses_;  // Made while the daemon was away, each for one epoch unless it is banned.
  Lists latest_;   // Of any epoch: a better guess than the default.
  absl::flat_hash_map<Query::Key, Waiting> waiting_;
};

absl::StatusOr<Op> Op::Create(Client client, std::string name, std::vector<OpVariant> variants,
                              const OpOptions& options) {
  if (!IsExternalOp(name)) {
    return Invalid("an external op's name needs a dot, as in myteam.scan; got ", Quoted(name));
  }
  KJ_RETURN_IF_ERROR(OwnOpName(name).status());
  KJ_RETURN_IF_ERROR(Validate(Constraints{.requirements = {.max_error = options.max_error}}));
  for (const OpVariant& variant : variants) {
    if (!variant.run || variant.revision.empty()) {
      return Invalid("the variant ", Quoted(variant.name), " needs a revision and a function");
    }
  }
  auto state =
      std::make_shared<State>(std::move(client), std::move(name), std::move(variants), options);
  KJ_RETURN_IF_ERROR(CatalogueOf(state->declaration()).status());
  return Op(std::move(state));
}

absl::Status Op::Run(const Query& query, std::span<const InputBuffer> inputs,
                     OutputBuffer output) const {
  KJ_ASSIGN_OR_RETURN(const PickCache::List list, state_->Pick(query, inputs, output.size()));
  KJ_ASSIGN_OR_RETURN(const OpVariant* variant, state_->VariantNamed(list->candidates[0].name));
  return variant->run(query.problem(), inputs, output);
}

absl::StatusOr<Candidate> Op::Pick(const Query& query, std::span<const InputBuffer> inputs,
                                   size_t output_bytes) const {
  KJ_ASSIGN_OR_RETURN(const PickCache::List list, state_->Pick(query, inputs, output_bytes));
  return list->candidates[0];
}

}  // namespace kjudge
