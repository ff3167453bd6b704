// FX's printed form and its table. FX formats a call's arguments with a function of its own, and
// all else with Python's `str`, which for a container is the `repr` of its items.

#include "fxir/serialization/print.h"

#include <algorithm>
#include <optional>
#include <ostream>
#include <string_view>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/text/host.h"
#include "fxir/serialization/internal/text/literals.h"
#include "fxir/serialization/internal/text/printed_names.h"

namespace fxir {
namespace internal::text {
namespace {

using Kind = Arg::Kind;

enum class Style : uint8_t { kArgument, kStr, kRepr };

std::string DeviceRepr(std::string_view name) {
  const size_t colon = name.find(':');
  if (colon == name.npos) return Cat("device(type=", Quote(name), ")");
  return Cat("device(type=", Quote(name.substr(0, colon)), ", index=", name.substr(colon + 1), ")");
}

class Printer {
 public:
  explicit Printer(const Host* host) : host_(host) {}

  std::string Take() { return std::move(out_); }

  void Print(const Graph& graph) {
    out_ += "graph():";
    for (const Node* node : graph.nodes()) {
      out_ += "\n    ";
      Print(*node);
    }
  }

  void Print(const Node& node) {
    if (node.op() == Op::kOutput) {
      out_ += "return ";
      Print(node.num_args() > 0 ? node.arg(0) : Arg(), Style::kStr);
      return;
    }
    const std::string_view type = node.meta().type.text.view();
    Append(out_, "%", node.name(), " : ", type, type.empty() ? "" : " ",
           "[num_users=", node.users().size(), "] = ", OpName(node.op()), "[target=", node.target(),
           "]");
    if (node.is_call()) {
      PrintCall(node);
    } else if (node.op() == Op::kPlaceholder && node.num_args() > 0) {
      out_ += "(default=";
      Print(node.arg(0), Style::kStr);
      out_ += ')';
    }
  }

  void Print(const Arg& arg, Style style) {
    if (arg.is_node()) {
      if (arg.as_node() == nullptr) {
        throw Error(ErrorCode::kInvalidArgument, "cannot print a null node");
      }
      Append(out_, style == Style::kArgument ? "%" : "", arg.as_node()->name());
    } else if (const std::optional<NamedTupleParts> tuple = AsNamedTuple(arg)) {
      PrintNamedTuple(*tuple, style);
    } else if (arg.is_container() && arg.kind() != Kind::kObject) {
      PrintContainer(arg, style == Style::kArgument ? style : Style::kRepr);
    } else {
      out_ += Constant(arg, style == Style::kRepr);
    }
  }

  void PrintKwargs(const Node& node, Style style) {
    const char* separator = "";
    out_ += '{';
    for (const auto& [key, value] : node.kwargs()) {
      Append(out_, std::exchange(separator, ", "), style == Style::kRepr ? Quote(key) : key, ": ");
      Print(value, style);
    }
    out_ += '}';
  }

 private:
  void PrintCall(const Node& node) {
    out_ += "(args = ";
    Print(node.args(), Style::kArgument);
    out_ += ", kwargs = ";
    PrintKwargs(node, Style::kArgument);
    out_ += ')';
  }

  void PrintContainer(const Arg& arg, Style style) {
    if (arg.kind() == Kind::kList) {
      PrintItems("[", arg, "]", style);
    } else if (arg.kind() == Kind::kDict) {
      PrintDict(arg, style);
    } else if (arg.kind() == Kind::kSlice) {
      PrintItems("slice(", arg, ")", Style::kRepr);
    } else if (arg.kind() == Kind::kRange) {
      PrintItems("range(", ArgSpan(std::span(arg.begin(), arg[2] == Arg(1) ? 2 : 3)), ")",
                 Style::kRepr);
    } else if (arg.kind() == Kind::kSize && style == Style::kRepr) {
      PrintItems("torch.Size([", arg, "])", style);
    } else {
      PrintItems("(", arg, arg.size() == 1 ? ",)" : ")", style);
    }
  }

  template <typename Items>
  void PrintItems(std::string_view open, const Items& items, std::string_view close, Style style) {
    const char* separator = "";
    out_ += open;
    for (const Arg& item : items) {
      out_ += std::exchange(separator, ", ");
      Print(item, style);
    }
    out_ += close;
  }

  void PrintDict(const Arg& dict, Style style) {
    out_ += '{';
    for (size_t i = 0; i < dict.size(); i += 2) {
      if (i > 0) out_ += ", ";
      Print(dict[i], style == Style::kRepr ? style : Style::kStr);
      out_ += ": ";
      Print(dict[i + 1], style);
    }
    out_ += '}';
  }

  void PrintNamedTuple(const NamedTupleParts& tuple, Style style) {
    const auto& [type, items] = tuple;
    if (style == Style::kArgument) return PrintContainer(Tuple(items), style);
    std::optional<TupleTypeName> known;
    if (host_ != nullptr) known = host_->DescribeTupleType(type);
    if (!known) known = SplitTupleType(type.kind() == Kind::kClass ? type.reference() : "tuple");
    Append(out_, known->name, "(");
    for (size_t i = 0; i < items.size(); ++i) {
      if (i > 0) out_ += ", ";
      if (known->fields.size() == items.size()) Append(out_, known->fields[i], "=");
      Print(items[i], Style::kRepr);
    }
    out_ += ')';
  }

  std::string Constant(const Arg& arg, bool repr) const {
    switch (arg.kind()) {
      case Kind::kNone:
        return "None";
      case Kind::kBool:
        return arg.as_bool() ? "True" : "False";
      case Kind::kInt:
        return Cat(arg.as_int());
      case Kind::kBigInt:
        return std::string(arg.text());
      case Kind::kFloat:
        return FloatRepr(arg.as_float());
      case Kind::kComplex:
        return ComplexRepr(arg.as_complex());
      case Kind::kEllipsis:
        return "Ellipsis";
      case Kind::kString:
        return repr ? Quote(arg.text()) : std::string(arg.text());
      case Kind::kBytes:
        return QuoteBytes(arg.text());
      case Kind::kDType:
        return Cat("torch.", DTypeName(arg.as_dtype()));
      case Kind::kDevice:
        return repr ? DeviceRepr(arg.text()) : std::string(arg.text());
      case Kind::kLayout:
      case Kind::kMemoryFormat:
        return Cat("torch.", arg.text());
      case Kind::kSymbolic:
        return arg.as_symbolic().expr.ToString();
      default:
        return Object(arg, repr);
    }
  }

  std::string Object(const Arg& arg, bool repr) const {
    if (host_ != nullptr) {
      if (std::optional<std::string> text = host_->Describe(arg, repr)) return *std::move(text);
    }
    switch (arg.kind()) {
      case Kind::kOpaque:
        return arg.as_opaque()->Describe();
      case Kind::kTensor:
        return Cat("tensor(", Value::Of(arg.as_tensor()).ToString(), ")");
      case Kind::kObject:
        return Cat("<", arg.reference().str(), " object>");
      case Kind::kEnum: {
        const std::string member = Cat(SplitTupleType(arg.reference()).name, ".", arg.text());
        return repr ? Cat("<", member, ">") : member;
      }
      default:
        return DescribeReference(arg, repr);
    }
  }

  const Host* host_;
  std::string out_;
};

using Row = std::vector<std::string>;

Row RowOf(const Node& node) {
  Printer kwargs(nullptr);
  kwargs.PrintKwargs(node, Style::kRepr);
  return {std::string(OpName(node.op())), node.name(), node.target(), Repr(node.args()),
          kwargs.Take()};
}

}  // namespace

std::string ToString(const Graph& graph, const Host* host) {
  Printer printer(host);
  printer.Print(graph);
  return printer.Take();
}

std::string ToString(const Node& node, const Host* host) {
  Printer printer(host);
  printer.Print(node);
  return printer.Take();
}

}  // namespace internal::text

namespace text = internal::text;

std::string ToString(const Graph& graph) { return text::ToString(graph, nullptr); }
std::string ToString(const Node& node) { return text::ToString(node, nullptr); }

std::string Repr(const Arg& arg) {
  text::Printer printer(nullptr);
  printer.Print(arg, text::Style::kRepr);
  return printer.Take();
}

std::string ToTable(const Graph& graph) {
  std::vector<text::Row> rows = {{"opcode", "name", "target", "args", "kwargs"}, {}};
  for (const Node* node : graph.nodes()) rows.push_back(text::RowOf(*node));
  // As in FX, the rule under a heading is at least two longer than the heading.
  const std::vector<size_t> widths = internal::ColumnWidths(rows);
  for (size_t i = 0; i < widths.size(); ++i) {
    rows[1].emplace_back(std::max(widths[i], rows[0][i].size() + 2), '-');
  }
  return internal::AlignColumns(rows, widths.size());
}

std::ostream& operator<<(std::ostream& out, const Graph& graph) { return out << ToString(graph); }
std::ostream& operator<<(std::ostream& out, const Node& node) { return out << ToString(node); }
std::ostream& operator<<(std::ostream& out, const Arg& arg) { return out << Repr(arg); }
std::ostream& operator<<(std::ostream& out, const GraphModule& module) {
  return out << ToText(module);
}

}  // namespace fxir
