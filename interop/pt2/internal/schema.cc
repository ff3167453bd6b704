// The numbers by which the schema knows dtypes, layouts and memory formats, which are not c10's;
// and what it needs to know of an operator.

#include "fxir/interop/pt2/internal/schema.h"

#include <algorithm>
#include <iterator>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "fxir/passes/operators/internal/schema/generated.h"
#include "fxir/passes/operators/internal/table/table.h"

namespace fxir::internal::pt2 {
namespace {

// Each name is at the index of its number.
// clang-format off
constexpr std::string_view kDTypes[] = {
    "", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64", "complex32",
    "complex64", "complex128", "bool", "bfloat16", "", "", "", "", "", "", "", "", "", "", "", "",
    "", "", "uint16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz",
    "float8_e8m0fnu", "uint32", "uint64"};
constexpr std::string_view kLayouts[] = {
    "", "sparse_coo", "sparse_csr", "sparse_csc", "sparse_bsr", "sparse_bsc", "_mkldnn", "strided"};
constexpr std::string_view kMemoryFormats[] = {
    "", "contiguous_format", "channels_last", "channels_last_3d", "preserve_format"};
// clang-format on

std::string_view NameOf(std::span<const std::string_view> names, const Json& code) {
  const auto index = static_cast<uint64_t>(code.Int());
  if (index < names.size() && !names[index].empty()) return names[index];
  throw Error(ErrorCode::kUnsupported,
              Cat("fxir knows no '", code.key(), "' numbered ", code.Int()));
}

size_t CodeOf(std::span<const std::string_view> names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found != names.end() && !name.empty()) return found - names.begin();
  throw Error(ErrorCode::kUnsupported, Cat("a .pt2 file has no number for torch.", name));
}

std::string DeviceJson(std::string_view device) {
  const std::string_view type = device.substr(0, device.find(':'));
  const bool has_index = type.size() < device.size();
  int index = 0;
  if (!IsIdentifier(type) ||
      (has_index && !absl::SimpleAtoi(Piece(device.substr(type.size() + 1)), &index))) {
    throw Error(ErrorCode::kUnsupported, Cat("'", device, "' is no device"));
  }
  return Cat(R"({"type":")", type, R"(","index":)", has_index ? Cat(index) : "null", "}");
}

// Of an example whose strides are unknown.
std::vector<Expr> RowMajorStrides(const std::vector<Expr>& sizes) {
  std::vector<Expr> strides(sizes.size(), 1);
  for (size_t d = sizes.size(); d > 1; --d) strides[d - 2] = strides[d - 1] * Max(sizes[d - 1], 1);
  return strides;
}

bool IsProgramFunction(std::string_view name) {
  // clang-format off
  constexpr std::string_view kFunctions[] = {
      "builtins.round", "math.ceil", "math.floor", "math.trunc", "operator.abs", "operator.add",
      "operator.and_", "operator.eq", "operator.floordiv", "operator.ge", "operator.gt",
      "operator.le", "operator.lshift", "operator.lt", "operator.mod", "operator.mul",
      "operator.ne", "operator.neg", "operator.not_", "operator.or_", "operator.pos",
      "operator.pow", "operator.rshift", "operator.sub", "operator.truediv",
      "torch._C._set_grad_enabled", "torch.autograd.grad_mode.set_grad_enabled",
      "torch.amp.autocast_mode._enter_autocast", "torch.amp.autocast_mode._exit_autocast",
      "torch.export.custom_ops._call_custom_autograd_function_in_pre_dispatch",
      "torch.fx.experimental.symbolic_shapes.cast_symbool_to_symint_guardless"};
  // clang-format on
  if (std::ranges::count(kFunctions, name) > 0) return true;
  if (Consume(name, "torch.ops.")) {
    const std::vector<std::string> parts = absl::StrSplit(Piece(name), '.');
    return parts.size() == (parts[0] == "higher_order" ? 2 : 3) &&
           std::ranges::all_of(parts, IsIdentifier);
  }
  return (Consume(name, "torch.sym_") || Consume(name, "torch._sym_") ||
          Consume(name, "torch._functorch.predispatch.")) &&
         IsIdentifier(name);
}

// ParseSchema calls a lone `input` `self`, but torch wants its own word.
void RestoreInputName(std::string_view schema, std::vector<Parameter>& parameters) {
  for (const std::string_view form : {" self,", " self)", " self="}) {
    if (schema.find(form) != schema.npos) return;
  }
  for (Parameter& parameter : parameters) {
    if (parameter.name == "self") parameter.name = "input";
  }
}

}  // namespace

DType ReadDType(const Json& code) { return ParseDType(NameOf(kDTypes, code)).value(); }

std::string ReadDevice(const Json& device) {
  const auto [type, index] = device.Fields("type", "index");
  if (!IsIdentifier(type.Text())) {
    throw Error(ErrorCode::kMalformed, Cat("'", type.Text(), "' is no kind of device"));
  }
  return index.is_null() ? std::string(type.Text()) : Cat(type.Text(), ":", index.Int());
}

std::optional<Arg> ReadTag(const Json& choice) {
  if (choice.key() == "as_scalar_type") return ReadDType(choice);
  if (choice.key() == "as_layout") return Arg::Layout(NameOf(kLayouts, choice));
  if (choice.key() == "as_memory_format") return Arg::MemoryFormat(NameOf(kMemoryFormats, choice));
  if (choice.key() == "as_device") return Arg::Device(ReadDevice(choice));
  return std::nullopt;
}

std::optional<std::string> TagJson(const Arg& arg) {
  switch (arg.kind()) {
    case Arg::Kind::kDType:
      return Cat(R"({"as_scalar_type":)", CodeOf(kDTypes, DTypeName(arg.as_dtype())), "}");
    case Arg::Kind::kLayout:
      return Cat(R"({"as_layout":)", CodeOf(kLayouts, arg.text()), "}");
    case Arg::Kind::kMemoryFormat:
      return Cat(R"({"as_memory_format":)", CodeOf(kMemoryFormats, arg.text()), "}");
    case Arg::Kind::kDevice:
      return Cat(R"({"as_device":)", DeviceJson(arg.text()), "}");
    default:
      return std::nullopt;
  }
}

TensorType ReadTensorType(const Json& meta, const std::function<Expr(const Json&)>& read_size) {
  const auto [dtype, sizes, requires_grad, device, strides, offset, layout] = meta.Fields(
      "dtype", "sizes", "requires_grad", "device", "strides", "storage_offset", "layout");
  if (const std::string_view name = NameOf(kLayouts, layout); name != "strided") {
    throw Error(ErrorCode::kUnsupported, Cat("a tensor has the layout ", name, ", not strided"));
  }
  const auto read_all = [&](const Json& list) {
    std::vector<Expr> numbers;
    for (const Json& item : list.Items()) numbers.push_back(read_size(item));
    return numbers;
  };
  return {.dtype = ReadDType(dtype),
          .sizes = read_all(sizes),
          .strides = read_all(strides),
          .offset = read_size(offset),
          .device = ReadDevice(device),
          .requires_grad = requires_grad.Bool()};
}

std::string TensorTypeJson(const TensorType& type,
                           const std::function<std::string(const Expr&)>& size_json) {
  return Cat(R"({"dtype":)", CodeOf(kDTypes, DTypeName(type.dtype)), R"(,"sizes":)",
             ListJson(type.sizes, size_json), R"(,"requires_grad":)", ArgJson(type.requires_grad),
             R"(,"device":)", DeviceJson(type.device), R"(,"strides":)",
             ListJson(type.strides ? *type.strides : RowMajorStrides(type.sizes), size_json),
             R"(,"storage_offset":)", size_json(type.offset), R"(,"layout":)",
             CodeOf(kLayouts, "strided"), "}");
}

std::string ReadOperator(std::string_view name) {
  std::string target = WithModernPrefix(name);
  if (IsProgramFunction(target)) return target;
  throw Error(ErrorCode::kUnsupported,
              Cat("'", name, "' is neither an operator nor a function that a program may call"));
}

std::string OperatorName(std::string_view target) {
  // torch writes the one builtin, but finds only the functions of these three modules again.
  if (!IsProgramFunction(target) || target.starts_with("builtins.")) {
    throw Error(ErrorCode::kUnsupported, Cat("torch cannot load a call of ", target));
  }
  return Cat(target.starts_with("operator.") ? "_" : "", target);
}

bool IsHigherOrder(std::string_view target) {
  return target.starts_with("torch.ops.higher_order.");
}

bool IsOverload(std::string_view target) {
  return target.starts_with("torch.ops.") && !IsHigherOrder(target);
}

std::optional<OperatorSchema> FindSchema(std::string_view target, std::string_view stored) {
  const std::optional<OpsName> name = ParseOpsName(target);
  if (!name) return std::nullopt;
  std::string_view text = stored.empty() ? stored : SplitList(stored, '#').front();
  if (text.empty()) {
    const std::string_view overload = name->overload == "default" ? "" : name->overload;
    const std::span<const GeneratedSchema> all = FindGeneratedSchemas(name->name);
    const auto found = std::ranges::find(all, overload, &GeneratedSchema::overload);
    if (found == all.end()) return std::nullopt;
    text = found->signature;
  }
  Signature signature = ParseSchema(text);
  RestoreInputName(text, signature.parameters);
  return OperatorSchema{std::move(signature.parameters), signature.returns_nothing,
                        /*returns_list=*/text.ends_with("[]")};
}

bool IsSafeInQuotes(std::string_view text) {
  return std::ranges::none_of(
      text, [](char c) { return c == '"' || c == '\'' || c == '\\' || absl::ascii_iscntrl(c); });
}

void RequireSafeInQuotes(std::string_view text, std::string_view what) {
  if (IsSafeInQuotes(text)) return;
  throw Error(ErrorCode::kUnsupported,
              Cat(what, " ", Quoted(text), " holds a quote, a backslash or a control character, ",
                  "which torch would paste into Python source"));
}

}  // namespace fxir::internal::pt2
