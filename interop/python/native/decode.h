// IR to Python objects. Python's own kinds are built here; all others by a
// `fxir._crossing.decode.Builder`, which decides what may be imported and keeps tensors tied.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_DECODE_H_
#define FXIR_INTEROP_PYTHON_NATIVE_DECODE_H_

#include <functional>
#include <span>
#include <utility>

#include "fxir/interop/python/native/bindings.h"
#include "fxir/ir/graph.h"

namespace fxir::python {

class Decoder {
 public:
  // `builder` is only asked when it is needed, since making one imports torch.
  explicit Decoder(std::function<nb::handle()> builder,
                   std::function<nb::object(Node*)> node = nullptr)
      : builder_(std::move(builder)), node_(std::move(node)) {}

  // Makes lists and dicts refuse changes, which would not reach the graph.
  Decoder& ReadOnly() {
    read_only_ = true;
    return *this;
  }

  nb::object Decode(const Arg& arg) const;
  nb::object Kwargs(const Node* node) const;
  nb::object Callable(Target target) const;

  // Each gives the object that it was read from, if there is one.
  nb::object Decode(const Value& value) const;
  nb::object Decode(const Scope& scope) const;
  nb::object Decode(const Annotation& type) const;

  nb::object Build(const char* method) const { return builder_().attr(method); }

 private:
  nb::tuple Items(const Arg& container) const;
  nb::object TorchConstant(const Arg& arg) const;
  nb::object Frozen(nb::object container) const;

  std::function<nb::handle()> builder_;
  std::function<nb::object(Node*)> node_;
  bool read_only_ = false;
};

// An expression as `fxir._crossing.symbolic`'s nested tuples.
nb::object ToTree(const Expr& expr);
nb::tuple ToTrees(std::span<const Expr> exprs);

// A reference as the pair (module, path).
nb::tuple ToPair(const Reference& name);

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_DECODE_H_
