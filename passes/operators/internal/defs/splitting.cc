// Operators that cut a tensor into a list of views. A list has a length, so the number of pieces
// must be proved, though their sizes may be symbolic.

#include <algorithm>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/inverses.h"
#include "fxir/passes/operators/internal/decompositions/joining.h"
#include "fxir/passes/operators/internal/decompositions/views.h"
#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"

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

// How many pieces of `length` it takes. A `chunk` is captured as a split by a fraction of the size,
// for which a small count can be proved though the division does not simplify.
Dim CountOf(const Dim& size, const Dim& length) {
  Dim count = (size % length).Is(0) ? size / length : CeilDiv(size, length);
  for (int few = 1; few <= 4 && !count.is_int(); ++few) {
    if (ProvedLess((few - 1) * length, size, Range::kRecorded) && ProvedAtMost(size, few * length))
      return few;
  }
  return count;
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

// Into a number of nearly equal pieces, or at indices. As with slices, these need not ascend.
Value SplitAlong(const ShapeContext& call, Int dim) {
  const Shape input = call.Tensor();
  const Dim size = input.size(dim);
  Sizes ends;
  if (IsSequence(call.Get(1))) {
    for (const Int cut : call.Numbers(1)) {
      ends.push_back(cut < 0 ? Max(size + cut, 0) : call.known().Min(cut, size));
    }
    ends.push_back(size);
  } else {
    ends = Repeated(call.Size(1), 0);
    Dim end = 0;
    for (size_t i = 0; i < ends.size(); ++i) ends[i] = end += CeilDiv(size - i, ends.size());
  }
  std::vector<Value> pieces;
  Dim start = 0;
  for (const Dim& end : ends) {
    const Dim length = IsSequence(call.Get(1)) ? Max(end - start, 0) : end - start;
    pieces.push_back(input.Narrowed(input.Axis(dim), start, length));
    start = end;
  }
  return call.View(Value::List(std::move(pieces)));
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
      .Shape(Split)
      .Inverse(lowering::UndoSplit)
      .Decompose(lowering::Split);
  def("split_with_sizes unsafe_split unsafe_split_with_sizes")
      .Is(Trait::kView)
      .Shape(Split)
      .Inverse(lowering::UndoSplit)
      .Decompose(lowering::Split);
  def("chunk unsafe_chunk")
      .Is(Trait::kView)
      .Shape(Chunk)
      .Inverse(lowering::UndoChunk)
      .Decompose(lowering::Split);
  def("tensor_split")
      .Is(Trait::kView)
      .Shape([](ShapeContext& call) { return SplitAlong(call, call.Number("dim", 0)); })
      .Inverse(lowering::UndoTensorSplit())
      .Decompose(lowering::SplitAt());
  def("unbind")
      .Is(Trait::kView)
      .Shape(Unbind)
      .Inverse(lowering::UndoUnbind)
      .Decompose(lowering::Unbind);
  def("vsplit")
      .Is(Trait::kView)
      .Shape([](ShapeContext& call) { return SplitAlong(call, 0); })
      .Inverse(lowering::UndoTensorSplit(0))
      .Decompose(lowering::SplitAt(0));
  def("hsplit")
      .Is(Trait::kView)
      .Shape([](ShapeContext& call) { return SplitAlong(call, call.Tensor().rank() == 1 ? 0 : 1); })
      .Inverse(lowering::UndoTensorSplit(1))
      .Decompose(lowering::SplitAt(1));
  def("dsplit")
      .Is(Trait::kView)
      .Shape([](ShapeContext& call) { return SplitAlong(call, 2); })
      .Inverse(lowering::UndoTensorSplit(2))
      .Decompose(lowering::SplitAt(2));
  for (const std::string_view name : {"split", "split_with_sizes"}) {
    def(Cat(name, "_copy"))
        .Shape(CopyOf(Split))
        .Work(GathersResult)
        .Decompose(lowering::CopyOfView(name))
        .Evaluate(evaluation::CopyOfView(Split));
  }
  def("unbind_copy")
      .Shape(CopyOf(Unbind))
      .Work(GathersResult)
      .Evaluate(evaluation::CopyOfView(Unbind))
      .Decompose(lowering::CopyOfView("unbind"));
}

}  // namespace fxir::internal::inference
