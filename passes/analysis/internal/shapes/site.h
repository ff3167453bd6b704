// One call, as a built-in rule sees it. A rule reads the arguments, says which kernels the call
// launches and returns its value, so an operator's shape and cost are written down together.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SITE_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SITE_H_

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/passes/analysis/call_shapes.h"
#include "fxir/passes/analysis/internal/shapes/run.h"
#include "fxir/passes/analysis/internal/shapes/shape.h"
#include "fxir/passes/analysis/internal/shapes/values.h"
#include "fxir/passes/operators/call.h"

namespace fxir::internal::inference {

// The regions that a call is in, innermost last.
struct Modes {
  std::vector<std::optional<DType>> autocast{};  // Nothing where it is switched off.
  std::vector<Int> vmap_sizes{};
};

// What a rule needs of the walk that it is part of.
class Context {
 public:
  virtual ~Context() = default;

  virtual Value ValueOfInput(const Node* node) const = 0;
  virtual Modes& modes() = 0;
  // Walks the graph at `path` in the table of the graph that is being walked.
  virtual Run RunNested(std::string_view path, const std::vector<Value>& inputs) = 0;
};

// A parameter, by its name or position.
struct Param {
  Param(const char* name) : name(name) {}
  Param(std::string_view name) : name(name) {}
  template <std::integral T>
  Param(T index) : index(static_cast<size_t>(index)) {}

  std::string_view name;
  std::optional<size_t> index;
};

// Accessors throw Undetermined for an argument that is unknown or of another kind.
class Site {
 public:
  Site(const Call& call, Context& context, Step& step)
      : call_(call), context_(context), step_(step) {}

  const Call& call() const { return call_; }
  std::string_view name() const { return call_.name(); }
  Context& context() const { return context_; }
  Step& step() const { return step_; }
  CallShapes ForUser(const Value& result) const { return CallShapes(*this, result); }

  // ---- Arguments. One that the call lacks is None.

  Arg Raw(Param param) const;
  Value Get(Param param) const;
  bool Takes(std::string_view name) const { return call_.FindArg(name).has_value(); }
  bool Has(Param param) const { return !IsNone(Get(param)); }
  bool IsTensor(Param param) const { return Get(param).is_tensor(); }
  // The first of `names` that is not None, or else the last.
  Param Either(std::initializer_list<const char*> names) const;

  Shape Tensor(Param param = 0) const { return Shape::Of(Get(param)); }
  std::vector<Shape> Tensors(Param param) const;
  Int Number(Param param) const { return IntOf(Get(param)); }
  Int Number(Param param, Int fallback) const { return Has(param) ? Number(param) : fallback; }
  bool Flag(Param param) const { return Number(param, 0) != 0; }
  Sizes Numbers(Param param) const { return Has(param) ? IntsOf(Get(param)) : Sizes(); }
  // One for each of `count` dimensions: a single number is repeated, and none means `fallback`.
  Sizes Numbers(Param param, size_t count, Int fallback) const;
  // A string, device or memory format; empty for anything else.
  std::string Text(Param param) const;
  DType DTypeOr(DType fallback, Param param = "dtype") const;
  // The dtype that a matrix product or convolution of `dtype` is done in, under autocast.
  DType ProductType(DType dtype) const;

  // ---- Results and costs.

  // Marks the result as sharing the memory of an argument.
  Value View(Value result, Param of = 0) const;
  // Counts the kernel's bytes as moved, and `flops` as other arithmetic.
  void Launch(const Kernel& kernel, Int flops = 0) const;
  // A kernel that torch's libraries add on their own account. It takes time, but is no Work.
  void LaunchHelper(const Kernel& kernel) const;
  void Count(int64_t Work::* field, Int amount) const;
  void Hold(Int scratch_bytes) const;
  // Whether kernels launched from here on are helpers.
  void set_helping(bool helping) { helping_ = helping; }

 private:
  const Call& call_;
  Context& context_;
  Step& step_;
  bool helping_ = false;
};

using Rule = Value (*)(Site&);

// A rule for the operators whose names `names` lists, with spaces between them.
struct RuleRow {
  std::string_view names;
  Rule rule;
};

std::vector<RuleRow> AllRules();

// Null if there is none.
Rule FindRule(std::string_view name);

// The rules of each family, from the files in rules/.
std::vector<RuleRow> AttentionRules();
std::vector<RuleRow> ConvolutionRules();
std::vector<RuleRow> FactoryRules();
std::vector<RuleRow> HigherOrderRules();
std::vector<RuleRow> IndexingRules();
std::vector<RuleRow> MatmulRules();
std::vector<RuleRow> MovementRules();
std::vector<RuleRow> NormalizationRules();
std::vector<RuleRow> PointwiseRules();
std::vector<RuleRow> PoolingRules();
std::vector<RuleRow> PythonRules();
std::vector<RuleRow> RecurrentRules();
std::vector<RuleRow> ReductionRules();
std::vector<RuleRow> ViewRules();

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_SITE_H_
