#include "kernels/core/graph.h"

#include <algorithm>
#include <span>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "kernels/base/limits.h"
#include "kernels/base/lines.h"
#include "kernels/base/text.h"
#include "kernels/core/op.h"
#include "kernels/core/ops/external.h"
#include "kernels/core/spelling.h"

namespace kjudge {
namespace {

constexpr absl::string_view kGraphLineForms =
    "a line is an input such as x = f32:4, or a node such as y = cast x to=bf16";

absl::string_view DefinedName(absl::string_view line) {
  const size_t equals = line.find('=');
  return equals == absl::string_view::npos ? ""
                                           : absl::StripAsciiWhitespace(line.substr(0, equals));
}

class GraphReader {
 public:
  explicit GraphReader(absl::string_view text) : text_(text) {}

  absl::Status Read(int64_t number, absl::string_view line) {
    if (line.size() > kMaxLineBytes)
      return Invalid("the line is above the limit of ", kMaxLineBytes, " bytes");
    const absl::string_view name = DefinedName(line);
    if (SplitWords(name).size() != 1)
      return Invalid(Quoted(line), " does not start with one name and =; ", kGraphLineForms);
    KJ_RETURN_IF_ERROR(CheckNewName(name));
    const std::vector<absl::string_view> words = SplitWords(line.substr(line.find('=') + 1));
    if (words.empty()) return Invalid("nothing follows =; ", kGraphLineForms);
    GraphValue value{.name = std::string(name), .line = static_cast<int>(number)};
    const bool input = absl::StrContains(words[0], ':') || ParseDType(words[0]).ok();
    KJ_RETURN_IF_ERROR(input ? ReadInput(words, value) : ReadNode(words, value));
    indices_.emplace(value.name, graph_.size());
    graph_.push_back(std::move(value));
    return absl::OkStatus();
  }

  size_t nodes() const { return nodes_; }
  Graph Take() && { return std::move(graph_); }

 private:
  absl::Status CheckNewName(absl::string_view name) const {
    KJ_RETURN_IF_ERROR(CheckName("a value's name", name));
    if (absl::StrContains(name, ':'))
      return Invalid("the name ", Quoted(name), " has a colon, which marks an operand; use _");
    const auto earlier = indices_.find(name);
    if (earlier == indices_.end()) return absl::OkStatus();
    return Invalid(Quoted(name), " is already defined on line ", graph_[earlier->second].line,
                   "; give each value its own name");
  }

  absl::Status ReadInput(std::span<const absl::string_view> words, GraphValue& value) const {
    if (graph_.size() - nodes_ == kMaxGraphInputs)
      return Invalid("the graph is above the limit of ", kMaxGraphInputs, " inputs; split it");
    KJ_ASSIGN_OR_RETURN(value.operand, ParseOperand(words[0]));
    if (words.size() > 1) {
      return Invalid("an input is one operand with no spaces, such as f32:512x768:T, but ",
                     Quoted(words[1]), " follows it");
    }
    if (value.operand.device == "cpu") value.operand.device.clear();
    return Located(Validate(value.operand), Quoted(words[0]));
  }

  absl::Status ReadNode(std::span<const absl::string_view> words, GraphValue& value) {
    if (++nodes_ > kMaxGraphNodes)
      return Invalid("the graph is above the limit of ", kMaxGraphNodes, " nodes; split it");
    KJ_RETURN_IF_ERROR(CheckOp(words));
    Problem problem{.op = std::string(words[0])};
    std::vector<absl::string_view> names;
    for (const absl::string_view word : words.subspan(1)) {
      if (word.find('=') < word.find(':')) {
        KJ_RETURN_IF_ERROR(ParseAttributeWord(word, problem.attributes));
      } else {
        names.push_back(word);
      }
    }
    for (const absl::string_view name : names) {
      const auto found = indices_.find(name);
      if (found == indices_.end()) return Undefined(name, value);
      value.inputs.push_back(found->second);
      problem.inputs.push_back(graph_[found->second].operand);
    }
    KJ_ASSIGN_OR_RETURN(CheckedProblem checked, CheckedProblem::From(std::move(problem)));
    value.operand = checked.output();
    value.problem = std::move(checked);
    return absl::OkStatus();
  }

  absl::Status CheckOp(std::span<const absl::string_view> words) const {
    if (words.size() == 1 && indices_.contains(words[0]))
      return Invalid(Quoted(words[0]), " is a value, not an op (did you mean copy ", words[0],
                     "?)");
    if (!IsExternalOp(words[0])) return FindOp(words[0]).status();
    return Invalid(Quoted(words[0]), " is an external op, whose output is unknown; use a built-in ",
                   "op, or write its result as an input such as y = f32:4");
  }

  absl::Status Undefined(absl::string_view name, const GraphValue& user) const {
    if (absl::StrContains(name, ':')) {
      return Invalid("a node takes names, not operands such as ", Quoted(name),
                     "; define it on an earlier line, as in x = f32:4");
    }
    if (name == user.name)
      return Invalid(Quoted(name), " is used in its own definition; use an earlier value");
    if (const int64_t later = LineThatDefines(name); later != 0) {
      return Invalid(Quoted(name), " is used before its definition on line ", later,
                     "; move that line above this one");
    }
    // Only the latest names, since comparing with each is slow.
    constexpr size_t kCompared = 256;
    std::vector<std::string> known;
    for (const GraphValue& value : std::span(graph_).last(std::min(graph_.size(), kCompared)))
      known.push_back(value.name);
    return Invalid("unknown name ", Quoted(name), Suggestion(name, known),
                   "; define it on an earlier line");
  }

  // 0 if none does.
  int64_t LineThatDefines(absl::string_view name) const {
    int64_t found = 0;
    ForEachLine(text_, "", [&](int64_t number, absl::string_view line) {
      if (found == 0 && DefinedName(line) == name) found = number;
      return absl::OkStatus();
    }).IgnoreError();
    return found;
  }

  absl::string_view text_;
  Graph graph_;
  absl::flat_hash_map<std::string, size_t> indices_;
  size_t nodes_ = 0;
};

}  // namespace

absl::Status CheckGraphBytes(absl::string_view text, absl::string_view file_name) {
  if (text.size() <= kMaxGraphBytes) return absl::OkStatus();
  return Invalid(file_name, " is above the limit of ", FormatBytes(kMaxGraphBytes),
                 " a graph; split it");
}

absl::StatusOr<Graph> ParseGraph(absl::string_view text, absl::string_view file_name) {
  KJ_RETURN_IF_ERROR(CheckGraphBytes(text, file_name));
  GraphReader reader(text);
  int64_t last = 1;
  KJ_RETURN_IF_ERROR(ForEachLine(text, file_name, [&](int64_t number, absl::string_view line) {
    last = number;
    return reader.Read(number, line);
  }));
  if (reader.nodes() == 0)
    return Invalid(file_name, ":", last, ": the graph ends with no nodes; ", kGraphLineForms);
  return std::move(reader).Take();
}

}  // namespace kjudge
