// All that is known of one operator, as it was written. Its text is parsed when a graph first
// calls it.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_TABLE_DEFINITION_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_TABLE_DEFINITION_H_

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "fxir/passes/operators/operator.h"

namespace fxir {
class Graph;
}

namespace fxir::internal {

// The units above this one give these their meaning. Here they are only passed along.
struct Binding;
struct ResolverContext;
struct Summary;
namespace inference {
class ShapeContext;
class WorkContext;
}  // namespace inference
namespace lowering {
class Context;
}
namespace evaluation {
class Context;
}

using BuiltinShapeRule = std::function<Value(inference::ShapeContext&)>;
using BuiltinWorkRule = std::function<void(inference::WorkContext&)>;
using BuiltinDecomposition = std::function<Arg(lowering::Context&)>;
// For a view: emits the value that `base` has once the view of it holds `view`.
using InverseRule = std::function<Arg(lowering::Context&, const Arg& base, const Arg& view)>;
// Computes a call's result from constant arguments.
using EvaluationRule = std::function<Arg(evaluation::Context&)>;
using BindingHook = std::function<void(Binding&)>;

using Traits = std::bitset<kNumTraits>;

struct AutocastPolicy {
  Autocast on_cpu = Autocast::kNone;
  Autocast on_gpu = Autocast::kNone;
};

struct Spelling {
  enum class Kind : uint8_t { kFunction, kMethod, kModule };

  Kind kind;
  std::string name;
  std::string parameters;
};

struct Definition {
  struct Write {
    std::string parameters;
    std::string condition;
  };

  std::string name;
  std::vector<std::string> synonyms;  // Other operators of ATen that are the same call.
  std::vector<std::string> signatures;
  std::vector<Spelling> spellings;

  Traits traits;
  std::vector<size_t> graph_arguments;
  std::optional<AutocastPolicy> autocast;  // In place of what torch's schemas say.

  std::string in_place_flag;
  std::vector<Write> writes;
  std::vector<std::string> aliases;
  std::optional<std::string> random_condition;
  bool checks = false;
  bool changes_modes = false;
  bool has_unknown_effects = false;
  // For what depends on the call in a way that the fields above cannot say. The first fills in
  // arguments from a layer, before the effects are worked out, and the second corrects those.
  BindingHook complete_arguments;
  BindingHook refine_effects;

  BuiltinShapeRule shape;
  BuiltinWorkRule work;
  BuiltinDecomposition decomposition;
  InverseRule inverse;
  EvaluationRule evaluation;
  // A user's rules take the place of those.
  ShapeRule user_shape;
  bool user_shape_is_symbolic = false;
  CostRule user_cost;
  Decomposition user_decomposition;

  static Definition& Of(const Operator& builder) { return *builder.definition_; }

  // Adds what a user's definition of the same operator says.
  void Extend(const Definition& later);
};

// The one place where the table reaches up into the analyses. Both are defined in defs/.
std::deque<Operator> BuiltinOperators();
// What a call of a nested graph does, which takes an alias analysis of that graph.
Summary SummaryOfGraph(const Graph& graph, std::shared_ptr<ResolverContext> context);

}  // namespace fxir::internal

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_TABLE_DEFINITION_H_
