#include "fxir/passes/operators/internal/schema/signature.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

[[noreturn]] void Refuse(std::string_view text, std::string_view cause) {
  throw Error(ErrorCode::kInvalidArgument, Cat("cannot read '", text, "': ", cause));
}

std::string_view Trim(std::string_view text) {
  const absl::string_view trimmed = absl::StripAsciiWhitespace(Piece(text));
  return {trimmed.data(), trimmed.size()};
}

// The first `wanted` that is outside brackets and quotes.
size_t FindOutside(std::string_view text, char wanted) {
  int64_t depth = 0;
  char quote = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (quote != 0) {
      if (c == '\\') ++i;
      if (c == quote) quote = 0;
    } else if (c == wanted && depth == 0) {
      return i;
    } else if (c == '"' || c == '\'') {
      quote = c;
    } else if (c == '(' || c == '[') {
      ++depth;
    } else if (c == ')' || c == ']') {
      --depth;
    }
  }
  return kNowhere;
}

Type TypeNamed(std::string_view name) {
  static constexpr std::pair<std::string_view, Type> kTypes[] = {
      {"Tensor", Type::kTensor},       {"Scalar", Type::kScalar},
      {"complex", Type::kScalar},      {"int", Type::kInt},
      {"SymInt", Type::kInt},          {"float", Type::kFloat},
      {"SymFloat", Type::kFloat},      {"bool", Type::kBool},
      {"SymBool", Type::kBool},        {"str", Type::kString},
      {"ScalarType", Type::kDType},    {"Device", Type::kDevice},
      {"Layout", Type::kLayout},       {"MemoryFormat", Type::kMemoryFormat},
      {"Generator", Type::kGenerator},
  };
  for (const auto& [known, type] : kTypes) {
    if (name == known) return type;
  }
  return Type::kObject;
}

// Reads `Tensor(a!)[]` or `int[2]?`.
void ReadType(std::string_view text, Parameter& parameter) {
  parameter.type = TypeNamed(text.substr(0, text.find_first_of("([?")));
  parameter.is_written = text.find('!') != kNowhere;
  parameter.is_aliased = text.find('(') != kNowhere;
  parameter.is_optional = text.ends_with('?');
  const size_t bracket = text.find('[');
  parameter.is_list = bracket != kNowhere;
  if (parameter.is_list && bracket + 1 < text.size() && absl::ascii_isdigit(text[bracket + 1])) {
    parameter.list_size = static_cast<uint8_t>(text[bracket + 1] - '0');
  }
}

// Schemas print some enumerators as their numbers.
Arg ReadEnumerator(int64_t number, Type type) {
  if (type == Type::kDType && number == 4) return DType::kInt64;
  if (type == Type::kDType && number == 6) return DType::kFloat32;
  if (type == Type::kLayout && number == 0) return Arg::Layout("strided");
  if (type == Type::kMemoryFormat && number == 0) return Arg::MemoryFormat("contiguous_format");
  if (type == Type::kMemoryFormat && number == 1) return Arg::MemoryFormat("preserve_format");
  return number;
}

Arg ReadString(std::string_view quoted) {
  std::string text;
  for (size_t i = 1; i + 1 < quoted.size(); ++i) {
    if (quoted[i] == '\\') ++i;
    text += quoted[i];
  }
  return text;
}

Arg ReadAtom(std::string_view text, Type type) {
  if (text == "None") return nullptr;
  if (text == "True" || text == "False") return text == "True";
  if (text.size() >= 2 && (text[0] == '"' || text[0] == '\'')) return ReadString(text);
  if (int64_t integer; absl::SimpleAtoi(Piece(text), &integer))
    return ReadEnumerator(integer, type);
  if (double real; absl::SimpleAtod(Piece(text), &real)) return real;
  if (text.starts_with("torch.")) text.remove_prefix(6);
  if (const std::optional<DType> dtype = ParseDType(text)) return *dtype;
  if (text.ends_with("_format")) return Arg::MemoryFormat(text);
  if (text == "strided") return Arg::Layout(text);
  Refuse(text, "a default is None, a bool, a number, a string, a dtype or a list of these");
}

Arg ReadDefault(std::string_view text, Type type) {
  if (text.size() < 2 || (text[0] != '[' && text[0] != '(')) return ReadAtom(text, type);
  std::vector<Arg> items;
  for (std::string_view item : SplitList(text.substr(1, text.size() - 2))) {
    items.push_back(ReadAtom(item, type));
  }
  return List(items);
}

// Reads `[type] [*]name[!][->passed_as][=default]`.
Parameter ReadParameter(std::string_view text) {
  Parameter parameter;
  const size_t equals = FindOutside(text, '=');
  std::string_view name = Trim(text.substr(0, equals));
  if (const size_t space = name.rfind(' '); space != kNowhere) {
    ReadType(Trim(name.substr(0, space)), parameter);
    name.remove_prefix(space + 1);
  }
  if (equals != kNowhere) {
    parameter.default_value = ReadDefault(Trim(text.substr(equals + 1)), parameter.type);
  }
  if (const size_t arrow = name.find("->"); arrow != kNowhere) {
    parameter.passed_as = name.substr(arrow + 2);
    name = name.substr(0, arrow);
  }
  parameter.is_variadic = name.starts_with('*');
  if (parameter.is_variadic) name.remove_prefix(1);
  if (name.ends_with('!')) {
    parameter.is_written = true;
    name.remove_suffix(1);
  }
  if (!IsIdentifier(name)) Refuse(text, "a parameter is written as `Tensor? bias=None`");
  parameter.name = name;
  if (parameter.passed_as.empty()) parameter.passed_as = name;
  return parameter;
}

void ReadParameters(std::string_view text, bool are_fixed, Signature& signature) {
  bool is_keyword_only = are_fixed;
  for (std::string_view part : SplitList(text)) {
    if (part == "*") {
      is_keyword_only = true;
    } else if (part == "...") {
      signature.takes_anything = true;
    } else {
      Parameter& parameter = signature.parameters.emplace_back(ReadParameter(part));
      parameter.is_keyword_only = is_keyword_only;
      parameter.is_fixed = are_fixed;
      is_keyword_only |= parameter.is_variadic;
    }
  }
}

// Reads `Tensor(a)`, `(Tensor values, Tensor indices)` or `()`. Returns whether any has a mark.
bool ReadResult(std::string_view text, Signature& signature) {
  if (text.starts_with('(') && text.ends_with(')')) text = text.substr(1, text.size() - 2);
  const std::vector<std::string_view> parts = SplitList(text);
  bool has_mark = false, has_list = false, has_tensor = false, has_object = false;
  for (std::string_view part : parts) {
    Parameter result;
    ReadType(part.substr(0, FindOutside(part, ' ')), result);
    has_mark |= result.is_aliased;
    has_list |= result.is_list;
    has_tensor |= result.type == Type::kTensor;
    has_object |= result.type == Type::kObject;
  }
  signature.returns_nothing = parts.empty();
  if (has_object || (has_list && parts.size() > 1)) {
    signature.result = Structure::kAnything;
  } else if (has_list || (has_tensor && parts.size() > 1)) {
    signature.result = Structure::kTensors;
  } else {
    signature.result = has_tensor ? Structure::kTensor : Structure::kImmutable;
  }
  return has_mark;
}

}  // namespace

const Parameter* Signature::Find(std::string_view name) const {
  for (const Parameter& parameter : parameters) {
    if (parameter.name == name) return &parameter;
  }
  return nullptr;
}

std::string Describe(const Signature& signature) {
  std::string text;
  bool has_star = false;
  for (const Parameter& parameter : signature.parameters) {
    if (parameter.is_fixed) continue;
    Append(text, text.empty() ? "" : ", ", parameter.is_keyword_only && !has_star ? "*, " : "",
           parameter.is_variadic ? "*" : "", parameter.name, parameter.default_value ? "=..." : "");
    has_star |= parameter.is_keyword_only || parameter.is_variadic;
  }
  return Cat("(", text, ")");
}

std::vector<std::string_view> SplitList(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!Trim(text).empty()) {
    const size_t end = FindOutside(text, separator);
    parts.push_back(Trim(text.substr(0, end)));
    if (end == kNowhere) break;
    text.remove_prefix(end + 1);
  }
  return parts;
}

Signature ParseSchema(std::string_view schema) {
  const size_t open = schema.find('(');
  const std::string_view inside = open == kNowhere ? "" : schema.substr(open + 1);
  const size_t close = FindOutside(inside, ')');
  if (close == kNowhere) Refuse(schema, "a signature is written as `(Tensor self) -> Tensor`");

  Signature signature;
  ReadParameters(inside.substr(0, close), /*are_fixed=*/false, signature);
  const std::string_view rest = Trim(inside.substr(close + 1));
  if (!rest.empty() && !rest.starts_with("->")) Refuse(schema, "expected `->` before the result");
  const bool result_may_alias = rest.empty() || ReadResult(Trim(rest.substr(2)), signature);

  const bool has_self = signature.Find("self") != nullptr;
  for (Parameter& parameter : signature.parameters) {
    if (parameter.is_written) parameter.is_aliased = result_may_alias;
    if (parameter.name == "input" && !has_self) parameter.name = parameter.passed_as = "self";
  }
  return signature;
}

Signature ParseParameters(std::string_view parameters) {
  const size_t semicolon = FindOutside(parameters, ';');
  Signature signature;
  ReadParameters(parameters.substr(0, semicolon), /*are_fixed=*/false, signature);
  if (semicolon != kNowhere) {
    ReadParameters(parameters.substr(semicolon + 1), /*are_fixed=*/true, signature);
  }
  return signature;
}

}  // namespace fxir::internal
