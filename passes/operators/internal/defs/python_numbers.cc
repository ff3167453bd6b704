// Python's arithmetic on numbers and sizes. Each call becomes an expression, and Expr::Simplify
// works it out as far as its operands are known.

#include "fxir/passes/operators/internal/defs/python_numbers.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"
namespace fxir::internal::inference {
namespace {

using Numbers = std::vector<SymbolicNumber>;

bool Any(const Numbers& numbers, NumberType type) {
  return std::ranges::count(numbers, type, &SymbolicNumber::type) > 0;
}

Expr Apply(std::string_view function, std::vector<Expr> operands) {
  return Expr(function, std::move(operands)).Simplify();
}

Expr AsReal(const SymbolicNumber& number) {
  return number.type == NumberType::kFloat ? number.expr : Apply("ToFloat", {number.expr});
}

// An expression of numbers alone that did not become one has overflowed or divided by zero.
Value Result(NumberType type, const Expr& expr) {
  bool has_symbol = false;
  expr.ForEachSymbol([&](const Symbol&) { has_symbol = true; });
  if (has_symbol || expr.kind() != Expr::Kind::kCall) return NumberValue(type, expr);
  throw Undetermined{Cat(expr.ToString(), " has no value in 64 bits")};
}

Value Real(std::string_view function, const Numbers& numbers) {
  std::vector<Expr> operands;
  for (const SymbolicNumber& number : numbers) operands.push_back(AsReal(number));
  return Result(NumberType::kFloat, Apply(function, std::move(operands)));
}

bool IsComparison(std::string_view function) { return function.size() == 2; }

Value OnNumbers(std::string_view function, const Numbers& numbers) {
  std::vector<Expr> operands;
  for (const SymbolicNumber& number : numbers) {
    if (number.type == NumberType::kBool && number.expr.kind() == Expr::Kind::kBool) {
      operands.emplace_back(+std::get<bool>(number.expr.number()));
    } else {
      operands.push_back(number.expr);
    }
  }
  const Expr& a = operands.front();
  const Expr& b = operands.back();
  if (!Any(numbers, NumberType::kInt) && !Any(numbers, NumberType::kFloat)) {
    const std::string_view logic = function.ends_with("_and")   ? "And"
                                   : function.ends_with("_or")  ? "Or"
                                   : function.ends_with("_xor") ? "Ne"
                                                                : "";
    if (!logic.empty())
      return Result(NumberType::kBool, Apply(logic, {numbers[0].expr, numbers[1].expr}));
  }
  if (std::ranges::any_of(numbers, [](const SymbolicNumber& number) {
        return number.type == NumberType::kBool && number.expr.kind() != Expr::Kind::kBool;
      })) {
    throw Undetermined{"it computes with a truth that is not known"};
  }
  if (IsComparison(function)) return Result(NumberType::kBool, Apply(function, operands));
  const bool is_real = Any(numbers, NumberType::kFloat);
  if (function == "IntTrueDiv") {
    return is_real ? Real("FloatTrueDiv", numbers)
                   : Result(NumberType::kFloat, Apply(function, operands));
  }
  if (function == "Pow" && (is_real || ProvedLess(Dim(b), 0))) return Real("FloatPow", numbers);
  if (function == "Sub")
    return Result(is_real ? NumberType::kFloat : NumberType::kInt,
                  is_real ? AsReal(numbers[0]) - AsReal(numbers[1]) : a - b);
  if (function == "Neg") return Result(is_real ? NumberType::kFloat : NumberType::kInt, -a);
  if (is_real) return Real(function, numbers);
  if (function == "Invert") return Result(NumberType::kInt, -a - 1);
  if (function != "Pow" && !function.ends_with("Shift"))
    return Result(NumberType::kInt, Apply(function, operands));
  if (!ProvedAtMost(0, Dim(b))) throw Undetermined{"its exponent may be negative"};
  const Expr power = Apply("PowByNatural", {function == "Pow" ? a : 2, b});
  return Result(NumberType::kInt, function == "Pow"      ? power
                                  : function == "LShift" ? a * power
                                                         : FloorDiv(a, power));
}

Value OnSequences(std::string_view function, const Value& a, const Value& b) {
  const Value& sequence = IsSequence(a) ? a : b;
  std::vector<Value> items;
  const auto append = [&](const Value& more) {
    for (Value& item : ItemsOf(more)) items.push_back(std::move(item));
    if (std::cmp_greater(items.size(), kMaxItems)) throw Undetermined{"its result is too long"};
  };
  if (function == "Add") {
    append(a);
    append(b);
  } else if (function == "Mul") {
    const Int count = Concrete(DimOf(IsSequence(a) ? b : a));
    for (Int i = std::min<Int>(count, kMaxItems + 1); i > 0; i -= 1) append(sequence);
  } else {
    throw Undetermined{"there is no rule for it on sequences"};
  }
  return sequence.kind() == Value::Kind::kList ? Value::List(items) : Value::Tuple(items);
}

// Nothing where it depends on symbols, or on more than a value tells.
std::optional<bool> AreEqual(const Value& a, const Value& b) {
  if (AsNumber(a) && AsNumber(b)) {
    const Value truth = OnNumbers("Eq", {NumberOf(a), NumberOf(b)});
    return IsSymbolic(truth) ? std::nullopt : std::optional(truth.scalar().as_bool());
  }
  if (IsSequence(a) && IsSequence(b)) {
    const std::vector<Value> x = ItemsOf(a);
    const std::vector<Value> y = ItemsOf(b);
    if (x.size() != y.size() ||
        (a.kind() == Value::Kind::kList) != (b.kind() == Value::Kind::kList))
      return false;
    for (size_t i = 0; i < x.size(); ++i) {
      if (const std::optional<bool> is_equal = AreEqual(x[i], y[i]); is_equal != true)
        return is_equal;
    }
    return true;
  }
  const auto is_plain = [](const Value& value) {
    return value.is_scalar() && value.scalar().kind() <= Arg::Kind::kString;
  };
  return is_plain(a) && is_plain(b) ? std::optional(a == b) : std::nullopt;
}

Value OnObjects(std::string_view function, const Arguments& call) {
  const Value a = call.Get(0);
  const Value b = call.Get(1);
  if (!IsComplete(a) || !IsComplete(b)) throw Undetermined{};
  if (function == "Eq" || function == "Ne") {
    if (const std::optional<bool> is_equal = AreEqual(a, b))
      return Value::Scalar(*is_equal == (function == "Eq"));
  }
  if (IsSequence(a) || IsSequence(b)) return OnSequences(function, a, b);
  const bool is_unary =
      function == "Neg" || function == "Identity" || function == "Abs" || function == "Invert";
  return OnNumbers(function, is_unary ? Numbers{NumberOf(a)} : Numbers{NumberOf(a), NumberOf(b)});
}

// ---- Builtins, `math` and torch's `sym_` functions.

// What is given to a function that takes either several numbers or one sequence of them.
Numbers AllNumbers(const Arguments& call) {
  std::vector<Value> values;
  for (size_t i = 0; i < call.call().num_args(); ++i) {
    if (call.Has(i)) values.push_back(call.Get(i));
  }
  while (values.size() == 1 && IsSequence(values[0])) values = ItemsOf(values[0]);
  Numbers numbers;
  for (const Value& value : values) numbers.push_back(NumberOf(value));
  return numbers;
}

BuiltinShapeRule Folding(std::string_view function, std::optional<int> start = {}) {
  return [=](ShapeContext& call) {
    const Numbers numbers = AllNumbers(call);
    if (numbers.empty()) return start ? Integer(*start) : Value();
    SymbolicNumber total = numbers[0];
    for (size_t i = 1; i < numbers.size(); ++i)
      total = NumberOf(OnNumbers(function, {total, numbers[i]}));
    return NumberValue(total.type, total.expr);
  };
}

// Python's own `min` and `max` keep the type of the one that they pick.
BuiltinShapeRule Picking(std::string_view function) {
  return [=](ShapeContext& call) {
    const Numbers numbers = AllNumbers(call);
    Value best = Folding(function)(call);
    if (!Any(numbers, NumberType::kFloat) || !Any(numbers, NumberType::kInt)) return best;
    for (const auto& [type, expr] : numbers) {
      if (IsSymbolic(best)) break;
      if (AreEqual(NumberValue(type, expr), best) == true) return NumberValue(type, expr);
    }
    return Value();
  };
}

BuiltinShapeRule ToInteger(std::string_view rounding) {
  return [=](ShapeContext& call) {
    if (call.Has(1)) return Value();  // round(x, digits)
    if (call.IsTensor(0)) return call.NewNumber(NumberType::kInt);
    const SymbolicNumber number = NumberOf(call.Get(0));
    if (number.type != NumberType::kFloat) return Integer(call.Size(0));
    return Result(NumberType::kInt, Apply(rounding, {number.expr}));
  };
}

BuiltinShapeRule ToReal(std::string_view function) {
  return [=](ShapeContext& call) {
    if (call.IsTensor(0)) return call.NewNumber(NumberType::kFloat);
    const Numbers numbers = AllNumbers(call);
    if (function.empty() && numbers.size() == 1)
      return Result(NumberType::kFloat, AsReal(numbers[0]));
    return numbers.size() == (function == "FloatPow" ? 2 : 1) ? Real(function, numbers) : Value();
  };
}

Value Logarithm(ShapeContext& call) {
  const auto log = [&](size_t i) {
    return NumberOf(Real("OpaqueUnaryFn_log", {NumberOf(call.Get(i))}));
  };
  return call.Has(1) ? Real("FloatTrueDiv", {log(0), log(1)}) : ToReal("OpaqueUnaryFn_log")(call);
}

Value Truth(ShapeContext& call) {
  if (call.IsTensor(0)) return call.NewNumber(NumberType::kBool);
  const SymbolicNumber number = NumberOf(call.Get(0));
  return number.type == NumberType::kBool ? call.Get(0)
                                          : OnNumbers("Ne", {number, {NumberType::kInt, 0}});
}

Value Negation(ShapeContext& call) {
  return Result(NumberType::kBool, Apply("Not", {NumberOf(Truth(call)).expr}));
}

Value Choose(ShapeContext& call) {
  if (call.Get(1) == call.Get(2) && !HasTensor(call.Get(1))) return call.Get(1);
  return call.Itself(call.Flag(0) ? 1 : 2);
}

// The result is one of the arguments, or holds their items.
void Picks(Binding& binding) { binding.overloading = Overloading::kPick; }

}  // namespace

BuiltinShapeRule OrOnNumbers(std::string_view function, BuiltinShapeRule on_tensors) {
  return [function, on_tensors = std::move(on_tensors)](ShapeContext& call) {
    const bool takes_tensor = call.IsTensor(0) || call.IsTensor(1);
    return takes_tensor || !call.call().is_python_operator() ? on_tensors(call)
                                                             : OnObjects(function, call);
  };
}

void DefinePythonNumbers(Definitions& def) {
  constexpr std::string_view kToNumber = "(self, ...) -> Scalar";
  const auto builtin = [&](std::string_view names) {
    return def(names).Signature(kToNumber).FunctionIn("builtins.");
  };
  builtin("python.int")
      .Function("operator.index")
      .Method("__int__")
      .Method("__index__")
      .Shape(ToInteger("TruncToInt"));
  builtin("python.float").Method("__float__").Shape(ToReal(""));
  builtin("python.bool").Function("operator.truth").Method("__bool__").Shape(Truth);
  builtin("python.complex python.isinstance python.range");
  def("not").Signature("(self) -> bool").PythonOperator("not").Shape(Negation);

  const auto picking = [&](std::string_view names) {
    return def(names).Signature("(self, ...) -> Any").Aliases().RefineEffects(Picks);
  };
  picking("python.min").FunctionIn("builtins.").Shape(Picking("Min"));
  picking("python.max").FunctionIn("builtins.").Shape(Picking("Max"));
  picking("python.sum").FunctionIn("builtins.").Shape(Folding("Add", 0));
  picking("python.round").FunctionIn("builtins.").Shape(ToInteger("RoundToInt"));
  picking("python.divmod python.slice").FunctionIn("builtins.");
  picking("sym_ite").FunctionIn("torch.").Shape(Choose);

  const auto math = [&](std::string_view names) {
    return def(names).Signature(kToNumber).FunctionIn("math.").FunctionIn("torch._sym_");
  };
  math("math.floor").Shape(ToInteger("FloorToInt"));
  math("math.ceil").Shape(ToInteger("CeilToInt"));
  math("math.trunc").Shape(ToInteger("TruncToInt"));
  math("math.sqrt").Function("torch.sym_sqrt").Shape(ToReal("OpaqueUnaryFn_sqrt"));
  math("math.exp").Shape(ToReal("OpaqueUnaryFn_exp"));
  math("math.log2").Shape(ToReal("OpaqueUnaryFn_log2"));
  math("math.log").Shape(Logarithm);
  math("math.pow").Shape(ToReal("FloatPow"));
  math("math.prod").Shape(Folding("Mul", 1));
  math(
      "math.acos math.asin math.atan math.atan2 math.copysign math.cos math.cosh math.erf "
      "math.fabs "
      "math.fmod math.gcd math.hypot math.isfinite math.isinf math.isnan math.isqrt math.lcm "
      "math.log10 math.log1p math.sin math.sinh math.tan math.tanh");

  const auto sym = [&](std::string_view name) {
    return def(name).Signature(kToNumber).FunctionIn("torch.");
  };
  sym("sym_int").Shape(ToInteger("TruncToInt"));
  sym("sym_float").Shape(ToReal(""));
  sym("sym_min").Shape(Folding("Min"));
  sym("sym_max").Shape(Folding("Max"));
  sym("sym_sum").Shape(Folding("Add", 0));
  sym("sym_not").Shape(Negation);
}

}  // namespace fxir::internal::inference
