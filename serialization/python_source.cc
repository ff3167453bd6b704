// Generates the source of `forward` as FX does: a statement for each node, after which the
// variables that it used last are released.

#include "fxir/serialization/python_source.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_join.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/lifting.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/internal/tree_specs.h"
#include "fxir/ir/node_map.h"
#include "fxir/serialization/internal/source/annotations.h"
#include "fxir/serialization/internal/text/literals.h"
#include "fxir/serialization/internal/text/printed_names.h"
#include "fxir/serialization/internal/text/python_operators.h"
#include "fxir/serialization/internal/text/python_scope.h"
#include "fxir/serialization/internal/text/readable.h"

namespace fxir {
namespace internal::text {
namespace {

using Kind = Arg::Kind;
using Convention = CallingConvention::Kind;

struct Parameter {
  size_t stars = 0;
  std::string name;
  const Node* placeholder = nullptr;

  std::string starred() const { return std::string(stars, '*') + name; }
};

std::string Join(const std::vector<std::string>& parts) { return absl::StrJoin(parts, ", "); }

Arg FunctionOf(Target target) {
  if (!target.details().callable.is_none()) return target.details().callable;
  const std::string& module = target.details().module;
  const std::string_view name = target;
  if (name.starts_with("torch.ops.") || !name.starts_with(module + ".")) return Arg::Function(name);
  return Arg::Function({module, name.substr(module.size() + 1)});
}

// Whether the spec is export's `(args, kwargs)` for these parameters. FX takes any tuple and dict
// for that, even where they are the two parameters themselves.
bool SplitsKeywords(const TreeSpec& spec, const std::vector<std::string>& names) {
  if (!IsArgsAndKwargs(spec)) return false;
  const TreeSpec& args = spec.children[0];
  const TreeSpec& kwargs = spec.children[1];
  if (args.children.size() + kwargs.context.size() != names.size()) return false;
  const auto keywords = std::span(names).subspan(args.children.size());
  return names.size() != 2 || std::ranges::equal(keywords, kwargs.context, std::equal_to<Arg>());
}

class SourceWriter {
 public:
  // With `records`, nodes get their values as annotations and their stack traces as comments.
  SourceWriter(const GraphModule& module, bool bound, const StaleRecords* records = nullptr)
      : graph_(module.graph()),
        convention_(internal::ConventionInForce(module)),
        bound_(bound),
        records_(records),
        scope_(bound),
        variables_(graph_),
        last_users_(graph_) {}

  BoundSource Write() {
    const std::string function = WriteFunction();
    return {scope_.Preamble() + function, scope_.TakeGlobals()};
  }

  const PythonScope& scope() const { return scope_; }

  std::string WriteFunction() {
    ClaimNames();
    const std::string signature = Signature();
    WriteUnpacking();
    for (const Node* node : graph_.nodes()) {
      for (const Node* input : node->inputs()) last_users_[input] = node;
    }
    for (const Node* node : graph_.nodes()) WriteNode(*node);
    if (body_.empty()) body_ = "    pass\n";
    const std::string result = Annotated("", graph_.output_node(), " -> ");
    return Cat("def forward(", signature, ")", result, ":\n", body_);
  }

 private:
  // ---- Names. Parameters come first, since callers may pass them by keyword.

  void ClaimNames() {
    scope_.Claim("self");
    placeholders_ = graph_.FindNodes(Op::kPlaceholder);
    if (convention_.kind == Convention::kPytree) {
      ClaimPytreeParameters();
    } else if (convention_.kind == Convention::kBoxed) {
      AddParameter("args_list");
    } else {
      for (const Node* node : placeholders_) {
        const bool is_self = node == placeholders_[0] && node->target() == "self";
        variables_[node] = is_self ? "self" : AddParameter(node->target(), node);
      }
    }
    for (const Node* node : graph_.nodes()) {
      if (variables_[node].empty()) variables_[node] = scope_.Claim(node->name());
    }
    scope_.Claim("forward");
  }

  // A placeholder may take over the parameter of its own name.
  void ClaimPytreeParameters() {
    absl::flat_hash_map<std::string, const Node*> placeholders;
    for (const Node* node : placeholders_) placeholders[node->name()] = node;
    for (const std::string& name : std::span(convention_.arg_names).subspan(HasSelf() ? 1 : 0)) {
      const std::string& variable = AddParameter(name);
      const auto same = placeholders.find(variable);
      if (same != placeholders.end()) variables_[same->second] = variable;
    }
  }

  bool HasSelf() const {
    return !convention_.arg_names.empty() && convention_.arg_names[0] == "self";
  }

  // Only one parameter may have one star, and one two.
  const std::string& AddParameter(std::string_view starred, const Node* placeholder = nullptr) {
    size_t stars = starred.starts_with("**") ? 2 : starred.starts_with('*') ? 1 : 0;
    const std::string name = scope_.ClaimParameter(starred.substr(stars));
    if (stars > 0 && std::exchange(has_starred_[stars - 1], true)) stars = 0;
    parameters_.push_back({stars, name, placeholder});
    return parameters_.back().name;
  }

  // ---- The start of the function.

  std::string Signature() {
    std::vector<std::string> parts = {"self"};
    std::optional<std::string> keywords;
    bool needs_default = false;
    bool keyword_only = false;
    for (const Parameter& parameter : parameters_) {
      const Node* node = parameter.placeholder;
      const std::string declared = Annotated(parameter.starred(), node, ": ");
      if (parameter.stars == 2) {
        keywords = declared;
      } else if (parameter.stars == 1) {
        parts.push_back(declared);
        keyword_only = true;
      } else if (node != nullptr && node->num_args() > 0) {
        parts.push_back(Cat(declared, "=", Expression(node->arg(0))));
        needs_default = true;
      } else if (needs_default && !keyword_only) {
        parts.push_back(declared + "=...");
        WriteRequirement(parameter.name);
      } else {
        parts.push_back(declared);
      }
    }
    if (keywords) parts.push_back(*keywords);
    return Join(parts);
  }

  // `text` with the value of `node`, or its type if the host holds that. A type's text is never
  // pasted.
  std::string Annotated(const std::string& text, const Node* node, std::string_view separator) {
    if (records_ != nullptr && node != nullptr && node->op() != Op::kOutput) {
      const std::string annotation = AnnotationOf(records_->ValueOf(node));
      return annotation.empty() ? text : Cat(text, separator, annotation);
    }
    if (!bound_ || node == nullptr || node->meta().type.origin == nullptr) return text;
    return Cat(text, separator, scope_.Constant(node->meta().type.origin));
  }

  // Python has no syntax for a required parameter that follows one with a default.
  void WriteRequirement(const std::string& name) {
    Append(body_, "    if ", name, " is ...:\n        raise ", scope_.Builtin("TypeError"), "(",
           Quote(Cat("forward() is missing the argument '", name, "'")), ")\n");
  }

  void WriteUnpacking() {
    if (convention_.kind == Convention::kPlain) return;
    if (convention_.kind == Convention::kCustom) {
      if (bound_) {
        throw Error(ErrorCode::kUnsupported,
                    "cannot write Python for a graph with a code generator of its own");
      }
      body_ += "    # The graph's own code generator, which may change the arguments and the\n";
      body_ += "    # result, is not applied here.\n";
      return;
    }
    if (placeholders_.empty()) return;

    std::vector<std::string> variables;
    if (convention_.kind == Convention::kPytree && HasSelf()) variables.emplace_back("self");
    for (const Node* node : placeholders_) {
      variables.push_back(variables_[node]);
      if (records_ == nullptr) continue;
      const std::string declared = Annotated(variables.back(), node, ": ");
      if (declared != variables.back()) Append(body_, "    ", declared, "\n");
    }
    Append(body_, "    ", Join(variables), ", = ");
    if (convention_.kind == Convention::kBoxed) {
      body_ += "args_list\n    args_list.clear()\n";
    } else {
      Append(body_, scope_.Constant(Arg::Function("torch.fx._pytree.tree_flatten_spec")), "(");
      Append(body_, PytreeInputs(), ", self._in_spec)\n");
    }
  }

  std::string PytreeInputs() {
    std::vector<std::string> args;
    if (HasSelf()) args.emplace_back("self");
    for (const Parameter& parameter : parameters_) {
      args.push_back(parameter.stars == 1 ? parameter.starred() : parameter.name);
    }
    const TreeSpec& spec = convention_.in_spec;
    if (!SplitsKeywords(spec, convention_.arg_names)) return Cat("[", Join(args), "]");
    const size_t positional = spec.children[0].children.size();
    std::vector<std::string> kwargs;
    for (const Arg& key : spec.children[1].context) {
      kwargs.push_back(Cat(Expression(key), ": ", args[positional + kwargs.size()]));
    }
    args.resize(positional);
    return Cat("([", Join(args), "], {", Join(kwargs), "})");
  }

  // ---- Statements.

  void WriteNode(const Node& node) {
    if (node.op() == Op::kPlaceholder) return;
    if (node.op() == Op::kOutput) return Append(body_, "    return ", Result(node), "\n");
    if (records_ != nullptr) WriteComment(node);
    const std::string variable = Annotated(variables_[&node], &node, ": ");
    Append(body_, "    ", variable, " = ", Computation(node));
    std::string freed;
    for (const Node* input : node.inputs()) {
      const bool is_last = last_users_[input] == &node && variables_[input] != "self";
      if (is_last) Append(freed, variables_[input], " = ");
    }
    if (!node.has_users()) Append(freed, variables_[&node], " = ");
    body_ += freed.empty() ? "\n" : Cat(";  ", freed, "None\n");
  }

  // A comment holds until the next one.
  void WriteComment(const Node& node) {
    std::string comment = TraceComment(node.meta().stack_trace.view());
    if (comment == last_comment_) return;
    Append(body_, body_.empty() ? "" : "\n", "    # ", comment, "\n");
    last_comment_ = std::move(comment);
  }

  std::string Result(const Node& output) {
    const Arg result = output.num_args() > 0 ? output.arg(0) : Arg();
    const std::optional<TreeSpec>& spec = convention_.out_spec;
    if (convention_.kind != Convention::kPytree || !spec) return Expression(result);
    const bool is_lone_leaf = spec->is_leaf() && !result.is_sequence();
    const std::string leaves = Expression(is_lone_leaf ? List{result} : result);
    return Cat(scope_.Constant(Arg::Function("torch.utils._pytree.tree_unflatten")), "(", leaves,
               ", self._out_spec)");
  }

  std::string Computation(const Node& node) {
    if (node.op() == Op::kGetAttr) return scope_.Attribute("self", node.target());
    const Arg all_args = node.args();
    std::span<const Arg> args = ArgSpan(all_args);
    const std::vector<Kwarg> kwargs = node.kwargs();
    std::string callee;
    if (node.op() == Op::kCallModule) {
      callee = scope_.Attribute("self", node.target());
    } else if (node.op() == Op::kCallMethod) {
      callee = scope_.Attribute(Receiver(node.arg(0)), node.target());
      args = args.subspan(1);
    } else {
      if (kwargs.empty() && node.target().details().callable.is_none()) {
        if (std::optional<std::string> text = WithSyntax(node.target(), args)) return *text;
      }
      callee = Expression(FunctionOf(node.target()));
      // A custom operator exists once the module that registers it has been imported.
      if (node.target().str().starts_with("torch.ops."))
        scope_.Require(node.target().details().module);
    }

    std::vector<std::string> parts = Expressions(args);
    for (const auto& [key, value] : kwargs) {
      parts.push_back(IsPlainName(key) ? Cat(key, "=", Expression(value))
                                       : Cat("**{", Quote(key), ": ", Expression(value), "}"));
    }
    return Cat(callee, "(", Join(parts), ")");
  }

  // A call that Python has syntax for. The in-place operators stay calls: `x += 1` would rebind an
  // `x` that is a number.
  std::optional<std::string> WithSyntax(std::string_view function, std::span<const Arg> args) {
    const auto* known = std::ranges::find(kPythonOperators, function, &PythonOperator::function);
    if (known != std::end(kPythonOperators) && known->arity == args.size()) {
      const std::string first = Operand(args[0]);
      if (args.size() == 1) return Cat(known->symbol, first);
      return Cat(first, " ", known->symbol, " ", Operand(args[1]));
    }
    if (args.size() != 2 || !args[0].is_node()) return std::nullopt;
    if (function == "operator.getitem") return Cat(Expression(args[0]), "[", Index(args[1]), "]");
    if (function == "builtins.getattr" && args[1].is_string()) {
      return scope_.Member(Expression(args[0]), args[1].text());
    }
    return std::nullopt;
  }

  // ---- Expressions.

  std::string Operand(const Arg& arg) {
    const std::string text = Expression(arg);
    return text.starts_with('-') ? Cat("(", text, ")") : text;
  }

  std::string Receiver(const Arg& arg) {
    return arg.is_node() ? Expression(arg) : Cat("(", Expression(arg), ")");
  }

  std::string Index(const Arg& index) {
    if (index.kind() != Kind::kTuple || index.size() == 0) return Subscript(index);
    std::vector<std::string> parts;
    for (const Arg& item : index) parts.push_back(Subscript(item));
    return Join(parts) + (index.size() == 1 ? "," : "");
  }

  std::string Subscript(const Arg& item) {
    if (item.kind() == Kind::kEllipsis) return "...";
    if (item.kind() != Kind::kSlice) return Expression(item);
    std::vector<std::string> bounds;
    for (const Arg& bound : item) bounds.push_back(bound.is_none() ? "" : Expression(bound));
    if (bounds.back().empty()) bounds.pop_back();
    return absl::StrJoin(bounds, ":");
  }

  std::vector<std::string> Expressions(std::span<const Arg> args) {
    std::vector<std::string> parts;
    for (const Arg& arg : args) parts.push_back(Expression(arg));
    return parts;
  }

  std::string Expression(const Arg& arg) {
    if (arg.is_node()) return variables_[arg.as_node()];
    if (const std::optional<NamedTupleParts> tuple = AsNamedTuple(arg)) return NamedTuple(*tuple);
    if (arg.is_container() && arg.kind() != Kind::kObject) return Container(arg);
    if (arg.kind() == Kind::kOpaque && !bound_) {
      try {
        return Expression(arg.as_opaque()->Portable());
      } catch (const Error&) {
        // Then the scope says what stood here.
      }
    }
    return scope_.Constant(arg);
  }

  std::string NamedTuple(const NamedTupleParts& tuple) {
    // torch's own result types take their items as one sequence.
    const bool is_struct = tuple.type.kind() == Kind::kClass &&
                           tuple.type.reference().module() == "torch.return_types";
    const std::string type = Operand(tuple.type);
    const std::string items = Join(Expressions(tuple.items));
    return is_struct ? Cat(type, "([", items, "])") : Cat(type, "(", items, ")");
  }

  std::string Container(const Arg& arg) {
    const std::vector<std::string> parts = Expressions({arg.begin(), arg.end()});
    const std::string items = Join(parts);
    switch (arg.kind()) {
      case Kind::kList:
        return Cat("[", items, "]");
      case Kind::kSize:
        return Cat(scope_.Constant(Arg::Class("torch.Size")), "([", items, "])");
      case Kind::kSlice:
      case Kind::kRange:
        return Cat(scope_.Builtin(arg.kind() == Kind::kSlice ? "slice" : "range"), "(", items, ")");
      case Kind::kDict: {
        std::vector<std::string> entries;
        for (size_t i = 0; i < parts.size(); i += 2)
          entries.push_back(parts[i] + ": " + parts[i + 1]);
        return Cat("{", Join(entries), "}");
      }
      default:
        return Cat("(", items, parts.size() == 1 ? ",)" : ")");
    }
  }

  const Graph& graph_;
  const CallingConvention& convention_;
  const bool bound_;
  const StaleRecords* const records_;
  PythonScope scope_;
  std::vector<Node*> placeholders_;
  std::vector<Parameter> parameters_;
  bool has_starred_[2] = {};
  NodeMap<std::string> variables_;
  NodeMap<const Node*> last_users_;
  std::string body_;
  std::string last_comment_;
};

}  // namespace
}  // namespace internal::text

std::string ToPython(const GraphModule& module) {
  return internal::text::SourceWriter(module, /*bound=*/false).Write().source;
}

std::string ToReadable(const GraphModule& module) {
  const internal::StaleRecords records(module);
  internal::text::ReadableWriter classes;
  module.ForEachGraph([&](const std::string& path, const GraphModule& each) {
    internal::text::SourceWriter writer(each, /*bound=*/false, &records);
    const std::string function = writer.WriteFunction();
    classes.Add(path, each.name(), function, writer.scope());
  });
  return classes.Finish();
}

BoundSource ToBoundPython(const GraphModule& module) {
  return internal::text::SourceWriter(module, /*bound=*/true).Write();
}

}  // namespace fxir
