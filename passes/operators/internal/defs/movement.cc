// Operators that copy elements without arithmetic: conversions, repeats and rearrangements.

#include "fxir/passes/operators/internal/decompositions/movement.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/arithmetic.h"
#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"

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

// A number stands for a device of whichever accelerator torch was built for.
bool IsIndexOfDevice(const Arguments& call, size_t position) {
  const bool may_be_device = position == 1 || call.call().arg_name(position) == "device";
  return may_be_device && AsNumber(call.Get(position)).has_value();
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
    } else if (IsIndexOfDevice(call, i)) {
      result.device.clear();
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
  if (lowering::NamesDevice(call) && (input.device.empty() || result.device.empty())) {
    return result.WithUnknownStrides();
  }
  if (!lowering::IsAlreadyOn(input.device, result.device)) {
    // "cuda:1" may be the current GPU too.
    return input.device.starts_with(result.device + ":") ? result.WithUnknownStrides() : result;
  }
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

// ---- Repeats.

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

// A flip, and a transpose for an odd number of turns.
Value Rotate(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Ints dims = call.Numbers("dims");
  if (dims.size() != 2) Mismatch(input, " cannot be rotated in the dimensions ", dims);
  const Int turns = call.Number("k") % 4;
  if (turns == 0) return input.With(input.sizes);
  Axes order = AllAxes(input.rank());
  if (turns != 2) std::swap(order[input.Axis(dims[0])], order[input.Axis(dims[1])]);
  return input.Fresh().Permuted(order);
}

Value Combinations(ShapeContext& call) {
  const Shape input = call.Tensor();
  const Int length = call.Number("r");
  if (length == 0) return input.With({0});
  if (length > kMaxRank) throw Undetermined{"its combinations are too long"};
  const Dim choices = input.numel() + (call.Flag("with_replacement") ? length - 1 : 0);
  Dim count = 1;
  for (Int i = 0; i < length; i += 1) count = count * (choices - i) / (i + 1);
  return input.With({count, length});
}

BuiltinShapeRule PixelShuffle(bool grows) {
  return [=](ShapeContext& call) -> Value {
    const Shape input = call.Tensor();
    // The CPU's kernel returns a copy of an empty tensor, with the sizes that it had.
    if (!grows && input.numel().Is(0)) throw Undetermined{"its input is empty"};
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

Value FlatDiagonal(ShapeContext& call) {
  const Dim side = call.Tensor().numel() + Max(call.Size("offset"), -call.Size("offset"));
  return call.Tensor().With({side, side});
}

void DiagonalWork(WorkContext& call) {
  if (call.Output().rank() < call.Tensor().rank()) return GathersResult(call);
  call.Gather(call.Tensor());
  call.Write(call.Output());
}

// `x.cuda(None)` means the current GPU, and `x.cuda(1)` the second.
void NameGpu(Binding& binding) {
  const std::optional<Signature>& spelling = binding.callee->spelling;
  const Parameter* parameter = spelling ? spelling->Find("device") : nullptr;
  if (parameter == nullptr || parameter->default_value != Arg("cuda")) return;
  const Arg device = binding.ValueOf("device");
  if (device.is_none()) binding.SetValue("device", Arg::Device("cuda"));
  if (device.is_int() && device.as_int() >= 0) {
    binding.SetValue("device", Arg::Device(Cat("cuda:", device.as_int())));
  }
}

// `x.float()` is `x.to(torch.float32)`.
void DefineConversions(Definitions& def) {
  static constexpr std::pair<std::string_view, std::string_view> kMethods[] = {
      {"bfloat16", "bfloat16"},  {"bool", "bool"},        {"byte", "uint8"},
      {"cdouble", "complex128"}, {"cfloat", "complex64"}, {"chalf", "complex32"},
      {"char", "int8"},          {"double", "float64"},   {"float", "float32"},
      {"half", "float16"},       {"int", "int32"},        {"long", "int64"},
      {"short", "int16"}};
  Def to = def("to");
  to.Signature(
        "(Tensor(a) self, Device? device, ScalarType? dtype=None, bool non_blocking=False, "
        "bool copy=False, MemoryFormat? memory_format=None) -> Tensor(a)")
      .Method("cpu", "self, memory_format=None; device='cpu'")
      .Method("cuda", "self, device='cuda', non_blocking=False, memory_format=None")
      .RefineEffects(NameGpu)
      .Is(Trait::kCast, Trait::kLikeOther)
      .Shape(Convert)
      .Work(CopiesFirst)
      .Evaluate(evaluation::Convert)
      .Decompose(lowering::Convert);
  for (const auto& [method, dtype] : kMethods) {
    to.Method(method, Cat("self, *, memory_format=None; dtype=", dtype));
  }
  def("_to_copy")
      .Is(Trait::kCast)
      .Shape(ConvertedCopy)
      .Work(CopiesFirst)
      .Evaluate(evaluation::Convert);
  def("type_as")
      .Aliases("self")
      .Is(Trait::kCast, Trait::kLikeOther)
      .Shape(Convert)
      .Work(CopiesFirst)
      .Evaluate(evaluation::Convert)
      .Decompose(lowering::Convert);
  def("type")
      .Signature("(Tensor(a) self, dtype=None, non_blocking=False) -> Tensor(a)")
      .Method()
      .Is(Trait::kCast)
      .Shape(ConvertType)
      .Work([](WorkContext& call) { call.Has(1) ? CopiesFirst(call) : NoWork(call); })
      .Evaluate(evaluation::Convert)
      .Decompose(lowering::Convert);
  def("prims::convert_element_type")
      .Aliases()
      .Shape(Convert)
      .Work(CopiesFirst)
      .Evaluate(evaluation::Convert)
      .Decompose(lowering::Convert);
}

}  // namespace

void DefineMovement(Definitions& def) {
  def("clone").Shape(Clone).Work(CopiesFirst).Evaluate(evaluation::Convert);
  def("lift_fresh_copy")
      .Shape(ContiguousLikeFirst)
      .Work(CopiesFirst)
      .Evaluate(evaluation::Convert)
      .Decompose(lowering::Clone);
  def("contiguous")
      .Shape(MakeContiguous)
      .Work(CopiesFirst)
      .Evaluate(evaluation::Convert)
      .Decompose(lowering::MakeContiguous);
  def("copy")
      .Is(Trait::kWrapsNumbers)
      .Shape(LikeFirstWhereDense)
      .Work(CopyWork)
      .Evaluate(evaluation::FilledWith("src"));
  DefineConversions(def);

  def("repeat").Shape(Repeat).Work(GathersResult).Evaluate(evaluation::Repeat);
  def("tile")
      .Shape(Tile)
      .Work(GathersResult)
      .Evaluate(evaluation::Repeat)
      .Decompose(lowering::Tile);
  def("repeat_interleave")
      .Shape(RepeatInterleave)
      .Work(GathersResult)
      .Decompose(lowering::RepeatInterleave);

  def("flip").Shape(FreshLikeFirst).Work(GathersResult).Evaluate(evaluation::Flip);
  def("fliplr").Shape(FreshLikeFirst).Work(GathersResult).Decompose(lowering::FlipAxis(1));
  def("flipud").Shape(FreshLikeFirst).Work(GathersResult).Decompose(lowering::FlipAxis(0));
  def("prims::rev").Shape(FreshLikeFirst).Work(GathersResult).Decompose(lowering::InOrder("flip"));
  def("roll").Shape(Roll).Work(RollWork).Evaluate(evaluation::Roll).Decompose(lowering::Roll);
  def("rot90").Shape(Rotate).Work(GathersResult).Decompose(lowering::Rotate);
  def("combinations").Shape(Combinations).Work(GathersResult);
  def("channel_shuffle")
      .Layer("ChannelShuffle")
      .Aliases("self")
      .Shape(Roll)
      .Work(GathersResult)
      .Decompose(lowering::ChannelShuffle);
  def("pixel_shuffle")
      .Layer("PixelShuffle")
      .Shape(PixelShuffle(true))
      .Work(GathersResult)
      .Decompose(lowering::PixelShuffle);
  def("pixel_unshuffle")
      .Layer("PixelUnshuffle")
      .Shape(PixelShuffle(false))
      .Work(GathersResult)
      .Decompose(lowering::PixelUnshuffle);
  def("diag").Shape(Diag).Work(DiagonalWork).Decompose(lowering::Diag);
  def("diag_embed").Shape(DiagonalMatrix).Work(DiagonalWork).Decompose(lowering::DiagonalMatrix);
  def("diagflat").Shape(FlatDiagonal).Work(GathersResult).Decompose(lowering::FlatDiagonal);
}

}  // namespace fxir::internal::inference
