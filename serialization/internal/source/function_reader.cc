// Each line is parsed and becomes a node, under the name of its variable. What else FX puts on a
// line only frees variables, or names the result of an operator that is a statement in Python:
//
//   y += z;  y_1 = y;  y = z = None

#include "fxir/serialization/internal/source/function_reader.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/ir/internal/interrupt.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/source/global_names.h"
#include "fxir/serialization/internal/source/inputs.h"
#include "fxir/serialization/internal/source/tokenizer.h"
#include "fxir/serialization/internal/text/new_nodes.h"
#include "fxir/serialization/internal/text/printed_names.h"
#include "fxir/serialization/internal/text/python_operators.h"
#include "fxir/serialization/internal/text/readable.h"
#include "fxir/serialization/print.h"

namespace fxir::internal::text {
namespace {

using Kind = Syntax::Kind;
using StatementKind = SimpleStatement::Kind;

constexpr size_t npos = std::string_view::npos;

struct Step {
  Op op;
  std::string target;
  std::vector<Arg> args{};
  std::vector<Kwarg> kwargs{};
  Arg callable{};
};

// Whether no longer line could have been cut down to this one.
bool IsWhole(std::string_view line) {
  try {
    const std::vector<SimpleStatement> statements = ParseStatements(line);
    const SimpleStatement& last = statements.back();
    if (last.kind == StatementKind::kReturn) return true;
    if (last.kind != StatementKind::kAssign || last.targets[0].syntax.kind != Kind::kName)
      return false;
    return last.value.text == "None" || last.text.ends_with(']') ||
           (last.text.ends_with(')') && !last.value.text.starts_with("getattr("));
  } catch (const SyntaxError& error) {
    if (error.code() == ErrorCode::kLimitExceeded) throw;
    return false;
  }
}

class FunctionReader final : private Variables {
 public:
  FunctionReader(const FunctionText& text, bool is_generated, SourceGlobals& globals,
                 GraphModule& module, Warnings& warnings)
      : text_(text),
        is_generated_(is_generated),
        globals_(globals),
        module_(module),
        warnings_(warnings) {}

  void Read() {
    if (!text_.interruption.empty()) {
      Fail(text_.interruption,
           is_generated_
               ? "this line is no statement of the graph, which goes on below it; mend or delete it"
               : "FX writes no such line; if this is a model's own code, trace it first");
    }
    const FunctionInputs inputs = ReadInputs(text_);
    result_annotation_ = inputs.result_annotation;
    AddInputs(inputs);
    InterruptCheck interrupt;
    for (const FunctionText::Statement& line :
         std::span(text_.body).subspan(inputs.first_statement)) {
      interrupt.Tick();
      if (line.text == "pass") continue;
      if (&line == &text_.body.back() && IsCutShort(line.text)) {
        warnings_.push_back({line.text.data(), "this last line may be cut short, and is left out"});
        break;
      }
      trace_ = line.trace;
      Located(line.text, [&] { ReadLine(ParseStatements(line.text)); });
    }
    WarnOfCuts(module_.graph(), text_.header.empty() ? text_.body[0].text : text_.header, text_.gap,
               missing_, warnings_);
  }

 private:
  struct Variable {
    Arg value;
    bool is_freed = false;
    bool may_be_reused = false;  // A parameter whose node has another name.
  };

  bool IsCut() const { return text_.header.empty() || !text_.gap.empty() || !missing_.empty(); }

  bool IsCutShort(std::string_view last) const {
    if (!text_.returns) return !IsWhole(last);
    if (!is_generated_) return false;
    Consume(last, "return");
    const std::string_view result = Trim(last);
    if (result.empty() || BracketBalance(result) > 0) return true;
    if (result.starts_with("pytree.")) return !result.ends_with(')');
    // `return sum`, where the variable is `sum_1`.
    const auto found = variables_.find(result);
    if (found != variables_.end() && !found->second.is_freed) return false;
    return IsIdentifier(result) && !IsConstantWord(result) &&
           std::ranges::any_of(variables_, [result](const auto& entry) {
             return !entry.second.is_freed && entry.first.starts_with(result);
           });
  }

  // ---- Variables.

  bool Contains(std::string_view name) const override { return variables_.contains(name); }

  Arg Use(std::string_view name) override {
    const auto found = variables_.find(name);
    if (found == variables_.end()) {
      // A pass may leave a symbolic number among the arguments. But Dynamo names inputs so, too.
      const std::optional<Arg> symbol = globals_.annotations.FindSymbol(name);
      return symbol && !IsCut() ? *symbol : Arg(AddMissing(name, name));
    }
    if (found->second.is_freed) {
      Fail(name, Cat("'", name, "' was freed above; is this line cut short, or of another graph?"));
    }
    return found->second.value;
  }

  Node* AddMissing(std::string_view target, std::string_view name) {
    // Where nothing else was cut, an unknown result is a slip or the stump of a longer name.
    if (!is_generated_ || (in_return_ && !IsCut()) || !IsIdentifier(name) || target == "self") {
      std::vector<std::string> defined;
      for (const auto& entry : variables_) defined.emplace_back(entry.first);
      std::ranges::sort(defined);
      Fail(target, Cat("'", target, "' is not defined", DidYouMean(target, defined)));
    }
    Node* node = missing_.Add(module_.graph(), target, name);
    variables_[name] = {node};
    return node;
  }

  void Define(std::string_view name, Variable variable) {
    const auto [entry, is_new] = variables_.try_emplace(name);
    if (!is_new && !entry->second.may_be_reused) {
      Fail(name,
           Cat("'", name,
               missing_.Contains(name) ? "' is used before it is defined" : "' is defined twice",
               is_generated_ ? "" : "; if this is a model's own code, trace it first"));
    }
    entry->second = std::move(variable);
  }

  // ---- Nodes.

  void AddInputs(const FunctionInputs& inputs) {
    if (inputs.convention == CallingConvention::Kind::kBoxed) {
      module_.set_convention({.kind = inputs.convention});
    } else if (inputs.convention == CallingConvention::Kind::kPytree) {
      warnings_.push_back({text_.body[inputs.first_statement - 1].text.data(),
                           "source does not show how arguments and results nest, so this graph "
                           "takes and returns them flat"});
    }
    for (const auto& input : inputs.inputs)
      globals_.annotations.NoteSizes(input.parameter.annotation);
    std::vector<std::vector<Arg>> defaults;  // They are read while no parameter hides a global.
    for (const auto& [parameter, name] : inputs.inputs) {
      std::vector<Arg>& args = defaults.emplace_back();
      if (const std::optional<Syntax>& value = parameter.default_value) {
        args.push_back(Located(value->text, [&] { return arguments_.Read(*value); }));
        if (!missing_.empty()) FailExpecting("a constant", value->text);
      }
    }
    for (size_t i = 0; i < inputs.inputs.size(); ++i) {
      const auto& [parameter, name] = inputs.inputs[i];
      Step step{Op::kPlaceholder, Cat(parameter.stars, parameter.name), std::move(defaults[i])};
      Node* node = Add(name, parameter.annotation, step);
      if (name == parameter.name) continue;
      copies_[name] = parameter.name;
      if (!IsReservedName(parameter.name)) {
        variables_.try_emplace(parameter.name, Variable{.value = node, .may_be_reused = true});
      }
    }
  }

  Node* Add(std::string_view name, std::string_view annotation, const Step& step) {
    Graph& graph = module_.graph();
    if (step.op != Op::kOutput) Define(name, {});
    Node* node = Located(name, [&] {
      const std::optional<Name> exact =
          IsIdentifier(name) ? std::optional(ParseName(graph, name)) : std::nullopt;
      return AppendWithArguments(graph, step.op,
                                 graph.Intern(step.target, {.callable = step.callable}), step.args,
                                 step.kwargs, exact);
    });
    if (step.op != Op::kOutput) variables_[name].value = node;

    // Nodes with the same annotation and comment share their metadata.
    const std::string_view trace = step.op == Op::kOutput ? "" : trace_;
    if (annotation.empty() && trace.empty()) return node;
    std::shared_ptr<const Meta>& shared = metas_[std::pair(annotation, trace.data())];
    if (shared == nullptr) {
      Meta meta;
      globals_.annotations.Read(annotation, meta);
      if (!trace.empty()) {
        SharedText& text = traces_[trace.data()];
        if (text.empty()) text = StackTraceOf(trace);
        meta.stack_trace = text;
      }
      shared = std::make_shared<const Meta>(std::move(meta));
    }
    ShareMeta(node, shared);
    return node;
  }

  // ---- Statements.

  static std::string_view NameOf(const Assignee& target) {
    if (target.syntax.kind != Kind::kName) FailExpecting("a variable", target.syntax.text);
    return target.syntax.word;
  }

  void ReadLine(std::span<const SimpleStatement> statements) {
    while (!statements.empty()) {
      const SimpleStatement& statement = statements[0];
      statements = statements.subspan(1);
      const bool is_assignment = statement.kind == StatementKind::kAssign;
      if (module_.graph().output_node() != nullptr) {
        FailExpecting("nothing after the result", statement.text);
      } else if (statement.kind == StatementKind::kReturn) {
        ReadReturn(statement.value);
      } else if (is_assignment && statement.value.text == "None" &&
                 statement.targets[0].syntax.kind == Kind::kName) {
        for (const Assignee& target : statement.targets) Free(NameOf(target));
      } else if (statement.targets.size() != 1 || statement.kind == StatementKind::kUnpack ||
                 statement.kind == StatementKind::kDeclare) {
        FailExpecting("one variable and its value, as FX writes them", statement.text);
      } else if (is_assignment && statement.targets[0].syntax.kind == Kind::kName) {
        ReadAssignment(statement.targets[0], statement.value);
      } else {
        ReadUpdate(statement, statements.empty() ? nullptr : statements.data());
        statements = statements.subspan(1);
      }
    }
  }

  void Free(std::string_view name) {
    const auto found = variables_.find(name);
    if (found != variables_.end()) found->second.is_freed = true;
  }

  void ReadReturn(const Syntax& result) {
    in_return_ = true;
    const bool unflattens = result.kind == Kind::kCall && result.parts.size() == 3 &&
                            result.parts[0].word == "tree_unflatten";
    const Arg value = arguments_.Read(unflattens ? result.parts[1] : result);
    Add(result.text.substr(0, 0), result_annotation_, {Op::kOutput, "output", {value}});
  }

  void ReadAssignment(const Assignee& target, const Syntax& value) {
    const std::string_view name = target.syntax.word;
    if (value.kind == Kind::kName) {
      const auto copy = copies_.find(name);
      if (copy != copies_.end() && copy->second == value.word) return;
      if (!Contains(value.word) && !Contains(name)) return void(AddMissing(value.word, name));
      return Define(name, {Use(value.word)});
    }
    // FX puts an argument that the callee empties in a variable of its own.
    if (name.find("_boxed_arg_") != npos) return Define(name, {arguments_.Read(value)});
    Add(name, target.annotation, ReadStep(value));
  }

  // `y += z` or `y[0] = z`. The next statement gives the node's name: `y_1 = y`.
  void ReadUpdate(const SimpleStatement& update, const SimpleStatement* naming) {
    const Syntax& target = update.targets[0].syntax;
    const bool sets_item = update.kind == StatementKind::kAssign;
    if (sets_item && target.kind != Kind::kIndex) FailExpecting("a variable", target.text);
    const Syntax& object = sets_item ? target.parts[0] : target;
    if (naming == nullptr || naming->kind != StatementKind::kAssign ||
        naming->value.text != object.text) {
      Fail(update.text,
           Cat("FX names the result of this statement on its line: `;  name = ", object.text, "`"));
    }
    Step step{Op::kCallFunction, "operator.setitem", {arguments_.Read(object)}};
    if (sets_item) {
      step.args.push_back(arguments_.ReadIndex(target.parts[1]));
    } else {
      std::string_view name = FunctionOfSign(update.sign.substr(0, update.sign.size() - 1), 2);
      Consume(name, "operator.");
      step.target = Cat("operator.i", name.substr(0, name.find('_')));
    }
    step.args.push_back(arguments_.Read(update.value));
    Add(NameOf(naming->targets[0]), naming->targets[0].annotation, step);
  }

  // ---- What a node computes.

  static std::string_view FunctionOfSign(std::string_view sign, size_t arity) {
    for (const PythonOperator& each : kPythonOperators) {
      if (each.symbol == sign && each.arity == arity) return each.function;
    }
    FailExpecting("an operator that FX writes", sign);
  }

  Step ReadStep(const Syntax& value) {
    const AttributePath path = arguments_.PathOf(value);
    if (IsSelf(*path.root) && !path.parts.empty()) return {Op::kGetAttr, path.Joined()};
    const std::span<const Syntax> parts = value.parts;
    switch (value.kind) {
      case Kind::kCall:
        return ReadCall(value);
      case Kind::kAttribute:
        if (arguments_.QualifiedName(path)) break;
        return {Op::kCallFunction, "builtins.getattr", {arguments_.Read(parts[0]), value.word}};
      case Kind::kIndex:
        return {Op::kCallFunction,
                "operator.getitem",
                {arguments_.Read(parts[0]), arguments_.ReadIndex(parts[1])}};
      case Kind::kUnary:
        return ReadUnary(value);
      case Kind::kBinary:
        return {Op::kCallFunction,
                std::string(FunctionOfSign(value.word, 2)),
                {arguments_.Read(parts[0]), arguments_.Read(parts[1])}};
      default:
        break;
    }
    FailExpecting("a call or an operator", value.text);
  }

  // FX puts no brackets around a negative base, so its `-3 ** n` is a power of -3.
  Step ReadUnary(const Syntax& value) {
    const Syntax& operand = value.parts[0];
    if (value.word == "-" && operand.kind == Kind::kBinary && operand.word == "**") {
      const Syntax base = ParseExpression(Spanning(value.text, operand.parts[0].text));
      return {Op::kCallFunction,
              "operator.pow",
              {arguments_.Read(base), arguments_.Read(operand.parts[1])}};
    }
    return {
        Op::kCallFunction, std::string(FunctionOfSign(value.word, 1)), {arguments_.Read(operand)}};
  }

  static bool IsSelf(const Syntax& syntax) { return syntax.IsName("self"); }

  Step ReadCall(const Syntax& call) {
    const AttributePath callee = arguments_.PathOf(call.parts[0]);
    const Syntax& root = *callee.root;
    Step step{Op::kCallFunction, callee.Joined()};
    if (IsSelf(root) && !callee.parts.empty()) {
      step.op = Op::kCallModule;
    } else if (std::optional<std::string> name = arguments_.QualifiedName(callee)) {
      step.target = *std::move(name);
    } else if (!callee.parts.empty()) {
      step.op = Op::kCallMethod;
      step.args.push_back(arguments_.Read(root));
    } else if (root.kind == Kind::kName && !Contains(root.word)) {
      step.target = FunctionOfGlobal(root.word);
    } else if (const Arg function = arguments_.Read(root);
               function.kind() == Arg::Kind::kFunction) {
      step.target = function.reference().str();
    } else if (function.kind() == Arg::Kind::kOpaque) {
      step.target = Repr(function);
      step.callable = function;
    } else {
      FailExpecting("a function, a method or a layer", root.text);
    }
    arguments_.ReadArguments(call, step.args, step.kwargs);
    return step;
  }

  const FunctionText& text_;
  const bool is_generated_;
  SourceGlobals& globals_;
  GraphModule& module_;
  Warnings& warnings_;
  ArgumentReader arguments_{globals_, *this};

  absl::flat_hash_map<std::string_view, Variable> variables_;
  absl::flat_hash_map<std::string_view, std::string_view> copies_;  // Parameters, by node name.
  MissingInputs missing_;
  std::string_view result_annotation_;
  std::string_view trace_;
  bool in_return_ = false;
  absl::flat_hash_map<const char*, SharedText> traces_;
  absl::flat_hash_map<std::pair<std::string_view, const char*>, std::shared_ptr<const Meta>> metas_;
};

}  // namespace

void ReadFunction(const FunctionText& text, bool is_generated, SourceGlobals& globals,
                  GraphModule& module, Warnings& warnings) {
  FunctionReader(text, is_generated, globals, module, warnings).Read();
}

}  // namespace fxir::internal::text
