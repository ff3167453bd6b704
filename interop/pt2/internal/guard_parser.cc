// A precedence-climbing parser for the subset of Python's expressions in which guards are written.

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "fxir/interop/pt2/internal/guard_syntax.h"
#include "fxir/interop/pt2/internal/guard_text.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"
#include "fxir/serialization/internal/source/tokenizer.h"
#include "fxir/serialization/internal/text/literals.h"

namespace fxir::internal::pt2 {
namespace {

using namespace guard_syntax;  // NOLINT(google-build-using-namespace)

bool IsWordCharacter(char c) { return absl::ascii_isalnum(c) || c == '_'; }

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
    return text::ParseNumber(Take(text::NumberTokenLength(rest_)));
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
        if (steps.size() < 2 || parameters_.contains(steps[0])) continue;
        // The items of `*args` are the parameters `args_0`, `args_1`..., and those of `**kwargs` go
        // by their keys.
        std::vector<std::string> spread(steps.begin() + 1, steps.end());
        if (steps[1].starts_with('#')) spread[0] = Cat(steps[0], "_", steps[1].substr(1));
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
      if (!steps.empty()) parameters_.insert(steps[0]);
      if (path.rest().empty()) indices_.try_emplace(std::move(steps), i);
    }
  }

  std::string_view text_;
  Cursor cursor_;
  std::span<const std::string> paths_;
  absl::flat_hash_map<std::vector<std::string>, size_t> indices_;
  absl::flat_hash_set<std::string> parameters_;  // The first step of each path.
  size_t depth_ = 0;
};

}  // namespace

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

}  // namespace fxir::internal::pt2
