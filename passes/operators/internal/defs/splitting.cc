// Operators that cut a tensor into a list of views. A list has a length, so the number of pieces
// must be proved, though their sizes may be symbolic.

#include <algorithm>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/defs/def.h"

namespace fxir::internal::inference {
namespace {

Value Pieces(const ShapeContext& call, const Sizes& lengths) {
  const Shape input = call.Tensor();
  const size_t axis = input.Axis(call.Number("dim", 0));
  std::vector<Value> pieces;
  Dim start = 0;
  for (const Dim& length : lengths) {
    pieces.push_back(input.Narrowed(axis, start, length));
    start += length;
  }
  call.RequireEqual(start, input.size(axis), input, " cannot be split into ", lengths,
                    " in dimension ", axis);
  return call.View(Value::List(std::move(pieces)));
}

Sizes Repeated(const Dim& count, const Dim& length) {
  if (!count.is_int()) throw Undetermined{Cat("it makes ", Describe(count), " pieces")};
  if (count.as_int() < 0) Mismatch("it asks for ", count, " pieces");
  if (count.as_int() > kMaxItems) throw Undetermined{"it makes too many pieces"};
  return Sizes(static_cast<size_t>(count.as_int().get()), length);
}

Dim SplitSize(const Arguments& call) { return call.Tensor().size(call.Number("dim", 0)); }

// The last piece has what is left.
Value EvenPieces(const ShapeContext& call, const Dim& length, const Dim& count) {
  Sizes lengths = Repeated(count, length);
  if (!lengths.empty()) lengths.back() = SplitSize(call) - (count - 1) * length;
  return Pieces(call, lengths);
}

// How many pieces of `length` it takes.
Dim CountOf(const Dim& size, const Dim& length) {
  const Dim exact = size / length;
  return (size % length).Is(0) ? exact : CeilDiv(size, length);
}

Value Split(ShapeContext& call) {
  if (IsSequence(call.Get(1))) return Pieces(call, call.SizeList(1));
  const Dim size = SplitSize(call);
  return size.Is(0) ? Pieces(call, {0})
                    : EvenPieces(call, call.Size(1), CountOf(size, call.Size(1)));
}

// There may be fewer pieces than were asked for.
Value Chunk(ShapeContext& call) {
  const Dim size = SplitSize(call);
  const Dim most = call.Size(1);
  if (size.Is(0)) return Pieces(call, Repeated(most, 0));
  const Dim length = CeilDiv(size, most);
  const bool has_all = ProvedLess((most - 1) * length, size, Range::kRecorded);
  return EvenPieces(call, length, has_all ? most : CountOf(size, length));
}

Value TensorSplit(ShapeContext& call) {
  const Dim size = SplitSize(call);
  Sizes lengths;
  if (!IsSequence(call.Get(1))) {
    lengths = Repeated(call.Size(1), 0);
    for (size_t i = 0; i < lengths.size(); ++i) lengths[i] = CeilDiv(size - i, lengths.size());
    return Pieces(call, lengths);
  }
  Dim start = 0;
  for (const Int cut : call.Numbers(1)) {
    const Dim end = cut < 0 ? Max(size + cut, 0) : Min(cut, size);
    if (!ProvedAtMost(start, end)) throw Undetermined{"its indices may not ascend"};
    lengths.push_back(end - start);
    start = end;
  }
  return Pieces(call, Join(lengths, {size - start}));
}

Value Unbind(ShapeContext& call) {
  const size_t axis = call.Tensor().Axis(call.Number("dim", 0));
  std::vector<Value> pieces = ItemsOf(Pieces(call, Repeated(SplitSize(call), 1)));
  for (Value& piece : pieces) piece = Shape::Of(piece).Without(axis);
  return Value::List(std::move(pieces));
}

}  // namespace

void DefineSplitting(Definitions& def) {
  def("split")
      .FunctionIn("torch.", "tensor->self, split_size_or_sections->split_size, dim=0")
      .Is(Trait::kView)
      .Shape(Split);
  def("split_with_sizes unsafe_split unsafe_split_with_sizes").Is(Trait::kView).Shape(Split);
  def("chunk unsafe_chunk").Is(Trait::kView).Shape(Chunk);
  def("tensor_split").Is(Trait::kView).Shape(TensorSplit);
  def("unbind").Is(Trait::kView).Shape(Unbind);
  def("dsplit hsplit vsplit").Is(Trait::kView);
  def("split_copy split_with_sizes_copy").Shape(CopyOf(Split)).Work(GathersResult);
  def("unbind_copy").Shape(CopyOf(Unbind)).Work(GathersResult);
}

}  // namespace fxir::internal::inference
