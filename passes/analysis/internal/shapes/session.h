// What all the graphs of one inference share: symbols, modes, and what has been worked out once.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SESSION_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SESSION_H_

#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/passes/analysis/internal/shapes/recorded.h"
#include "fxir/passes/analysis/internal/shapes/walk.h"

namespace fxir::internal::inference {

// Graphs that call each other twice over would otherwise take exponential time.
inline constexpr size_t kMaxRepeatedSteps = 1'000'000;

class Session {
 public:
  Session(const Graph& outermost, const Inputs& inputs, Review* review = nullptr)
      : outermost_(outermost), inputs_(inputs), review_(review) {}

  const Inputs& inputs() const { return inputs_; }
  Review* review() const { return review_; }
  bool keeps_valid_records() const { return review_ != nullptr && review_->keeps_valid_records; }
  bool IsSubject(const Node* node) const { return review_ != nullptr && review_->subject == node; }
  const std::map<std::string, SymbolValue>& symbols() const { return symbols_; }
  size_t new_symbols() const { return new_symbols_; }

  // What is recorded in `meta`, in the terms of this inference.
  Value Recorded(const Meta& meta) {
    // To copy a value touches its origin, which is far off in memory.
    return meta.value.is_known() ? Recorded(meta.value) : Recorded(RecordedValue(meta));
  }
  Value Recorded(const Value& value) {
    if (!value.is_known()) return value;
    const auto [entry, is_new] = substituted_.try_emplace(value);
    if (is_new) {
      NoteSymbols(value);
      entry->second = Substituted(value, inputs_.substitution);
    }
    return entry->second;
  }

  // Named as torch names them: u0, u1 and so on.
  Expr NewSymbol(Symbol symbol) {
    if (!taken_names_) taken_names_ = SymbolsOf(outermost_);
    do {
      symbol.name = Cat(symbol.type == NumberType::kFloat ? "zuf" : "u", new_symbols_++);
    } while (taken_names_->contains(symbol.name));
    const Value number = NumberValue(symbol.type, Expr(symbol));
    NoteSymbols(number);
    return NumberOf(Substituted(number, inputs_.substitution)).expr;
  }

  void Enter(const Graph& graph) {
    if (!entered_.insert(&graph).second) repeated_steps_ += graph.size() + 1;
    if (repeated_steps_ > kMaxRepeatedSteps) {
      throw Error(ErrorCode::kLimitExceeded, "nested graphs are called too often or too deep");
    }
  }

  std::shared_ptr<const Modes> modes = std::make_shared<const Modes>();
  const std::shared_ptr<ResolverContext> resolver_context = std::make_shared<ResolverContext>();
  RecordChecker records;
  bool has_new_autocast = false;  // An edit has opened or closed a region.

 private:
  void NoteSymbols(const Value& value) {
    const Substitution& substitution = inputs_.substitution;
    ForEachSymbol(value, [&](const Symbol& symbol) {
      if (const auto bound = substitution.numbers.find(symbol.name);
          bound != substitution.numbers.end()) {
        symbols_[symbol.name] = {symbol.name, bound->second, false};
      } else if (substitution.uses_hints && symbol.hint &&
                 std::holds_alternative<int64_t>(*symbol.hint)) {
        symbols_[symbol.name] = {symbol.name, std::get<int64_t>(*symbol.hint), true};
      }
    });
  }

  const Graph& outermost_;
  const Inputs& inputs_;
  Review* review_;
  absl::flat_hash_map<Value, Value, ValueHash> substituted_;
  std::map<std::string, SymbolValue> symbols_;
  std::optional<std::map<std::string, Symbol>> taken_names_;
  size_t new_symbols_ = 0;
  absl::flat_hash_set<const Graph*> entered_;
  size_t repeated_steps_ = 0;
};

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SESSION_H_
