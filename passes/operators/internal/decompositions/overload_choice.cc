// Each overload gets a penalty for how the terms suit it, and the least wins.

#include "fxir/passes/operators/internal/decompositions/overload_choice.h"

#include <algorithm>
#include <utility>

#include "fxir/passes/operators/internal/decompositions/context.h"

namespace fxir::internal::lowering {
namespace {

using inference::IsSequence;
using Kind = Arg::Kind;

enum Penalty : int { kExact = 0, kConverted = 1, kLeftOver = 8, kWrong = 1 << 16 };

Penalty ExactIf(bool fits) { return fits ? kExact : kWrong; }

// The terms that one overload's parameters would get.
class Assignment {
 public:
  Assignment(const Overload& overload, bool wraps_numbers, const Request& request)
      : parameters_(overload.signature.parameters),
        wraps_numbers_(wraps_numbers),
        terms_(parameters_.size()) {
    if (request.args.size() > parameters_.size()) {
      penalty_ = kWrong;
      return;
    }
    for (size_t i = 0; i < request.args.size(); ++i) terms_[i] = &request.args[i];
    for (const Keyword& keyword : request.keywords) Take(keyword, kWrong);
    for (const Keyword& keyword : request.offered) Take(keyword, kLeftOver);
    for (size_t i = 0; i < terms_.size() && fits(); ++i) {
      const Parameter& parameter = parameters_[i];
      const bool asks_for_default = terms_[i] == nullptr || terms_[i]->is_none();
      if (asks_for_default && parameter.default_value) {
        terms_[i] = nullptr;
      } else {
        penalty_ += terms_[i] == nullptr ? ExactIf(parameter.is_optional)
                                         : PenaltyOf(terms_[i]->value(), parameter);
      }
    }
  }

  bool fits() const { return penalty_ < kWrong; }
  int penalty() const { return penalty_; }
  bool has_unknown() const { return has_unknown_; }

  ExactCall ToCall(Target target) const {
    ExactCall call{target, {}, {}};
    size_t needed = 0;
    for (size_t i = 0; i < terms_.size(); ++i) {
      const Parameter& parameter = parameters_[i];
      Term term = terms_[i] != nullptr ? Normalized(*terms_[i], parameter)
                                       : Term(parameter.default_value.value_or(Arg()));
      if (terms_[i] == nullptr && parameter.is_list) term = Normalized(term, parameter);
      const bool is_default = parameter.default_value &&
                              (terms_[i] == nullptr || term.arg() == *parameter.default_value);
      if (!parameter.is_keyword_only) {
        call.args.push_back(std::move(term));
        if (!is_default) needed = call.args.size();
      } else if (!is_default) {
        call.keywords.push_back({parameter.name, std::move(term)});
      }
    }
    call.args.resize(needed);
    return call;
  }

 private:
  void Take(const Keyword& keyword, Penalty if_left_over) {
    for (size_t i = 0; i < parameters_.size(); ++i) {
      if (parameters_[i].name != keyword.name && parameters_[i].passed_as != keyword.name) continue;
      if (terms_[i] == nullptr) {
        terms_[i] = &keyword.value;
      } else if (if_left_over == kWrong) {
        penalty_ = kWrong;
      }
      return;
    }
    if (!keyword.value.is_none()) penalty_ += if_left_over;
  }

  Penalty PenaltyOf(const Value& value, const Parameter& parameter) {
    if (inference::IsNone(value)) return ExactIf(parameter.is_optional);
    if (!parameter.is_list || !value.is_known()) return PenaltyOfItem(value, parameter.type);
    if (!IsSequence(value)) {
      const bool stands_for_list =
          parameter.type == Type::kInt && PenaltyOfItem(value, Type::kInt) != kWrong;
      return stands_for_list ? kConverted : kWrong;
    }
    const std::vector<Value> items = inference::ItemsOf(value);
    if (items.size() == 1 && IsSequence(items[0])) return PenaltyOf(items[0], parameter);
    Penalty worst = kExact;
    for (const Value& item : items) {
      const bool is_gap = parameter.type == Type::kTensor && inference::IsNone(item);
      if (!is_gap) worst = std::max(worst, PenaltyOfItem(item, parameter.type));
    }
    return worst;
  }

  Penalty PenaltyOfItem(const Value& value, Type type) {
    has_unknown_ |= !value.is_known();
    if (!value.is_known() || type == Type::kAny || type == Type::kObject) return kExact;
    if (!value.is_scalar()) return ExactIf(type == Type::kTensor && value.is_tensor());
    const Kind kind = value.scalar().kind();
    const std::optional<SymbolicNumber> number = inference::AsNumber(value);
    const auto is = [&](NumberType wanted) { return number && number->type == wanted; };
    const bool is_scalar = number || kind == Kind::kComplex;
    switch (type) {
      case Type::kTensor:
        return ExactIf(is_scalar && wraps_numbers_);
      case Type::kScalar:
        return is_scalar ? kConverted : kWrong;
      case Type::kInt:
        return is(NumberType::kBool) ? kLeftOver : ExactIf(is(NumberType::kInt));
      case Type::kFloat:
        return is(NumberType::kFloat) ? kExact : number ? kConverted : kWrong;
      case Type::kBool:
        return kind == Kind::kInt ? kLeftOver : ExactIf(is(NumberType::kBool));
      case Type::kString:
        return ExactIf(kind == Kind::kString);
      case Type::kDType:
        return ExactIf(kind == Kind::kDType);
      case Type::kDevice:
        return ExactIf(kind == Kind::kDevice || kind == Kind::kString);
      case Type::kLayout:
        return ExactIf(kind == Kind::kLayout);
      case Type::kMemoryFormat:
        return ExactIf(kind == Kind::kMemoryFormat);
      default:
        return ExactIf(kind == Kind::kOpaque || kind == Kind::kObject);
    }
  }

  static Term NormalizedItem(const Term& term, Type type) {
    const bool takes_number = type == Type::kScalar || type == Type::kInt || type == Type::kFloat;
    Arg arg = term.arg();
    if (arg.is_node() && type != Type::kTensor && !takes_number) {
      const Value value = term.value();
      if (!value.is_scalar() || inference::IsSymbolic(value)) return term;
      arg = value.scalar();
    }
    if (type == Type::kFloat && arg.is_int()) return static_cast<double>(arg.as_int());
    if (type == Type::kBool && arg.is_int()) return arg.as_int() != 0;
    if (type == Type::kInt && arg.is_bool()) return static_cast<int>(arg.as_bool());
    if (type == Type::kDevice && arg.is_string()) return Arg::Device(arg.text());
    return arg == term.arg() ? term : Term(arg);
  }

  static Term Normalized(const Term& term, const Parameter& parameter) {
    if (!parameter.is_list || term.is_none()) return NormalizedItem(term, parameter.type);
    const bool is_sequence = term.arg().is_sequence();
    if (!is_sequence && !term.value().is_known()) return term;
    if (!is_sequence && !IsSequence(term.value())) {
      return std::vector<Term>(std::max<size_t>(parameter.list_size, 1), term);
    }
    std::vector<Term> items = term.items();
    if (items.size() == 1 && IsSequence(items[0].value())) return Normalized(items[0], parameter);
    for (Term& item : items) item = NormalizedItem(item, parameter.type);
    return items;
  }

  const std::vector<Parameter>& parameters_;
  const bool wraps_numbers_;
  absl::InlinedVector<const Term*, 10> terms_;  // Null for a default.
  int penalty_ = kExact;
  bool has_unknown_ = false;
};

}  // namespace

OverloadIndex::Candidates& OverloadIndex::Find(std::string_view name) {
  if (const auto found = by_name_.find(Piece(name)); found != by_name_.end()) return found->second;
  Candidates& candidates = by_name_[std::string(name)];
  std::string_view space = "aten";
  if (const size_t end = name.find("::"); end != name.npos) {
    space = name.substr(0, end);
    name.remove_prefix(end + 2);
  }
  const size_t dot = std::min(name.find('.'), name.size());
  const std::string packet = Cat("torch.ops.", space, ".", name.substr(0, dot));
  const Callees callees = Table::Current()->Find(Spelling::Kind::kFunction, packet);
  if (callees.empty()) return candidates;
  // A synonym's own overloads come last.
  candidates.callee = callees.back();
  for (const Overload& overload : candidates.callee->overloads) {
    if (overload.name.empty() || (dot < name.size() && overload.name != name.substr(dot + 1))) {
      continue;
    }
    candidates.all.push_back({&overload, Cat(packet, ".", overload.name)});
  }
  return candidates;
}

std::optional<ExactCall> OverloadIndex::Choose(std::string_view name, const Request& request) {
  Candidates& candidates = Find(name);
  Candidate* chosen = nullptr;
  std::optional<Assignment> best;
  size_t num_fitting = 0;
  for (Candidate& candidate : candidates.all) {
    const Traits& traits = candidates.callee->definition->traits;
    Assignment assignment(*candidate.overload, traits[static_cast<size_t>(Trait::kWrapsNumbers)],
                          request);
    if (!assignment.fits()) continue;
    ++num_fitting;
    const auto rank = [](const Assignment& each, const Candidate& of) {
      return std::pair(each.penalty(), !of.overload->traits[static_cast<size_t>(Trait::kCore)]);
    };
    if (best && rank(*best, *chosen) <= rank(assignment, candidate)) continue;
    best.emplace(std::move(assignment));
    chosen = &candidate;
  }
  if (!best || (num_fitting > 1 && best->has_unknown())) return std::nullopt;
  if (!chosen->target) chosen->target = graph_.Intern(chosen->function);
  return best->ToCall(*chosen->target);
}

}  // namespace fxir::internal::lowering
