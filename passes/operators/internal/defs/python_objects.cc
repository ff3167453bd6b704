// Python's work on objects: reading a tensor's metadata, and taking tuples apart.

#include "fxir/passes/operators/internal/decompositions/python_objects.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/inverses.h"
#include "fxir/passes/operators/internal/defs/def.h"
#include "fxir/passes/operators/internal/defs/tensor_syntax.h"
#include "fxir/passes/operators/internal/evaluation/rules.h"
#include "fxir/passes/operators/internal/table/results.h"
namespace fxir::internal::inference {
namespace {

// ---- What a tensor says of itself.

Value OneOrAll(const Arguments& call, const Shape& tensor, const Sizes& numbers) {
  if (!call.Has("dim")) return IntegerTuple(numbers);
  if (tensor.rank() == 0) Mismatch(tensor, " has no dimension ", call.Number("dim"));
  return Integer(numbers[tensor.Axis(call.Number("dim"))]);
}

Value SizeOf(ShapeContext& call) { return OneOrAll(call, call.Tensor(), call.Tensor().sizes); }

// The stride of a dimension of size 1 is not followed exactly.
Value StrideOf(ShapeContext& call) {
  Shape tensor = call.Tensor();
  const bool is_plain = Identical(tensor.strides, tensor.With(tensor.sizes).strides);
  for (size_t i = 0; i < tensor.rank() && !is_plain; ++i) {
    if (tensor.sizes[i].Is(1)) tensor.strides[i] = Dim::Unknown();
  }
  return OneOrAll(call, tensor, tensor.strides);
}

Value OffsetOf(ShapeContext& call) { return Integer(call.Tensor().offset); }
Value RankOf(ShapeContext& call) { return Integer(call.Tensor().rank()); }
Value ElementSizeOf(ShapeContext& call) { return Integer(ItemSize(call.Tensor().dtype)); }
Value HasFloats(ShapeContext& call) { return Value::Scalar(IsFloating(call.Tensor().dtype)); }
Value HasComplexNumbers(ShapeContext& call) {
  return Value::Scalar(IsComplex(call.Tensor().dtype));
}
Value UnknownTruth(ShapeContext& call) { return call.NewNumber(NumberType::kBool); }

Value NumelOf(ShapeContext& call) {
  return Integer(call.IsTensor(0) ? call.Tensor().numel() : Product(call.SizeList(0)));
}

Value LengthOf(ShapeContext& call) {
  return Integer(call.IsTensor(0) ? call.Tensor().size(0) : Dim(ItemsOf(call.Get(0)).size()));
}

Value Item(ShapeContext& call) {
  const DType dtype = call.Tensor().dtype;
  if (IsComplex(dtype)) return Value();
  if (dtype == DType::kBool) return call.NewNumber(NumberType::kBool);
  return call.NewNumber(IsFloating(dtype) ? NumberType::kFloat : NumberType::kInt);
}

// ---- Items.

Value SliceOfItems(std::span<const Value> items, const Arg& slice, bool is_list) {
  const Int count = items.size();
  const auto bound = [&](size_t i, Int fallback) {
    return slice[i].is_none() ? fallback : Concrete(DimOf(Value::Scalar(slice[i])));
  };
  const Int step = std::clamp<Int>(bound(2, 1), -count - 1, count + 1);
  if (step == 0) Mismatch("a sequence cannot be sliced with a step of 0");
  const Int low = step > 0 ? 0 : -1;
  const auto place = [&](Int i) {
    return std::clamp<Int>(i < 0 ? i + count : i, low, count + low);
  };
  std::vector<Value> picked;
  const Int end = place(bound(1, step > 0 ? count : -count - 1));
  for (Int i = place(bound(0, low)); step > 0 ? i < end : i > end; i += step) {
    picked.push_back(items[i.get()]);
  }
  return is_list ? Value::List(std::move(picked)) : Value::Tuple(std::move(picked));
}

Value GetItem(ShapeContext& call) {
  const Value container = call.Get(0);
  const Value index = call.Get(1);
  if (container.is_tensor()) {
    const Selection selection = Index(call.Tensor(), index, call.known(),
                                      [&](const Dim& most) { return call.NewSize(most); });
    return selection.is_view ? call.View(selection.result) : selection.result;
  }
  if (container.is_scalar() && !IsSequence(container)) return call.View(Value());  // A dict.
  const std::vector<Value> expanded =
      container.is_sequence() ? std::vector<Value>() : ItemsOf(container);
  const std::span<const Value> items = container.is_sequence() ? container.items() : expanded;
  if (IsKind(index, Arg::Kind::kSlice)) {
    return call.View(SliceOfItems(items, index.scalar(), container.kind() == Value::Kind::kList));
  }
  const Int position = Concrete(DimOf(index));
  const Int count = items.size();
  if (position < -count || position >= count)
    Mismatch(container.ToString(), " has no item ", position);
  return call.View(items[(position % count).get()]);
}

// With a mask, it counts as if that picked every element.
Selection Selected(const WorkContext& call) {
  Assumptions known;
  return Index(call.Tensor(), call.Get("index"), known, [](const Dim& most) { return most; });
}

void GetItemWork(WorkContext& call) {
  if (!call.IsTensor(0)) return;
  const Selection selection = Selected(call);
  call.Gather(selection.result, selection.index_bytes);
}

Value SetItem(ShapeContext& call) {
  if (!call.IsTensor(0)) throw Undetermined{"it writes to a container"};
  return None();
}

void SetItemWork(WorkContext& call) {
  const auto [target, is_view, index_bytes] = Selected(call);
  if (!is_view) return call.Gather(target, index_bytes);
  call.Write(target, call.IsTensor("value") ? std::vector{target} : std::vector<Shape>());
}

// ---- Attributes.

// A dtype stands for its `finfo` or `iinfo`.
Value Limits(ShapeContext& call) { return Value::Scalar(call.DTypeOr(DType::kFloat32, 0)); }

Value LimitOf(DType dtype, std::string_view name) {
  struct Limit {
    DType dtype;
    double max, eps, tiny;
  };
  using Double = std::numeric_limits<double>;
  static constexpr Limit kLimits[] = {
      {DType::kFloat16, 65504, 0x1p-10, 0x1p-14},
      {DType::kBFloat16, 0x1.fep127, 0x1p-7, 0x1p-126},
      {DType::kFloat32, 0x1.fffffep127, 0x1p-23, 0x1p-126},
      {DType::kFloat64, Double::max(), Double::epsilon(), Double::min()}};
  for (const Limit& limit : kLimits) {
    if (limit.dtype != dtype) continue;
    if (name == "min" || name == "max")
      return Value::Scalar(name == "min" ? -limit.max : limit.max);
    if (name == "eps" || name == "tiny")
      return Value::Scalar(name == "eps" ? limit.eps : limit.tiny);
  }
  if (dtype < DType::kInt8 || dtype > DType::kInt64 || (name != "min" && name != "max")) return {};
  const int64_t max = INT64_MAX >> (64 - 8 * ItemSize(dtype));
  return Integer(name == "max" ? max : -max - 1);
}

Value GetAttribute(ShapeContext& call) {
  const std::string name = call.Text(1);
  const Value object = call.Get(0);
  if (!object.is_known()) throw Undetermined{};
  if (object.is_sequence()) {
    const std::optional<size_t> item = PositionOfField(call.call().arg(0), name);
    return item && *item < object.items().size() ? call.View(object.items()[*item]) : Value();
  }
  if (IsKind(object, Arg::Kind::kDType)) return LimitOf(object.scalar().as_dtype(), name);
  if (!object.is_tensor()) return Value();
  const Shape tensor = Shape::Of(object);
  if (name == "shape") return IntegerTuple(tensor.sizes);
  if (name == "ndim") return Integer(tensor.rank());
  if (name == "dtype") return Value::Scalar(tensor.dtype);
  if (name == "device" && !tensor.device.empty()) return Value::Scalar(Arg::Device(tensor.device));
  if (name == "layout") return Value::Scalar(Arg::Layout("strided"));
  if (name.starts_with("is_") || name == "requires_grad") return UnknownTruth(call);
  const Value view = ViewByAttribute(tensor, name);
  return view.is_known() ? call.View(view) : view;
}

void RefineAttribute(Binding& binding) {
  static constexpr std::string_view kMetadata[] = {"shape",  "dtype",         "device",   "ndim",
                                                   "layout", "requires_grad", "itemsize", "nbytes"};
  const Arg attribute = binding.ValueOf("name");
  const std::string_view name = attribute.is_string() ? attribute.text() : "";
  if (!name.starts_with("is_") && std::ranges::count(kMetadata, name) == 0) {
    binding.overloading = Overloading::kItem;
    binding.traits[static_cast<size_t>(Trait::kView)] =
        name == "T" || name == "mT" || name == "H" || name == "mH" || name == "data";
    return;
  }
  binding.result = Structure::kImmutable;
  binding.traits.set(static_cast<size_t>(Trait::kReadsMetadata));
  for (OperandUse& use : binding.uses) use.is_aliased = false;
}

// ---- Identity and containers.

BuiltinShapeRule IsSameObject(bool answer_if_same) {
  return [=](ShapeContext& call) {
    if (!call.Get(0).is_known() || !call.Get(1).is_known()) throw Undetermined{};
    if (call.Has(0) && call.Has(1)) return UnknownTruth(call);
    return Value::Scalar((call.Has(0) == call.Has(1)) == answer_if_same);
  };
}

// It sees whether two values are one object, which merging them would change.
void SeesIdentity(Binding& binding) {
  if (binding.uses.size() > 1) binding.MakeEffectsUnknown();
}

BindingHook OnContainers(Overloading overloading) {
  return [=](Binding& binding) { binding.overloading = overloading; };
}

void DefineMetadata(Definitions& def) {
  const auto query = [&](std::string_view names) { return def(names).Is(Trait::kReadsMetadata); };
  query("size").Signature("(Tensor self, int? dim=None) -> int").Method().Shape(SizeOf);
  query("stride").Signature("(Tensor self, int? dim=None) -> int").Method().Shape(StrideOf);
  query("sym_size").Shape(SizeOf);
  query("sym_stride").Shape(StrideOf);
  query("storage_offset sym_storage_offset").Shape(OffsetOf);
  query("dim").Method("ndimension").Shape(RankOf);
  query("numel").Method("nelement").Function("torch.numel").Shape(NumelOf);
  query("sym_numel").Shape(NumelOf);
  query("element_size").Signature("(Tensor self) -> int").Method().Shape(ElementSizeOf);
  query("len")
      .Signature("(self) -> int")
      .Function("builtins.len")
      .Method("__len__")
      .Shape(LengthOf);
  query("is_floating_point").Shape(HasFloats);
  query("is_complex").Shape(HasComplexNumbers);
  query("is_contiguous sym_is_contiguous").Shape(UnknownTruth);
  def("is_nonzero").Shape(UnknownTruth).Decompose(lowering::IsNonzero);
  def("is_set_to").RefineEffects(SeesIdentity);
  def("item _local_scalar_dense").Shape(Item).Evaluate(evaluation::Item).Decompose(lowering::Item);
  def("tolist").Signature("(Tensor self) -> Any").Method();
  def("numpy").Signature("(Tensor(a) self, *, force=False) -> Tensor(a)").Method();
  def("broadcast_shapes").Signature("(*shapes) -> int").FunctionIn("torch.");
  def("finfo").Signature("(dtype=None) -> float").FunctionIn("torch.").Shape(Limits);
  def("iinfo").Signature("(dtype) -> int").FunctionIn("torch.").Shape(Limits);
}

}  // namespace

void DefinePythonObjects(Definitions& def) {
  DefineMetadata(def);
  def("getitem")
      .Signature("(self, index) -> Any")
      .PythonOperator("getitem")
      .Aliases("self")
      .RefineEffects([](Binding& binding) {
        binding.overloading =
            binding.ValueOf("index").is_int() ? Overloading::kItem : Overloading::kPart;
      })
      .Shape(GetItem)
      .Work(GetItemWork)
      .Inverse(lowering::UndoGetItem)
      .Evaluate(evaluation::GetItem)
      .Decompose(lowering::GetItem);
  def("setitem")
      .Signature("(self!, index, value) -> ()")
      .PythonOperator("setitem")
      .RefineEffects(OnContainers(Overloading::kStore))
      .Shape(SetItem)
      .Work(SetItemWork);
  def("getattr")
      .Signature("(self, name, ...) -> Any")
      .FunctionIn("builtins.")
      .Aliases()
      .RefineEffects(RefineAttribute)
      .Shape(GetAttribute)
      .Inverse(lowering::UndoGetAttr)
      .Evaluate(evaluation::GetAttribute)
      .Decompose(lowering::GetAttribute);
  def("contains").Signature("(self, item) -> bool").PythonOperator("contains").Shape(UnknownTruth);
  def("is")
      .Signature("(self, other) -> bool")
      .PythonOperator("is")
      .RefineEffects(SeesIdentity)
      .Shape(IsSameObject(true));
  def("is_not")
      .Signature("(self, other) -> bool")
      .PythonOperator("is_not")
      .RefineEffects(SeesIdentity)
      .Shape(IsSameObject(false));
  def("python.get")
      .Signature("(self, key, default=None) -> Any")
      .Method("get")
      .Aliases()
      .RefineEffects(OnContainers(Overloading::kPick));
  def("python.tuple")
      .Signature("(self, ...) -> Any")
      .FunctionIn("builtins.")
      .Function("torch.Size")
      .Aliases()
      .RefineEffects(OnContainers(Overloading::kPick))
      .Shape([](ShapeContext& call) { return call.View(Value::Tuple(ItemsOf(call.Get(0)))); })
      .Decompose(lowering::CollectItems);
  def("python.list")
      .Signature("(self) -> Any[]")
      .FunctionIn("builtins.")
      .Aliases()
      .RefineEffects(OnContainers(Overloading::kPick))
      .Shape([](ShapeContext& call) { return call.View(Value::List(ItemsOf(call.Get(0)))); })
      .Decompose(lowering::CollectItems);
}

}  // namespace fxir::internal::inference
