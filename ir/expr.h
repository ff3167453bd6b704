// Symbolic numbers: immutable expression trees over named symbols.

#ifndef FXIR_IR_EXPR_H_
#define FXIR_IR_EXPR_H_

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace fxir {

enum class NumberType : uint8_t { kInt, kFloat, kBool };

using Number = std::variant<int64_t, double, bool>;

// A size or scalar that was not fixed at capture.
struct Symbol {
  std::string name;  // "s0", "u3"
  NumberType type = NumberType::kInt;
  std::optional<Number> hint{};   // Its value in the example. Data-dependent symbols have none.
  std::optional<Number> lower{};  // Inclusive; absent means unbounded.
  std::optional<Number> upper{};
  bool positive = false;     // What torch's simplifier may assume of it.
  bool nonnegative = false;  //
  bool size_like = false;    // A data-dependent symbol that is used as a size.

  friend bool operator==(const Symbol&, const Symbol&) = default;
};

// Values for symbols, by name.
using Bindings = std::map<std::string, int64_t, std::less<>>;

// A number, a symbol, or a function applied to operands. Integers take no allocation, so a static
// size is simply `Expr(224)`. Copying is O(1).
//
// Functions carry sympy's and torch's class names: Add, Mul, Pow, FloorDiv, Mod, Max, Eq, And and
// so on. The set is open: a function unknown to Evaluate is still stored, printed and saved.
class Expr {
 public:
  enum class Kind : uint8_t { kInt, kFloat, kBool, kSymbol, kCall };

  Expr() = default;
  template <std::integral T>
    requires(!std::same_as<T, bool>)
  Expr(T value) : int_(static_cast<int64_t>(value)) {}
  explicit Expr(Number number);
  explicit Expr(Symbol symbol);
  // Throws past kMaxExprDepth or kMaxExprSize, or if `function` is not an identifier.
  Expr(std::string_view function, std::vector<Expr> operands);

  Kind kind() const;
  bool is_int() const { return rep_ == nullptr; }

  // These three throw on another kind.
  int64_t as_int() const;
  Number number() const;  // kInt, kFloat or kBool.
  const Symbol& symbol() const;

  // Empty unless this is a call.
  std::string_view function() const;
  std::span<const Expr> operands() const;

  // The value under `bindings`; a symbol without one takes its hint. Nothing if a symbol has
  // neither, a function is unknown, or the arithmetic overflows or divides by zero.
  std::optional<Number> Evaluate(const Bindings& bindings = {}) const;

  // The same value in its simplest form, with numbers for the symbols in `bindings`. It holds
  // wherever each symbol is within its range. Equal polynomials come out identical.
  Expr Simplify(const Bindings& bindings = {}) const;

  // Calls `visit` for each occurrence of a symbol, left to right.
  void ForEachSymbol(const std::function<void(const Symbol&)>& visit) const;

  // For people: `2*s0 + 1`.
  std::string ToString() const;

  size_t Hash() const;
  friend bool operator==(const Expr& a, const Expr& b);

 private:
  struct Rep;

  int64_t int_ = 0;
  std::shared_ptr<const Rep> rep_;
};

// Python's arithmetic, with simplified results: FloorDiv(2 * n + 1, 2) is n. These throw where an
// integer overflows or is divided by zero.
Expr operator+(const Expr& a, const Expr& b);
Expr operator-(const Expr& a, const Expr& b);
Expr operator-(const Expr& a);
Expr operator*(const Expr& a, const Expr& b);
Expr FloorDiv(const Expr& a, const Expr& b);
Expr Mod(const Expr& a, const Expr& b);
Expr Min(const Expr& a, const Expr& b);
Expr Max(const Expr& a, const Expr& b);

// A torch.SymInt, SymFloat or SymBool.
struct SymbolicNumber {
  NumberType type = NumberType::kInt;
  Expr expr;

  friend bool operator==(const SymbolicNumber&, const SymbolicNumber&) = default;
};

}  // namespace fxir

#endif  // FXIR_IR_EXPR_H_
