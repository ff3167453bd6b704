// Turns each handle into a message, after those that it refers to. A field that has its default is
// left out.

#include "fxir/serialization/internal/table_writer.h"

#include <variant>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strides.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

// `add` may itself add to `known`.
template <typename Map, typename Key, typename Add>
uint32_t Memoize(Map& known, const Key& key, const Add& add) {
  if (const auto found = known.find(key); found != known.end()) return found->second;
  const uint32_t index = add();
  known.emplace(key, index);
  return index;
}

template <typename Message>
void WriteNumberType(NumberType type, Message& out) {
  if (type != NumberType::kInt) out.set_type(type == NumberType::kFloat ? v1::FLOAT : v1::BOOL);
}

void WriteNumber(const Number& number, v1::Number& out) {
  if (const auto* value = std::get_if<int64_t>(&number)) out.set_int_value(*value);
  if (const auto* value = std::get_if<double>(&number)) out.set_float_value(*value);
  if (const auto* value = std::get_if<bool>(&number)) out.set_bool_value(*value);
}

void WriteSymbol(const Symbol& symbol, v1::Symbol& out) {
  out.set_name(symbol.name);
  WriteNumberType(symbol.type, out);
  if (symbol.hint) WriteNumber(*symbol.hint, *out.mutable_hint());
  if (symbol.lower) WriteNumber(*symbol.lower, *out.mutable_lower());
  if (symbol.upper) WriteNumber(*symbol.upper, *out.mutable_upper());
  if (symbol.positive) out.set_positive(true);
  if (symbol.nonnegative) out.set_nonnegative(true);
  if (symbol.size_like) out.set_size_like(true);
}

// What a weight's layout and a tensor's type have in common.
template <typename Description, typename Message>
void WriteElementsAndPlace(const Description& tensor, Message& out) {
  out.set_dtype(std::string(DTypeName(tensor.dtype)));
  if (tensor.device != out.device()) out.set_device(tensor.device);
  if (tensor.requires_grad) out.set_requires_grad(true);
}

}  // namespace

void WriteReference(const Reference& reference, v1::Reference& out) {
  if (!reference.module().empty()) out.set_module(std::string(reference.module()));
  out.set_path(std::string(reference.path()));
}

bool IsWholeStorage(const Tensor& tensor) {
  const Tensor::Layout& layout = tensor.layout();
  if (tensor.numel() == 0) return tensor.storage()->size() == 0;
  const std::vector<int64_t> contiguous = ContiguousStrides(layout.sizes);
  for (size_t axis = 0; axis < contiguous.size(); ++axis) {
    if (layout.sizes[axis] != 1 && layout.strides[axis] != contiguous[axis]) return false;
  }
  return static_cast<size_t>(tensor.numel()) * ItemSize(layout.dtype) == tensor.storage()->size();
}

TableWriter::TableWriter(v1::File& file)
    : file_(file),
      exprs_(file.mutable_exprs()),
      constants_(file.mutable_constants()),
      values_(file.mutable_values()),
      scopes_(file.mutable_scopes()),
      metas_(file.mutable_metas()),
      targets_(file.mutable_targets()),
      arguments_(file.mutable_arguments()) {}

uint32_t TableWriter::AddTarget(Target target) {
  const TargetDetails& details = target.details();
  v1::Target out;
  out.set_name(target.str());
  if (!details.module.empty()) out.set_module(details.module);
  if (!details.schema.empty()) out.set_schema(details.schema);
  if (!details.callable.is_none()) out.set_callable(AddConstant(details.callable));
  return targets_.Add(std::move(out));
}

uint32_t TableWriter::AddArguments(const Skeleton& skeleton) {
  v1::Arguments out;
  const Arg* item = skeleton.items.data();
  for (size_t i = 0; i < skeleton.num_args(); ++i) out.add_args(AddConstant(*item++));
  for (const std::string& key : skeleton.keys) {
    WriteAttribute(key, AddConstant(*item++), *out.add_kwargs());
  }
  return arguments_.Add(std::move(out));
}

void TableWriter::WriteContract(const Node& placeholder, v1::InputContract& out) {
  const InputContract contract = placeholder.contract();
  out.set_placeholder(placeholder.name());
  if (const auto value = AddValue(contract.value(), "contract")) out.set_value(*value);
  if (contract.level() == InputContract::Level::kStrides) out.set_level(v1::InputContract::STRIDES);
  if (contract.level() == InputContract::Level::kOffset) out.set_level(v1::InputContract::OFFSET);
}

std::optional<uint32_t> TableWriter::AddMeta(const Meta& meta) {
  v1::Meta out;
  const bool is_example = meta.value_key == ValueKey::kExampleValue;
  if (const auto value = AddValue(meta.value, is_example ? "example_value" : "val")) {
    out.set_value(*value);
  }
  if (is_example) out.set_value_key(v1::Meta::EXAMPLE_VALUE);
  if (!meta.scope.empty()) out.set_scope(AddScope(meta.scope));
  if (!meta.stack_trace.empty()) out.set_stack_trace(AddStackTrace(meta.stack_trace.view()));
  if (!meta.type.text.empty()) out.set_type(std::string(meta.type.text.view()));
  WriteMeta(meta.extra, *out.mutable_extra());
  if (out.ByteSizeLong() == 0) return std::nullopt;
  return metas_.Add(std::move(out));
}

void TableWriter::WriteMeta(const Attributes& meta, AttributeList& out) {
  for (const auto& [key, value] : meta) {
    if (const std::optional<Arg> converted = portable_.TryMeta(key, value)) {
      WriteAttribute(key, AddPortable(*converted), *out.Add());
    }
  }
}

uint32_t TableWriter::AddPortable(const Arg& arg) {
  return Memoize(known_constants_, arg, [&] { return constants_.Add(WriteConstant(arg)); });
}

v1::Constant TableWriter::WriteConstant(const Arg& arg) {
  v1::Constant out;
  switch (arg.kind()) {
    case Arg::Kind::kNone:
      out.mutable_none();
      break;
    case Arg::Kind::kNode:
      out.mutable_input();
      break;
    case Arg::Kind::kBool:
      out.set_bool_value(arg.as_bool());
      break;
    case Arg::Kind::kInt:
      out.set_int_value(arg.as_int());
      break;
    case Arg::Kind::kFloat:
      out.set_float_value(arg.as_float());
      break;
    case Arg::Kind::kEllipsis:
      out.mutable_ellipsis();
      break;
    case Arg::Kind::kDType:
      out.set_dtype(std::string(DTypeName(arg.as_dtype())));
      break;
    case Arg::Kind::kString:
      out.set_string_value(std::string(arg.text()));
      break;
    case Arg::Kind::kBytes:
      out.set_bytes_value(std::string(arg.text()));
      break;
    case Arg::Kind::kBigInt:
      out.set_big_int(std::string(arg.text()));
      break;
    case Arg::Kind::kDevice:
      out.set_device(std::string(arg.text()));
      break;
    case Arg::Kind::kLayout:
      out.set_layout(std::string(arg.text()));
      break;
    case Arg::Kind::kMemoryFormat:
      out.set_memory_format(std::string(arg.text()));
      break;
    case Arg::Kind::kFunction:
      WriteReference(arg.reference(), *out.mutable_function());
      break;
    case Arg::Kind::kClass:
      WriteReference(arg.reference(), *out.mutable_class_value());
      break;
    case Arg::Kind::kEnum:
      WriteReference(arg.reference(), *out.mutable_enum_member()->mutable_type());
      out.mutable_enum_member()->set_member(std::string(arg.text()));
      break;
    case Arg::Kind::kTuple:
      WriteContainer(arg, *out.mutable_tuple());
      break;
    case Arg::Kind::kSize:
      WriteContainer(arg, *out.mutable_size());
      break;
    case Arg::Kind::kList:
      WriteContainer(arg, *out.mutable_list());
      break;
    case Arg::Kind::kNamedTuple:
      WriteContainer(arg, *out.mutable_named_tuple());
      break;
    case Arg::Kind::kDict:
      WriteContainer(arg, *out.mutable_dict());
      break;
    case Arg::Kind::kSlice:
      WriteContainer(arg, *out.mutable_slice());
      break;
    case Arg::Kind::kRange:
      WriteContainer(arg, *out.mutable_range());
      break;
    case Arg::Kind::kObject:
      WriteContainer(arg, *out.mutable_object());
      break;
    case Arg::Kind::kComplex:
      out.mutable_complex_value()->set_real(arg.as_complex().real());
      out.mutable_complex_value()->set_imag(arg.as_complex().imag());
      break;
    case Arg::Kind::kTensor:
      out.set_tensor(AddTensor(arg.as_tensor()));
      break;
    case Arg::Kind::kSymbolic:
      WriteNumberType(arg.as_symbolic().type, *out.mutable_symbolic());
      out.mutable_symbolic()->set_expr(AddExpr(arg.as_symbolic().expr));
      break;
    case Arg::Kind::kOpaque:
      throw Error(ErrorCode::kUnsupported, "an opaque handle was not converted");
  }
  return out;
}

void TableWriter::WriteContainer(const Arg& arg, v1::Constant::Container& out) {
  for (const Arg& item : arg) out.add_items(AddPortable(item));
  if (HasClass(arg.kind())) WriteReference(arg.reference(), *out.mutable_type());
}

// Tensors compare by identity, so `known_constants_` lets each come here once.
uint32_t TableWriter::AddTensor(const Tensor& tensor) {
  const Tensor::Layout& layout = tensor.layout();
  v1::Tensor& out = *file_.add_tensors();
  out.set_storage(AddStorageOf(tensor));
  WriteElementsAndPlace(layout, out);
  out.mutable_sizes()->Add(layout.sizes.begin(), layout.sizes.end());
  out.mutable_strides()->Add(layout.strides.begin(), layout.strides.end());
  if (layout.offset != 0) out.set_offset(layout.offset);
  return file_.tensors_size() - 1;
}

uint32_t TableWriter::AddStorageOf(const Tensor& tensor) {
  const auto [slot, is_new] = known_storages_.try_emplace(tensor.storage().get(), storages_.size());
  if (is_new) {
    storages_.push_back({owner_, tensor});
  } else if (IsWholeStorage(tensor) && !IsWholeStorage(storages_[slot->second].tensor)) {
    storages_[slot->second] = {owner_, tensor};
  }
  return slot->second;
}

uint32_t TableWriter::AddExpr(const Expr& expr) {
  return Memoize(known_exprs_, expr, [&] {
    v1::Expr out;
    if (expr.kind() == Expr::Kind::kSymbol) {
      WriteSymbol(expr.symbol(), *out.mutable_symbol());
    } else if (expr.kind() == Expr::Kind::kCall) {
      out.mutable_call()->set_function(std::string(expr.function()));
      for (const Expr& operand : expr.operands()) {
        out.mutable_call()->add_operands(AddExpr(operand));
      }
    } else {
      WriteNumber(expr.number(), *out.mutable_number());
    }
    return exprs_.Add(std::move(out));
  });
}

int64_t TableWriter::WriteExtent(const Expr& extent) {
  return extent.is_int() && extent.as_int() >= 0 ? extent.as_int() : -1 - int64_t{AddExpr(extent)};
}

void TableWriter::WriteTensorType(const TensorType& tensor, v1::TensorType& out) {
  WriteElementsAndPlace(tensor, out);
  for (const Expr& size : tensor.sizes) out.add_sizes(WriteExtent(size));
  if (tensor.strides) {
    for (const Expr& stride : *tensor.strides) out.add_strides(WriteExtent(stride));
  } else {
    out.set_strides_unknown(true);
  }
  if (const int64_t offset = WriteExtent(tensor.offset); offset != 0) out.set_offset(offset);
}

// Gives nothing for a value that is unknown, or becomes so for want of a portable form.
std::optional<uint32_t> TableWriter::AddValue(const Value& value, std::string_view key) {
  if (!value.is_known()) return std::nullopt;
  std::optional<Arg> scalar;
  if (value.is_scalar()) {
    scalar = portable_.TryMeta(key, value.scalar());
    if (!scalar) return std::nullopt;
  }
  return Memoize(known_values_, value, [&] {
    v1::Value out;
    if (scalar) {
      out.set_scalar(AddPortable(*scalar));
    } else if (value.is_tensor()) {
      WriteTensorType(value.tensor(), *out.mutable_tensor());
    } else {
      auto& sequence =
          value.kind() == Value::Kind::kTuple ? *out.mutable_tuple() : *out.mutable_list();
      for (const Value& item : value.items()) {
        const std::optional<uint32_t> index = AddValue(item, key);
        sequence.add_items(index ? *index : values_.Add({}));
      }
    }
    return values_.Add(std::move(out));
  });
}

uint32_t TableWriter::AddScope(const Scope& scope) {
  return Memoize(known_scopes_, scope.frames().data(), [&] {
    v1::Scope out;
    for (const ScopeFrame& frame : scope.frames()) {
      v1::Scope::Frame& message = *out.add_frames();
      if (!frame.key.empty()) message.set_key(frame.key);
      if (!frame.path.empty()) message.set_path(frame.path);
      if (!frame.type.empty()) message.set_type(frame.type);
      if (frame.type_is_text) message.set_type_is_text(true);
    }
    return scopes_.Add(std::move(out));
  });
}

uint32_t TableWriter::AddStackTrace(std::string_view text) {
  return Memoize(known_stack_traces_, static_cast<const void*>(text.data()), [&] {
    return Memoize(stack_traces_, Piece(text), [&] {
      file_.add_stack_traces(text.data(), text.size());
      return static_cast<uint32_t>(file_.stack_traces_size() - 1);
    });
  });
}

}  // namespace fxir::internal
