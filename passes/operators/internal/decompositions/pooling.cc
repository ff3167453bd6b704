#include "fxir/passes/operators/internal/decompositions/pooling.h"

#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {
namespace {

bool WantsIndices(const Context& call) { return call.result_value().is_sequence(); }

Sizes ImageOfResult(const Context& call, size_t dimensions) {
  return Part((WantsIndices(call) ? call.result(0) : call.result()).sizes, -Int(dimensions));
}

// Of a tuple of values and indices, what the call returns. A line was pooled as an image of one
// row.
Term Pooled(const Context& call, const Term& both, size_t dimensions) {
  const auto item = [&](size_t i) { return dimensions == 1 ? Squeeze(both[i], -2) : both[i]; };
  if (!WantsIndices(call)) return item(0);
  return dimensions == 1 ? TupleOf({item(0), item(1)}) : both;
}

}  // namespace

BuiltinDecomposition MaxPool(size_t dimensions) {
  return [=](Context& call) -> Arg {
    if (dimensions > 1) {
      return Pooled(call, call.Forward(Cat("max_pool", dimensions, "d_with_indices")), dimensions);
    }
    const Dim kernel = call.SizeList("kernel_size", 1, 1)[0];
    const Term both =
        Unsqueeze(call[0], -2)
            .Emit("max_pool2d_with_indices",
                  {Sizes{1, kernel}, Join({1}, call.SizeList("stride", 1, kernel)),
                   Join({0}, call.SizeList("padding", 1, 0)),
                   Join({1}, call.SizeList("dilation", 1, 1)), call.Flag("ceil_mode")});
    return Pooled(call, both, dimensions);
  };
}

// As in torch, a negative sum of odd powers gives NaN.
BuiltinDecomposition PowerPool(size_t dimensions) {
  return [=](Context& call) -> Arg {
    const double order = call["norm_type"].as_double();
    if (order == 0) GiveUp("its norm_type is 0");
    const auto pool = [&](std::string_view kind, const Term& x) {
      return call.Forward(Cat(kind, "_pool", dimensions, "d"), {{"self", x}});
    };
    if (order == kInfinity) return pool("max", Abs(call[0]));
    if (order == -kInfinity) return -pool("max", -Abs(call[0]));
    const Dim window = Product(call.SizeList("kernel_size", dimensions, 1));
    return Pow(pool("avg", Pow(call[0], call["norm_type"])) * window, 1 / order);
  };
}

BuiltinDecomposition AdaptiveAveragePool(size_t dimensions) {
  return [=](Context& call) -> Arg {
    const Sizes image = ImageOfResult(call, dimensions);
    if (Product(image).Is(1)) {
      Ints dims;
      for (size_t i = 1; i <= dimensions; ++i) dims.push_back(-Int(i));
      return call[0].Emit("mean.dim", {dims, true});
    }
    if (dimensions > 1) return call[0].Emit(Cat("_adaptive_avg_pool", dimensions, "d"), {image});
    return Squeeze(Unsqueeze(call[0], -2).Emit("_adaptive_avg_pool2d", {Join({1}, image)}), -2);
  };
}

// Where the windows are all alike, it is a plain pool.
BuiltinDecomposition AdaptiveMaxPool(size_t dimensions) {
  return [=](Context& call) -> Arg {
    const Term x = dimensions == 1 ? Unsqueeze(call[0], -2) : call[0];
    const Sizes image = Join(Sizes(dimensions == 1 ? 1 : 0, 1), ImageOfResult(call, dimensions));
    Sizes kernel = Part(x.sizes(), -Int(image.size()));
    bool is_regular = true;
    for (size_t i = 0; i < image.size() && is_regular; ++i) {
      is_regular = kernel[i].is_int() && image[i].is_int() && !image[i].Is(0) &&
                   (kernel[i] % image[i]).Is(0);
      if (is_regular) kernel[i] = kernel[i] / image[i];
    }
    if (is_regular) {
      return Pooled(call, x.Emit(Cat("max_pool", image.size(), "d_with_indices"), {kernel}),
                    dimensions);
    }
    const Term both = x.Emit(Cat("adaptive_max_pool", image.size(), "d.default"), {image});
    if (dimensions > 1 && call.call().node()->target() == both.arg().as_node()->target()) {
      GiveUp("its windows may differ in size");
    }
    return Pooled(call, both, dimensions);
  };
}

BuiltinDecomposition MaxUnpool(size_t dimensions) {
  return [=](Context& call) -> Arg {
    const auto flat = [&](const Sizes& sizes) {
      return Join(Part(sizes, 0, -Int(dimensions)), {Product(Part(sizes, -Int(dimensions)))});
    };
    const Term x = call[0];
    const Term zeros = Full(x, flat(call.result().sizes), 0, x.dtype());
    const Term indices = Reshape(call["indices"], flat(x.sizes()));
    return Reshape(zeros.Emit("scatter.src", {-1, indices, Reshape(x, flat(x.sizes()))}),
                   call.result().sizes);
  };
}

}  // namespace fxir::internal::lowering
