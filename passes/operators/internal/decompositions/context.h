// What a built-in decomposition works with. A rule reads a call's arguments, emits simpler calls,
// and returns what stands for the result:
//
//   Arg Silu(Context& call) {
//     const Term x = Widened(call[0]);
//     return call.AsResult(x * x.Emit("sigmoid"));
//   }
//
// The rules of defs/FAMILY.cc are in FAMILY.cc here. FAMILY.h declares them, and the definition
// names its own: `.Decompose(lowering::Silu)`. common.h has the pieces that they share.
//
// The driver sees to what holds for every operator, so a rule need not:
//   - It is not asked about an overload of core ATen, nor about an in-place or `out=` form.
//   - Any spelling first becomes the overload of ATen that fits its values. A rule sees another
//     spelling only if that has an argument which ATen lacks, or if ATen has no such operator.
//   - What it emits is decomposed in turn, so it may emit any operator that leads to core ATen.
//     Calls that turn out to be unused are erased, so it may compute all items of a tuple.
//   - Autocast's casts have been made.
//   - Its result must have the call's sizes and dtype, which is checked. Its strides are free, and
//     if it is an argument or a view of one where the operator promises a new tensor, it is cloned.
//
// A rule chooses only by what is proved. A symbolic size may be 1, and strides may be unknown.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_CONTEXT_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_CONTEXT_H_

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/passes/analysis/internal/shapes/arguments.h"
#include "fxir/passes/operators/internal/decompositions/term.h"

namespace fxir::internal::lowering {

using inference::Param;

class Emitter;

// Ends the rule, and leaves the graph as it was. The user is shown the reason: "its ... is ...".
template <typename... Parts>
[[noreturn]] void GiveUp(const Parts&... parts) {
  throw inference::Undetermined{Cat(parts...)};
}

// What Arguments refers to, and so must be made before it.
struct ResolvedCall {
  Call resolved;
  std::vector<Value> operand_values;
};

// Arguments gives the call's arguments as plain C++: Number, Numbers, Size, SizeList, Flag, Text,
// DTypeOr, Has. Like everything here, they give up if the value is not known.
class Context : private ResolvedCall, public inference::Arguments {
 public:
  // New nodes go before `node`, which may be of any opcode, and take its scope and stack trace.
  // Unless Commit is called, the destructor erases them. An emitter has one context at a time.
  Context(Emitter& emitter, Node* node);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  // ---- The call.

  // An argument, by name or position; None if there is none. A layer's weight becomes a get_attr.
  Term operator[](Param param);
  // A weight of the layer that is called, or of one within it: "linear1.weight". None if absent.
  Term Weight(std::string_view path);
  std::string_view name() const { return call().name(); }
  std::string_view overload() const { return call().overload(); }

  // What the call returns.
  Value result_value() const;
  const Shape& result() const;
  const Shape& result(size_t item) const;
  // `x` in the dtype of the result.
  Term AsResult(const Term& x);

  // ---- Proofs. False says nothing.

  bool ProveEqual(const Dim& a, const Dim& b) const;
  bool ProveEqual(const Sizes& a, const Sizes& b) const;
  bool ProveAtMost(const Dim& a, const Dim& b) const;
  bool ProveUnequal(const Dim& a, const Dim& b) const;
  // Whether `a` equals `b`. Gives up if that depends on the sizes.
  bool Decide(const Dim& a, const Dim& b) const;

  // ---- Emitting.

  // A call of one of ATen's overloads: "sum.dim_IntList", or just "sum" for the one that the
  // arguments fit best. Other namespaces are written "prims::sum". Arguments are in the schema's
  // order, keyword-only ones too, and any may be given by name instead. A keyword that is None is
  // left out where the parameter has a default.
  Term Emit(std::string_view name, Terms args, Keywords keywords = {});
  // The same with the call's own arguments, by name, as far as the operator has such parameters.
  // `changed` are given in their place, or beside them.
  Term Forward(std::string_view name, Keywords changed = {});
  // A function that is not of torch.ops, with just these arguments: "operator.mul", "math.sqrt".
  Term EmitFunction(const TargetRef& function, Terms args, Keywords keywords = {});
  // A call of a layer within the one that is called.
  Term EmitLayer(std::string_view path, Terms args, Keywords keywords = {});

  // A term for any argument whose nodes come before the call.
  Term Of(const Arg& arg) { return {arg, this}; }

  // ---- For whoever applies a rule.

  // The overload of ATen that takes all of the call's arguments, if there is one.
  std::optional<Term> Respell();
  // `arg` with a node for each symbolic size and weight in it.
  Arg Materialize(const Arg& arg);
  // Keeps the new nodes, and returns them in order.
  std::vector<Node*> Commit();
  Emitter& emitter() const { return emitter_; }

 private:
  friend class Term;

  Value ValueOf(const Arg& arg) const;
  const Shape& ShapeOf(const Value& value) const;
  Term Add(Op op, const TargetRef& target, Terms args, Keywords keywords);

  Emitter& emitter_;
  Node* node_;
};

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_CONTEXT_H_
