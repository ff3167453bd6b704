// Writes a statement for each node, after which the variables that it used last are released.

#include "fxir/interop/python/native/fx_source.h"

#include <algorithm>
#include <span>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "fxir/interop/python/native/decode.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/node_map.h"

namespace fxir::python {
namespace {

using internal::Append;
using internal::Cat;
using Kind = Arg::Kind;

// Far below the nesting at which Python's parser gives up.
constexpr size_t kMaxNesting = 32;

// Ends the writing of a graph that is left to FX.
struct Unusual {};

void Require(bool is_usual) {
  if (!is_usual) throw Unusual();
}

std::string Text(nb::handle text) {
  Require(!text.is_none());
  return std::string(View(text));
}

class Writer {
 public:
  Writer(const Graph& graph, nb::handle spelling, nb::handle builder)
      : graph_(graph),
        spelling_(spelling),
        decoder_([builder] { return builder; }),
        names_(graph),
        last_users_(graph) {}

  FxSource Write() && {
    const Node* output = graph_.output_node();
    Require(output != nullptr && output->next() == nullptr && output->num_args() == 1);
    for (const Node* node : graph_.nodes()) {
      names_[node] = node->name();
      for (size_t i = 0; i < node->num_operands(); ++i) last_users_[node->operand(i)] = node;
    }
    size_t position = 0;
    for (const Node* node : graph_.nodes()) {
      const size_t size = out_.size();
      if (node->op() == Op::kPlaceholder) {
        WritePlaceholder(*node);
      } else if (node != output) {
        WriteStatement(*node);
      }
      if (out_.size() > size) source_.node_of_line.push_back(position);
      ++position;
    }
    source_.result = Expression(output->arg(0));
    source_.result_annotation = Annotated(*output, " -> ");
    source_.statements = std::move(out_);
    return std::move(source_);
  }

 private:
  void WritePlaceholder(const Node& node) {
    std::string_view name = node.target();
    std::string parameter = Cat(name, Annotated(node, " : "));
    if (node.num_args() > 0) Append(parameter, " = ", Expression(node.arg(0)));
    source_.parameters.push_back(std::move(parameter));
    while (name.starts_with('*')) name.remove_prefix(1);
    if (name != names_[&node]) Append(out_, "    ", names_[&node], " = ", name, "\n");
  }

  void WriteStatement(const Node& node) {
    const Attributes& notes = node.meta().extra;
    Require(!notes.Contains("is_wrapped") && !notes.Contains("boxed_arg_indices"));
    out_ += "    ";
    if (node.op() == Op::kCallFunction) {
      WriteFunctionCall(node);
    } else if (node.op() == Op::kCallMethod) {
      Require(node.num_args() > 0 && node.arg(0).is_node());
      WriteAssignment(node);
      out_ += Member(Expression(node.arg(0)), node.target());
      WriteArguments(node, 1);
    } else {
      WriteAssignment(node);
      out_ += Member("self", node.target());
      if (node.op() == Op::kCallModule) WriteArguments(node, 0);
    }
    WriteReleases(node);
  }

  void WriteAssignment(const Node& node) {
    out_ += names_[&node];
    out_ += Annotated(node, " : ");
    out_ += " = ";
  }

  void WriteFunctionCall(const Node& node) {
    const auto& [text, is_in_place] = CalleeOf(node.target());
    const bool has_syntax = text.find("{}") != std::string::npos;
    if (is_in_place) {
      Require(node.num_args() > 0 && node.arg(0).is_node());
      WriteSyntax(text, node);
      out_ += ";  ";
    }
    WriteAssignment(node);
    if (is_in_place) {
      WriteArg(node.arg(0), out_);
    } else if (has_syntax) {
      WriteSyntax(text, node);
    } else if (text == "getattr" && node.num_args() == 2 && node.arg(1).is_string()) {
      const Arg name = node.arg(1);
      Require(node.arg(0).is_node() && internal::IsIdentifier(name.text()) &&
              !internal::IsPythonKeyword(name.text()));
      out_ += Member(Expression(node.arg(0)), name.text());
    } else {
      out_ += text;
      WriteArguments(node, 0);
    }
  }

  // `format` has a `{}` for each argument.
  void WriteSyntax(std::string_view format, const Node& node) {
    for (size_t i = 0; i < node.num_args(); ++i) {
      const size_t hole = format.find("{}");
      Require(hole != std::string_view::npos);
      out_ += format.substr(0, hole);
      WriteArg(node.arg(i), out_);
      format.remove_prefix(hole + 2);
    }
    Require(format.find("{}") == std::string_view::npos);
    out_ += format;
  }

  void WriteArguments(const Node& node, size_t first) {
    std::string_view separator;
    out_ += '(';
    for (size_t i = first; i < node.num_args(); ++i) {
      out_ += std::exchange(separator, ", ");
      WriteArg(node.arg(i), out_);
    }
    for (const auto& [key, value] : node.kwargs()) {
      Append(out_, std::exchange(separator, ", "), key, " = ");
      WriteArg(value, out_);
    }
    out_ += ')';
  }

  void WriteReleases(const Node& node) {
    const size_t size = out_.size();
    const auto release = [&](const Node* dead) {
      Append(out_, out_.size() == size ? ";  " : "", names_[dead], " = ");
    };
    for (const Node* input : node.inputs()) {
      if (last_users_[input] == &node) release(input);
    }
    if (!node.has_users()) release(&node);
    out_ += out_.size() == size ? "\n" : "None\n";
  }

  static std::string Member(std::string object, std::string_view path) {
    Require(std::cmp_less(std::ranges::count(path, '.'), kMaxNesting));
    while (true) {
      const std::string_view part = path.substr(0, path.find('.'));
      object = internal::IsIdentifier(part) ? Cat(object, ".", part)
                                            : Cat("getattr(", object, ", \"", part, "\")");
      if (part.size() == path.size()) return object;
      path.remove_prefix(part.size() + 1);
    }
  }

  std::string Expression(const Arg& arg) {
    std::string text;
    WriteArg(arg, text);
    return text;
  }

  void WriteArg(const Arg& arg, std::string& out, size_t depth = 0) {
    if (arg.is_node()) {
      out += names_[arg.as_node()];
    } else if (arg.is_int()) {
      Append(out, arg.as_int());
    } else if (arg.is_container()) {
      WriteContainer(arg, out, depth);
    } else {
      std::string& text = constants_[arg];
      if (text.empty()) text = Text(spelling_.attr("constant")(decoder_.Decode(arg)));
      out += text;
    }
  }

  void WriteContainer(const Arg& arg, std::string& out, size_t depth) {
    const bool is_list = arg.kind() == Kind::kList;
    const bool is_slice = arg.kind() == Kind::kSlice;
    const bool is_tuple = arg.kind() == Kind::kTuple || arg.kind() == Kind::kSize;
    Require(depth < kMaxNesting && (is_list || is_slice || is_tuple));
    out += is_list ? "[" : (is_slice ? "slice(" : "(");
    std::string_view separator;
    for (const Arg& item : arg) {
      out += std::exchange(separator, ", ");
      WriteArg(item, out, depth + 1);
    }
    out += is_list ? "]" : (arg.size() == 1 ? ",)" : ")");
  }

  std::string Annotated(const Node& node, std::string_view separator) {
    const Annotation& type = node.meta().type;
    if (type.text.empty()) return "";
    return Cat(separator, Text(spelling_.attr("annotation")(decoder_.Decode(type))));
  }

  struct Callee {
    std::string text;  // A name, or an operator's format.
    bool is_in_place = false;
  };

  const Callee& CalleeOf(Target target) {
    Callee& callee = callees_[target.id()];
    if (callee.text.empty()) {
      const nb::object spelled = spelling_.attr("callee")(decoder_.Callable(target));
      callee = {Text(spelled[0]), nb::cast<bool>(spelled[1])};
    }
    return callee;
  }

  const Graph& graph_;
  nb::handle spelling_;
  Decoder decoder_;
  NodeMap<std::string> names_;
  NodeMap<const Node*> last_users_;
  absl::flat_hash_map<uint32_t, Callee> callees_;
  absl::flat_hash_map<Arg, std::string, std::hash<Arg>> constants_;
  std::string out_;
  FxSource source_;
};

}  // namespace

std::optional<FxSource> WriteFxSource(const GraphModule& module, nb::handle spelling,
                                      nb::handle builder) {
  try {
    return Writer(module.graph(), spelling, builder).Write();
  } catch (const Unusual&) {
    return std::nullopt;
  }
}

}  // namespace fxir::python
