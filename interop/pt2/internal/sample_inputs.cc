// A checkpoint is a zip of `data.pkl`, in pickle's protocol 2, and a record for each storage.

#include "fxir/interop/pt2/internal/sample_inputs.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>

#include "fxir/interop/pt2/internal/input_paths.h"
#include "fxir/interop/pt2/internal/schema.h"
#include "fxir/interop/pt2/internal/tree_specs.h"
#include "fxir/interop/pt2/internal/zip.h"
#include "fxir/ir/internal/tree_specs.h"

namespace fxir::internal::pt2 {
namespace {

// Past this many bytes in all, a sample is one zero, expanded.
constexpr uint64_t kMostSampleBytes = uint64_t{64} << 20;

// The opcodes.
constexpr char kMark = '(';
constexpr char kTuple = 't';
constexpr char kEmptyList = ']';
constexpr char kAppends = 'e';
constexpr char kEmptyDict = '}';
constexpr char kSetItems = 'u';
constexpr char kCall = 'R';
constexpr char kGlobal = 'c';
constexpr char kPersistentId = 'Q';
constexpr char kNone = 'N';
constexpr char kTrue = '\x88';
constexpr char kFalse = '\x89';
constexpr char kLong = '\x8a';
constexpr char kFloat = 'G';
constexpr char kString = 'X';

// torch pastes the keys on the way to an input into the source of its guards.
bool IsPlainKey(const Arg& key) {
  return key.is_int() || (key.is_string() && IsSafeInQuotes(key.text()));
}

TreeSpec SampleSpec(const TreeSpec& spec) {
  TreeSpec sample = {spec.type, spec.context};
  const std::string_view type = TypeName(spec);
  const bool is_dict = type == "builtins.dict" || type == "collections.OrderedDict";
  const bool is_kept = is_dict ? spec.context.size() == spec.children.size() &&
                                     std::ranges::all_of(spec.context, IsPlainKey)
                               : spec.is_leaf() || type == "builtins.list";
  if (!is_kept) sample = {Arg::Class("builtins.tuple")};
  for (const TreeSpec& child : spec.children) sample.children.push_back(SampleSpec(child));
  return sample;
}

std::optional<int64_t> HintOf(const Expr& size) {
  const std::optional<Number> hint = size.Evaluate();
  const int64_t* value = hint ? std::get_if<int64_t>(&*hint) : nullptr;
  return value != nullptr && *value >= 0 ? std::optional(*value) : std::nullopt;
}

// The example that `type` was recorded from. A size that had no value there is 2.
Tensor Example(const TensorType& type) {
  Tensor::Layout layout{
      .dtype = type.dtype, .device = type.device, .requires_grad = type.requires_grad};
  for (const Expr& size : type.sizes) layout.sizes.push_back(HintOf(size).value_or(2));
  if (type.strides && std::ranges::all_of(*type.strides, [](const Expr& stride) {
        return HintOf(stride).has_value();
      })) {
    for (const Expr& stride : *type.strides) layout.strides.push_back(HintOf(stride).value());
  }
  return Tensor(std::move(layout));
}

class SampleWriter {
 public:
  SampleWriter(const GraphModule& module, ZipWriter& zip) : zip_(zip) {
    for (const Node* node : module.graph().FindNodes(Op::kPlaceholder)) {
      if (node->input_spec().kind == InputKind::kUser) leaves_.push_back(node->value());
    }
  }

  std::string Pickle(const TreeSpec& spec) {
    if (CountLeaves(spec) != leaves_.size()) {
      throw Error(ErrorCode::kInvalidGraph, "the calling convention does not fit the inputs");
    }
    out_ = "\x80\x02";
    Write(spec);
    return out_ + ".";
  }

 private:
  void Write(const TreeSpec& spec) {
    if (spec.is_leaf()) return WriteLeaf(leaves_[next_leaf_++]);
    const std::string_view type = TypeName(spec);
    const bool is_dict = type != "builtins.tuple" && type != "builtins.list";
    if (type == "builtins.list") out_ += kEmptyList;
    if (type == "builtins.dict") out_ += kEmptyDict;
    if (type == "collections.OrderedDict") WriteOrderedDict();
    out_ += kMark;
    for (size_t i = 0; i < spec.children.size(); ++i) {
      if (is_dict) WriteScalar(spec.context[i]);
      Write(spec.children[i]);
    }
    out_ += is_dict ? kSetItems : type == "builtins.list" ? kAppends : kTuple;
  }

  void WriteLeaf(const Value& value) {
    if (value.is_tensor()) return WriteTensor(Example(value.tensor()));
    const Arg& scalar = value.scalar();
    WriteScalar(scalar.kind() == Arg::Kind::kSymbolic
                    ? HintOf(scalar.as_symbolic().expr).value_or(2)
                    : scalar);
  }

  void WriteBytes(uint64_t bits, int count, bool is_big_endian = false) {
    for (int i = 0; i < count; ++i) {
      out_ += static_cast<char>(bits >> 8 * (is_big_endian ? count - 1 - i : i));
    }
  }

  void WriteScalar(const Arg& arg) {
    if (arg.is_int()) {
      out_ += {kLong, 8};
      WriteBytes(arg.as_int(), 8);
    } else if (arg.is_float()) {
      out_ += kFloat;
      WriteBytes(std::bit_cast<uint64_t>(arg.as_float()), 8, /*is_big_endian=*/true);
    } else if (arg.is_string()) {
      out_ += kString;
      WriteBytes(arg.text().size(), 4);
      out_ += arg.text();
    } else {
      out_ += !arg.is_bool() ? kNone : arg.as_bool() ? kTrue : kFalse;
    }
  }

  void WriteGlobal(std::string_view module, std::string_view name) {
    out_ += kGlobal;
    Append(out_, module, "\n", name, "\n");
  }

  void WriteOrderedDict() {
    WriteGlobal("collections", "OrderedDict");
    out_ += {kMark, kTuple, kCall};
  }

  void WriteNumbers(const std::vector<int64_t>& numbers) {
    out_ += kMark;
    for (const int64_t number : numbers) WriteScalar(number);
    out_ += kTuple;
  }

  void WriteStorage(uint64_t size, const std::string& device) {
    const std::string key = Cat(next_leaf_);
    zip_.AddZeros(Cat("data/", key), size);
    sample_bytes_ += size;
    out_ += kMark;
    WriteScalar("storage");
    WriteGlobal("torch.storage", "UntypedStorage");
    for (const Arg& part : {Arg(key), Arg(device), Arg(size)}) WriteScalar(part);
    out_ += {kTuple, kPersistentId};
  }

  void WriteTensor(const Tensor& example) {
    Tensor::Layout layout = example.layout();
    const bool is_meta = layout.device == "meta";
    WriteGlobal("torch._utils", is_meta ? "_rebuild_meta_tensor_no_storage" : "_rebuild_tensor_v3");
    out_ += kMark;
    if (is_meta) {
      WriteGlobal("torch", DTypeName(layout.dtype));
    } else {
      const bool is_whole = sample_bytes_ + example.storage()->size() <= kMostSampleBytes;
      if (!is_whole) std::ranges::fill(layout.strides, 0);
      WriteStorage(is_whole ? example.storage()->size() : ItemSize(layout.dtype), layout.device);
      WriteScalar(0);  // The offset.
    }
    WriteNumbers(layout.sizes);
    WriteNumbers(layout.strides);
    WriteScalar(layout.requires_grad);
    if (!is_meta) {
      WriteOrderedDict();  // The hooks.
      WriteGlobal("torch", DTypeName(layout.dtype));
    }
    out_ += {kTuple, kCall};
  }

  ZipWriter& zip_;
  std::vector<Value> leaves_;
  size_t next_leaf_ = 0;
  uint64_t sample_bytes_ = 0;
  std::string out_;
};

}  // namespace

std::string SampleInputs(const GraphModule& module) {
  std::string bytes;
  ZipWriter zip("model", ZipWriter::SinkInto(bytes));
  zip.Add("version", "3\n");
  zip.Add("byteorder", "little");
  zip.Add("data.pkl", SampleWriter(module, zip).Pickle(SampleSpec(module.convention().in_spec)));
  zip.Finish();
  return bytes;
}

std::vector<std::string> SamplePaths(const CallingConvention& convention) {
  CallingConvention sample = convention;
  sample.in_spec = SampleSpec(convention.in_spec);
  const std::vector<std::string> sample_paths = InputPaths(sample);
  std::vector<std::string> paths = InputPaths(convention);
  for (size_t i = 0; i < paths.size(); ++i) {
    if (paths[i] != sample_paths.at(i)) paths[i] = FlatInputPath(i);
  }
  return paths;
}

}  // namespace fxir::internal::pt2
