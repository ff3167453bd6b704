#include "fxir/serialization/internal/source/argument_reader.h"

#include <algorithm>
#include <cmath>
#include <complex>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/source/global_names.h"
#include "fxir/serialization/internal/text/literals.h"
#include "fxir/serialization/internal/text/printed_names.h"
#include "fxir/serialization/internal/text/scanner.h"
#include "fxir/serialization/print.h"

namespace fxir::internal::text {
namespace {

using Kind = Syntax::Kind;

// Modules that need no import: FX's own globals, and what a cut may have taken the import of.
std::optional<std::string_view> ImpliedModule(std::string_view name) {
  if (IsAmong(name, " torch operator _operator math builtins importlib executorch ")) return name;
  if (name == "fx_pytree") return "torch.fx._pytree";
  if (name == "pytree") return "torch.utils._pytree";
  if (name == "aten") return "torch.ops.aten";
  if (name == "prims") return "torch.ops.prims";
  return std::nullopt;
}

// A name says nothing of what it stands for, so all but the known ones are taken for functions.
Arg ConstantNamed(std::string_view dotted) {
  if (std::optional<Arg> constant = TorchConstant(dotted)) return *constant;
  std::string_view name = dotted;
  if (Consume(name, "builtins.")) {
    if (name == "Ellipsis") return Arg::Ellipsis();
    if (IsAmong(name, " bool bytes complex dict float int list range slice str tuple ")) {
      return Arg::Class(dotted);
    }
  }
  return Arg::Function(dotted);
}

std::optional<double> RealOf(const Arg& arg) {
  if (arg.is_int()) return static_cast<double>(arg.as_int());
  return arg.is_float() ? std::optional(arg.as_float()) : std::nullopt;
}

std::optional<Arg> Negated(const Arg& number) {
  if (number.is_float()) return -number.as_float();
  if (number.kind() == Arg::Kind::kComplex) return -number.as_complex();
  if (!number.is_int() && number.kind() != Arg::Kind::kBigInt) return std::nullopt;
  const std::string digits = Repr(number);
  return ParseNumber(digits.starts_with('-') ? digits.substr(1) : Cat("-", digits));
}

[[noreturn]] void FailAsNested(const Syntax& syntax) {
  Fail(syntax.text,
       "this computes within an argument, whereas FX gives each step a line of its own; if this is "
       "a model's own code, trace it first");
}

}  // namespace

void SourceGlobals::AddImport(std::string_view line) {
  Consume(line, "import ");
  const std::string_view module = line.substr(0, line.find(' '));
  line.remove_prefix(module.size());
  if (!IsDottedName(module)) return;
  const std::string_view package = module.substr(0, module.find('.'));
  if (Consume(line, "as ")) {
    modules[Trim(line)] = module;
  } else {
    modules[package] = package;
  }
}

std::string AttributePath::Joined() const { return absl::StrJoin(parts, "."); }

bool ArgumentReader::IsBuiltin(const Syntax& syntax, std::string_view name) const {
  if (syntax.kind == Kind::kName) return syntax.word == name && !variables_.Contains(name);
  return syntax.kind == Kind::kAttribute && syntax.word == name &&
         QualifiedName({syntax.parts.data(), {}}) == "builtins";
}

AttributePath ArgumentReader::PathOf(const Syntax& syntax) const {
  AttributePath path{&syntax, {}};
  while (true) {
    const Syntax& step = *path.root;
    if (step.kind == Kind::kAttribute) {
      path.parts.emplace_back(step.word);
      path.root = step.parts.data();
    } else if (step.kind == Kind::kCall && step.parts.size() == 3 && step.parts[2].is_string() &&
               IsBuiltin(step.parts[0], "getattr")) {
      path.parts.emplace_back(step.parts[2].value.text());
      path.root = &step.parts[1];
    } else {
      std::ranges::reverse(path.parts);
      return path;
    }
  }
}

std::optional<std::string> ArgumentReader::QualifiedName(const AttributePath& path) const {
  const Syntax& root = *path.root;
  std::optional<std::string_view> module;
  if (root.kind == Kind::kName && !variables_.Contains(root.word)) {
    const auto imported = globals_.modules.find(root.word);
    module = imported != globals_.modules.end() ? imported->second : ImpliedModule(root.word);
  } else if (root.kind == Kind::kCall && root.parts.size() == 2 && root.parts[1].is_string() &&
             QualifiedName(PathOf(root.parts[0])) == "importlib.import_module") {
    module = root.parts[1].value.text();
  }
  if (!module) return std::nullopt;
  return WithModernPrefix(path.parts.empty() ? std::string(*module)
                                             : Cat(*module, ".", path.Joined()));
}

Arg ArgumentReader::Read(const Syntax& syntax) {
  switch (syntax.kind) {
    case Kind::kName:
      return ReadName(syntax);
    case Kind::kLiteral:
      if (syntax.text == "...") Fail(syntax.text, "arguments were cut out here; paste them whole");
      return syntax.value;
    case Kind::kDescription:
      if (std::optional<Arg> known = RecognizeReference(syntax.text)) return *known;
      return StandInFor(syntax.text);
    case Kind::kAttribute:
      return ReadAttribute(syntax);
    case Kind::kCall:
      return ReadCall(syntax);
    case Kind::kUnary:
    case Kind::kBinary:
      return ReadOperation(syntax);
    case Kind::kSlice:
      return Arg::Container(Arg::Kind::kSlice, ReadAll(syntax.parts));
    case Kind::kTuple:
      return Tuple(ReadAll(syntax.parts));
    case Kind::kList:
      return List(ReadAll(syntax.parts));
    case Kind::kDict:
      return Arg::Container(Arg::Kind::kDict, ReadAll(syntax.parts));
    case Kind::kKeyword:
      FailExpecting("an argument without a keyword", syntax.text);
    case Kind::kIndex:
      break;
  }
  FailAsNested(syntax);
}

std::vector<Arg> ArgumentReader::ReadAll(std::span<const Syntax> items) {
  std::vector<Arg> args;
  args.reserve(items.size());
  for (const Syntax& item : items) args.push_back(Read(item));
  return args;
}

Arg ArgumentReader::ReadIndex(const Syntax& syntax) {
  const auto read = [this](const Syntax& item) {
    return item.kind == Kind::kLiteral ? item.value : Read(item);
  };
  if (syntax.kind != Kind::kTuple) return read(syntax);
  std::vector<Arg> items;
  items.reserve(syntax.parts.size());
  for (const Syntax& item : syntax.parts) items.push_back(read(item));
  return Tuple(items);
}

void ArgumentReader::ReadArguments(const Syntax& call, std::vector<Arg>& args,
                                   std::vector<Kwarg>& kwargs) {
  for (const Syntax& argument : call.arguments()) {
    if (argument.kind != Kind::kKeyword) {
      if (!kwargs.empty()) FailExpecting("a keyword argument", argument.text);
      args.push_back(Read(argument));
    } else if (argument.word != "**") {
      kwargs.push_back({std::string(argument.word), Read(argument.parts[0])});
    } else {
      const Syntax& dict = argument.parts[0];
      if (dict.kind != Kind::kDict) FailAsNested(argument);
      for (size_t i = 0; i < dict.parts.size(); i += 2) {
        if (!dict.parts[i].is_string()) FailExpecting("a string", dict.parts[i].text);
        kwargs.push_back({std::string(dict.parts[i].value.text()), Read(dict.parts[i + 1])});
      }
    }
  }
}

Arg ArgumentReader::ReadName(const Syntax& name) {
  const std::string_view word = name.word;
  if (variables_.Contains(word)) return variables_.Use(word);
  if (word == "inf" || word == "nan") return *ParseNumber(word);
  if (word == "Ellipsis") return Arg::Ellipsis();
  // FX gives no node a builtin's name. A parameter may have one, as `input` does.
  if (IsReservedName(word) && word != "input" && !ImpliedModule(word)) {
    return ConstantNamed(FunctionOfGlobal(word));
  }
  return variables_.Use(word);
}

Arg ArgumentReader::ReadAttribute(const Syntax& syntax) {
  const AttributePath path = PathOf(syntax);
  if (const std::optional<std::string> name = QualifiedName(path)) return ConstantNamed(*name);
  if (UsesVariables(syntax)) FailAsNested(syntax);
  return StandInFor(syntax.text);  // An enum's member, whose class has lost its module.
}

Arg ArgumentReader::ReadOperation(const Syntax& syntax) {
  if (syntax.text.ends_with('j')) {
    if (std::optional<Arg> complex = ParseNumber(syntax.text)) return *complex;
  }
  if (IsOverSymbols(syntax)) return globals_.annotations.ReadNumber(syntax);
  if (syntax.kind == Kind::kUnary && syntax.word == "-") {
    if (std::optional<Arg> number = Negated(Read(syntax.parts[0]))) return *number;
  }
  FailAsNested(syntax);
}

Arg ArgumentReader::ReadCall(const Syntax& call) {
  const AttributePath whole = PathOf(call);
  if (whole.root != &call) return ReadAttribute(call);
  const AttributePath callee = PathOf(call.parts[0]);
  std::optional<std::string> function = QualifiedName(callee);
  if (!function && callee.root->kind == Kind::kName && !UsesVariables(*callee.root)) {
    function = JoinPath(FunctionOfGlobal(callee.root->word), callee.Joined());
  }
  if (!function) FailAsNested(call);
  if (std::optional<Arg> constant = ReadConstructor(*function, call)) return *constant;
  return ReadObject(*function, call);
}

// The calls that are the only way to spell a constant.
std::optional<Arg> ArgumentReader::ReadConstructor(std::string_view function, const Syntax& call) {
  const std::span<const Syntax> arguments = call.arguments();
  const bool has_one_string = arguments.size() == 1 && arguments[0].is_string();
  const std::string_view text = has_one_string ? arguments[0].value.text() : "";
  if (function == "builtins.slice") return MakeInterval(Arg::Kind::kSlice, ReadAll(arguments));
  if (function == "builtins.range") return MakeInterval(Arg::Kind::kRange, ReadAll(arguments));
  if (function == "torch.Size" && arguments.size() == 1) {
    return Arg::Size(ArgSpan(Read(arguments[0])));
  }
  if (function == "torch.device") {
    if (has_one_string) return Arg::Device(text);
    const Syntax* type = call.FindKeyword("type");
    const Syntax* index = call.FindKeyword("index");
    if (type == nullptr || !type->is_string() || arguments.size() != (index != nullptr ? 2 : 1)) {
      FailExpecting("device(type='cuda', index=0)", call.text);
    }
    return Arg::Device(
        Cat(type->value.text(), index != nullptr ? Cat(":", Read(*index).as_int()) : ""));
  }
  if (function == "builtins.float" && has_one_string) {
    const std::optional<double> real = RealOf(ParseNumber(text).value_or(Arg()));
    if (real) return std::copysign(*real, text.starts_with('-') ? -1.0 : 1.0);
  }
  if (function == "builtins.complex" && arguments.size() == 2) {
    const std::optional<double> real = RealOf(Read(arguments[0]));
    const std::optional<double> imaginary = RealOf(Read(arguments[1]));
    if (real && imaginary) return std::complex<double>(*real, *imaginary);
  }
  if (function.starts_with("_unspellable") && has_one_string) {
    if (std::optional<Arg> known = RecognizeReference(text)) return known;
    return StandInFor(text);
  }
  if (function.starts_with("torch.return_types.") && arguments.size() == 1) {
    return Arg::NamedTuple(function, ArgSpan(Read(arguments[0])));
  }
  return std::nullopt;
}

// Any other call is the `repr` of an object. One that holds nodes can only be a named tuple.
Arg ArgumentReader::ReadObject(const std::string& type, const Syntax& call) {
  const std::span<const Syntax> arguments = call.arguments();
  const auto is_keyword = [](const Syntax& each) { return each.kind == Kind::kKeyword; };
  const bool is_imported = QualifiedName(PathOf(call.parts[0])).has_value();
  const bool is_class =
      std::ranges::any_of(type.substr(type.rfind('.') + 1), absl::ascii_isupper) &&
      !type.starts_with("torch.ops.") && Reference(type).module() != "torch";
  if (is_class && is_imported && std::ranges::none_of(arguments, is_keyword)) {
    return Arg::NamedTuple(type, ReadAll(arguments));
  }
  if (!UsesVariables(call)) {
    if (IsOverSymbols(call)) return globals_.annotations.ReadNumber(call);
    const bool is_repr =
        is_class || type == "tensor" || type == "torch.Tensor" || type == "functools.partial";
    if (is_repr) return StandInFor(call.text);
  }
  if (!is_class) FailAsNested(call);
  std::vector<std::string> fields;
  std::vector<Arg> items;
  for (const Syntax& argument : arguments) {
    if (is_keyword(argument)) fields.emplace_back(argument.word);
    items.push_back(Read(is_keyword(argument) ? argument.parts[0] : argument));
  }
  const bool has_fields = fields.size() == items.size();
  return Arg::NamedTuple(has_fields ? PrintedTupleType(type, fields) : Reference("", type), items);
}

Arg ArgumentReader::StandInFor(std::string_view description) {
  Arg& stand_in = globals_.stand_ins[std::string(description)];
  if (stand_in.is_none()) stand_in = StandIn(std::string(description));
  return stand_in;
}

bool ArgumentReader::UsesVariables(const Syntax& syntax) const {
  if (syntax.kind == Kind::kName) return syntax.word == "self" || variables_.Contains(syntax.word);
  return std::ranges::any_of(syntax.parts,
                             [this](const Syntax& part) { return UsesVariables(part); });
}

// Whether this is a symbolic number's `repr`, which FX prints where a pass left one among the
// arguments: `2*s0`.
bool ArgumentReader::IsOverSymbols(const Syntax& syntax) const {
  const auto has_symbol = [this](const auto& self, const Syntax& each) -> bool {
    if (each.kind == Kind::kName) return globals_.annotations.FindSymbol(each.word).has_value();
    return each.kind != Kind::kKeyword &&
           std::ranges::any_of(each.parts, [&](const Syntax& part) { return self(self, part); });
  };
  return !UsesVariables(syntax) && has_symbol(has_symbol, syntax);
}

}  // namespace fxir::internal::text
