// torchvision's own operators.

#include <algorithm>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/defs/windows.h"
namespace fxir::internal::inference {
namespace {

// The operator names each dimension's setting apart, where the function takes a pair.
Sizes Pair(const Arguments& call, const char* both, const char* height, const char* width,
           int fallback) {
  return call.Takes(height) ? Sizes{call.Size(height), call.Size(width)}
                            : call.SizeList(both, 2, fallback);
}

Value DeformableConvolution(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Shape weight = call.Tensor("weight");
  if (input.rank() != 4 || weight.rank() != 4)
    Mismatch("the input ", input, " does not fit the weight ", weight);
  const Windows windows{Part(weight.sizes, 2), Pair(call, "stride", "stride_h", "stride_w", 1),
                        Pair(call, "padding", "pad_h", "pad_w", 0),
                        Pair(call, "dilation", "dilation_h", "dilation_w", 1)};
  return input.With(Join({input.size(0), weight.size(0)}, Placements(call, input, windows)));
}

// It interpolates each element of each window between four of the input, and then convolves.
void DeformableConvolutionWork(WorkContext& call) {
  const Shape input = call.Tensor();
  const Shape weight = call.Tensor("weight");
  const Shape output = call.Output();
  const Shape columns = output.With({output.size(0), input.size(1) * Product(Part(weight.sizes, 2)),
                                     output.size(2), output.size(3)});
  call.Gather(columns, call.Tensor("offset").bytes(), 8);
  call.Hold(columns.bytes());
  const Dim groups = input.size(1) / Max(weight.size(1), 1);
  call.Add({primitive::Convolution{
      columns, weight.With({weight.size(0), columns.size(1) / Max(groups, 1), 1, 1}), output,
      groups}});
}

// One row for each box, in one tensor or in one for each image.
Dim CountBoxes(const Arguments& call) {
  if (call.IsTensor(1)) return call.Tensor(1).size(0);
  Dim count = 0;
  for (const Shape& boxes : call.Tensors(1)) count += boxes.size(0);
  return count;
}

// A position-sensitive one takes each bin from a channel of its own. With `has_indices` the
// operator, but not the function, also says where each result came from.
BuiltinShapeRule PoolRegions(bool is_position_sensitive, bool has_indices) {
  return [=](ShapeContext& call) -> Value {
    const Shape input = call.Tensor();
    const Sizes bins = Pair(call, "output_size", "pooled_height", "pooled_width", 1);
    const Dim channels = is_position_sensitive ? input.size(1) / Product(bins) : input.size(1);
    const Shape result = input.With(Join({CountBoxes(call), channels}, bins));
    return has_indices && call.Takes("pooled_height")
               ? Value::Tuple({result, result.As(DType::kInt32)})
               : Value(result);
  };
}

// Each sample lies between four elements. Where their number depends on the box, it counts one.
void PoolRegionsWork(WorkContext& call) {
  const Int side = std::max<Int>(call.Number("sampling_ratio", 1), 1);
  call.Gather(call.Output(), 0, side * side * 8);
}

}  // namespace

void DefineVision(Definitions& def) {
  def("torchvision::deform_conv2d")
      .Signature(
          "(Tensor self, Tensor offset, Tensor weight, Tensor? bias=None, int[2] stride=1, int[2] "
          "padding=0, "
          "int[2] dilation=1, Tensor? mask=None) -> Tensor")
      .Function("torchvision.ops.deform_conv.deform_conv2d")
      .Function("torchvision.ops.deform_conv2d")
      .Module("torchvision.ops.deform_conv.DeformConv2d",
              "input, offset, mask=None; weight, bias=None, stride=1, padding=0, dilation=1")
      .Shape(DeformableConvolution)
      .Work(DeformableConvolutionWork);

  const auto regions = [&](std::string_view name, std::string_view layer, std::string_view settings,
                           const BuiltinShapeRule& rule) {
    const std::string all = Cat("output_size, spatial_scale=1.0", settings);
    def(Cat("torchvision::", name))
        .Signature(Cat("(Tensor self, boxes, ", all, ") -> Tensor"))
        .Function(Cat("torchvision.ops.", name, ".", name))
        .Function(Cat("torchvision.ops.", name))
        .Module(Cat("torchvision.ops.", name, ".", layer), Cat("input, rois->boxes; ", all))
        .Shape(rule)
        .Work(PoolRegionsWork);
  };
  regions("roi_align", "RoIAlign", ", sampling_ratio=-1, aligned=False", PoolRegions(false, false));
  regions("roi_pool", "RoIPool", "", PoolRegions(false, true));
  regions("ps_roi_align", "PSRoIAlign", ", sampling_ratio=-1", PoolRegions(true, true));
  regions("ps_roi_pool", "PSRoIPool", "", PoolRegions(true, true));

  def("torchvision::nms")
      .Signature("(Tensor dets, Tensor scores, float iou_threshold) -> Tensor")
      .Function("torchvision.ops.boxes.nms", "boxes->dets, scores, iou_threshold")
      .Shape([](ShapeContext& call) -> Value {
        return call.Tensor().With({call.NewSize(call.Tensor().size(0))}, DType::kInt64);
      })
      .Work([](WorkContext& call) {
        const Shape boxes = call.Tensor();
        call.Add({primitive::Reduction{.kind = primitive::Reduction::Kind::kPairs,
                                       .input = boxes,
                                       .result = call.Tensor(1),
                                       .flops = 10,
                                       .reads = boxes.size(0) * boxes.size(0) / 2}});
      });
}

}  // namespace fxir::internal::inference
