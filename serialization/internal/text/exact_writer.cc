// The exact spelling of each kind of argument, value and node, which read_args.cc and
// read_values.cc read back.

#include "fxir/serialization/internal/text/exact_writer.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <utility>
#include <variant>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/expr_text.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/text/literals.h"
#include "fxir/serialization/internal/text/printed_names.h"
#include "fxir/serialization/print.h"

namespace fxir::internal::text {
namespace {

using Kind = Arg::Kind;

// Constants compare by bits, so a NaN keeps its sign and payload.
std::string FloatText(double value) {
  const auto bits = std::bit_cast<uint64_t>(value);
  const auto usual = std::bit_cast<uint64_t>(std::numeric_limits<double>::quiet_NaN());
  if (!std::isnan(value) || bits == usual) return FloatRepr(value);
  return Cat("FloatBits(0x", absl::Hex(bits), ")");
}

std::string NamedConstant(std::string_view constructor, const Arg& arg) {
  return Cat(constructor, "(", Quote(arg.text()), ")");
}

// Whether a value's text may be this constant's as it is, and not be taken for an annotation.
bool IsPlainScalar(const Arg& scalar) {
  return scalar.is_none() || scalar.is_bool() || scalar.is_int() ||
         scalar.kind() == Kind::kSymbolic ||
         (scalar.is_float() && std::isfinite(scalar.as_float()));
}

}  // namespace

void OptionList::Add(std::string_view key, std::string_view value) {
  AddFlag(key);
  Append(text_, "=", value);
}

void OptionList::AddFlag(std::string_view key, bool present) {
  if (present) Append(text_, text_.empty() ? "" : ", ", key);
}

std::string OptionList::ToString(std::string_view lead) const {
  return text_.empty() ? "" : Cat(lead, "{", text_, "}");
}

std::string ExactWriter::Text(const Arg& arg) {
  std::string out;
  Write(out, arg);
  return out;
}

void ExactWriter::Write(std::string& out, const Arg& arg) {
  switch (arg.kind()) {
    case Kind::kNode:
      return Append(out, NodeName(arg.as_node()));
    case Kind::kFloat:
      return Append(out, FloatText(arg.as_float()));
    case Kind::kComplex:
      return Append(out, "complex(", FloatText(arg.as_complex().real()), ", ",
                    FloatText(arg.as_complex().imag()), ")");
    case Kind::kDevice:
      return Append(out, NamedConstant("device", arg));
    case Kind::kLayout:
      return Append(out, arg.text() == "strided" ? Repr(arg) : NamedConstant("Layout", arg));
    case Kind::kMemoryFormat:
      return Append(out,
                    IsMemoryFormat(arg.text()) ? Repr(arg) : NamedConstant("MemoryFormat", arg));
    case Kind::kFunction:
      return Append(out, "Function(", ReferenceName(arg.reference()), ")");
    case Kind::kClass:
      return Append(out, "Class(", ReferenceName(arg.reference()), ")");
    case Kind::kEnum:
      return Append(out, "Enum(", ReferenceName(arg.reference()), ", ", Quote(arg.text()), ")");
    case Kind::kTuple:
      return WriteItems(out, "(", arg, arg.size() == 1 ? ",)" : ")");
    case Kind::kSize:
      return WriteItems(out, "torch.Size([", arg, "])");
    case Kind::kList:
      return WriteItems(out, "[", arg, "]");
    case Kind::kDict:
      return WriteItems(out, "{", arg, "}");
    case Kind::kSlice:
      return WriteItems(out, "slice(", arg, ")");
    case Kind::kRange:
      return WriteItems(out, "range(", arg, ")");
    case Kind::kNamedTuple:
    case Kind::kObject:
      Append(out, arg.kind() == Kind::kObject ? "Object(" : "NamedTuple(",
             ReferenceName(arg.reference()));
      return WriteItems(out, arg.size() > 0 ? ", " : "", arg, ")");
    case Kind::kTensor:
      return Append(out, TensorName(arg.as_tensor()));
    case Kind::kSymbolic:
      Append(out, kSymbolicNames[static_cast<size_t>(arg.as_symbolic().type)], "(");
      return Append(out, Text(arg.as_symbolic().expr), ")");
    case Kind::kOpaque:
      return WriteOpaque(out, arg.as_opaque());
    default:
      return Append(out, Repr(arg));
  }
}

void ExactWriter::WriteItems(std::string& out, std::string_view open, const Arg& items,
                             std::string_view close) {
  out += open;
  size_t index = 0;
  for (const Arg& item : items) {
    if (index > 0) out += items.kind() == Kind::kDict && index % 2 == 1 ? ": " : ", ";
    Write(out, item);
    ++index;
  }
  out += close;
}

void ExactWriter::WriteOpaque(std::string& out, const OpaquePtr& handle) {
  if (const auto known = handles_.find(handle); known != handles_.end()) {
    out += known->second;
    return;
  }
  std::string text;
  try {
    text = Text(handle->Portable());
  } catch (const Error&) {
    text = Cat("Opaque(", Quote(handle->Describe()), ")");
  }
  out += text;
  handles_.try_emplace(handle, std::move(text));
}

std::string ExactWriter::Text(const Expr& expr) {
  return ExprText(expr, Operators::kSumsAndProducts, [this](const Expr& leaf) {
    if (leaf.kind() == Expr::Kind::kSymbol) return SymbolName(leaf.symbol());
    return std::visit([this](auto number) { return Text(Arg(number)); }, leaf.number());
  });
}

std::string ExactWriter::Text(const TensorType& tensor) {
  const auto add = [this](std::string* out, const Expr& expr) { *out += Text(expr); };
  std::string out = Cat(DTypeName(tensor.dtype), "[", absl::StrJoin(tensor.sizes, ", ", add));
  if (tensor.strides) Append(out, "][", absl::StrJoin(*tensor.strides, ", ", add));
  OptionList options;
  if (tensor.offset != Expr(0)) options.Add("offset", Text(tensor.offset));
  if (tensor.device != "cpu") options.Add("device", Quote(tensor.device));
  options.AddFlag("requires_grad", tensor.requires_grad);
  return Cat(out, "]", options.ToString(""));
}

std::string ExactWriter::Text(const Value& value) {
  if (!value.is_known()) return "?";
  if (value.is_tensor()) return Text(value.tensor());
  if (value.is_scalar()) {
    const std::string scalar = Text(value.scalar());
    return IsPlainScalar(value.scalar()) ? scalar : Cat("Const(", scalar, ")");
  }
  const std::string items = absl::StrJoin(
      value.items(), ", ", [this](std::string* out, const Value& item) { *out += Text(item); });
  if (value.kind() == Value::Kind::kList) return Cat("[", items, "]");
  return Cat("(", items, value.items().size() == 1 ? ",)" : ")");
}

std::string ExactWriter::Text(const InputContract& contract) {
  if (!contract.value().is_tensor()) return Text(contract.value());
  const TensorType& tensor = contract.value().tensor();
  std::string out = Text(TensorType{tensor.dtype, tensor.sizes, tensor.strides});
  if (contract.level() != InputContract::Level::kOffset) return out;
  return Cat(out, "{offset=", Text(tensor.offset), "}");
}

std::string ExactWriter::Text(const TreeSpec& spec) {
  if (spec == TreeSpec()) return "*";
  std::string out = Cat("Spec(", Text(spec.type));
  Append(out, ", ", Text(spec.context));
  for (const TreeSpec& child : spec.children) Append(out, ", ", Text(child));
  return out + ")";
}

std::string ExactWriter::Mapping(std::span<const Kwarg> entries) {
  const auto entry = [this](std::string* out, const Kwarg& kwarg) {
    Append(*out, QuoteUnlessIdentifier(kwarg.key), ": ", Text(kwarg.value));
  };
  return Cat("{", absl::StrJoin(entries, ", ", entry), "}");
}

std::string ExactWriter::Constructor(const Module& module, std::span<const Kwarg> settings) {
  const auto entry = [this](std::string* out, const Kwarg& setting) {
    Append(*out, QuoteUnlessIdentifier(setting.key), "=", Text(setting.value));
  };
  return Cat(ReferenceName(module.type()), "(", absl::StrJoin(settings, ", ", entry), ")");
}

std::string ExactWriter::Arguments(const Arg& args, std::span<const Kwarg> kwargs) {
  std::string out = Cat("(args = ", Text(args));
  if (!kwargs.empty()) Append(out, ", kwargs = ", Mapping(kwargs));
  return out + ")";
}

std::string ExactWriter::Line(const Node& node, bool with_value) {
  if (IsPlainReturn(node)) {
    in_return_ = true;
    std::string out = Cat("return ", Text(node.arg(0)));
    in_return_ = false;
    return out;
  }
  std::string out = Cat("%", node.name());
  if (with_value && node.value().is_known()) Append(out, " : ", Text(node.value()));
  const std::string& target = node.target();
  const bool looks_old = node.op() == Op::kCallFunction && ModernTarget(target) != target;
  Append(out, " = ", OpName(node.op()), "[target=", looks_old ? Quote(target) : PathText(target),
         "]");
  const std::vector<Kwarg> kwargs = node.kwargs();
  if (node.op() == Op::kPlaceholder && node.num_args() == 1 && kwargs.empty()) {
    Append(out, "(default=", Text(node.arg(0)), ")");
  } else if (node.is_call() || node.num_args() > 0 || !kwargs.empty()) {
    out += Arguments(node.args(), kwargs);
  }
  return out;
}

void ExactWriter::AddConvention(const CallingConvention& convention, OptionList& options) {
  if (convention.kind != CallingConvention::Kind::kPlain) {
    options.Add("convention", kConventionNames[static_cast<size_t>(convention.kind)]);
  }
  if (convention.in_spec != TreeSpec()) options.Add("in_spec", Text(convention.in_spec));
  if (convention.out_spec) options.Add("out_spec", Text(*convention.out_spec));
  if (!convention.custom.is_none()) options.Add("custom", Text(convention.custom));
}

void ExactWriter::AddOutputSpecs(const std::vector<OutputSpec>& specs, OptionList& options) {
  std::vector<Arg> items;
  items.reserve(specs.size());
  for (const auto& [kind, target] : specs) {
    items.push_back(target.empty() ? Arg(KindName(kind)) : Tuple{KindName(kind), target});
  }
  if (!items.empty()) options.Add("outputs", Text(List(items)));
}

std::string ExactWriter::NodeName(const Node* node) {
  const std::string name = node->name();
  return in_return_ && !IsConstantWord(name) ? name : Cat("%", name);
}

std::string ExactWriter::TensorName(const Tensor& tensor) { return ShapeText(tensor); }

std::string ExactWriter::SymbolName(const Symbol& symbol) {
  return QuoteUnlessIdentifier(symbol.name);
}

std::string ExactWriter::ReferenceName(const Reference& reference) {
  const auto dotted = [](std::string_view name) {
    return IsDottedName(name) ? std::string(name) : Quote(name);
  };
  if (Reference(reference.str()).module() == reference.module()) return dotted(reference.str());
  return Cat(dotted(reference.module()), ":", dotted(reference.path()));
}

bool IsPlainReturn(const Node& node) {
  return node.op() == Op::kOutput && node.target() == "output" && node.num_args() == 1 &&
         node.kwargs().empty();
}

bool IsPlainPathCharacter(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '.' || c == '-' || c == '*';
}

std::string PathText(std::string_view path) {
  const bool plain = !path.empty() && std::ranges::all_of(path, IsPlainPathCharacter);
  return plain ? std::string(path) : Quote(path);
}

std::string EntryName(std::string_view path) {
  return path.empty() ? "@" : Cat("@", PathText(path));
}

std::string ShapeText(const Tensor& tensor) {
  return Cat(DTypeName(tensor.dtype()), "[", absl::StrJoin(tensor.sizes(), ", "), "]");
}

std::vector<Kwarg> EntriesOf(const Attributes& attributes) {
  std::vector<Kwarg> entries;
  for (const auto& [key, value] : attributes) entries.push_back({key, value});
  return entries;
}

}  // namespace fxir::internal::text
