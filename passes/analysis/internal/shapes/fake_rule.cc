// Deciding whether a call can be put to the fake rule, and bringing its answer into our terms.

#include "fxir/passes/analysis/internal/shapes/fake_rule.h"

#include <algorithm>
#include <atomic>
#include <map>
#include <optional>

#include "fxir/passes/analysis/internal/shapes/recorded.h"
#include "fxir/passes/analysis/internal/shapes/shape_rule.h"
#include "fxir/passes/analysis/internal/shapes/symbols.h"
#include "fxir/passes/analysis/internal/shapes/walk.h"

namespace fxir::internal::inference {
namespace {

std::atomic<FakeRule> fake_rule = nullptr;

// Nothing in it has data or code of its own.
bool IsPlain(const Arg& constant) {
  using Kind = Arg::Kind;
  const Kind kind = constant.kind();
  return kind != Kind::kOpaque && kind != Kind::kObject && kind != Kind::kTensor &&
         kind != Kind::kFunction && kind != Kind::kClass && kind != Kind::kNamedTuple &&
         std::ranges::all_of(constant, IsPlain);
}

bool IsDescribed(const Value& value) {
  if (value.is_scalar()) return IsPlain(value.scalar());
  return value.is_known() && std::ranges::all_of(value.items(), IsDescribed);
}

std::optional<FakeCall> Describe(const Step& step) {
  const Node* node = step.node();
  const bool may_be_torchs =
      node->op() == Op::kCallMethod ||
      (node->op() == Op::kCallFunction && node->target().str().starts_with("torch.") &&
       node->target().details().callable.is_none());
  // torch's kernels that change a tensor's sizes in place can crash on symbolic ones.
  const bool reshapes = step.call.is_out() || step.call.has(Trait::kInPlaceView);
  if (!may_be_torchs || reshapes || !step.modes->vmap_sizes.empty()) return std::nullopt;
  size_t next = 0;
  const auto describe = [&](const Arg& arg) {
    return ValueOf(arg, [&](const Node*) { return Published(step.operands[next++]); });
  };
  FakeCall call{node, describe(node->args())};
  if (!IsDescribed(call.args)) return std::nullopt;
  for (const auto& [key, value] : node->kwargs()) {
    if (!IsDescribed(call.kwargs.emplace_back(key, describe(value)).second)) return std::nullopt;
  }
  for (const Modes::AutocastRegion& region : step.modes->autocast) {
    std::erase_if(call.autocast, [&](const auto& on) { return on.first == region.device_type; });
    if (region.dtype) call.autocast.emplace_back(region.device_type, *region.dtype);
  }
  return call;
}

void AddSymbols(const Value& value, std::map<std::string, Symbol, std::less<>>& symbols) {
  ForEachSymbolWithLayout(value,
                          [&](const Symbol& symbol) { symbols.emplace(symbol.name, symbol); });
}

}  // namespace

void SetFakeRule(FakeRule rule) { fake_rule = rule; }

FakeResult::FakeResult(const Step& step) {
  const FakeRule rule = fake_rule;
  const std::optional<FakeCall> call = rule != nullptr ? Describe(step) : std::nullopt;
  if (!call) return;
  const Value result = rule(*call);
  if (!IsDescribed(result)) return;

  // The rule may have had to give the symbols other hints and ranges.
  Substitution originals;
  AddSymbols(call->args, originals.renamed);
  for (const auto& [key, value] : call->kwargs) AddSymbols(value, originals.renamed);
  value_ = Substituted(result, originals);
  const auto has_strides = [](const Value& value) { return HasAllStrides(Published(value)); };
  if (!std::ranges::all_of(step.operands, has_strides)) value_ = WithoutStrides(value_);

  std::map<std::string, Symbol, std::less<>> symbols;
  AddSymbols(value_, symbols);
  for (const auto& [name, symbol] : symbols) {
    if (!originals.renamed.contains(name)) own_symbols_.push_back(symbol);
  }
}

Value FakeResult::Instantiate(Environment& environment) const {
  if (own_symbols_.empty()) return value_;
  Substitution substitution;
  for (const Symbol& symbol : own_symbols_) {
    const Expr fresh = environment.NewSymbol(symbol);
    if (fresh.is_int()) {
      substitution.numbers.emplace(symbol.name, fresh.as_int());
    } else if (fresh.kind() == Expr::Kind::kSymbol) {
      substitution.renamed.emplace(symbol.name, fresh.symbol());
    } else {
      return {};
    }
  }
  return Substituted(value_, substitution);
}

}  // namespace fxir::internal::inference
