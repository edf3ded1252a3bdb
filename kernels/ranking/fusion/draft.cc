#include "kernels/ranking/fusion/draft.h"

#include <utility>

#include "kernels/core/spelling.h"

namespace kjudge {
namespace {

std::optional<CheckedProblem> IfValid(Problem problem) {
  absl::StatusOr<CheckedProblem> checked = CheckedProblem::From(std::move(problem));
  if (!checked.ok()) return std::nullopt;
  return *std::move(checked);
}

}  // namespace

Draft::Draft(const Graph& graph, const KernelOracle& oracle) : graph_(graph), oracle_(oracle) {
  values_.reserve(graph.size());
  for (const GraphValue& written : graph) {
    DraftValue value{.inputs = written.inputs, .operand = written.operand};
    if (written.problem) {
      value.op = &written.problem->definition();
      value.attributes = written.problem->attributes();
    }
    for (const size_t input : written.inputs) values_[input].consumers.insert(values_.size());
    values_.push_back(std::move(value));
  }
}

std::optional<CheckedProblem> Draft::ProblemWith(size_t node, const ValueIndices& inputs,
                                                 const Retyping& retyping) const {
  Problem problem{.op = std::string(values_[node].op->name),
                  .attributes = values_[node].attributes};
  for (const size_t input : inputs) {
    Operand& operand = problem.inputs.emplace_back(values_[input].operand);
    if (const auto found = retyping.find(input); found != retyping.end())
      operand.dtype = found->second;
  }
  return IfValid(std::move(problem));
}

std::vector<ValueIndices> Draft::Bypasses(size_t node,
                                          absl::FunctionRef<bool(size_t)> eligible) const {
  const ValueIndices& inputs = values_[node].inputs;
  std::vector<ValueIndices> choices = {inputs};
  for (const size_t cast : std::set(inputs.begin(), inputs.end())) {
    if (!values_[cast].is_cast() || !eligible(cast)) continue;
    std::vector<ValueIndices> bypassing = choices;
    for (ValueIndices& choice : bypassing) {
      for (size_t i = 0; i < inputs.size(); ++i) {
        if (inputs[i] == cast) choice[i] = values_[cast].inputs[0];
      }
    }
    choices.insert(choices.begin(), bypassing.begin(), bypassing.end());
  }
  choices.pop_back();
  return choices;
}

const RankedList& Draft::Ranked(const CheckedProblem& problem) {
  const auto [entry, added] = lists_.try_emplace(FormatProblem(problem));
  if (added && status_.ok()) {
    absl::StatusOr<RankedList> list = oracle_.rank(problem);
    status_ = list.status();
    if (list.ok()) entry->second = *std::move(list);
  }
  return entry->second;
}

const Candidate* Draft::PickFor(const std::optional<CheckedProblem>& problem) {
  if (!problem || !oracle_.supports(problem->op(), problem->dtypes())) return nullptr;
  const RankedList& list = Ranked(*problem);
  return list.candidates.empty() ? nullptr : list.candidates.data();
}

bool Draft::CanCopy(const Operand& operand) {
  return PickFor(IfValid({.op = std::string(IdentityOp().name), .inputs = {operand}})) != nullptr;
}

const RankedList& Draft::ListOf(size_t node) {
  Problem problem{.op = std::string(values_[node].op->name),
                  .attributes = values_[node].attributes};
  for (const size_t input : values_[node].inputs) problem.inputs.push_back(values_[input].operand);
  return Ranked(CheckedProblem::From(std::move(problem)).value());
}

void Draft::Rewire(size_t node, ValueIndices inputs, const std::string& reason) {
  ValueIndices released = std::exchange(values_[node].inputs, std::move(inputs));
  for (const size_t input : released) values_[input].consumers.erase(node);
  for (const size_t input : values_[node].inputs) values_[input].consumers.insert(node);
  while (!released.empty()) {
    const size_t index = released.back();
    released.pop_back();
    DraftValue& value = values_[index];
    if (!value.is_cast() || !value.consumers.empty()) continue;
    value.op = nullptr;
    value.dropped = reason;
    values_[value.inputs[0]].consumers.erase(index);
    released.push_back(value.inputs[0]);
  }
}

void Draft::ReplaceWithCopy(size_t cast, size_t source, const std::string& reason) {
  values_[cast].op = &IdentityOp();
  values_[cast].attributes.clear();
  values_[cast].stands_for_cast = true;
  Rewire(cast, {source}, reason);
}

void Draft::Retype(const Retyping& retyping) {
  for (const auto& [index, dtype] : retyping) values_[index].operand.dtype = dtype;
}

void Draft::PlaceResults() {
  for (size_t i = 0; i < values_.size(); ++i) {
    if (!values_[i].is_node()) continue;
    const Candidate* pick = PickOf(i);
    // A caller may give its device a name that no operand can have.
    const bool on_device =
        pick != nullptr && pick->impl_id.backend != "cpu" && CheckDeviceName(pick->device).ok();
    values_[i].operand.device = on_device ? pick->device : "";
  }
}

}  // namespace kjudge
