// The arguments of one call, as shape rules and work rules read them.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_ARGUMENTS_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_ARGUMENTS_H_

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/passes/analysis/call_shapes.h"
#include "fxir/passes/analysis/internal/shapes/promotion.h"
#include "fxir/passes/analysis/internal/shapes/values.h"
#include "fxir/passes/operators/call.h"

namespace fxir::internal::inference {

// A parameter, by its name or position.
struct Param {
  Param(const char* name) : name(name) {}
  Param(std::string_view name) : name(name) {}
  template <std::integral T>
  Param(T index) : index(static_cast<size_t>(index)) {}

  std::string_view name;
  std::optional<size_t> index;
};

// An argument that the call lacks is None. The typed accessors throw Undetermined for one that is
// unknown or of another kind.
class Arguments {
 public:
  // `operands` has a value for each of the node's operands.
  Arguments(const Call& call, std::span<const Value> operands) : call_(call), operands_(operands) {}

  const Call& call() const { return call_; }
  std::span<const Value> operands() const { return operands_; }

  Value Get(Param param) const;
  // The place among the operands of an argument that is a node, or of the first node in it.
  std::optional<size_t> OperandOf(Param param) const;
  bool Takes(std::string_view name) const { return call_.FindArg(name).has_value(); }
  bool Has(Param param) const { return !IsNone(Get(param)); }
  bool IsTensor(Param param) const;
  // The first of `names` that is not None, or else the last.
  Param Either(std::initializer_list<const char*> names) const;

  Shape Tensor(Param param = 0) const { return Shape::Of(Get(param)); }
  std::vector<Shape> Tensors(Param param) const;
  // Each argument that is a tensor.
  std::vector<Shape> AllTensors() const;

  // Integers that may be symbolic.
  Dim Size(Param param) const { return DimOf(Get(param)); }
  Dim Size(Param param, const Dim& fallback) const { return Has(param) ? Size(param) : fallback; }
  Sizes SizeList(Param param) const { return Has(param) ? SizesOf(Get(param)) : Sizes(); }
  // One for each of `count` dimensions: a single number is repeated, and none means `fallback`.
  Sizes SizeList(Param param, size_t count, const Dim& fallback) const;

  // Integers that must be plain, such as dimensions.
  Int Number(Param param) const { return Concrete(Size(param)); }
  Int Number(Param param, Int fallback) const { return Concrete(Size(param, fallback)); }
  Ints Numbers(Param param) const;
  bool Flag(Param param) const { return Number(param, 0) != 0; }

  // A string, device or memory format; empty for anything else.
  std::string Text(Param param) const;
  DType DTypeOr(DType fallback, Param param = "dtype") const;

  // The layer that is called.
  const Module& layer() const;

  // Asks a user's rule. Throws Undetermined unless all inputs are known and, if `needs_numbers`,
  // have plain sizes.
  template <typename Result>
  Result Ask(const std::function<Result(const CallShapes&)>& rule, bool needs_numbers,
             const Value& result = {}) const {
    Result answer;
    AskUser([&](const CallShapes& shapes) { answer = rule(shapes); }, needs_numbers, result);
    return answer;
  }

 private:
  std::optional<size_t> IndexOf(Param param) const;
  void AskUser(const std::function<void(const CallShapes&)>& ask, bool needs_numbers,
               const Value& result) const;

  const Call& call_;
  std::span<const Value> operands_;
};

// A weight of a layer or of one within it: "linear1.weight".
Shape WeightOf(const Module& layer, std::string_view path);
bool HasWeight(const Module& layer, std::string_view path);
// An integer or boolean setting; without a `fallback` it must be there.
Int SettingOf(const Module& layer, std::string_view path, std::optional<Int> fallback = {});

// Runs `rule`. An Error from it is thrown again with the call's name; `subject` is "shape" or
// "cost". Returns the reason if it gave up.
std::optional<std::string> Attempt(const Call& call, std::string_view subject,
                                   const std::function<void()>& rule);

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_ARGUMENTS_H_
