// Reads each table in turn, in an order in which an entry refers only to what is already read.

#include "fxir/serialization/internal/table_reader.h"

#include <complex>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "fxir/serialization/internal/portable_forms.h"

namespace fxir::internal {
namespace {

using Indices = google::protobuf::RepeatedField<uint32_t>;

template <typename Entries, typename T, typename Read>
void ReadTable(std::string_view name, const Entries& entries, std::vector<T>& table,
               const Read& read) {
  table.reserve(entries.size());
  for (const auto& entry : entries) table.push_back(ReadEntry(name, table.size(), entry, read));
}

template <typename T>
std::vector<T> Gather(const std::vector<T>& table, const Indices& indices, std::string_view name) {
  std::vector<T> items;
  items.reserve(indices.size());
  for (uint32_t index : indices) items.push_back(At(table, index, name));
  return items;
}

WeightsLocation ReadWeightsFile(const v1::WeightsFile& file) {
  constexpr std::string_view kNotInAName("/\\\0", 3);
  constexpr size_t kLongestName = 255;
  const std::string& name = file.name();
  if (name.size() > kLongestName || file.fingerprint().size() > kLongestName) {
    ThrowMalformed(Cat("its name or fingerprint is longer than ", kLongestName, " bytes"));
  }
  if (name.empty() || name == "." || name == ".." || name.find_first_of(kNotInAName) != name.npos) {
    ThrowMalformed(Cat("weights must be in the graph file's own folder, but '", name,
                       "' is not a plain file name"));
  }
  return {.file = name, .fingerprint = file.fingerprint(), .key = {}};
}

DType ReadDType(const std::string& name) {
  if (const std::optional<DType> dtype = ParseDType(name)) return *dtype;
  throw Error(ErrorCode::kUnsupported,
              Cat("the dtype '", name, "' is unknown; the file is damaged, or needs a newer fxir"));
}

NumberType ReadNumberType(v1::NumberType type) {
  if (type == v1::INT) return NumberType::kInt;
  return type == v1::FLOAT ? NumberType::kFloat : NumberType::kBool;
}

Number ReadNumber(const v1::Number& number) {
  if (Known(number).has_int_value()) return number.int_value();
  if (number.has_float_value()) return number.float_value();
  if (number.has_bool_value()) return number.bool_value();
  ThrowMalformed("a number has no value");
}

Symbol ReadSymbol(const v1::Symbol& message) {
  Symbol symbol{.name = Known(message).name(),
                .type = ReadNumberType(message.type()),
                .positive = message.positive(),
                .nonnegative = message.nonnegative(),
                .size_like = message.size_like()};
  if (message.has_hint()) symbol.hint = ReadNumber(message.hint());
  if (message.has_lower()) symbol.lower = ReadNumber(message.lower());
  if (message.has_upper()) symbol.upper = ReadNumber(message.upper());
  return symbol;
}

Scope ReadScope(const v1::Scope& scope) {
  std::vector<ScopeFrame> frames;
  frames.reserve(scope.frames_size());
  for (const v1::Scope::Frame& frame : scope.frames()) {
    frames.push_back({Known(frame).key(), frame.path(), frame.type(), frame.type_is_text()});
  }
  return Scope(std::move(frames));
}

}  // namespace

Reference ReadReference(const v1::Reference& reference) {
  return {Known(reference).module(), reference.path()};
}

TableReader::TableReader(const v1::File& tables, const OpenWeights& open) {
  ReadTensors(tables, open);
  ReadTable("exprs", tables.exprs(), exprs_, [&](auto& entry) { return ReadExpr(entry); });
  ReadTable("constants", tables.constants(), constants_,
            [&](auto& entry) { return ReadConstant(entry); });
  ReadTable("values", tables.values(), values_, [&](auto& entry) { return ReadValue(entry); });
  ReadTable("scopes", tables.scopes(), scopes_, ReadScope);
  stack_traces_.assign(tables.stack_traces().begin(), tables.stack_traces().end());
  ReadTable("metas", tables.metas(), metas_, [&](auto& entry) { return ReadMeta(entry); });
  ReadTable("targets", tables.targets(), targets_, [&](auto& entry) { return ReadTarget(entry); });
  ReadTable("arguments", tables.arguments(), arguments_,
            [&](auto& entry) { return ReadArguments(entry); });
}

const Arg& TableReader::constant(uint32_t index) const {
  const Arg& constant = At(constants_, index, "constants");
  if (constant.node_count() > 0) {
    ThrowMalformed(Cat("constants[", index, "] holds an input, which only a node's arguments may"));
  }
  return constant;
}

InputContract TableReader::ReadContract(const v1::InputContract& message) const {
  if (!Known(message).has_value()) return {};
  using Level = InputContract::Level;
  return {At(values_, message.value(), "values"),
          message.level() == v1::InputContract::OFFSET    ? Level::kOffset
          : message.level() == v1::InputContract::STRIDES ? Level::kStrides
                                                          : Level::kSizes};
}

Attributes TableReader::ReadAttributes(
    const google::protobuf::RepeatedPtrField<v1::Attribute>& list) const {
  Attributes attributes;
  for (const v1::Attribute& entry : list) {
    const size_t size_before = attributes.size();
    attributes.Set(Known(entry).name(), constant(entry.value()));
    if (attributes.size() == size_before)
      ThrowMalformed(Cat("'", entry.name(), "' is given twice"));
  }
  return attributes;
}

// A weights file's entry is checked against the tensors that view it, so those are first read over
// storages without data.
void TableReader::ReadTensors(const v1::File& tables, const OpenWeights& open) {
  std::vector<WeightsLocation> files;
  ReadTable("weights_files", tables.weights_files(), files, ReadWeightsFile);

  // Two storages with the same bytes would be tied on disk, and then saved twice.
  absl::flat_hash_set<std::pair<std::string, std::string>> claimed;
  ReadTable("storages", tables.storages(), storages_, [&](const v1::Storage& storage) {
    if (storage.size() > INT64_MAX) ThrowMalformed(Cat("its size ", storage.size(), " overflows"));
    if (storage.has_weights_file() != storage.has_key()) {
      ThrowMalformed("it needs both of weights_file and key, or neither");
    }
    if (storage.has_key() &&
        !claimed.emplace(At(files, storage.weights_file(), "weights_files").file, storage.key())
             .second) {
      ThrowMalformed(Cat("another storage also has the key '", storage.key(), "'"));
    }
    return Storage::Absent(storage.size(), "it was saved without weights");
  });
  ReadTable("tensors", tables.tensors(), tensors_, [&](auto& entry) { return ReadTensor(entry); });
  if (claimed.empty()) return;

  std::vector<std::vector<Tensor>> views(storages_.size());
  for (int i = 0; i < tables.tensors_size(); ++i) {
    views[tables.tensors(i).storage()].push_back(tensors_[i]);
  }
  for (int i = 0; i < tables.storages_size(); ++i) {
    const v1::Storage& storage = tables.storages(i);
    if (!storage.has_key()) continue;
    WeightsLocation location = files[storage.weights_file()];
    location.key = storage.key();
    storages_[i] = open(location, storage.size(), views[i]);
  }
  for (int i = 0; i < tables.tensors_size(); ++i) {
    tensors_[i] = Tensor(tensors_[i].layout(), storages_[tables.tensors(i).storage()]);
  }
}

Tensor TableReader::ReadTensor(const v1::Tensor& tensor) const {
  return Tensor({.dtype = ReadDType(tensor.dtype()),
                 .sizes = std::vector<int64_t>(tensor.sizes().begin(), tensor.sizes().end()),
                 .strides = std::vector<int64_t>(tensor.strides().begin(), tensor.strides().end()),
                 .offset = tensor.offset(),
                 .device = tensor.device(),
                 .requires_grad = tensor.requires_grad()},
                At(storages_, tensor.storage(), "storages"));
}

Expr TableReader::ReadExpr(const v1::Expr& expr) const {
  if (expr.has_number()) return Expr(ReadNumber(expr.number()));
  if (expr.has_symbol()) return Expr(ReadSymbol(expr.symbol()));
  if (!expr.has_call()) ThrowMalformed("it has no kind");
  return {Known(expr.call()).function(), Gather(exprs_, expr.call().operands(), "exprs")};
}

Arg TableReader::ReadConstant(const v1::Constant& constant) const {
  switch (constant.kind_case()) {
    case v1::Constant::kNone:
      Known(constant.none());
      return nullptr;
    case v1::Constant::kInput:
      Known(constant.input());
      return static_cast<Node*>(nullptr);
    case v1::Constant::kEllipsis:
      Known(constant.ellipsis());
      return Arg::Ellipsis();
    case v1::Constant::kBoolValue:
      return constant.bool_value();
    case v1::Constant::kIntValue:
      return constant.int_value();
    case v1::Constant::kFloatValue:
      return constant.float_value();
    case v1::Constant::kStringValue:
      return constant.string_value();
    case v1::Constant::kBytesValue:
      return Arg::Bytes(constant.bytes_value());
    case v1::Constant::kBigInt:
      return Arg::BigInt(constant.big_int());
    case v1::Constant::kComplexValue:
      return std::complex(Known(constant.complex_value()).real(), constant.complex_value().imag());
    case v1::Constant::kDtype:
      return ReadDType(constant.dtype());
    case v1::Constant::kDevice:
      return Arg::Device(constant.device());
    case v1::Constant::kLayout:
      return Arg::Layout(constant.layout());
    case v1::Constant::kMemoryFormat:
      return Arg::MemoryFormat(constant.memory_format());
    case v1::Constant::kFunction:
      return Arg::Function(ReadReference(constant.function()));
    case v1::Constant::kClassValue:
      return Arg::Class(ReadReference(constant.class_value()));
    case v1::Constant::kEnumMember:
      return Arg::Enum(ReadReference(Known(constant.enum_member()).type()),
                       constant.enum_member().member());
    case v1::Constant::kTensor:
      return At(tensors_, constant.tensor(), "tensors");
    case v1::Constant::kSymbolic:
      return SymbolicNumber{ReadNumberType(Known(constant.symbolic()).type()),
                            At(exprs_, constant.symbolic().expr(), "exprs")};
    default:
      return ReadContainer(constant);
  }
}

Arg TableReader::ReadContainer(const v1::Constant& constant) const {
  const auto [kind, container] = ContainerOf(constant);
  if (container == nullptr) ThrowMalformed("it has no kind");
  if (Known(*container).has_type() != HasClass(kind)) {
    ThrowMalformed("a named tuple and an object have a type, and no other container does");
  }
  return Arg::Container(kind, Gather(constants_, container->items(), "constants"),
                        HasClass(kind) ? ReadReference(container->type()) : Reference());
}

Expr TableReader::ReadExtent(int64_t extent) const {
  return extent >= 0 ? Expr(extent) : At(exprs_, -1 - extent, "exprs");
}

TensorType TableReader::ReadTensorType(const v1::TensorType& type) const {
  const auto read_extents = [&](const google::protobuf::RepeatedField<int64_t>& extents) {
    std::vector<Expr> exprs;
    exprs.reserve(extents.size());
    for (int64_t extent : extents) exprs.push_back(ReadExtent(extent));
    return exprs;
  };
  TensorType tensor{.dtype = ReadDType(Known(type).dtype()),
                    .sizes = read_extents(type.sizes()),
                    .offset = ReadExtent(type.offset()),
                    .device = type.device(),
                    .requires_grad = type.requires_grad()};
  if (!type.strides_unknown()) {
    tensor.strides = read_extents(type.strides());
  } else if (!type.strides().empty()) {
    ThrowMalformed("it has both strides and strides_unknown");
  }
  return tensor;
}

Value TableReader::ReadValue(const v1::Value& value) const {
  switch (value.kind_case()) {
    case v1::Value::kTensor:
      return ReadTensorType(value.tensor());
    case v1::Value::kScalar:
      return Value::Scalar(constant(value.scalar()));
    case v1::Value::kTuple:
      return Value::Tuple(Gather(values_, Known(value.tuple()).items(), "values"));
    case v1::Value::kList:
      return Value::List(Gather(values_, Known(value.list()).items(), "values"));
    case v1::Value::KIND_NOT_SET:
      break;
  }
  return {};
}

std::shared_ptr<const Meta> TableReader::ReadMeta(const v1::Meta& message) const {
  auto meta = std::make_shared<Meta>();
  if (message.has_value()) meta->value = At(values_, message.value(), "values");
  if (message.value_key() == v1::Meta::EXAMPLE_VALUE) meta->value_key = ValueKey::kExampleValue;
  if (message.has_scope()) meta->scope = At(scopes_, message.scope(), "scopes");
  if (message.has_stack_trace()) {
    meta->stack_trace = At(stack_traces_, message.stack_trace(), "stack_traces");
  }
  if (message.has_type()) meta->type.text = message.type();
  meta->extra = ReadAttributes(message.extra());
  return meta;
}

NamedTarget TableReader::ReadTarget(const v1::Target& target) const {
  return {target.name(),
          {.module = target.module(),
           .schema = target.schema(),
           .callable = target.has_callable() ? constant(target.callable()) : Arg()}};
}

Arguments TableReader::ReadArguments(const v1::Arguments& message) const {
  Arguments arguments{.args = Gather(constants_, message.args(), "constants"), .kwargs = {}};
  for (const v1::Attribute& kwarg : message.kwargs()) {
    arguments.kwargs.push_back({Known(kwarg).name(), At(constants_, kwarg.value(), "constants")});
  }
  return arguments;
}

}  // namespace fxir::internal
