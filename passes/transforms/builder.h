// What a user's decomposition works with.
//
//   RegisterOperator(Operator("mylib::swish").Decompose([](Builder& b) {
//     const Arg x = b.arg("self");
//     return b.Emit("mul", {x, b.Emit("sigmoid", {b.Emit("mul", {x, b.arg("beta")})})});
//   }));

#ifndef FXIR_PASSES_TRANSFORMS_BUILDER_H_
#define FXIR_PASSES_TRANSFORMS_BUILDER_H_

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "fxir/passes/operators/call.h"

namespace fxir {

namespace internal::lowering {
class Context;
struct BuilderAccess;
}  // namespace internal::lowering

// A rule gets a call in any spelling, emits others, and returns what stands for the result: a node,
// or a tuple of them. What it emits is decomposed in turn, though not by the same rule, and gets
// the call's scope and stack trace. The result must have the call's sizes and dtype.
//
// A rule gives up by throwing an Error, as the methods here do. The call then stays, with the
// message for a reason, and the graph is as it was. A builder is valid until its rule returns.
class Builder {
 public:
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  const Call& call() const;
  // By Call's names and positions; None for a name that the call lacks. A layer's weight is a
  // tensor here, and becomes a get_attr where it is used.
  Arg arg(std::string_view name) const { return call().arg(name); }
  Arg arg(size_t index) const { return call().arg(index); }

  // What holds in every call, as far as it is known. Sizes may be symbolic, and then may be 1.
  Value ValueOf(const Arg& arg) const;
  Value result() const;
  // The size of a tensor in `dim`, which counts from the end if it is negative.
  Expr SizeOf(const Arg& tensor, int64_t dim) const;
  // An argument for an integer. It becomes a node, from the sizes of the tensors at hand, only when
  // a call that takes it is emitted.
  static Arg Size(const Expr& size);

  // Whether it holds for all sizes. False says nothing.
  bool ProveEqual(const Expr& a, const Expr& b) const;
  bool ProveAtMost(const Expr& a, const Expr& b) const;

  // A call of one of ATen's overloads: "sum.dim_IntList", or just "sum" for the one that the
  // arguments fit best.
  Arg Emit(std::string_view name, ArgSpan args, KwargSpan kwargs = {});
  // Any other call, as Graph makes it: "torch.nn.functional.pad", "torch.ops.mylib.gemm.default".
  Arg CallFunction(const TargetRef& function, ArgSpan args, KwargSpan kwargs = {});
  Arg CallMethod(const TargetRef& method, ArgSpan args, KwargSpan kwargs = {});
  // Of a tuple or list.
  Arg Item(const Arg& sequence, size_t index);

  // To be returned for a call that is to be lowered as if there were no such rule.
  Arg Decline() const;

 private:
  friend struct internal::lowering::BuilderAccess;

  explicit Builder(internal::lowering::Context& context) : context_(context) {}

  internal::lowering::Context& context_;
};

}  // namespace fxir

#endif  // FXIR_PASSES_TRANSFORMS_BUILDER_H_
