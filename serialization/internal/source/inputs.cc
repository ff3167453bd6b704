#include "fxir/serialization/internal/source/inputs.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/text/scanner.h"

namespace fxir::internal::text {
namespace {

using Convention = CallingConvention::Kind;
using Kind = SimpleStatement::Kind;

class InputReader {
 public:
  explicit InputReader(const FunctionText& text) : text_(text) {}

  FunctionInputs Read() && {
    if (!text_.header.empty()) ReadHeader();
    while (result_.first_statement < text_.body.size() &&
           ReadUnpacking(text_.body[result_.first_statement].text)) {
      ++result_.first_statement;
    }
    ReadNodeNames();
    return std::move(result_);
  }

 private:
  void ReadHeader() {
    FunctionHeader header = ParseFunctionHeader(text_.header);
    result_.result_annotation = header.result_annotation;
    const absl::flat_hash_set<std::string_view> required(text_.required.begin(),
                                                         text_.required.end());
    for (FunctionHeader::Parameter& parameter : header.parameters) {
      if (required.contains(parameter.name)) parameter.default_value.reset();
      const std::string_view name = parameter.name;
      result_.inputs.push_back({std::move(parameter), name});
    }
  }

  // Returns whether the line does nothing but unpack the parameters.
  bool ReadUnpacking(std::string_view line) {
    if (line == "args_iter = iter(args_list)") {
      StartUnpacking(Convention::kBoxed);
      return true;
    }
    if (line == "args_list.clear()") return result_.convention == Convention::kBoxed;
    // The last line of a cut text may stop anywhere, and is left to the reader of the body.
    if (!text_.returns && line.data() == text_.body.back().text.data()) return false;
    if (std::string_view rest = line; ConsumeWord(rest) == "return") return false;

    const std::vector<SimpleStatement> statements = ParseStatements(line);
    const SimpleStatement& first = statements[0];
    if (first.kind == Kind::kDeclare) {
      for (const SimpleStatement& statement : statements) {
        if (statement.kind != Kind::kDeclare) FailExpecting("a declaration", statement.text);
        declared_[statement.targets[0].syntax.text] = statement.targets[0].annotation;
      }
      return true;
    }
    if (statements.size() > 1) return false;
    const Syntax& value = first.value;
    const bool flattens =
        value.kind == Syntax::Kind::kCall && value.parts[0].word == "tree_flatten_spec";
    if (first.kind == Kind::kUnpack && (flattens || value.IsName("args_list"))) {
      StartUnpacking(flattens ? Convention::kPytree : Convention::kBoxed);
    } else if (result_.convention != Convention::kBoxed || value.text != "next(args_iter)") {
      return false;
    }
    for (const Assignee& target : first.targets) AddUnpacked(target);
    return true;
  }

  void StartUnpacking(Convention convention) {
    result_.convention = convention;
    result_.inputs.clear();
  }

  void AddUnpacked(const Assignee& target) {
    const Syntax& name = target.syntax;
    if (name.kind != Syntax::Kind::kName) FailExpecting("a name", name.text);
    const std::string_view annotation =
        target.annotation.empty() ? declared_[name.word] : target.annotation;
    result_.inputs.push_back(
        {{.stars = "", .name = name.word, .annotation = annotation}, name.word});
  }

  // FX copies a parameter to a variable of the node's name, where the two differ. `self` is an
  // input only if it is copied.
  void ReadNodeNames() {
    absl::flat_hash_map<std::string_view, std::string_view> copies;
    for (const FunctionText::Statement& statement : text_.body) {
      std::string_view rest = statement.text;
      const std::string_view copy = ConsumeWord(rest);
      if (Consume(rest, "=") && rest.find_first_of("(;") == rest.npos) {
        copies.emplace(Trim(rest), copy);
      }
    }
    for (FunctionInputs::Input& input : result_.inputs) {
      const auto copy = copies.find(input.parameter.name);
      if (copy != copies.end()) input.node_name = copy->second;
    }
    if (!result_.inputs.empty() && result_.inputs[0].node_name == "self") {
      result_.inputs.erase(result_.inputs.begin());
    }
  }

  const FunctionText& text_;
  FunctionInputs result_;
  absl::flat_hash_map<std::string_view, std::string_view> declared_;  // Annotations, by name.
};

}  // namespace

FunctionInputs ReadInputs(const FunctionText& text) { return InputReader(text).Read(); }

}  // namespace fxir::internal::text
