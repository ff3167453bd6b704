// Tables and patterns for what Python prints in place of a function, class, operator or named
// tuple.

#include "fxir/serialization/internal/text/printed_names.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/text/literals.h"

namespace fxir::internal::text {
namespace {

constexpr std::string_view kOperators = "torch.ops.";

// Python prints each of these as `<built-in function NAME>`. Where modules share a name, the one
// that tracing records comes first.
constexpr std::pair<std::string_view, std::string_view> kBuiltInFunctions[] = {
    {"operator",
     " abs add and_ contains delitem eq floordiv ge getitem gt iadd iand ifloordiv ilshift imatmul"
     " imod imul index invert ior ipow irshift is_ is_not isub itruediv ixor le lshift lt matmul "
     "mod"
     " mul ne neg not_ or_ pos pow rshift setitem sub truediv truth xor "},
    {"builtins",
     " all any divmod getattr hasattr isinstance iter len max min next print round setattr sorted"
     " sum "},
    {"math", " ceil cos exp floor gcd isinf isnan log log10 log2 prod sin sqrt tan tanh trunc "},
    {"torch._C._nn",
     " adaptive_avg_pool2d avg_pool2d avg_pool3d gelu linear log_sigmoid one_hot pad"
     " scaled_dot_product_attention softplus softshrink "},
};

// The module of a function that prints as `<built-in function NAME>`; empty if it is not known.
std::string_view BuiltInModule(std::string_view name) {
  for (const auto& [module, names] : kBuiltInFunctions) {
    if (IsAmong(name, names)) return module;
  }
  return {};
}

// What stands between `before` and the first `after`, if `text` starts so.
std::optional<std::string_view> Between(std::string_view text, std::string_view before,
                                        std::string_view after) {
  if (!text.starts_with(before)) return std::nullopt;
  const size_t end = text.find(after, before.size());
  if (end == text.npos) return std::nullopt;
  return text.substr(before.size(), end - before.size());
}

std::string_view LastPart(std::string_view dotted) { return dotted.substr(dotted.rfind('.') + 1); }

// `aten.add.Tensor` or `mylib.scale.default`, but not any other dotted word.
bool IsPrintedOperator(std::string_view text) {
  if (!IsDottedName(text)) return false;
  if (text.starts_with("aten.") || text.starts_with("prims.")) return true;
  return text.ends_with(".default") && std::ranges::count(text, '.') == 2;
}

std::string DescribeOperator(std::string_view name, bool repr) {
  if (name.starts_with("higher_order.")) return std::string(LastPart(name));
  if (!repr) return std::string(name);
  if (std::ranges::count(name, '.') < 2) return Cat("<OpOverloadPacket(op='", name, "')>");
  return Cat("<OpOverload(op='", name.substr(0, name.rfind('.')), "', overload='", LastPart(name),
             "')>");
}

class Described final : public Opaque {
 public:
  explicit Described(std::string description) : description_(std::move(description)) {}

  const void* identity() const override { return this; }
  std::string Describe() const override { return description_; }
  Arg Portable() const override {
    throw Error(ErrorCode::kUnsupported,
                Cat(description_, " was read from text, which holds only its description; put the",
                    " object itself in its place"));
  }

 private:
  std::string description_;
};

}  // namespace

bool IsAmong(std::string_view word, std::string_view words) {
  return IsIdentifier(word) && words.find(Cat(" ", word, " ")) != words.npos;
}

std::string DescribeReference(const Arg& reference, bool repr) {
  const std::string_view name = reference.reference().str();
  const std::string_view module = reference.reference().module();
  if (reference.kind() == Arg::Kind::kClass) {
    return Cat("<class '", module == "builtins" ? reference.reference().path() : name, "'>");
  }
  if (name.starts_with(kOperators)) return DescribeOperator(name.substr(kOperators.size()), repr);
  if (!module.empty() && BuiltInModule(LastPart(name)) == module) {
    return Cat("<built-in function ", LastPart(name), ">");
  }
  return Cat("<function ", name, ">");
}

std::optional<Arg> RecognizeReference(std::string_view text) {
  if (IsPrintedOperator(text)) return Arg::Function(Cat(kOperators, text));
  if (const auto name = Between(text, "<class '", "'>"); name && IsDottedName(*name)) {
    return Arg::Class(IsIdentifier(*name) ? Reference("builtins", *name) : Reference(*name));
  }
  if (const auto name = Between(text, "<function ", ">"); name && IsDottedName(*name)) {
    return Arg::Function(*name);
  }
  if (const auto name = Between(text, "<built-in function ", ">")) {
    const std::string_view module = BuiltInModule(*name);
    if (!module.empty()) return Arg::Function({module, *name});
  }
  return std::nullopt;
}

std::string ModernTarget(std::string_view printed) {
  if (internal::Consume(printed, "aten::")) return Cat(kOperators, "aten.", printed);
  if (const auto name = Between(printed, "<built-in method ", " of type object")) {
    return Cat("torch.", *name);
  }
  const std::optional<Arg> known = RecognizeReference(printed);
  return known ? known->reference().str() : WithModernPrefix(printed);
}

Reference PrintedTupleType(std::string_view name, const std::vector<std::string>& fields) {
  return {"", Cat(name, "(", absl::StrJoin(fields, ", "), ")")};
}

TupleTypeName SplitTupleType(const Reference& type) {
  const std::string_view text = type.str();
  const size_t open = text.find('(');
  if (open == text.npos || !text.ends_with(')')) return {std::string(LastPart(text)), {}};
  const std::string_view fields = text.substr(open + 1, text.size() - open - 2);
  return {std::string(text.substr(0, open)), absl::StrSplit(Piece(fields), ", ")};
}

std::optional<NamedTupleParts> AsNamedTuple(const Arg& arg) {
  const std::span<const Arg> items(arg.begin(), arg.size());
  if (arg.kind() == Arg::Kind::kNamedTuple) return {{Arg::Class(arg.reference()), items}};
  if (arg.kind() != Arg::Kind::kObject || items.empty()) return std::nullopt;
  if (arg.reference().str() != "fxir.named_tuple") return std::nullopt;
  return {{items[0], items.subspan(1)}};
}

bool IsMemoryFormat(std::string_view name) {
  return IsAmong(name, " contiguous_format preserve_format channels_last channels_last_3d ");
}

bool IsLayout(std::string_view name) {
  return IsAmong(name,
                 " strided sparse_coo sparse_csr sparse_csc sparse_bsr sparse_bsc _mkldnn jagged ");
}

std::optional<Arg> TorchConstant(std::string_view name) {
  if (!internal::Consume(name, "torch.")) return std::nullopt;
  if (const std::optional<DType> dtype = ParseDType(name)) return Arg(*dtype);
  if (IsLayout(name)) return Arg::Layout(name);
  if (IsMemoryFormat(name)) return Arg::MemoryFormat(name);
  return std::nullopt;
}

bool IsConstantWord(std::string_view word) {
  return IsAmong(word, " None True False Ellipsis inf nan infj nanj ");
}

Arg StandIn(std::string description) {
  return OpaquePtr(std::make_shared<const Described>(std::move(description)));
}

}  // namespace fxir::internal::text
