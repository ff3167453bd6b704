// What a built-in shape rule works with. A rule reads a call's arguments, demands of their sizes
// what the operator does, and returns the value. It never sees a hint.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SHAPE_RULE_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SHAPE_RULE_H_

#include <memory>
#include <string_view>
#include <vector>

#include "fxir/passes/analysis/internal/shapes/arguments.h"
#include "fxir/passes/analysis/internal/shapes/step.h"

namespace fxir::internal::inference {

// What a rule needs of the walk that it is part of.
class Environment {
 public:
  virtual ~Environment() = default;

  virtual Assumptions& assumptions() = 0;
  virtual bool assumes_usual_kernels() const = 0;
  // For the calls that follow.
  virtual void SetModes(Modes modes) = 0;
  // `symbol` under a name that no other has, or the number that the user gave for that name.
  virtual Expr NewSymbol(Symbol symbol) = 0;
  // Walks the graph at `path` in the table of the graph that is being walked.
  virtual Run RunNested(std::string_view path, const std::vector<Value>& inputs) = 0;
};

class ShapeContext : public Arguments {
 public:
  ShapeContext(Step& step, std::span<const Value> operands, Environment& environment)
      : Arguments(step.call, operands), step_(step), environment_(environment) {}

  // ---- What is known of sizes.

  Assumptions& known() const { return environment_.assumptions(); }

  // These refuse the call, with `parts` for a message, if the demand cannot be met. Later rules
  // may assume it. The first returns the simpler of the two.
  template <typename... Parts>
  Dim RequireEqual(const Dim& a, const Dim& b, const Parts&... parts) const {
    if (Identical(a, b)) return a;
    RequireAtMost(a, b, parts...);
    RequireAtMost(b, a, parts...);
    return b.is_int() || Complexity(b) < Complexity(a) ? b : a;
  }
  template <typename... Parts>
  void RequireAtMost(const Dim& a, const Dim& b, const Parts&... parts) const {
    if (IsRefuted(a, b)) Mismatch(parts...);
    known().AssumeAtMost(a, b);
  }
  Sizes Broadcast(const Sizes& a, const Sizes& b) const {
    return inference::Broadcast(a, b, known());
  }

  // A size from 0 to `most`, or a number, that depends on data.
  Dim NewSize(const Dim& most = Dim::Unknown()) const;
  Value NewNumber(NumberType type) const;

  // ---- Results.

  // A new tensor with the operands' common sizes, laid out as torch's elementwise kernels do.
  Shape Elementwise(const std::vector<Shape>& operands, DType dtype) const;
  // For a layout that most kernels give but not all: its strides are unknown, except to `cost`.
  Shape Usually(const Shape& result) const {
    return environment_.assumes_usual_kernels() ? result : result.WithUnknownStrides();
  }
  // Marks `result` as sharing the memory of an argument.
  Value View(Value result, Param of = 0) const;
  // Marks each of `items` as a view of the tensor at its place in the list `of`.
  Value Views(std::vector<Value> items, Param of = 0) const;
  // Returns an argument: the very tensor.
  Value Itself(Param param = 0) const;
  // Takes back these marks.
  void ForgetViews() const { step_.outcome = {}; }

  // ---- Regions and nested graphs.

  const Modes& modes() const { return *step_.modes; }
  void SetModes(Modes modes) const { environment_.SetModes(std::move(modes)); }
  // The reference is valid until the next graph is run.
  Run& RunGraph(std::string_view path, const std::vector<Value>& inputs) const;
  // The same for a graph whose inputs are the node's positional arguments from `first` on, and
  // whose result is the call's.
  Value CallGraph(std::string_view path, size_t first) const;

 private:
  Step& step_;
  Environment& environment_;
};

// Fills in the outcome of a call, by its definition's rule and by what holds for every operator:
// in-place and `out=` forms, autocast and vmap. Throws, naming the node, where the arguments do
// not fit together.
void ApplyShapeRule(Step& step, Environment& environment);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SHAPE_RULE_H_
