// Python objects to IR. Python's own kinds are read here; torch's, and all others, by
// `fxir._crossing.encode`. What has no exact form in the IR becomes an opaque handle.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_ENCODE_H_
#define FXIR_INTEROP_PYTHON_NATIVE_ENCODE_H_

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "fxir/interop/python/native/bindings.h"
#include "fxir/ir/graph.h"

namespace fxir::python {

// The arguments of one call.
struct Arguments {
  absl::InlinedVector<Arg, 6> args;
  std::vector<Kwarg> kwargs;

  ArgSpan positional() const { return std::span<const Arg>(args.data(), args.size()); }
};

class Encoder {
 public:
  // The node that an object stands for, or null.
  using FindNode = std::function<Node*(nb::handle)>;

  // `fallback(object, encoder)` gives the Arg for all other kinds; by default
  // `_crossing.encode.encode`.
  explicit Encoder(nb::object fallback = {}) : fallback_(std::move(fallback)) {}

  // By default, fxir.Node objects are the nodes.
  void set_find_node(FindNode find_node) { find_node_ = std::move(find_node); }

  // As FX reads an argument: a subclass of list, tuple or dict counts as its base.
  Arg Argument(nb::handle object);

  // `args` is a tuple or list, `kwargs` a dict; either may be None.
  Arguments Call(nb::handle args, nb::handle kwargs);

  // A value that must come back with its very type.
  Arg Constant(nb::handle object);

  // Makes a tensor that is already in the IR stand for its origin, so that ties are kept.
  void Remember(const Arg& tensor);

 private:
  Arg Encode(nb::handle object, bool exact);
  Arg Text(std::string_view text);
  Arg Items(Arg::Kind kind, nb::handle sequence, bool exact);
  Arg Other(nb::handle object, bool exact);

  nb::object fallback_;
  FindNode find_node_;
  size_t depth_ = 0;
  absl::flat_hash_map<PyObject*, std::pair<nb::object, Arg>> seen_;  // What `fallback_` gave.
  absl::flat_hash_map<absl::string_view, Arg> texts_;                // Each key views its value.
};

Target InternCallable(Graph& graph, nb::handle callable);

// An expression from `fxir._crossing.symbolic`'s nested tuples.
Expr ToExpr(nb::handle tree);

// These throw if there is none of that name.
DType ToDType(std::string_view name);
Op ToOp(std::string_view name);

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_ENCODE_H_
