// Python's own work: reading sizes and attributes, arithmetic on them, and taking tuples apart.

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "fxir/passes/analysis/internal/cost/launches.h"

namespace fxir::internal::inference {
namespace {

// ---- Arithmetic.

bool IsFloat(const Value& number) { return IsFloating(ResultType({&number, 1})); }

// Such as a dict, or a sparse tensor.
bool IsObject(const Value& value) {
  return value.is_scalar() &&
         (value.scalar().has_opaque() || value.scalar().kind() == Arg::Kind::kDict ||
          value.scalar().kind() == Arg::Kind::kObject);
}

bool IsComparison(std::string_view name) {
  return name == "eq" || name == "ne" || name == "lt" || name == "le" || name == "gt" ||
         name == "ge";
}

template <typename T>
bool Compare(std::string_view name, T a, T b) {
  if (name == "eq" || name == "ne") return (a == b) == (name == "eq");
  if (name == "lt" || name == "le") return a < b || (name == "le" && a == b);
  return a > b || (name == "ge" && a == b);
}

// Nothing where the result is a float.
std::optional<Int> OnIntegers(std::string_view name, Int a, Int b) {
  if (name == "add") return a + b;
  if (name == "sub") return a - b;
  if (name == "mul") return a * b;
  if (name == "floor_divide") return a / b;
  if (name == "remainder") return a % b;
  if (name == "bitwise_and") return a.get() & b.get();
  if (name == "bitwise_or") return a.get() | b.get();
  if (name == "bitwise_xor") return a.get() ^ b.get();
  if (b < 0) return std::nullopt;
  if (name == "bitwise_right_shift") return a.get() >> Min(b, 63).get();
  if (name == "bitwise_left_shift") return a * *OnIntegers("pow", 2, b);
  if (name != "pow") return std::nullopt;
  Int power = 1;
  // Only 0, 1 and -1 get this far without overflow, and for them only the parity counts.
  for (Int i = b > 64 ? 64 + b % 2 : b; i > 0; i -= 1) power *= a;
  return power;
}

Value OnFloats(std::string_view name, double a, double b) {
  if (name == "add") return Value::Scalar(a + b);
  if (name == "sub") return Value::Scalar(a - b);
  if (name == "mul") return Value::Scalar(a * b);
  if (name == "div") return Value::Scalar(a / b);
  if (name == "floor_divide") return Value::Scalar(std::floor(a / b));
  if (name == "remainder") return Value::Scalar(a - std::floor(a / b) * b);
  if (name == "pow" || name == "math.pow") return Value::Scalar(std::pow(a, b));
  throw Undetermined{Cat("there is no rule for '", name, "' on numbers")};
}

Value OnSequences(std::string_view name, const Value& a, const Value& b) {
  const Value& sequence = IsSequence(a) ? a : b;
  std::vector<Value> items;
  const auto append = [&](const Value& more) {
    for (Value& item : ItemsOf(more)) items.push_back(std::move(item));
    if (std::cmp_greater(items.size(), kMaxItems)) throw Undetermined{"its result is too long"};
  };
  if (name == "add") {
    append(a);
    append(b);
  } else if (name == "mul") {
    for (Int i = Min(IntOf(IsSequence(a) ? b : a), kMaxItems + 1); i > 0; i -= 1) append(sequence);
  } else {
    throw Undetermined{Cat("there is no rule for '", name, "' on sequences")};
  }
  return sequence.kind() == Value::Kind::kList ? Value::List(items) : Value::Tuple(items);
}

Value OnOneNumber(std::string_view name, const Value& a) {
  if (IsSymbolic(a)) return UndecidedNumber(IsFloat(a) ? NumberType::kFloat : NumberType::kInt);
  if (name == "bitwise_not") return Integer(-IntOf(a) - 1);
  const bool negates = name == "neg" || (name == "abs" && RealNumberOf(a) < 0);
  if (!negates) return a;
  return IsFloat(a) ? Value::Scalar(-RealNumberOf(a)) : Integer(-IntOf(a));
}

// What is given to a function that takes either several items or one sequence of them.
std::vector<Value> Arguments(const Site& site) {
  std::vector<Value> values;
  for (size_t i = 0; i < site.call().num_args(); ++i) {
    if (site.Has(i)) values.push_back(site.Get(i));
  }
  while (values.size() == 1 && IsSequence(values[0])) values = ItemsOf(values[0]);
  return values;
}

Value MinOrMax(Site& site) {
  const std::vector<Value> values = Arguments(site);
  if (values.empty() || std::ranges::any_of(values, HasTensor)) return Value();
  const bool has_float = std::ranges::any_of(values, IsFloat);
  if (std::ranges::any_of(values, IsSymbolic)) {
    return UndecidedNumber(has_float ? NumberType::kFloat : NumberType::kInt);
  }
  const Value best = site.name().ends_with("min") ? std::ranges::min(values, {}, RealNumberOf)
                                                  : std::ranges::max(values, {}, RealNumberOf);
  return has_float && site.name().starts_with("sym_") ? Value::Scalar(RealNumberOf(best)) : best;
}

Value Total(Site& site) {
  Int total = site.name() == "math.prod" ? 1 : 0;
  for (const Value& value : Arguments(site)) {
    total = site.name() == "math.prod" ? total * IntOf(value) : total + IntOf(value);
  }
  return Integer(total);
}

bool DependsOnData(const Site& site) { return site.IsTensor(0) || IsSymbolic(site.Get(0)); }

Value ToInteger(Site& site) {
  if (site.Has(1)) return Value();  // round(x, digits)
  if (DependsOnData(site)) return UndecidedNumber(NumberType::kInt);
  if (!IsFloat(site.Get(0))) return Integer(site.Number(0));
  const double x = RealNumberOf(site.Get(0));
  const std::string_view name = site.name();
  return Integer(Int::Truncate(name == "math.ceil"      ? std::ceil(x)
                               : name == "math.floor"   ? std::floor(x)
                               : name == "python.round" ? std::nearbyint(x)
                                                        : x));
}

Value ToFloat(Site& site) {
  if (DependsOnData(site)) return UndecidedNumber(NumberType::kFloat);
  const double x = RealNumberOf(site.Get(0));
  const std::string_view name = site.name();
  if (name == "math.pow") return OnFloats(name, x, RealNumberOf(site.Get(1)));
  if (name == "math.log" && site.Has(1)) {
    return Value::Scalar(std::log(x) / std::log(RealNumberOf(site.Get(1))));
  }
  return Value::Scalar(name == "math.sqrt"   ? std::sqrt(x)
                       : name == "math.log"  ? std::log(x)
                       : name == "math.log2" ? std::log2(x)
                       : name == "math.exp"  ? std::exp(x)
                                             : x);
}

Value ToTruth(Site& site) {
  if (DependsOnData(site)) return UndecidedNumber(NumberType::kBool);
  return Value::Scalar((RealNumberOf(site.Get(0)) != 0) == (site.name() == "python.bool"));
}

Value IsSame(Site& site) {
  if (!site.Get(0).is_known() || !site.Get(1).is_known()) throw Undetermined{};
  if (site.Has(0) && site.Has(1)) return UndecidedNumber(NumberType::kBool);
  return Value::Scalar((site.Has(0) == site.Has(1)) == (site.name() == "is"));
}

Value Choose(Site& site) { return site.Get(site.Flag(0) ? 1 : 2); }

// ---- What a tensor says of itself.

Value OneOrAll(const Site& site, const Shape& tensor, const Sizes& numbers) {
  if (!site.Has("dim")) return IntegerTuple(numbers);
  if (tensor.rank() == 0) Mismatch(tensor, " has no dimension ", site.Number("dim"));
  return Integer(numbers[tensor.Axis(site.Number("dim"))]);
}

Value SizeOf(Site& site) {
  if (site.IsTensor(0) && IsSymbolic(site.Get(0))) {
    return site.Has("dim") ? UndecidedNumber(NumberType::kInt) : Value();
  }
  return OneOrAll(site, site.Tensor(), site.Tensor().sizes);
}

Value StrideOf(Site& site) { return OneOrAll(site, site.Tensor(), site.Tensor().strides); }
Value OffsetOf(Site& site) { return Integer(site.Tensor().offset); }
Value RankOf(Site& site) { return Integer(site.Tensor().rank()); }
Value ElementSizeOf(Site& site) { return Integer(ItemSize(site.Tensor().dtype)); }

Value NumelOf(Site& site) {
  return Integer(site.IsTensor(0) ? site.Tensor().numel() : Product(site.Numbers(0)));
}

Value LengthOf(Site& site) {
  return Integer(site.IsTensor(0) ? site.Tensor().size(0) : Int(ItemsOf(site.Get(0)).size()));
}

Value Predicate(Site& site) {
  if (site.name() == "is_floating_point") return Value::Scalar(IsFloating(site.Tensor().dtype));
  return UndecidedNumber(NumberType::kBool);
}

Value Item(Site& site) {
  const DType dtype = site.Tensor().dtype;
  if (IsComplex(dtype)) return Value();
  if (dtype == DType::kBool) return UndecidedNumber(NumberType::kBool);
  return UndecidedNumber(IsFloating(dtype) ? NumberType::kFloat : NumberType::kInt);
}

Value GetItem(Site& site) {
  const Value container = site.Get(0);
  const Value index = site.Get(1);
  if (container.is_tensor()) return IndexTensor(site, site.Tensor(), index);
  if (IsObject(container)) return site.View(Value());
  const std::vector<Value> expanded =
      container.is_sequence() ? std::vector<Value>() : ItemsOf(container);
  const std::span<const Value> items = container.is_sequence() ? container.items() : expanded;
  const Int count = items.size();
  if (index.is_scalar() && index.scalar().kind() == Arg::Kind::kSlice) {
    const auto bound = [&](size_t i, Int fallback) {
      return index.scalar()[i].is_none() ? fallback : IntOf(Value::Scalar(index.scalar()[i]));
    };
    const Int step = std::clamp<Int>(bound(2, 1), -count - 1, count + 1);
    if (step == 0) Mismatch(container.ToString(), " cannot be sliced with a step of 0");
    const Int low = step > 0 ? 0 : -1;
    const auto place = [&](Int i) {
      return std::clamp<Int>(i < 0 ? i + count : i, low, count + low);
    };
    std::vector<Value> picked;
    const Int end = place(bound(1, step > 0 ? count : -count - 1));
    for (Int i = place(bound(0, low)); step > 0 ? i < end : i > end; i += step) {
      picked.push_back(items[i.get()]);
    }
    return site.View(Value::Tuple(std::move(picked)));
  }
  const Int position = IntOf(index);
  if (position < -count || position >= count)
    Mismatch(container.ToString(), " has no item ", position);
  return site.View(items[(position % count).get()]);
}

Value GetAttribute(Site& site) {
  const std::string name = site.Text(1);
  const Value object = site.Get(0);
  if (object.items().size() == 2 && (name == "values" || name == "indices")) {
    return site.View(object.items()[name == "values" ? 0 : 1]);
  }
  if (!object.is_known()) throw Undetermined{};
  if (object.is_scalar() && object.scalar().kind() == Arg::Kind::kDType) {  // From `finfo`.
    if (name != "min" && name != "max" && name != "eps" && name != "tiny") return Value();
    return UndecidedNumber(IsFloating(site.DTypeOr({}, 0)) ? NumberType::kFloat : NumberType::kInt);
  }
  if (!object.is_tensor()) return Value();
  const TensorType& tensor = object.tensor();
  if (name == "shape") return SizeOf(site);
  if (name == "ndim") return Integer(tensor.sizes.size());
  if (name == "dtype") return Value::Scalar(tensor.dtype);
  if (name == "device") return Value::Scalar(Arg::Device(tensor.device));
  if (name == "layout") return Value::Scalar(Arg::Layout("strided"));
  if (name.starts_with("is_") || name == "requires_grad") return Predicate(site);
  for (const char* view : {"T", "H", "mT", "mH", "real", "imag", "data"}) {
    if (name == view) return FindRule(view)(site);
  }
  return Value();
}

Value ToSequence(Site& site) { return site.View(Value::Tuple(ItemsOf(site.Get(0)))); }

// The dtype stands for its limits.
Value Limits(Site& site) { return Value::Scalar(site.DTypeOr(DType::kFloat32, 0)); }

Value Nothing(Site&) { return None(); }

}  // namespace

Value PythonOperator(Site& site) {
  const std::string_view name = site.name();
  const Value a = site.Get(0);
  const Value b = site.Get(1);
  if (!IsComplete(a) || !IsComplete(b)) throw Undetermined{};
  if (IsObject(a) || IsObject(b)) throw Undetermined{"an operand is no tensor, number or sequence"};
  if (name == "neg" || name == "positive" || name == "abs" || name == "bitwise_not") {
    return OnOneNumber(name, a);
  }
  if (IsComparison(name) && (IsSymbolic(a) || IsSymbolic(b)))
    return UndecidedNumber(NumberType::kBool);
  const auto is_number = [](const Value& value) {
    return value.is_scalar() &&
           (value.scalar().is_int() || value.scalar().is_float() || value.scalar().is_bool());
  };
  if ((name == "eq" || name == "ne") && !(is_number(a) && is_number(b))) {
    return Value::Scalar(SameShapes(a, b) == (name == "eq"));
  }
  if (IsSequence(a) || IsSequence(b)) return OnSequences(name, a, b);
  const bool has_float = IsFloat(a) || IsFloat(b);
  if (IsSymbolic(a) || IsSymbolic(b)) {
    return UndecidedNumber(has_float || name == "div" ? NumberType::kFloat : NumberType::kInt);
  }
  if (IsComparison(name)) {
    return Value::Scalar(has_float ? Compare(name, RealNumberOf(a), RealNumberOf(b))
                                   : Compare(name, IntOf(a), IntOf(b)));
  }
  if (const auto result = has_float ? std::nullopt : OnIntegers(name, IntOf(a), IntOf(b))) {
    const bool is_logic =
        name.starts_with("bitwise") && a.scalar().is_bool() && b.scalar().is_bool();
    return is_logic ? Value::Scalar(*result != 0) : Integer(*result);
  }
  return OnFloats(name, RealNumberOf(a), RealNumberOf(b));
}

std::vector<RuleRow> PythonRules() {
  return {
      {"python.min python.max sym_min sym_max", MinOrMax},
      {"python.sum sym_sum math.prod", Total},
      {"python.int python.round sym_int math.floor math.ceil math.trunc", ToInteger},
      {"python.float sym_float math.sqrt math.pow math.log math.log2 math.exp", ToFloat},
      {"python.bool not sym_not", ToTruth},
      {"is is_not", IsSame},
      {"sym_ite", Choose},
      {"size sym_size", SizeOf},
      {"stride sym_stride", StrideOf},
      {"storage_offset sym_storage_offset", OffsetOf},
      {"dim ndimension", RankOf},
      {"element_size", ElementSizeOf},
      {"numel nelement sym_numel", NumelOf},
      {"len", LengthOf},
      {"is_floating_point is_complex is_contiguous sym_is_contiguous is_nonzero contains",
       Predicate},
      {"item _local_scalar_dense", Item},
      {"getitem", GetItem},
      {"getattr", GetAttribute},
      {"finfo iinfo", Limits},
      {"python.tuple python.list", ToSequence},
      {"_assert _assert_scalar _assert_async _assert_tensor_metadata _check _check_is_size guards "
       "sym_constrain_range sym_constrain_range_for_size _set_grad_enabled _log_api_usage_once "
       "lazy_load_decompositions _print _check_index _check_value _assert_is_none "
       "_enter_inference_mode _exit_inference_mode",
       Nothing},
  };
}

}  // namespace fxir::internal::inference
