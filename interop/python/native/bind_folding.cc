// `fold_constants`, and the Evaluator by which it has torch compute what fxir cannot.

#include <memory>
#include <optional>

#include "fxir/interop/python/native/bindings.h"
#include "fxir/interop/python/native/decode.h"
#include "fxir/interop/python/native/encode.h"
#include "fxir/interop/python/native/gil.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/interop/python/native/shapes.h"
#include "fxir/passes/transforms/fold_constants.h"

namespace fxir::python {
namespace {

class TorchEvaluator final : public Evaluator {
 public:
  std::optional<Arg> Evaluate(const Call& call,
                              const std::function<Arg(Node*)>& constant_of) override {
    if (!nb::is_alive()) return std::nullopt;
    const WithGil gil;
    if (!Hook("has_torch")().is(nb::bool_(true))) return std::nullopt;

    // A layer has no object to call, and goes by its operator's name and arguments.
    const nb::object parts = nb::cpp_function([&](nb::handle builder) {
      const Decoder decoder(
          [builder] { return builder; },
          [&](Node* input) {
            return Decoder([builder] { return builder; }).Decode(constant_of(input));
          });
      const Node* node = call.node();
      if (node->op() != Op::kCallModule) {
        return nb::make_tuple(node->op() == Op::kCallMethod
                                  ? nb::object(ToStr(node->target().str()))
                                  : decoder.Callable(node->target()),
                              decoder.Decode(node->args()), decoder.Kwargs(node));
      }
      nb::dict by_name;
      for (size_t i = 0; i < call.num_args(); ++i) {
        by_name[ToStr(call.arg_name(i))] = decoder.Decode(call.arg(i));
      }
      return nb::make_tuple(nb::make_tuple(call.name(), call.overload()), nb::tuple(), by_name);
    });
    const nb::object result = Hook("real_result")(parts);
    return result.is_none() ? std::nullopt : std::optional(Encoder().Argument(result));
  }
};

}  // namespace

void BindFolding(nb::module_& m) {
  SetDefaultEvaluator(std::make_shared<TorchEvaluator>());
  m.def("fold_constants", [](GraphModule& module, size_t max_bytes, bool keep_gradients) {
    const auto kept = KeepAlive(module);
    const WithoutGil unlocked;
    return FoldConstants(module, {.max_bytes = max_bytes, .keep_gradients = keep_gradients})
        .changes;
  });
}

}  // namespace fxir::python
