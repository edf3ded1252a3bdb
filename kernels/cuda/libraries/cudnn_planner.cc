#include "kernels/cuda/libraries/cudnn_planner.h"

#include <algorithm>

#include "kernels/base/text.h"
#include "kernels/cuda/libraries/configuration.h"

namespace kjudge {
namespace {

// More than any cuDNN has, even one that is newer than its headers here.
constexpr int64_t kMostKnobs = 64;
constexpr int64_t kMostNotes = 32;

absl::StatusOr<CudnnEngine> ReadEngine(const CudnnDescriptor& engine,
                                       const CudnnDescriptor& configuration) {
  CudnnEngine read;
  KJ_ASSIGN_OR_RETURN(read.index, engine.Get<int64_t>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX));
  KJ_ASSIGN_OR_RETURN(const std::vector<CudnnDescriptor> knobs,
                      configuration.GetParts(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES,
                                             CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR, kMostKnobs));
  for (const CudnnDescriptor& knob : knobs) {
    KJ_ASSIGN_OR_RETURN(const auto type,
                        knob.Get<cudnnBackendKnobType_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE));
    KJ_ASSIGN_OR_RETURN(const auto value, knob.Get<int64_t>(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE));
    read.knobs.emplace_back(type, value);
  }
  std::ranges::sort(read.knobs);
  return read;
}

}  // namespace

std::string CudnnEngine::Word() const {
  std::vector<Setting> settings = {{'e', index}};
  for (const auto& [knob, value] : knobs)
    settings.insert(settings.end(), {{'k', knob}, {'v', value}});
  return FormatSettings(settings);
}

absl::StatusOr<CudnnEngine> CudnnEngine::Parse(absl::string_view word) {
  KJ_ASSIGN_OR_RETURN(const std::vector<Setting> settings, ParseSettings(word));
  CudnnEngine engine{.index = settings[0].value};
  for (size_t i = 1; i + 1 < settings.size(); i += 2) {
    const int64_t knob = settings[i].value;
    if (knob <= (engine.knobs.empty() ? -1 : engine.knobs.back().first) || knob >= kMostKnobs)
      break;
    engine.knobs.emplace_back(knob, settings[i + 1].value);
  }
  if (engine.index < 0 || engine.Word() != word)
    return Invalid(Quoted(word), " is not a cuDNN engine with its knobs, such as e34k2v4k11v1");
  return engine;
}

absl::StatusOr<CudnnPlanner> CudnnPlanner::For(cudnnHandle_t handle, CudnnGraph graph,
                                               CudnnRules rules) {
  CudnnDescriptor whole(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  whole.SetParts(CUDNN_ATTR_OPERATIONGRAPH_OPS, graph.operations);
  whole.Set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, handle);
  KJ_RETURN_IF_ERROR(whole.Finalize().status());
  return CudnnPlanner(handle, std::move(whole), std::move(graph.scalars), rules);
}

absl::Status CudnnPlanner::CheckRules(const CudnnDescriptor& engine) const {
  KJ_ASSIGN_OR_RETURN(const auto numerical, engine.GetAll<cudnnBackendNumericalNote_t>(
                                                CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, kMostNotes));
  KJ_ASSIGN_OR_RETURN(const auto behavior, engine.GetAll<cudnnBackendBehaviorNote_t>(
                                               CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, kMostNotes));
  for (const cudnnBackendNumericalNote_t note : numerical) {
    const bool allowed = note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
                         (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && rules_.tensor_cores);
    if (!allowed) return absl::UnimplementedError("it is not exact enough, or not repeatable");
  }
  if (!rules_.compiled_when_planned &&
      std::ranges::count(behavior, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) > 0)
    return absl::UnimplementedError("it has to be compiled");
  return absl::OkStatus();
}

absl::Status CudnnPlanner::AddEngines(cudnnBackendHeurMode_t mode,
                                      std::vector<CudnnEngine>& engines) const {
  constexpr int64_t kMostOffers = 128;
  CudnnDescriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.Set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph_)
      .Set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
  KJ_ASSIGN_OR_RETURN(
      const std::vector<CudnnDescriptor> offers,
      heuristics.Finalize().GetParts(CUDNN_ATTR_ENGINEHEUR_RESULTS,
                                     CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, kMostOffers));
  for (const CudnnDescriptor& offer : offers) {
    KJ_ASSIGN_OR_RETURN(
        const std::vector<CudnnDescriptor> offered,
        offer.GetParts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1));
    if (offered.empty() || !CheckRules(offered[0]).ok()) continue;
    KJ_ASSIGN_OR_RETURN(CudnnEngine engine, ReadEngine(offered[0], offer));
    if (std::ranges::count(engines, engine) == 0) engines.push_back(std::move(engine));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<CudnnEngine>> CudnnPlanner::Engines() const {
  std::vector<CudnnEngine> engines;
  absl::Status status = AddEngines(CUDNN_HEUR_MODE_A, engines);
  // The fallback engines take what the fast ones do not.
  status.Update(AddEngines(CUDNN_HEUR_MODE_FALLBACK, engines));
  if (engines.empty()) KJ_RETURN_IF_ERROR(status);
  return engines;
}

absl::StatusOr<CudnnPlan> CudnnPlanner::Build(const CudnnEngine& engine) const {
  CudnnDescriptor chosen(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  chosen.Set(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, graph_)
      .Set(CUDNN_ATTR_ENGINE_GLOBAL_INDEX, engine.index);
  KJ_RETURN_IF_ERROR(CheckRules(chosen.Finalize()));

  std::vector<CudnnDescriptor> knobs;
  for (const auto& [knob, value] : engine.knobs) {
    knobs.emplace_back(CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR)
        .Set(CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, static_cast<cudnnBackendKnobType_t>(knob))
        .Set(CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, value)
        .Finalize();
  }
  CudnnDescriptor configuration(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  configuration.Set(CUDNN_ATTR_ENGINECFG_ENGINE, chosen);
  if (!knobs.empty()) configuration.SetParts(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, knobs);

  CudnnDescriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.Set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration.Finalize());
  plan.Set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, handle_);
  KJ_ASSIGN_OR_RETURN(const auto workspace,
                      plan.Finalize().Get<int64_t>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
  if (workspace > rules_.workspace_bytes) {
    return Error(absl::StatusCode::kUnimplemented, "its workspace of ", FormatBytes(workspace),
                 " is above ", FormatBytes(rules_.workspace_bytes));
  }
  return CudnnPlan{std::move(plan), workspace, scalars_};
}

absl::StatusOr<CudnnPlan> CudnnPlanner::BuildOrDecline(const CudnnEngine& engine) const {
  absl::StatusOr<CudnnPlan> plan = Build(engine);
  if (plan.ok() || absl::IsResourceExhausted(plan.status())) return plan;
  // The heuristics offer engines that turn out not to fit, and cuDNN says so with many codes.
  return Error(absl::StatusCode::kUnimplemented, "cuDNN's engine ", engine.Word(),
               " does not take this problem: ", plan.status().message());
}

absl::StatusOr<CudnnPlan> CudnnPlanner::Plan(absl::string_view configuration) const {
  KJ_ASSIGN_OR_RETURN(const CudnnEngine engine, CudnnEngine::Parse(configuration));
  return BuildOrDecline(engine);
}

absl::StatusOr<CudnnPlan> CudnnPlanner::FirstPlan() const {
  KJ_ASSIGN_OR_RETURN(const std::vector<CudnnEngine> engines, Engines());
  absl::StatusOr<CudnnPlan> plan = absl::UnimplementedError("cuDNN has no engine for this problem");
  for (size_t i = 0; i < engines.size() && absl::IsUnimplemented(plan.status()); ++i)
    plan = BuildOrDecline(engines[i]);
  return plan;
}

absl::StatusOr<std::vector<std::string>> CudnnPlanner::Configurations() const {
  const size_t most = rules_.compiled_when_planned ? 4 : 12;
  KJ_ASSIGN_OR_RETURN(const std::vector<CudnnEngine> engines, Engines());
  std::vector<std::string> words;
  for (size_t i = 0; i < engines.size() && words.size() < most; ++i) {
    if (rules_.compiled_when_planned || Build(engines[i]).ok()) words.push_back(engines[i].Word());
  }
  return words;
}

}  // namespace kjudge
