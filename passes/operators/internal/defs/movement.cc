// Operators that copy elements without arithmetic: conversions, joins, repeats and padding.

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"

namespace fxir::internal::inference {
namespace {

// ---- Copies and conversions.

Value Clone(ShapeContext& call) { return Formatted(call, call.Tensor(), "preserve_format"); }

// Nothing if there is no telling.
std::optional<bool> HasAskedFormat(const Arguments& call, const Shape& input) {
  const bool is_last = call.Text("memory_format").starts_with("channels_last");
  return IsDenseIn(input, is_last ? ChannelsLastOrder(input.rank()) : AllAxes(input.rank()));
}

Value MakeContiguous(ShapeContext& call) {
  const Shape input = call.Tensor();
  const std::optional<bool> is_already = HasAskedFormat(call, input);
  if (is_already == true) return call.Itself();
  Shape result = Formatted(call, input, "contiguous_format");
  if (!is_already && !input.offset.Is(0)) result.offset = Dim::Unknown();
  return result;
}

// Where a node is among the arguments of `to`, only its value tells which overload is meant.
Value ConvertedCopy(ShapeContext& call) {
  Shape result = Formatted(call, call.Tensor(), "preserve_format");
  for (size_t i = 1; i < call.call().num_args(); ++i) {
    const Value value = call.Get(i);
    if (call.IsTensor(i)) {
      result.dtype = value.tensor().dtype;
      result.device = value.tensor().device;
    } else if (IsKind(value, Arg::Kind::kDType)) {
      result.dtype = value.scalar().as_dtype();
    } else if (IsKind(value, Arg::Kind::kString) || IsKind(value, Arg::Kind::kDevice)) {
      result.device = value.scalar().text();
    } else if (IsKind(value, Arg::Kind::kClass)) {
      throw Undetermined{"it names the type with a class"};
    }
  }
  return result;
}

Value Convert(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Shape result = Shape::Of(ConvertedCopy(call));
  if (call.Flag("copy") || result.dtype != input.dtype) return result;
  const bool names_device = call.Has("device") || call.IsTensor(1);
  if (names_device && (input.device.empty() || result.device.empty())) {
    return result.WithUnknownStrides();
  }
  if (!input.device.starts_with(result.device)) return result;
  const std::string format = call.Text("memory_format");
  if (format.empty() || format == "preserve_format") return call.Itself();
  // It asks which format the strides suggest, and not whether they are dense in it.
  const std::optional<bool> is_last = IsChannelsLast(input);
  if (!is_last) return result.WithUnknownStrides();
  return *is_last == format.starts_with("channels_last") ? call.Itself() : result;
}

// Without an argument it gives the type's name.
Value ConvertType(ShapeContext& call) {
  if (!call.Has(1)) return Value();
  if (!call.Text(1).empty()) throw Undetermined{"it names the type with a string"};
  return Convert(call);
}

void CopyWork(WorkContext& call) {
  call.Write(call.Output(), call.IsTensor(1) ? std::vector{call.Tensor(1)} : std::vector<Shape>());
}

// ---- Joins.

Value Concatenated(const ShapeContext& call, std::vector<Shape> tensors, Int dim) {
  DType dtype = tensors[0].dtype;
  std::optional<bool> is_last = true;
  for (const Shape& tensor : tensors) {
    dtype = Promote(dtype, tensor.dtype);
    if (const std::optional<bool> each = IsChannelsLast(tensor); each != true && is_last != false)
      is_last = each;
  }
  // An empty vector may be joined to anything.
  const Shape fallback = tensors[0].With({0}, dtype);
  std::erase_if(tensors,
                [](const Shape& tensor) { return tensor.rank() == 1 && tensor.sizes[0].Is(0); });
  if (tensors.empty()) return fallback;

  const Shape& first = tensors[0];
  const size_t axis = first.Axis(dim);
  Sizes sizes = first.Narrowed(axis, 0, 0).sizes;
  for (const Shape& tensor : tensors) {
    if (tensor.rank() != first.rank())
      Mismatch(first, " and ", tensor, " cannot be joined in dimension ", axis);
    for (size_t i = 0; i < sizes.size(); ++i) {
      sizes[i] = i == axis ? sizes[i] + tensor.sizes[i]
                           : call.RequireEqual(sizes[i], tensor.sizes[i], first, " and ", tensor,
                                               " cannot be joined in dimension ", axis);
    }
  }
  const Shape result = first.With(sizes, dtype);
  if (!is_last) return result.WithUnknownStrides();
  return *is_last ? LaidOut(result, ChannelsLastOrder(result.rank())) : result;
}

Value Concatenate(ShapeContext& call) {
  return Concatenated(call, call.Tensors(0), call.Number("dim", 0));
}

Value Stack(ShapeContext& call) {
  std::vector<Shape> tensors = call.Tensors(0);
  const size_t axis = WrapAxis(call.Number("dim", 0), tensors[0].rank() + 1);
  const bool are_contiguous = std::ranges::all_of(tensors, IsProvedContiguous);
  for (Shape& tensor : tensors)
    tensor = tensor.Unsqueezed(axis).With(tensor.Unsqueezed(axis).sizes);
  const Shape result = Shape::Of(Concatenated(call, std::move(tensors), axis));
  // It may be a view of a `cat`, which may be channels last.
  return are_contiguous || result.rank() < 4 ? result : call.Usually(result);
}

BuiltinShapeRule StackSideways(bool is_vertical) {
  return [=](ShapeContext& call) {
    std::vector<Shape> tensors = call.Tensors(0);
    for (Shape& tensor : tensors) {
      while (tensor.rank() < (is_vertical ? 2 : 1)) tensor = tensor.Unsqueezed(0);
    }
    const Int dim = is_vertical || tensors[0].rank() == 1 ? 0 : 1;
    return Concatenated(call, std::move(tensors), dim);
  };
}

void JoinWork(WorkContext& call) {
  call.Add({primitive::Copy{primitive::Copy::Kind::kJoin, call.Output(), call.Tensors(0)}});
}

// ---- Repeats and padding.

Shape Repeated(const Shape& input, Sizes counts) {
  if (counts.size() < input.rank()) Mismatch(input, " cannot be repeated by ", counts);
  for (size_t i = 0; i < input.rank(); ++i)
    counts[counts.size() - input.rank() + i] *= input.sizes[i];
  return input.With(counts);
}

Value Repeat(ShapeContext& call) { return Repeated(call.Tensor(), call.SizeList(1)); }

Value Tile(ShapeContext& call) {
  Sizes counts = call.SizeList(1);
  while (counts.size() < call.Tensor().rank()) counts.insert(counts.begin(), 1);
  return Repeated(call.Tensor(), counts);
}

Value RepeatInterleave(ShapeContext& call) {
  const Shape input = call.Tensor();
  Sizes sizes = call.Has("dim") && input.rank() > 0 ? input.sizes : Sizes{input.numel()};
  Dim& size = sizes[WrapAxis(call.Number("dim", 0), sizes.size())];
  size = call.Has("output_size")    ? call.Size("output_size")
         : call.IsTensor("repeats") ? call.NewSize()
                                    : size * call.Size("repeats");
  return input.With(sizes);
}

Sizes PaddedSizes(const Arguments& call) {
  const Shape input = call.Tensor();
  const Sizes pads = call.SizeList(1);
  if (pads.size() % 2 != 0 || pads.size() / 2 > input.rank())
    Mismatch(input, " cannot be padded by ", pads);
  Sizes sizes = input.sizes;
  for (size_t i = 0; i < pads.size(); ++i) sizes[sizes.size() - 1 - i / 2] += pads[i];
  return sizes;
}

// Where no side grows, it clones a part of the input.
Value PadWithConstant(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Sizes pads = call.SizeList(1);
  const Shape padded = input.InSameFormat(PaddedSizes(call));
  if (IsProvedContiguous(input) ||
      std::ranges::any_of(pads, [](const Dim& pad) { return ProvedLess(0, pad); })) {
    return padded;
  }
  const bool is_clone = std::ranges::all_of(pads, [](const Dim& pad) { return pad.Is(0); });
  return is_clone ? input.Fresh() : call.Usually(padded);
}

Value PadWithOwnElements(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Sizes sizes = PaddedSizes(call);
  return IsChannelsLast(input) == false ? input.With(sizes)
                                        : call.Usually(input.InSameFormat(sizes));
}

void ConstantPadWork(WorkContext& call) {
  if (Identical(call.Tensor().sizes, call.Output().sizes)) return CopiesFirst(call);
  call.Add({primitive::Copy{primitive::Copy::Kind::kPad, call.Output(), {call.Tensor()}}});
}

bool PadsWithConstant(const Arguments& call) { return call.Text("mode") == "constant"; }

// A layer may hold one number for all sides.
void PadEachSide(Binding& binding) {
  const Arg padding = binding.module->settings().Get("padding");
  const std::string& type = binding.module->type().str();
  const size_t sides = type.ends_with("3d") ? 6 : type.ends_with("2d") ? 4 : 2;
  if (padding.is_int()) binding.SetValue("pad", List(std::vector<Arg>(sides, padding)));
}

// ---- Rearranging.

// It joins two slices for each dimension.
Value Roll(ShapeContext& call) {
  const Shape input = call.Tensor();
  return IsProvedContiguous(input) ? input.With(input.sizes) : call.Usually(input.Fresh());
}

void RollWork(WorkContext& call) {
  const Int passes = std::max<size_t>(call.SizeList("dims").size(), 1);
  call.Add({primitive::Copy{
      .kind = primitive::Copy::Kind::kGather, .result = call.Output(), .passes = passes}});
}

BuiltinShapeRule PixelShuffle(bool grows) {
  return [=](ShapeContext& call) -> Value {
    const Shape input = call.Tensor();
    const Dim factor = call.Size(1);
    const Sizes from = {input.size(-3), input.size(-2), input.size(-1)};
    const Sizes to = grows ? Sizes{from[0] / (factor * factor), from[1] * factor, from[2] * factor}
                           : Sizes{from[0] * factor * factor, from[1] / factor, from[2] / factor};
    call.RequireEqual(Product(from), Product(to), input, " cannot be shuffled by a factor of ",
                      factor);
    const Sizes sizes = Join(Part(input.sizes, 0, -3), to);
    return IsChannelsLast(input) == false ? input.With(sizes) : call.Usually(input.With(sizes));
  };
}

Value DiagonalMatrix(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Dim offset = call.Size(1, 0);
  const size_t row = WrapAxis(call.Number("dim1", -2), input.rank() + 1);
  const size_t column = WrapAxis(call.Number("dim2", -1), input.rank() + 1);
  Shape result = input.Without(input.Axis(-1));
  result = result.Unsqueezed(std::min(row, column)).Unsqueezed(std::max(row, column));
  result.sizes[row] = result.sizes[column] = input.size(-1) + Max(offset, -offset);
  return input.With(result.sizes);
}

Value Diag(ShapeContext& call) {
  const Shape input = call.Tensor();
  if (input.rank() != 2) return DiagonalMatrix(call);
  const Dim offset = call.Size(1, 0);
  return input.With({Max(Min(input.size(0) + Min(offset, 0), input.size(1) - Max(offset, 0)), 0)});
}

void DiagonalWork(WorkContext& call) {
  if (call.Output().rank() < call.Tensor().rank()) return GathersResult(call);
  call.Gather(call.Tensor());
  call.Write(call.Output());
}

// `x.float()` is `x.to(torch.float32)`.
void DefineConversions(Definitions& def) {
  static constexpr std::pair<std::string_view, std::string_view> kMethods[] = {
      {"bfloat16", "bfloat16"}, {"bool", "bool"}, {"byte", "uint8"},     {"cdouble", "complex128"},
      {"cfloat", "complex64"},  {"char", "int8"}, {"double", "float64"}, {"float", "float32"},
      {"half", "float16"},      {"int", "int32"}, {"long", "int64"},     {"short", "int16"}};
  Def to = def("to");
  to.Signature(
        "(Tensor(a) self, Device? device, ScalarType? dtype=None, bool non_blocking=False, "
        "bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)")
      .Method("cpu", "self, memory_format=None; device='cpu'")
      .Method("cuda", "self, device='cuda', non_blocking=False, memory_format=None")
      .Is(Trait::kCast, Trait::kLikeOther)
      .Shape(Convert)
      .Work(CopiesFirst);
  for (const auto& [method, dtype] : kMethods) {
    to.Method(method, Cat("self, *, memory_format=None; dtype=", dtype));
  }
  def("_to_copy").Is(Trait::kCast).Shape(ConvertedCopy).Work(CopiesFirst);
  def("type_as")
      .Aliases("self")
      .Is(Trait::kCast, Trait::kLikeOther)
      .Shape(Convert)
      .Work(CopiesFirst);
  def("type")
      .Signature("(Tensor(a) self, dtype=None, non_blocking=False) -> Tensor(a)")
      .Method()
      .Is(Trait::kCast)
      .Shape(ConvertType)
      .Work([](WorkContext& call) { call.Has(1) ? CopiesFirst(call) : NoWork(call); });
  def("prims::convert_element_type").Aliases().Shape(Convert).Work(CopiesFirst);
}

void DefinePadding(Definitions& def) {
  Def pad = def("pad");
  pad.Functional("pad", "input, pad, mode='constant', value=None")
      .CompleteArguments(PadEachSide)
      .Shape([](ShapeContext& call) {
        return PadsWithConstant(call) ? PadWithConstant(call) : PadWithOwnElements(call);
      })
      .Work([](WorkContext& call) {
        PadsWithConstant(call) ? ConstantPadWork(call) : GathersResult(call);
      });
  for (const std::string_view n : {"1d", "2d", "3d"}) {
    pad.Layer(Cat("ZeroPad", n), "input; padding->pad, value=0.0")
        .Layer(Cat("ConstantPad", n), "input; padding->pad, value")
        .Layer(Cat("ReflectionPad", n), "input; padding->pad, mode='reflect'")
        .Layer(Cat("ReplicationPad", n), "input; padding->pad, mode='replicate'")
        .Layer(Cat("CircularPad", n), "input; padding->pad, mode='circular'");
    def(Cat("reflection_pad", n, " replication_pad", n))
        .Shape(PadWithOwnElements)
        .Work(GathersResult);
    def(Cat("reflection_pad", n, "_backward replication_pad", n, "_backward"))
        .Shape(LikeForwardInput)
        .Work(ReducesFirst());
  }
  def("constant_pad_nd").Shape(PadWithConstant).Work(ConstantPadWork);
}

}  // namespace

void DefineMovement(Definitions& def) {
  def("clone").Shape(Clone).Work(CopiesFirst);
  def("lift_fresh_copy").Shape(ContiguousLikeFirst).Work(CopiesFirst);
  def("contiguous").Shape(MakeContiguous).Work(CopiesFirst);
  def("copy").Is(Trait::kWrapsNumbers).Shape(LikeFirstWhereDense).Work(CopyWork);
  DefineConversions(def);

  const auto join = [&](std::string_view name) {
    return def(name).Autocasts(Autocast::kWidest, Autocast::kNone).Work(JoinWork);
  };
  join("cat").Synonyms("concat concatenate").Is(Trait::kDenseResult).Shape(Concatenate);
  join("stack").Is(Trait::kDenseResult).Shape(Stack);
  join("hstack").Shape(StackSideways(false));
  join("vstack").Synonyms("row_stack").Shape(StackSideways(true));
  def("block_diag").FunctionIn("torch.", "*tensors");
  def("cartesian_prod").FunctionIn("torch.", "*tensors").Aliases();

  def("repeat").Shape(Repeat).Work(GathersResult);
  def("tile").Shape(Tile).Work(GathersResult);
  def("repeat_interleave").Shape(RepeatInterleave).Work(GathersResult);
  DefinePadding(def);

  def("flip fliplr flipud prims::rev").Shape(FreshLikeFirst).Work(GathersResult);
  def("roll").Shape(Roll).Work(RollWork);
  def("channel_shuffle").Layer("ChannelShuffle").Aliases("self").Shape(Roll).Work(GathersResult);
  def("pixel_shuffle").Layer("PixelShuffle").Shape(PixelShuffle(true)).Work(GathersResult);
  def("pixel_unshuffle").Layer("PixelUnshuffle").Shape(PixelShuffle(false)).Work(GathersResult);
  def("diag").Shape(Diag).Work(DiagonalWork);
  def("diag_embed").Shape(DiagonalMatrix).Work(DiagonalWork);
}

}  // namespace fxir::internal::inference
