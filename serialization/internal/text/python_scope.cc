// Choosing variable names, and spelling each constant as a literal, an import or a bound global.

#include "fxir/serialization/internal/text/python_scope.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/text/literals.h"
#include "fxir/serialization/internal/text/unicode_names.h"
#include "fxir/serialization/print.h"

namespace fxir::internal::text {
namespace {

using Kind = Arg::Kind;

std::vector<std::string> Parts(std::string_view dotted) {
  return absl::StrSplit(Piece(dotted), '.');
}

std::string NameHint(const Arg& arg) {
  switch (arg.kind()) {
    case Kind::kFunction:
    case Kind::kClass:
    case Kind::kObject:
      return arg.reference().str();
    case Kind::kDType:
    case Kind::kLayout:
    case Kind::kMemoryFormat:
      return Repr(arg);
    default:
      return "constant";
  }
}

}  // namespace

bool IsPlainName(std::string_view name) {
  return IsIdentifier(name) && !IsPythonKeyword(name) && name != "__debug__";
}

std::string PythonScope::Claim(std::string_view candidate) {
  std::string base(candidate);
  std::ranges::replace_if(base, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  if (!IsIdentifier(base)) base = Cat("_", base);
  std::string name = base;
  // A global such as `__builtins__` would change what the other names mean.
  const auto is_special = [&name] { return name.starts_with("__") && name.ends_with("__"); };
  while (!IsPlainName(name) || is_special() || !taken_.insert(name).second) {
    name = Cat(base, "_", ++last_suffixes_[base]);
  }
  return name;
}

std::string PythonScope::ClaimParameter(std::string_view candidate) {
  const bool is_kept = IsUnicodeName(candidate) && taken_.emplace(candidate).second;
  return is_kept ? std::string(candidate) : Claim(candidate);
}

std::string PythonScope::Constant(const Arg& arg) {
  switch (arg.kind()) {
    case Kind::kNone:
    case Kind::kBool:
    case Kind::kInt:
    case Kind::kBigInt:
    case Kind::kString:
    case Kind::kBytes:
      return Repr(arg);
    case Kind::kEllipsis:  // Among a call's arguments, `...` would read as a cut.
      return Builtin("Ellipsis");
    case Kind::kFloat:
      return Float(arg.as_float());
    case Kind::kComplex: {
      const std::string real = Float(arg.as_complex().real());
      const std::string imaginary = Float(arg.as_complex().imag());
      return Cat(Builtin("complex"), "(", real, ", ", imaginary, ")");
    }
    default:
      break;
  }
  if (const auto known = expressions_.find(arg); known != expressions_.end()) return known->second;
  const std::string expression = bound_ ? Bind(arg) : Spell(arg);
  return expressions_[arg] = expression;
}

std::string PythonScope::Float(double value) {
  if (std::isfinite(value)) return FloatRepr(value);
  return Cat(Builtin("float"), "('", std::signbit(value) ? "-" : "",
             std::isnan(value) ? "nan" : "inf", "')");
}

std::string PythonScope::Builtin(std::string_view name) {
  if (taken_.emplace(name).second) builtins_.emplace(name);
  if (builtins_.contains(Piece(name))) return std::string(name);
  return Constant(Arg::Function({"builtins", name}));
}

std::string PythonScope::Member(const std::string& receiver, std::string_view name) {
  if (IsPlainName(name)) return Cat(receiver, ".", name);
  return Cat(Builtin("getattr"), "(", receiver, ", ", Quote(name), ")");
}

std::string PythonScope::Attribute(std::string receiver, std::string_view path) {
  for (const std::string& part : Parts(path)) {
    if (IsPlainName(part)) {
      Append(receiver, ".", part);
    } else {
      receiver = Member(receiver, part);
    }
  }
  return receiver;
}

std::string PythonScope::Bind(const Arg& arg) {
  if (arg.node_count() > 0) {
    throw Error(ErrorCode::kUnsupported,
                Cat("cannot write ", Repr(arg), " as Python, for it holds nodes; make it with a",
                    " call_function node instead"));
  }
  return globals_.emplace_back(Claim(NameHint(arg)), arg).first;
}

std::string PythonScope::Spell(const Arg& arg) {
  switch (arg.kind()) {
    case Kind::kDType:
      return Import({"torch", DTypeName(arg.as_dtype())});
    case Kind::kLayout:
    case Kind::kMemoryFormat:
      return Member(ImportModule("torch"), arg.text());
    case Kind::kDevice:
      return Cat(Import({"torch", "device"}), "(", Quote(arg.text()), ")");
    case Kind::kFunction:
    case Kind::kClass:
    case Kind::kEnum:
      if (arg.reference().module().empty()) return Unspellable(arg);
      if (arg.kind() == Kind::kEnum) return Member(Import(arg.reference()), arg.text());
      return Import(arg.reference());
    default:
      return Unspellable(arg);
  }
}

std::string PythonScope::Import(const Reference& reference) {
  const std::string_view path = reference.path();
  if (reference.module() == "builtins" && IsPlainName(path) && !taken_.contains(Piece(path))) {
    return Builtin(path);
  }
  return Attribute(ImportModule(reference.module()), path);
}

std::string PythonScope::ImportModule(std::string_view module) {
  if (const auto known = modules_.find(Piece(module)); known != modules_.end()) {
    return known->second;
  }
  const std::vector<std::string> parts = Parts(module);
  std::string expression(module);
  if (!std::ranges::all_of(parts, IsPlainName)) {
    expression = Cat(ImportModule("importlib"), ".import_module(", Quote(module), ")");
  } else if (packages_.contains(parts[0]) ||
             (!parts[0].starts_with("__") && taken_.insert(parts[0]).second)) {
    packages_.insert(parts[0]);
    imports_.insert(Cat("import ", module, "\n"));
  } else {
    expression = Claim(module);
    imports_.insert(Cat("import ", module, " as ", expression, "\n"));
  }
  return modules_[Piece(module)] = expression;
}

void PythonScope::Require(std::string_view module) {
  if (!bound_ && std::ranges::all_of(Parts(module), IsPlainName)) ImportModule(module);
}

std::string PythonScope::Unspellable(const Arg& arg) {
  if (unspellable_.empty()) unspellable_ = Claim("_unspellable");
  return Cat(unspellable_, "(", Quote(Repr(arg)), ")");
}

void PythonScope::AddImportsOf(const PythonScope& other) {
  imports_.insert(other.imports_.begin(), other.imports_.end());
  if (unspellable_.empty()) unspellable_ = other.unspellable_;
}

std::string PythonScope::Preamble() const {
  std::string out;
  for (const std::string& line : imports_) out += line;
  if (!out.empty()) out += "\n\n";
  if (!unspellable_.empty()) {
    Append(out, "def ", unspellable_, "(what):\n",
           "    raise RuntimeError(f'{what} has no Python source; run the module through to_fx')"
           "\n\n\n");
  }
  return out;
}

}  // namespace fxir::internal::text
