// Finds each symbol's hint and bounds, and the size that each range constraint is about.

#include "fxir/interop/pt2/internal/symbol_table.h"

#include <functional>
#include <set>
#include <variant>

#include "fxir/interop/pt2/internal/schema.h"
#include "fxir/interop/pt2/internal/sympy_text.h"
#include "fxir/ir/internal/checked.h"

namespace fxir::internal::pt2 {
namespace {

Number ReadNumber(const Json& choice) {
  if (choice.key() == "as_int") return choice.Int();
  if (choice.key() == "as_float") return choice.Float();
  if (choice.key() == "as_bool") return choice.Bool();
  choice.RefuseKey();
}

std::optional<Number> ReadBound(const Json& bound) {
  return bound.is_null() ? std::nullopt : std::optional<Number>(bound.Int());
}

std::optional<Number> OfType(NumberType type, const std::optional<Number>& number) {
  if (!number || type != NumberType::kFloat) return number;
  return std::visit([](auto value) { return static_cast<double>(value); }, *number);
}

}  // namespace

SymbolTable::SymbolTable(const Json& range_constraints, const std::vector<Json>& input_sizes) {
  for (const Json& entry : range_constraints.Entries()) {
    const auto [lower, upper] = entry.Fields("min_val", "max_val");
    const Range range{.size = {}, .lower = ReadBound(lower), .upper = ReadBound(upper)};
    if (range.lower && range.upper && *range.lower > *range.upper) {
      throw Error(ErrorCode::kMalformed, Cat("the range of ", entry.key(), " is empty"));
    }
    range_indices_.emplace(entry.key(), ranges_.size());
    ranges_.emplace_back(entry.key(), range);
  }

  std::vector<std::pair<Expr, int64_t>> derived;
  for (const Json& size : input_sizes) {
    if (size.Choice().key() != "as_expr") continue;
    const auto [text, hint] = size.Choice().Fields("expr_str", "hint");
    if (hint.is_null()) continue;
    const Expr expr = ParseSrepr(text.Text(), [](Symbol bare) { return Expr(std::move(bare)); });
    if (expr.kind() == Expr::Kind::kSymbol) {
      hints_.emplace(expr.symbol().name, hint.Choice().Int());
    } else {
      derived.emplace_back(expr, hint.Choice().Int());
    }
  }
  for (const auto& [size, hint] : derived) SolveForHint(size, hint);
}

// A derived size, such as `2*s0 + 1`, may be the only one that has its symbol.
void SymbolTable::SolveForHint(const Expr& size, int64_t hint) {
  std::set<std::string> unknown;
  size.ForEachSymbol([&](const Symbol& symbol) {
    if (!hints_.contains(symbol.name)) unknown.insert(symbol.name);
  });
  if (unknown.size() != 1) return;
  const std::string& name = *unknown.begin();
  const auto at = [&](int64_t value) -> std::optional<Int> {
    hints_[name] = value;
    const std::optional<Number> result = size.Evaluate(hints_);
    if (!result || !std::holds_alternative<int64_t>(*result)) return std::nullopt;
    return std::get<int64_t>(*result);
  };
  const std::optional<Int> start = at(0);
  const std::optional<Int> next = at(1);
  const bool is_solved =
      start && next && *start != *next && at(((hint - *start) / (*next - *start)).get()) == hint;
  if (!is_solved) hints_.erase(name);
}

Expr SymbolTable::Declare(Symbol symbol, const std::optional<Number>& hint) {
  if (const auto known = symbols_.find(symbol.name); known != symbols_.end()) return known->second;
  const auto input = hints_.find(symbol.name);
  symbol.hint = OfType(symbol.type, input == hints_.end() ? hint : Number(input->second));
  if (const auto index = range_indices_.find(symbol.name); index != range_indices_.end()) {
    symbol.lower = OfType(symbol.type, ranges_[index->second].second.lower);
    symbol.upper = OfType(symbol.type, ranges_[index->second].second.upper);
  }
  return symbols_.emplace(symbol.name, Expr(symbol)).first->second;
}

Expr SymbolTable::Read(const Json& number) {
  const Json choice = number.Choice();
  if (choice.key() != "as_expr") return Expr(ReadNumber(choice));
  const auto [text, hint] = choice.Fields("expr_str", "hint");
  if (const auto known = by_text_.find(Piece(text.Text())); known != by_text_.end()) {
    return known->second;
  }
  std::optional<Number> own_hint;
  if (!hint.is_null() && text.Text().starts_with("Symbol(")) own_hint = ReadNumber(hint.Choice());
  Expr expr =
      ParseSrepr(text.Text(), [&](Symbol bare) { return Declare(std::move(bare), own_hint); });
  by_text_.emplace(Piece(text.Text()), expr);
  return expr;
}

std::vector<Range> SymbolTable::Ranges() const {
  std::map<std::string, Expr> sizes = symbols_;
  bool has_compounds = false;
  std::vector<Range> ranges;
  for (const auto& [key, range] : ranges_) {
    if (!IsIdentifier(key) && !std::exchange(has_compounds, true)) {
      const std::map<absl::string_view, Expr> in_order(by_text_.begin(), by_text_.end());
      for (const auto& [text, size] : in_order) sizes.emplace(SympyStr(size), size);
    }
    if (const auto size = sizes.find(key); size != sizes.end()) {
      ranges.push_back({size->second, range.lower, range.upper});
    } else if (!IsIdentifier(key)) {
      throw Error(ErrorCode::kUnsupported,
                  Cat("the range constraint on `", key, "` is about no size that fxir finds"));
    }
  }
  return ranges;
}

}  // namespace fxir::internal::pt2
