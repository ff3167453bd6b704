// Where an inference starts: the placeholders' values and the symbols', from a user's options.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_INPUTS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_INPUTS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fxir/passes/analysis/internal/shapes/values.h"
#include "fxir/passes/analysis/internal/state/weights.h"
#include "fxir/passes/analysis/shapes.h"

namespace fxir::internal::inference {

struct Inputs {
  std::vector<Value> values{};  // One for each placeholder.
  Substitution substitution{};  // With the symbols that new input sizes determine.
  // Whether a value that is recorded on a call may stand in for a rule. It is an example, so a
  // pass that must hold for every accepted input does without.
  bool trusts_records = true;
  // Whether a kernel that depends on the device is taken to be the usual one. An estimate of cost
  // can live with that guess, and nothing else can.
  bool assumes_usual_kernels = false;
  // Names that were given a number, and that no recorded value has. The walk may yet make them.
  std::vector<std::string> unseen_symbols{};
  std::vector<bool> is_given{};  // For each placeholder, whether the options describe it.
  const WrittenWeights* unknown_weights = nullptr;  // Those whose sizes may change.
};

// Throws as InferShapes does for options that do not fit the graph.
Inputs ResolveInputs(const GraphModule& module, const ShapeOptions& options);

// Throws kNotFound for one of `inputs.unseen_symbols` that the walk has not come upon.
void CheckNewSymbols(const GraphModule& module, const Inputs& inputs,
                     const std::vector<SymbolValue>& seen);

// A tensor's sizes, or an integer itself. Empty for anything else.
std::vector<Expr> IntegersOf(const Value& value);

// The symbol of a size of the form `a*s + b`, which is all that export allows, and the number that
// makes it `size`. Nothing for another form. Throws, naming `input`, if there is no such number.
std::optional<std::pair<Symbol, int64_t>> Solve(const Expr& form, int64_t size, const Node* input);

// By name, those in the values that are recorded in `graph` and the graphs nested in it.
std::map<std::string, Symbol> SymbolsOf(const Graph& graph);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_INPUTS_H_
