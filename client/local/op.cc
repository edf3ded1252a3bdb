#include "client/local/op.h"

#include <ctime>
#include <mutex>
#include <thread>

#include "absl/container/flat_hash_map.h"
#include "client/local/hot_predictions.h"
#include "client/local/op_trial.h"
#include "client/local/op_values.h"
#include "client/picks/picker.h"
#include "client/picks/tuning_limits.h"
#include "kernels/base/hash.h"
#include "kernels/base/host.h"
#include "kernels/base/status.h"
#include "kernels/base/terminal.h"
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

v1::JobEpisode EpisodeOfGuess(const std::string& variant) {
  v1::JobEpisode episode;
  episode.set_id(RandomId());
  episode.set_kind(v1::JobEpisode::KIND_GUESSED);
  episode.set_name(variant);
  episode.set_began_unix_seconds(std::time(nullptr));
  return episode;
}

}  // namespace

class Op::State {
 public:
  State(Client client, std::string name, std::vector<OpVariant> variants, const OpOptions& options,
        v1::SearchLimits limits)
      : client_(std::move(client)),
        variants_(std::move(variants)),
        options_(options),
        limits_(std::move(limits)) {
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
    const bool is_hot = cached != nullptr && hot_.CountCall(key, cached->candidates[0]);
    if (cached != nullptr && !is_hot) {
      if (cached->candidates[0].verified || !IsDue(key, query, inputs)) return cached;
      picker.cache().Forget(key);
    }
    const Guess guess = Recall(guesses_, key);
    const bool in_job = !picker.job().name.empty();
    if (guess.list != nullptr && !in_job) {
      const Revision before = picker.cache().Current();
      if (!picker.cache().watching() || !IsBanned(guess.list->candidates[0].name)) {
        picker.cache().Insert(key, guess.list, before, 0);
        return guess.list;
      }
    }

    Tuning tuning{key, query, inputs, output_bytes};
    Picker::External external = Describe(is_hot || TunesAhead());
    if (guess.list != nullptr && in_job) *external.request.mutable_episode() = guess.episode;
    external.request.set_is_repeat(Recall(latest_, query.key()) != nullptr);
    external.on_lease = [&](const v1::Lease& lease, v1::ChooseRequest& request) {
      return Tune(tuning, lease, request);
    };
    const absl::StatusOr<PickCache::List> fetched = picker.Fetch(query, &external);
    if (is_hot && !fetched.ok()) return cached;  // It serves as well as it did.
    KJ_RETURN_IF_ERROR(tuning.reference_error);
    if (!fetched.ok()) return FallBack(key, query, fetched.status());
    if (guess.list != nullptr && *fetched != guess.list) Remember(guesses_, key, {});
    return Remember(latest_, query.key(), *fetched);
  }

 private:
  static constexpr size_t kMostRemembered = 65'536;
  template <typename Value>
  using ByKey = absl::flat_hash_map<Query::Key, Value>;

  // Made without the daemon. A job's rank gives it up as soon as it can, and any other client
  // keeps it for the epoch, unless it is banned.
  struct Guess {
    PickCache::List list;
    v1::JobEpisode episode;
  };

  // One call, over the leases that it gets.
  struct Tuning {
    Query::Key key;
    const Query& query;
    std::span<const InputBuffer> inputs;
    size_t output_bytes;
    bool has_handed_on = false;
    absl::Status reference_error;
  };

  absl::Status Tune(Tuning& tuning, const v1::Lease& lease, v1::ChooseRequest& request) {
    const uint64_t outer = std::exchange(lease_in_hand, lease.fence());
    OpTrial trial({client_.connection(), HostCpu(), variants_, options_, tuning.has_handed_on},
                  tuning.query.problem(), tuning.inputs);
    const absl::Status outcome = trial.Run(lease, tuning.output_bytes);
    lease_in_hand = outer;
    if (!outcome.ok()) *request.mutable_outlived() = trial.outlived();
    const auto& postponement = trial.check().postponement();
    Postpone(tuning.key, tuning.query, postponement);
    request.set_provisional(postponement.has_value());
    request.set_cannot_tune(outcome.ok() && !trial.has_results());
    if (trial.passing_error().ok()) {
      tuning.reference_error = trial.check().reference_error();
    } else if (std::exchange(tuning.has_handed_on, true)) {
      PrintWarning(absl::StrCat(FormatProblem(tuning.query.problem()),
                                " is not fully tuned for now: ", trial.passing_error().message()));
    } else {
      // Another rank has the time to take the lease, and the trouble to pass.
      if (!request.constraints().job().empty())
        std::this_thread::sleep_for(std::chrono::seconds(1));
      request.set_cannot_tune(false);
    }
    request.set_handed_on(request.cannot_tune());
    // The reference's own error, whatever its code, says nothing about the daemon.
    return tuning.reference_error.ok() ? outcome : absl::CancelledError();
  }

  absl::StatusOr<PickCache::List> FallBack(const Query::Key& key, const Query& query,
                                           const absl::Status& why) {
    Picker& picker = client_.picker();
    const bool may_guess =
        picker.lock() != nullptr
            ? absl::IsNotFound(why) && picker.on_unreachable() != OnUnreachable::kStrict
            : IsOutage(why) && picker.on_unreachable() == OnUnreachable::kFallback;
    if (!may_guess) return why;
    PickCache::List list = Recall(latest_, query.key());
    if (list == nullptr) list = DefaultList(query.problem());
    const bool in_job = !picker.job().name.empty();
    PrintWarning(absl::StrCat("using ", list->candidates[0].name, " for ", list->problem,
                              (in_job ? " until the job's pick can be had: " : " in this epoch: "),
                              why.message()));
    if (in_job) picker.cache().Insert(key, list, {}, 0);  // Stale whenever a daemon is watched.
    return Remember(guesses_, key, {list, EpisodeOfGuess(list->candidates[0].name)}).list;
  }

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
      PrintWarning(absl::StrCat(FormatProblem(query.problem()), " is not tuned or verified, since ",
                                why->reason));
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

  Picker::External Describe(bool must_time) const {
    constexpr double kAboveAnyPrediction = 2;
    Picker::External external{id_, declaration_.device_class.Name(), declaration_.variants};
    v1::Declaration* declared = external.request.mutable_declaration();
    ToProto(declaration_.device_class, declared->mutable_device_class());
    declared->set_source(declaration_.source);
    ToProto(declaration_.variants, declared->mutable_variants());
    external.request.set_host(HostName());
    external.request.set_device_uuid(HostCpu().uuid());
    external.request.set_context(declaration_.variants[0].revision + kCheckVersion);
    external.request.set_within_lease(lease_in_hand);
    *external.request.mutable_search() = limits_;
    if (must_time) external.request.set_least_confidence(kAboveAnyPrediction);
    return external;
  }

  PickCache::List DefaultList(const CheckedProblem& problem) const {
    return std::make_shared<const RankedList>(RankedList{
        .problem = FormatProblem(problem),
        .candidates = {{.impl_id = {"cpu", problem.op(), problem.dtypes(), declaration_.source},
                        .name = variants_[0].name,
                        .device = "cpu"}}});
  }

  template <typename Value>
  Value Recall(const ByKey<Value>& values, const Query::Key& key) {
    const std::lock_guard lock(mutex_);
    const auto found = values.find(key);
    return found == values.end() ? Value() : found->second;
  }

  template <typename Value>
  Value Remember(ByKey<Value>& values, const Query::Key& key, Value value) {
    const std::lock_guard lock(mutex_);
    if (values.size() >= kMostRemembered) values.clear();
    return values[key] = std::move(value);
  }

  Client client_;
  uint64_t id_ = RandomId();
  std::vector<OpVariant> variants_;
  OpOptions options_;
  v1::SearchLimits limits_;
  Declaration declaration_;
  absl::flat_hash_map<std::string, const OpVariant*> by_name_;
  HotPredictions hot_;
  std::mutex mutex_;
  ByKey<Guess> guesses_;
  ByKey<PickCache::List> latest_;  // Of any epoch: a better guess than the default.
  ByKey<Waiting> waiting_;
};

absl::StatusOr<Op> Op::Create(Client client, std::string name, std::vector<OpVariant> variants,
                              const OpOptions& options) {
  if (!IsExternalOp(name)) {
    return Invalid("an external op's name needs a dot, as in myteam.scan; got ", Quoted(name));
  }
  KJ_RETURN_IF_ERROR(OwnOpName(name).status());
  KJ_RETURN_IF_ERROR(Validate(Constraints{.requirements = {.max_error = options.max_error}}));
  KJ_ASSIGN_OR_RETURN(const v1::SearchLimits limits,
                      LimitsInEffect(options.trials, options.budget_seconds));
  for (const OpVariant& variant : variants) {
    if (!variant.run || variant.revision.empty()) {
      return Invalid("the variant ", Quoted(variant.name), " needs a revision and a function");
    }
  }
  auto state = std::make_shared<State>(std::move(client), std::move(name), std::move(variants),
                                       options, limits);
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
