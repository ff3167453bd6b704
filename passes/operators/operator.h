// An operator's definition: all that fxir knows of it, however it is spelled.

#ifndef FXIR_PASSES_OPERATORS_OPERATOR_H_
#define FXIR_PASSES_OPERATORS_OPERATOR_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "fxir/ir/arg.h"
#include "fxir/ir/value.h"
#include "fxir/passes/operators/trait.h"

namespace fxir {

// See analysis/call_shapes.h and analysis/work.h.
class CallShapes;
struct Work;
using ShapeRule = std::function<Value(const CallShapes&)>;
using CostRule = std::function<Work(const CallShapes&)>;

// See transforms/builder.h.
class Builder;
using Decomposition = std::function<Arg(Builder&)>;

// What autocast does to a call's floating inputs, other than those in float64.
enum class Autocast : uint8_t {
  kNone,
  kLower,  // Casts them to the region's dtype.
  kFloat32,
  kWidest,   // Casts them to float32 if one of them is.
  kUnknown,  // The result's dtype is then unknown.
};

namespace internal {
struct Definition;
}

// A definition in the making. Its name is new, or that of an operator to which it adds:
//
//   RegisterOperator(Operator("swish")
//                        .Signature("(Tensor self, float beta=1.0) -> Tensor")
//                        .Function("mylib.swish")
//                        .Module("mylib.Swish"));
//   RegisterOperator(Operator("relu").Function("mylib.relu"));
//
// A definition promises that a call does nothing but read its arguments and what the definition
// says. Signatures are written as torch's schemas are: `Tensor(a!) x` is written, and `Tensor(a) x`
// may share memory with the result.
class Operator {
 public:
  // ATen's operators go by their base name ("conv2d"), others of torch.ops by "namespace::name".
  explicit Operator(std::string_view name);
  Operator(const Operator& other);
  Operator& operator=(const Operator& other);
  ~Operator();

  // Adds an overload.
  Operator& Signature(std::string_view schema);

  // ---- Spellings. Without `parameters` one takes the operator's own. Otherwise they are written
  // as in Python and handed on by name; `a->b` hands `a` on as `b`, and those after `;` are
  // fixed:   "input, p=0.5, training->train=True"     "self; dtype=float32"

  // By the name that FX prints.
  Operator& Function(std::string_view name, std::string_view parameters = {});
  // A method of tensors, by default of the operator's name.
  Operator& Method(std::string_view name = {}, std::string_view parameters = {});
  // A layer, by its class. A parameter that the call does not give is taken from the layer's
  // weight or setting of that name; those after `;` only from there.
  Operator& Module(std::string_view type, std::string_view parameters = {});

  // ---- What passes may rely on.

  Operator& Is(Trait trait);
  // A higher-order operator: the arguments at these positions are nested graphs, or end in one,
  // and a call has their effects.
  Operator& RunsGraphs(std::vector<size_t> positions);
  Operator& Autocasts(Autocast on_cpu, Autocast on_gpu);

  // ---- Effects, beyond the signature's marks. A `condition` lists parameters: "train, p". It
  // holds unless one of them is False, None or 0.

  // The spellings take this flag, which makes them write to their first argument and return it.
  Operator& InPlaceFlag(std::string_view flag);
  Operator& Writes(std::string_view parameters, std::string_view condition = {});
  // The result may share memory with these.
  Operator& Aliases(std::string_view parameters);
  // Draws from the random stream.
  Operator& Random(std::string_view condition = {});
  // Is there to raise an exception or to print, so a call stays even if its result is unused.
  Operator& Checks();
  // Switches autocast, grad mode or the like for the calls that follow.
  Operator& ChangesModes();
  // Promises nothing of its effects. For a definition that is only there for its rules.
  Operator& UnknownEffects();

  // ---- Rules. They take the place of built-in ones.

  // It is asked only where all sizes are plain integers.
  Operator& Shape(ShapeRule rule);
  // It is also given symbolic sizes, and computes with Expr's arithmetic.
  Operator& SymbolicShape(ShapeRule rule);
  Operator& Cost(CostRule rule);
  // Emits simpler calls that compute the same, and returns what stands for the result.
  Operator& Decompose(Decomposition rule);

 private:
  friend struct internal::Definition;

  std::unique_ptr<internal::Definition> definition_;
};

// Adds a definition for the rest of the process; analyses that start later see it. Safe from
// several threads. A spelling that is taken moves to this definition. Throws kInvalidArgument, and
// adds nothing, if a signature or a list of parameters cannot be read or names a parameter that
// there is not.
void RegisterOperator(const Operator& definition);

}  // namespace fxir

#endif  // FXIR_PASSES_OPERATORS_OPERATOR_H_
