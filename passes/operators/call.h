// What a node calls, and with what, whichever way it is spelled. These are all the same call:
//
//   torch.softmax(x, 1)    F.softmax(x, dim=1)    x.softmax(1)    aten.softmax.int(x, 1)
//   nn.Softmax(dim=1)(x)   -->   softmax(self=x, dim=1, dtype=None)

#ifndef FXIR_PASSES_OPERATORS_CALL_H_
#define FXIR_PASSES_OPERATORS_CALL_H_

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "fxir/ir/graph_module.h"
#include "fxir/passes/operators/operator.h"

namespace fxir {

namespace internal {
struct Binding;
class Resolver;
}  // namespace internal

// What a call does beside reading its arguments and returning a result.
struct Effects {
  bool writes = false;         // To an argument, or to a layer's weights.
  bool random = false;         // Draws from the random stream.
  bool checks = false;         // Is there to raise or to print: an assert, a guard.
  bool changes_modes = false;  // Autocast, grad mode, vmap. Every call depends on the modes.
  bool unknown = false;        // May do anything, so all of the above are set too.

  // Whether the call can go if its result is unused.
  bool is_pure() const { return !(writes || random || checks || changes_modes); }

  friend bool operator==(const Effects&, const Effects&) = default;
};

// A view of a node, valid until the node is edited. It may outlive its CallResolver.
//
// The arguments are those of the ATen overload that fits, in its order and by its names, with
// defaults filled in and a layer's weights as tensors. They are normalised:
//   - `input` is named `self`. Either name finds it.
//   - A sequence is a list, also in `x.view(2, 3)`; an int for `int[2]` is a list of two.
//   - An int for a `float` is a float.
//   - A node stays as it is. Where it could be a tensor or a number, as in `torch.max(x, n)`, the
//     overload with the tensor is chosen.
//   - `inplace=` and `out=` are left out: see is_in_place() and is_out().
//   - What only this spelling has, such as Conv2d's `padding_mode`, comes last, and only where it
//     is not at its default.
class Call {
 public:
  const Node* node() const { return node_; }

  // False for a node that is no call, an operator without a definition or schema, arguments that
  // fit no signature, and a layer with hooks. Such a call has no name and no arguments.
  bool is_known() const { return !name().empty(); }

  // ATen's base name without the in-place underscore: "add" for `add_`, `+` and `+=`. Synonyms
  // have one name: `clip` is "clamp". docs/operators.md lists the names that ATen lacks.
  std::string_view name() const;

  // The overload of torch.ops that fits: "Tensor", "default". Empty if it is none of torch's.
  std::string_view overload() const;

  // Whether the definition, or torch's tags on the overload, say so. False for an unknown call.
  bool has(Trait trait) const;

  // For a higher-order operator, the positions of the arguments that are graphs or end in one.
  std::span<const size_t> graph_arguments() const;

  bool is_in_place() const;  // Writes its result to its first argument.
  bool is_out() const;       // Writes its result to `out=`.
  // Python's own, as `operator.add` is: the operands may be numbers or sequences too.
  bool is_python_operator() const;

  size_t num_args() const;
  std::string_view arg_name(size_t index) const;  // These two throw if out of range.
  Arg arg(size_t index) const;
  Arg arg(std::string_view name) const;  // None if there is no such parameter.
  // The same, but throws kNotFound if no overload or spelling of the operator has that parameter.
  Arg checked_arg(std::string_view name) const;
  std::optional<size_t> FindArg(std::string_view name) const;

  // Through nested graphs and higher-order operators. Empty for a node that is no call.
  const Effects& effects() const;

  // The layer or nested graph that a call_module names, known or not. Otherwise null.
  const Module* module() const;

  // Null unless a user's definition has one.
  const ShapeRule* shape_rule() const;
  const CostRule* cost_rule() const;

 private:
  friend class CallResolver;
  friend class internal::Resolver;

  Call(const Node* node, const internal::Binding* binding) : node_(node), binding_(binding) {}

  const Node* node_;
  const internal::Binding* binding_;
  std::shared_ptr<const internal::Resolver> owner_;  // Of the binding.
};

// Resolves the nodes of one graph. It binds each distinct target and pattern of arguments once, so
// the next such node takes a few nanoseconds. The graph may be edited meanwhile, but a layer or
// nested graph is read only the first time. For one thread at a time.
class CallResolver {
 public:
  explicit CallResolver(const Graph& graph);
  CallResolver(CallResolver&&) noexcept;
  CallResolver& operator=(CallResolver&&) noexcept;
  ~CallResolver();

  // Throws if `node` belongs to another graph.
  Call Resolve(const Node* node);

 private:
  std::shared_ptr<internal::Resolver> resolver_;
};

namespace internal {
// What reports call the operator: its name or, if it is unknown, its layer's class or its target.
std::string OperatorName(const Call& call);
}  // namespace internal

}  // namespace fxir

#endif  // FXIR_PASSES_OPERATORS_CALL_H_
