// A parser and a printer for the subset of Python's expressions in which guards are written.

#include "fxir/interop/pt2/internal/guard_text.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"
#include "fxir/serialization/internal/text/literals.h"

namespace fxir::internal::pt2 {
namespace {

// Python's levels of precedence, loosest first.
enum Level : uint8_t {
  kTernary,
  kOr,
  kAnd,
  kNot,
  kComparison,
  kBitOr,
  kBitXor,
  kBitAnd,
  kShift,
  kSum,
  kProduct,
  kSign,
  kPower,
  kAtom,
};

Level Tighter(Level level) { return level == kAtom ? kAtom : static_cast<Level>(level + 1); }

struct Spelling {
  std::string_view function;
  std::string_view text;
  Level level = kAtom;
};

// A sign comes before any that it starts with.
constexpr Spelling kInfixes[] = {
    {"Or", "or", kOr},
    {"And", "and", kAnd},
    {"LShift", "<<", kShift},
    {"RShift", ">>", kShift},
    {"Eq", "==", kComparison},
    {"Ne", "!=", kComparison},
    {"Le", "<=", kComparison},
    {"Ge", ">=", kComparison},
    {"Lt", "<", kComparison},
    {"Gt", ">", kComparison},
    {"IsNot", "is not", kComparison},
    {"Is", "is", kComparison},
    {"BitwiseOr", "|", kBitOr},
    {"BitwiseXor", "^", kBitXor},
    {"BitwiseAnd", "&", kBitAnd},
    {"Add", "+", kSum},
    {"Sub", "-", kSum},
    {"Pow", "**", kPower},
    {"Mul", "*", kProduct},
    {"FloorDiv", "//", kProduct},
    {"IntTrueDiv", "/", kProduct},
    {"PythonMod", "%", kProduct},
};
constexpr Spelling kPrefixes[] = {
    {"Not", "not ", kNot}, {"Neg", "-", kSign}, {"Identity", "+", kSign}};
constexpr Spelling kProperties[] = {{"Size", ".size()["}, {"Stride", ".stride()["}};
constexpr Spelling kOffset = {"StorageOffset", ".storage_offset()"};
// Any other function of `math` is `math_NAME`.
constexpr Spelling kFunctions[] = {
    {"Max", "max"},
    {"Min", "min"},
    {"Abs", "abs"},
    {"RoundToInt", "round"},
    {"Len", "len"},
    {"ToInt", "int"},
    {"ParseFloat", "float"},
    {"ToBool", "bool"},
    {"FloorToInt", "math.floor"},
    {"CeilToInt", "math.ceil"},
    {"TruncToInt", "math.trunc"},
    {"sym_max", "torch.sym_max"},
    {"sym_min", "torch.sym_min"},
    {"sym_int", "torch.sym_int"},
    {"sym_not", "torch.sym_not"},
    {"sym_ite", "torch.sym_ite"},
    {"ToFloat", "torch.sym_float"},
    {"OpaqueUnaryFn_sqrt", "torch._sym_sqrt"},
    {"IsNonOverlappingAndDenseIndicator", "IsNonOverlappingAndDenseIndicator"},
    {"cast_symbool_to_symint_guardless", "cast_symbool_to_symint_guardless"},
};

const Spelling* Find(std::span<const Spelling> table, std::string_view Spelling::* field,
                     std::string_view wanted) {
  const auto found = std::ranges::find(table, wanted, field);
  return found == table.end() ? nullptr : &*found;
}

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }
bool IsPublicName(std::string_view name) { return IsIdentifier(name) && !name.starts_with('_'); }

// Reads the text from left to right.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(text) {}

  std::string_view rest() {
    while (!rest_.empty() && absl::ascii_isspace(rest_.front())) rest_.remove_prefix(1);
    return rest_;
  }

  // A word must not run on: `or` is not the start of `order`.
  bool Sees(std::string_view token) {
    return rest().starts_with(token) &&
           !(IsWordCharacter(token.back()) && rest_.size() > token.size() &&
             IsWordCharacter(rest_[token.size()]));
  }
  bool Takes(std::string_view token) { return Sees(token) && Consume(rest_, token); }

  std::string_view Word() {
    const std::string_view text = rest();
    return Take(std::ranges::find_if_not(text, IsWordCharacter) - text.begin());
  }

  std::optional<std::string> String() {
    if (!Sees("'") && !Sees("\"")) return std::nullopt;
    size_t end = 1;
    while (end < rest_.size() && rest_[end] != rest_[0]) end += rest_[end] == '\\' ? 2 : 1;
    return end < rest_.size() ? text::Unquote(Take(end + 1)) : std::nullopt;
  }

  std::optional<Arg> Number() {
    if (rest().empty() || !absl::ascii_isdigit(rest_[0])) return std::nullopt;
    size_t end = 1;
    while (end < rest_.size() &&
           (IsWordCharacter(rest_[end]) || rest_[end] == '.' ||
            (rest_[end - 1] == 'e' && (rest_[end] == '-' || rest_[end] == '+')))) {
      ++end;
    }
    return text::ParseNumber(Take(end));
  }

  // One step of a path. `.key` and `['key']` give the same, and an index gives `#3`.
  std::optional<std::string> Step() {
    if (Takes(".")) return Cat("'", Word());
    if (!Takes("[")) return std::nullopt;
    std::optional<std::string> step;
    if (const std::optional<std::string> key = String()) {
      step = Cat("'", *key);
    } else {
      const bool is_negative = Takes("-");
      const std::optional<Arg> index = Number();
      if (index && index->is_int()) step = Cat(is_negative ? "#-" : "#", index->as_int());
    }
    return Takes("]") ? step : std::nullopt;
  }

 private:
  std::string_view Take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::string_view rest_;
};

class Parser {
 public:
  Parser(std::string_view text, std::span<const std::string> paths)
      : text_(text), cursor_(text), paths_(paths) {}

  Expr Whole() {
    const Expr guard = Parse(kTernary);
    if (!cursor_.rest().empty()) Fail("it goes on where it should end");
    return guard;
  }

 private:
  [[noreturn]] void Fail(std::string_view cause) const {
    constexpr size_t kLongestQuote = 200;
    throw Error(
        ErrorCode::kUnsupported,
        Cat("cannot read the guard ", text::Quote(text_.substr(0, kLongestQuote)), ": ", cause));
  }

  void Expect(std::string_view token) {
    if (!cursor_.Takes(token)) Fail(Cat("'", token, "' is missing"));
  }

  const Spelling* NextInfix() {
    const auto* found = std::ranges::find_if(
        kInfixes, [this](const Spelling& each) { return cursor_.Sees(each.text); });
    return found == std::end(kInfixes) ? nullptr : found;
  }

  // An expression whose operators are no looser than `level`.
  Expr Parse(Level level) {
    if (++depth_ > kMaxExprDepth) Fail("it is nested too deeply");
    Expr left = Prefixed();
    for (const Spelling* sign = NextInfix(); sign != nullptr && sign->level >= level;
         sign = NextInfix()) {
      left = sign->level == kComparison ? Comparisons(left) : Chain(left, *sign);
    }
    if (level == kTernary && cursor_.Takes("if")) {
      const Expr condition = Parse(kOr);
      Expect("else");
      left = Expr("Where", {condition, left, Parse(kTernary)});
    }
    --depth_;
    return left;
  }

  // `a - b - c` is one call, whose operands fold from the left.
  Expr Chain(const Expr& first, const Spelling& sign) {
    std::vector<Expr> operands = {first};
    if (sign.level > kAnd && first.function() == sign.function) {
      operands.assign(first.operands().begin(), first.operands().end());
    }
    while (NextInfix() == &sign) {
      cursor_.Takes(sign.text);
      operands.push_back(Parse(sign.level == kPower ? kSign : Tighter(sign.level)));
    }
    return {sign.function, std::move(operands)};
  }

  // `a < b <= c` is `a < b and b <= c`.
  Expr Comparisons(Expr left) {
    std::vector<Expr> parts;
    for (const Spelling* sign = NextInfix(); sign != nullptr && sign->level == kComparison;
         sign = NextInfix()) {
      cursor_.Takes(sign->text);
      const Expr right = Parse(kBitOr);
      parts.emplace_back(sign->function, std::vector{std::exchange(left, right), right});
    }
    return parts.size() == 1 ? parts[0] : Expr("And", std::move(parts));
  }

  Expr Prefixed() {
    if (cursor_.Takes("not")) return {"Not", {Parse(kNot)}};
    for (const Spelling& sign : kPrefixes) {
      if (cursor_.Takes(sign.text)) return {sign.function, {Parse(sign.level)}};
    }
    return Atom();
  }

  Expr Atom() {
    if (cursor_.Takes("(")) {
      const Expr inner = Parse(kTernary);
      Expect(")");
      return inner;
    }
    if (const std::optional<std::string> string = cursor_.String()) return TextExpr(*string);
    if (const std::optional<Arg> number = cursor_.Number()) {
      if (number->is_int()) return number->as_int();
      if (number->is_float()) return Expr(Number(number->as_float()));
      Fail("a number in it is neither a float nor an integer of 64 bits");
    }
    std::string name(cursor_.Word());
    if (name == "L" || name == "args") return WithProperty(Expr("Input", {InputIndex(name)}));
    while (cursor_.Takes(".")) Append(name, ".", cursor_.Word());
    if (cursor_.Takes("(")) return Call(name);
    if (name == "None") return {"NoneValue", {}};
    if (name == "True" || name == "False") return Expr(Number(name == "True"));
    if (name == "inf" || name == "math.inf") return Expr(Number(HUGE_VAL));
    if (name == "math.nan") return Expr(Number(std::numeric_limits<double>::quiet_NaN()));
    Fail(name.empty() ? "an operand is missing" : Cat("'", name, "' is no input"));
  }

  Expr Call(std::string_view name) {
    std::string function;
    if (const Spelling* known = Find(kFunctions, &Spelling::text, name)) {
      function = known->function;
    } else if (std::string_view rest = name; Consume(rest, "math.") && IsPublicName(rest)) {
      function = Cat("math_", rest);
    } else {
      Fail(Cat("it calls '", name, "'"));
    }
    std::vector<Expr> operands;
    while (!cursor_.Takes(")")) {
      if (!operands.empty()) Expect(",");
      operands.push_back(Parse(kTernary));
    }
    return {function, std::move(operands)};
  }

  Expr WithProperty(const Expr& input) {
    if (cursor_.Takes(kOffset.text)) return {kOffset.function, {input}};
    for (const Spelling& property : kProperties) {
      if (!cursor_.Takes(property.text)) continue;
      const Expr axis = Parse(kTernary);
      Expect("]");
      return {property.function, {input, axis}};
    }
    return input;
  }

  // Follows steps until they name an input. torch's own function calls them `args[i]`.
  size_t InputIndex(std::string_view root) {
    if (root == "args" || cursor_.Takes("['flat_args']")) {
      Expect("[");
      const std::optional<Arg> index = cursor_.Number();
      Expect("]");
      if (index && index->is_int() &&
          (std::cmp_less(index->as_int(), paths_.size()) || (paths_.empty() && root == "args"))) {
        return index->as_int();
      }
    } else {
      IndexPaths();
      std::vector<std::string> steps;
      for (auto step = cursor_.Step(); step && steps.size() <= kMaxArgDepth;
           step = cursor_.Step()) {
        steps.push_back(*std::move(step));
        if (const auto found = indices_.find(steps); found != indices_.end()) return found->second;
        if (steps.size() < 2 || !steps[1].starts_with('#')) continue;
        // The items of `*args` are the parameters `args_0`, `args_1`...
        std::vector<std::string> spread(steps.begin() + 1, steps.end());
        spread[0] = Cat(steps[0], "_", steps[1].substr(1));
        if (const auto found = indices_.find(spread); found != indices_.end()) return found->second;
      }
    }
    Fail("it reads what is none of the inputs");
  }

  void IndexPaths() {
    if (!indices_.empty()) return;
    for (size_t i = 0; i < paths_.size(); ++i) {
      Cursor path(paths_[i]);
      path.Word();
      std::vector<std::string> steps;
      for (auto step = path.Step(); step; step = path.Step()) steps.push_back(*std::move(step));
      if (path.rest().empty()) indices_.try_emplace(std::move(steps), i);
    }
  }

  std::string_view text_;
  Cursor cursor_;
  std::span<const std::string> paths_;
  absl::flat_hash_map<std::vector<std::string>, size_t> indices_;
  size_t depth_ = 0;
};

class Printer {
 public:
  explicit Printer(std::span<const std::string> paths) : paths_(paths) {}

  // In parentheses, if its operator is looser than `level`.
  std::string Print(const Expr& expr, Level level) const {
    const auto [text, own] = expr.kind() == Expr::Kind::kCall ? Call(expr) : Constant(expr);
    return own < level ? Cat("(", text, ")") : text;
  }

 private:
  using Printed = std::pair<std::string, Level>;

  [[noreturn]] static void Refuse(const Expr& expr) {
    throw Error(ErrorCode::kMalformed,
                Cat("a guard's expression is not one that fxir knows: ", expr.ToString()));
  }

  static Printed Constant(const Expr& expr) {
    if (expr.kind() == Expr::Kind::kSymbol) Refuse(expr);
    if (expr.is_int()) return {Cat(expr.as_int()), expr.as_int() < 0 ? kSign : kAtom};
    if (expr.kind() == Expr::Kind::kBool) {
      return {std::get<bool>(expr.number()) ? "True" : "False", kAtom};
    }
    const double value = std::get<double>(expr.number());
    if (std::isnan(value)) return {"math.nan", kAtom};
    const std::string text =
        std::isinf(value) ? Cat(value < 0 ? "-" : "", "math.inf") : FloatRepr(value);
    return {text, std::signbit(value) ? kSign : kAtom};
  }

  Printed Call(const Expr& expr) const {
    const std::string_view function = expr.function();
    const std::span<const Expr> operands = expr.operands();
    const size_t count = operands.size();
    if (const Spelling* sign = Find(kInfixes, &Spelling::function, function); sign && count > 1) {
      return {Infix(*sign, operands), sign->level};
    }
    if (const Spelling* sign = Find(kPrefixes, &Spelling::function, function); sign && count == 1) {
      return {Cat(sign->text, Print(operands[0], sign->level)), sign->level};
    }
    if (function == "Where" && count == 3) {
      return {Cat(Print(operands[1], kOr), " if ", Print(operands[0], kOr), " else ",
                  Print(operands[2], kTernary)),
              kTernary};
    }
    return {Atom(expr), kAtom};
  }

  std::string Infix(const Spelling& sign, std::span<const Expr> operands) const {
    const bool binds_left = sign.level >= kBitOr && sign.level != kPower;
    Level level = Tighter(sign.level);
    std::string text = Print(operands[0], binds_left ? sign.level : level);
    for (size_t i = 1; i < operands.size(); ++i) {
      if (sign.level <= kAnd) level = Tighter(level);  // As `ast.unparse` does.
      if (sign.level == kPower && i > 1) text = Cat("(", text, ")");
      Append(text, " ", sign.text, " ", Print(operands[i], sign.level == kPower ? kPower : level));
    }
    return text;
  }

  std::string Atom(const Expr& expr) const {
    std::string_view function = expr.function();
    const std::span<const Expr> operands = expr.operands();
    const size_t count = operands.size();
    if (function == "Input" && count == 1 && operands[0].is_int() && operands[0].as_int() >= 0) {
      const auto index = static_cast<size_t>(operands[0].as_int());
      if (paths_.empty()) return Cat("args[", index, "]");
      if (index < paths_.size()) return paths_[index];
    }
    if (function == "NoneValue") return "None";
    if (function == "Text") return text::Quote(TextOf(expr));
    if (function == kOffset.function && count == 1)
      return Cat(Print(operands[0], kAtom), kOffset.text);
    if (const Spelling* each = Find(kProperties, &Spelling::function, function);
        each && count == 2) {
      return Cat(Print(operands[0], kAtom), each->text, Print(operands[1], kTernary), "]");
    }
    std::string text;
    if (const Spelling* known = Find(kFunctions, &Spelling::function, function)) {
      text = Cat(known->text, "(");
    } else if (Consume(function, "math_") && IsPublicName(function)) {
      text = Cat("math.", function, "(");
    } else {
      Refuse(expr);
    }
    for (size_t i = 0; i < count; ++i)
      Append(text, i > 0 ? ", " : "", Print(operands[i], kTernary));
    return text + ")";
  }

  // The code points of a `Text`, in UTF-8.
  static std::string TextOf(const Expr& expr) {
    std::string text;
    for (const Expr& each : expr.operands()) {
      if (!each.is_int() || each.as_int() < 0 || each.as_int() > 0x10FFFF) Refuse(expr);
      const auto point = static_cast<uint32_t>(each.as_int());
      const int trail = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
      text += static_cast<char>((trail == 0 ? 0 : 0xFF80 >> trail) | point >> (6 * trail));
      for (int i = trail - 1; i >= 0; --i)
        text += static_cast<char>(0x80 | (point >> (6 * i) & 0x3F));
    }
    return text;
  }

  std::span<const std::string> paths_;
};

// What follows a container's path for its child `index`. Nothing if that is not known here.
std::optional<std::string> StepTo(const TreeSpec& spec, size_t index, const TupleFields& fields) {
  const auto name_of = [](const Arg& type) {
    const bool is_named = type.kind() == Arg::Kind::kClass || type.kind() == Arg::Kind::kFunction;
    return is_named ? type.reference().str() : std::string();
  };
  const std::string type = name_of(spec.type);
  if (type == "collections.namedtuple") {
    const auto found = fields.find(name_of(spec.context));
    if (found == fields.end() || index >= found->second.size()) return std::nullopt;
    return Cat(".", found->second[index]);
  }
  const auto has_keys = [&](const Arg& keys) {
    return keys.kind() == Arg::Kind::kList && keys.size() == spec.children.size() &&
           (keys[index].is_string() || keys[index].is_int());
  };
  // A defaultdict's context is its factory and its keys, and a dataclass's is the fields that are
  // children and those that are None.
  const bool is_pair = spec.context.is_sequence() && spec.context.size() == 2;
  const bool is_default_dict = type == "collections.defaultdict" && is_pair;
  if (const Arg keys = is_default_dict ? spec.context[1] : spec.context; has_keys(keys)) {
    const Arg key = keys[index];
    return Cat("[", key.is_int() ? Cat(key.as_int()) : text::Quote(key.text()), "]");
  }
  if (is_pair && has_keys(spec.context[0]) && spec.context[0][index].is_string()) {
    return Cat(".", spec.context[0][index].text());
  }
  if (spec.context.is_none() || type == "collections.deque") return Cat("[", index, "]");
  return std::nullopt;
}

void AddPaths(const TreeSpec& spec, const std::optional<std::string>& path,
              const TupleFields& fields, std::vector<std::string>& paths) {
  if (spec.is_leaf()) paths.push_back(path.value_or(FlatInputPath(paths.size())));
  for (size_t i = 0; i < spec.children.size(); ++i) {
    const std::optional<std::string> step = path ? StepTo(spec, i, fields) : std::nullopt;
    AddPaths(spec.children[i], step ? std::optional(*path + *step) : std::nullopt, fields, paths);
  }
}

}  // namespace

std::string FlatInputPath(size_t index) { return Cat("L['flat_args'][", index, "]"); }

std::vector<std::string> ParameterNames(const CallingConvention& convention) {
  if (!convention.arg_names.empty() || convention.in_spec.children.size() != 2) {
    return convention.arg_names;
  }
  std::vector<std::string> names;
  while (names.size() < convention.in_spec.children[0].children.size()) {
    names.push_back(Cat("arg_", names.size()));
  }
  for (const Arg& key : convention.in_spec.children[1].context) names.emplace_back(key.text());
  return names;
}

std::vector<std::string> InputPaths(const CallingConvention& convention,
                                    const TupleFields& fields) {
  std::vector<std::string> paths;
  const std::vector<TreeSpec>& halves = convention.in_spec.children;
  if (halves.size() != 2) {
    AddPaths(convention.in_spec, std::nullopt, fields, paths);
    return paths;
  }
  const std::vector<std::string> names = ParameterNames(convention);
  for (size_t i = 0; i < halves[0].children.size(); ++i) {
    std::optional<std::string> path;
    if (i < names.size()) path = Cat("L[", text::Quote(names[i]), "]");
    AddPaths(halves[0].children[i], path, fields, paths);
  }
  AddPaths(halves[1], "L", fields, paths);
  return paths;
}

Expr TextExpr(std::string_view text) {
  std::vector<Expr> points;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if ((byte & 0xC0) == 0x80 && !points.empty()) {
      points.back() = (points.back().as_int() & 0xFFFFF) << 6 | (byte & 0x3F);
    } else {
      points.emplace_back(byte & (byte < 0x80   ? 0x7F
                                  : byte < 0xE0 ? 0x1F
                                  : byte < 0xF0 ? 0x0F
                                                : 0x07));
    }
  }
  return {"Text", std::move(points)};
}

Expr ParseGuard(std::string_view text, std::span<const std::string> paths) {
  return Parser(text, paths).Whole();
}

std::string PrintGuard(const Expr& guard, std::span<const std::string> paths) {
  return Printer(paths).Print(guard, kTernary);
}

}  // namespace fxir::internal::pt2
