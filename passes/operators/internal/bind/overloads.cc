#include "fxir/passes/operators/internal/bind/overloads.h"

#include <algorithm>
#include <span>
#include <utility>

#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

using Kind = Arg::Kind;

// How badly a value suits a parameter. The overload with the least sum is chosen.
enum Penalty : int64_t { kExact = 0, kLikely = 1, kPossible = 2, kLeftOver = 8, kWrong = 16 };

Penalty ExactIf(bool fits) { return fits ? kExact : kWrong; }

Penalty PenaltyOfItem(const Arg& value, Type type) {
  const Kind kind = value.kind();
  if (type == Type::kAny || type == Type::kObject) return kExact;
  if (kind == Kind::kNode) {
    if (type == Type::kTensor) return kExact;
    return type == Type::kScalar || type == Type::kInt || type == Type::kFloat ? kLikely
                                                                               : kPossible;
  }
  if (kind == Kind::kOpaque || kind == Kind::kObject) return kPossible;
  const bool is_int = kind == Kind::kInt || kind == Kind::kBigInt || kind == Kind::kSymbolic;
  const bool is_real = is_int || kind == Kind::kFloat || kind == Kind::kBool;
  const bool is_number = is_real || kind == Kind::kComplex;
  switch (type) {
    case Type::kTensor:
      return is_number || value.is_none() ? kPossible : ExactIf(kind == Kind::kTensor);
    case Type::kScalar:
      return kind == Kind::kTensor ? kLikely : ExactIf(is_number);
    case Type::kInt:
      return ExactIf(is_int);
    case Type::kFloat:
      return ExactIf(is_real);
    case Type::kBool:
      return ExactIf(kind == Kind::kBool);
    case Type::kString:
      return ExactIf(kind == Kind::kString);
    case Type::kDType:
      return ExactIf(kind == Kind::kDType || kind == Kind::kClass);
    case Type::kDevice:
      return ExactIf(kind == Kind::kDevice || kind == Kind::kString || kind == Kind::kInt);
    case Type::kLayout:
      return ExactIf(kind == Kind::kLayout);
    case Type::kMemoryFormat:
      return ExactIf(kind == Kind::kMemoryFormat);
    default:
      return kWrong;
  }
}

Penalty PenaltyOf(const Arg& value, const Parameter& parameter) {
  if (value.is_none() && parameter.is_optional) return kExact;
  if (!parameter.is_list) return PenaltyOfItem(value, parameter.type);
  if (!value.is_sequence()) {
    const bool stands_for_list =
        value.is_node() || (value.is_int() && parameter.type == Type::kInt);
    return stands_for_list ? kPossible : kWrong;
  }
  Penalty worst = kExact;
  for (const Arg& item : value) worst = std::max(worst, PenaltyOfItem(item, parameter.type));
  return worst;
}

Arg Normalise(const Arg& value, const Parameter& parameter) {
  if (parameter.is_list) {
    if (value.is_sequence())
      return value.kind() == Kind::kList ? value : List(value.begin(), value.end());
    if (value.is_int())
      return List(std::vector<Arg>(std::max<size_t>(parameter.list_size, 1), value));
  } else if (parameter.type == Type::kFloat && value.is_int()) {
    return static_cast<double>(value.as_int());
  } else if (parameter.type == Type::kDevice && value.is_string() && !value.text().empty()) {
    return Arg::Device(value.text());
  } else if (parameter.type == Type::kInt && parameter.name == "reduction" && value.is_string()) {
    if (value.text() == "none") return 0;
    if (value.text() == "mean") return 1;
    if (value.text() == "sum") return 2;
  }
  return value;
}

// What a keyword is also known as, by NumPy's names or `input` for `self`.
std::string_view OtherName(std::string_view keyword) {
  if (keyword == "input" || keyword == "x" || keyword == "a" || keyword == "x1") return "self";
  if (keyword == "x2") return "other";
  if (keyword == "axis") return "dim";
  if (keyword == "keepdims") return "keepdim";
  return keyword;
}

bool IsAddedByTorch(std::string_view keyword) {
  return keyword == "out" || keyword == "requires_grad";
}

std::optional<Arg> FromLayer(const Module& layer, const std::string& name) {
  if (name == "training") return layer.training();
  const Arg* found = layer.FindAttribute(name);
  if (found == nullptr) return std::nullopt;
  // A constructor's `bias=False` says that there is no such weight.
  return name == "bias" && *found == Arg(false) ? Arg() : *found;
}

struct Arguments {
  std::vector<Slot> positional;
  std::vector<Slot> keywords;
};

Arguments Spread(const Skeleton& skeleton) {
  Arguments arguments;
  uint32_t operand = 0;
  for (size_t i = 0; i < skeleton.items.size(); ++i) {
    const Arg& item = skeleton.items[i];
    if (i < skeleton.num_args()) {
      arguments.positional.push_back({"", item, operand});
    } else {
      arguments.keywords.push_back({skeleton.keys[i - skeleton.num_args()], item, operand});
    }
    operand += static_cast<uint32_t>(item.node_count());
  }
  return arguments;
}

Slot Gather(std::span<const Slot> parts) {
  if (parts.size() == 1 && parts[0].value.is_sequence()) return parts[0];
  std::vector<Arg> items;
  for (const Slot& part : parts) items.push_back(part.value);
  return {"", List(items), parts.empty() ? 0 : parts[0].first_operand};
}

// Fits arguments to one signature.
class Fitter {
 public:
  struct Options {
    bool is_method = false;
    bool from_spelling = false;  // The keywords come from a spelling, and some may be left over.
    const Module* layer = nullptr;
  };

  Fitter(const Signature& signature, Options options)
      : signature_(signature), options_(options), slots_(signature.parameters.size()) {}

  bool Fit(const Arguments& arguments) {
    return TakePositional(arguments.positional) && TakeKeywords(arguments.keywords) && FillRest();
  }

  int64_t penalty() const { return penalty_; }
  bool has_wrong_kind() const { return has_wrong_kind_; }
  std::vector<Slot> TakeSlots() { return std::move(slots_); }

 private:
  bool TakePositional(std::span<const Slot> values) {
    absl::InlinedVector<const Parameter*, 8> open;
    for (const Parameter& parameter : signature_.parameters) {
      if (parameter.is_keyword_only) continue;
      const bool goes_first = options_.is_method && parameter.name == "self";
      open.insert(goes_first ? open.begin() : open.end(), &parameter);
    }
    size_t next = 0;
    for (const Parameter* parameter : open) {
      const std::span<const Slot> rest = values.subspan(next);
      if (parameter->is_variadic || (rest.size() > 1 && TakesVarargs(*parameter, open))) {
        Assign(*parameter, Gather(rest));
        return true;
      }
      if (rest.empty()) break;
      Assign(*parameter, values[next++]);
    }
    if (next < values.size() && !signature_.takes_anything) return false;
    for (; next < values.size(); ++next) {
      slots_.push_back(values[next]);
      slots_.back().name = Cat("arg", next);
    }
    return true;
  }

  // torch reads `x.view(2, 3)` and `torch.zeros(2, 3)` so if there is no other positional
  // parameter.
  bool TakesVarargs(const Parameter& parameter, std::span<const Parameter* const> open) const {
    return parameter.is_list && parameter.type == Type::kInt && &parameter == open.back() &&
           open.size() == (options_.is_method ? 2 : 1);
  }

  bool TakeKeywords(std::span<const Slot> keywords) {
    for (const Slot& keyword : keywords) {
      const Parameter* parameter = signature_.Find(keyword.name);
      if (parameter == nullptr) parameter = signature_.Find(OtherName(keyword.name));
      if (parameter == nullptr) {
        if (!TakeLeftOver(keyword)) return false;
      } else if (parameter->is_fixed || SlotOf(*parameter).parameter != nullptr) {
        return false;
      } else if (!AsksForDefault(keyword, *parameter)) {
        Assign(*parameter, keyword);
      }
    }
    return true;
  }

  // As `stride=None` does in F.max_pool2d.
  bool AsksForDefault(const Slot& keyword, const Parameter& parameter) const {
    return options_.from_spelling && keyword.value.is_none() && parameter.default_value &&
           !parameter.is_optional && parameter.type != Type::kAny;
  }

  bool TakeLeftOver(Slot keyword) {
    if (IsAddedByTorch(keyword.name)) {
      keyword.is_default = keyword.value.is_none() || keyword.value == Arg(false);
    } else if (!options_.from_spelling && !signature_.takes_anything) {
      return false;
    }
    if (!keyword.is_default) penalty_ += kLeftOver;
    keyword.parameter = nullptr;
    slots_.push_back(std::move(keyword));
    return true;
  }

  bool FillRest() {
    for (const Parameter& parameter : signature_.parameters) {
      if (SlotOf(parameter).parameter != nullptr) continue;
      std::optional<Arg> value;
      if (options_.layer != nullptr) value = FromLayer(*options_.layer, parameter.name);
      if (!value) value = parameter.default_value;
      if (!value) return false;
      Store(parameter, {"", *value});
    }
    return true;
  }

  void Assign(const Parameter& parameter, Slot slot) {
    const Penalty penalty = PenaltyOf(slot.value, parameter);
    penalty_ += penalty;
    has_wrong_kind_ |= penalty == kWrong;
    Store(parameter, std::move(slot));
  }

  void Store(const Parameter& parameter, Slot slot) {
    slot.name = parameter.passed_as;
    slot.is_default = slot.value == parameter.default_value;
    slot.parameter = &parameter;
    SlotOf(parameter) = std::move(slot);
  }

  Slot& SlotOf(const Parameter& parameter) {
    return slots_[&parameter - signature_.parameters.data()];
  }

  const Signature& signature_;
  const Options options_;
  std::vector<Slot> slots_;
  int64_t penalty_ = 0;
  bool has_wrong_kind_ = false;
};

}  // namespace

bool IsAcceptedKeyword(std::string_view keyword, std::span<const std::string> parameters) {
  return IsAddedByTorch(keyword) || std::ranges::any_of(parameters, [&](const std::string& name) {
           return name == keyword || name == OtherName(keyword);
         });
}

std::optional<FittedCall> MatchArguments(const Callee& callee, const Skeleton& skeleton,
                                         const Module* layer) {
  Arguments arguments = Spread(skeleton);
  Fitter::Options options{.is_method = callee.is_method, .layer = layer};
  if (callee.spelling) {
    Fitter fitter(*callee.spelling, {.layer = layer});
    if (!fitter.Fit(arguments)) return std::nullopt;
    arguments = {{}, fitter.TakeSlots()};
    options = {.from_spelling = true};
  }

  // Kinds tell overloads apart. Where the target has done that, or Python code stands between the
  // call and the operator, a kind that the schema does not list is no reason to give up.
  const bool forgives_kinds = callee.is_exact || callee.spelling || layer != nullptr;
  std::optional<FittedCall> best;
  int64_t least = INT64_MAX;
  for (const Overload& overload : callee.overloads) {
    Fitter fitter(overload.signature, options);
    if (!fitter.Fit(arguments) || fitter.penalty() >= least) continue;
    if (fitter.has_wrong_kind() && !forgives_kinds) continue;
    least = fitter.penalty();
    best = FittedCall{&overload, fitter.TakeSlots(), fitter.has_wrong_kind()};
  }
  if (best) {
    for (Slot& slot : best->slots) {
      if (slot.parameter == nullptr) continue;
      slot.was_int = slot.parameter->is_list && slot.value.is_int();
      slot.value = Normalise(slot.value, *slot.parameter);
    }
  }
  return best;
}

}  // namespace fxir::internal
