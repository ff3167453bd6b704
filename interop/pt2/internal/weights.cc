// Tensors that share a record share a storage, and are one tensor if their layouts agree too. An
// empty record is no storage: torch gives one to all the meta and empty tensors of a dtype.

#include "fxir/interop/pt2/internal/weights.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/interop/pt2/internal/schema.h"
#include "fxir/ir/limits.h"
#include "fxir/serialization/file.h"
#include "fxir/serialization/internal/portable_forms.h"

namespace fxir::internal::pt2 {
namespace {

struct Folder {
  std::string_view path;
  std::string_view config_suffix;
  std::string_view record_prefix;
};

constexpr Folder kWeights = {"data/weights/", "_weights_config.json", "weight_"};
constexpr Folder kConstants = {"data/constants/", "_constants_config.json", "tensor_"};

// ---- Reading.

struct Payload {
  Tensor tensor;
  InputKind kind;  // Unless the signature says otherwise.
  bool is_state;   // It belongs in a state dict.
};

Tensor::Layout ReadLayout(const Json& meta) {
  const TensorType type =
      ReadTensorType(meta, [](const Json& size) { return size.Field("as_int").Int(); });
  if (type.strides->size() != type.sizes.size()) {
    throw Error(ErrorCode::kMalformed, "its sizes and strides differ in number");
  }
  Tensor::Layout layout{.dtype = type.dtype,
                        .offset = type.offset.as_int(),
                        .device = type.device,
                        .requires_grad = type.requires_grad};
  for (const Expr& size : type.sizes) layout.sizes.push_back(size.as_int());
  for (const Expr& stride : *type.strides) layout.strides.push_back(stride.as_int());
  return layout;
}

void ReadConfig(ZipReader& zip, std::string_view model, const Folder& folder,
                OrderedMap<std::optional<Payload>>& payloads) {
  const std::string name = Cat(folder.path, model, folder.config_suffix);
  const JsonDocument config(zip.TakeText(name), name);
  absl::flat_hash_map<absl::string_view, std::shared_ptr<const Storage>> storages;
  absl::flat_hash_map<std::pair<absl::string_view, std::string>, Tensor> tensors;

  const auto read = [&](const Json& entry) {
    const auto [record, is_param, is_pickle, meta] =
        entry.Fields("path_name", "is_param", "use_pickle", "tensor_meta");
    if (is_pickle.Bool()) {
      throw Error(ErrorCode::kUnsupported,
                  "it is a tensor subclass or an object, which the archive holds as a pickle; fxir "
                  "unpickles nothing, so export the model with plain tensors");
    }
    if (!IsInnerPath(record.Text())) {
      throw Error(ErrorCode::kMalformed, Cat("its path '", record.Text(), "' leaves the archive"));
    }
    if (payloads.Contains(entry.key())) throw Error(ErrorCode::kMalformed, "it is listed twice");
    std::shared_ptr<const Storage>& storage = storages[Piece(record.Text())];
    if (storage == nullptr) storage = zip.TakeStorage(Cat(folder.path, record.Text()));

    Tensor tensor(ReadLayout(meta), storage->size() == 0 ? nullptr : storage);
    if (storage->size() > 0) {
      tensor = tensors.try_emplace({Piece(record.Text()), meta.ToString()}, tensor).first->second;
    } else if (tensor.numel() == 0 && tensor.layout().device != "meta") {
      tensor = Tensor(tensor.layout(), Storage::FromBytes({}));
    }
    const bool is_state = &folder == &kWeights;
    const InputKind kind = !is_state         ? InputKind::kConstant
                           : is_param.Bool() ? InputKind::kParameter
                                             : InputKind::kBuffer;
    payloads.Set(entry.key(), Payload{tensor, kind, is_state});
  };
  for (const Json& entry : config.root().Field("config").Entries()) {
    Within([&] { return Cat("the weight '", entry.key(), "'"); }, [&] { read(entry); });
  }
}

void Place(GraphModule& module, const std::string& path, const Payload& payload) {
  if (std::cmp_greater_equal(std::ranges::count(path, '.'), kMaxModuleDepth)) {
    throw Error(ErrorCode::kLimitExceeded, Cat("modules may nest ", kMaxModuleDepth, " deep"));
  }
  if (module.Contains(path)) {
    throw Error(ErrorCode::kMalformed, Cat("the path of the weight '", path, "' is taken"));
  }
  if (payload.kind == InputKind::kParameter) return module.AddParameter(path, payload.tensor);
  if (payload.kind == InputKind::kConstant) return module.AddSetting(path, payload.tensor);
  module.AddBuffer(path, payload.tensor, payload.is_state);
}

// A weight that was saved without its data is a meta tensor only in the config.
Tensor AsTheGraphTakes(const Tensor& tensor, const Node* input) {
  const Value& value = input->value();
  if (!value.is_tensor() || value.tensor().dtype != tensor.dtype() ||
      value.tensor().sizes != Value::Of(tensor).tensor().sizes) {
    throw Error(ErrorCode::kMalformed,
                Cat("the weight '", input->input_spec().path, "' is ", Value::Of(tensor).ToString(),
                    ", but the graph takes ", value.ToString()));
  }
  if (tensor.has_data()) return tensor;
  Tensor::Layout layout = tensor.layout();
  layout.device = value.tensor().device;
  return Tensor(std::move(layout));
}

// ---- Writing.

struct Weight {
  std::string path;
  Tensor tensor;
  bool is_parameter;
  bool is_state;
};

// Those that the graph takes, in its order.
std::vector<Weight> ListWeights(const GraphModule& module) {
  std::vector<Weight> weights;
  absl::flat_hash_set<std::string> paths;
  PortableForms forms;
  for (const Node* node : module.graph().FindNodes(Op::kPlaceholder)) {
    const InputSpec spec = node->input_spec();
    if (!spec.is_weight() || !paths.insert(spec.path).second) continue;
    const Arg* held = module.FindAttribute(spec.path);
    const Arg weight = held == nullptr ? Arg()
                                       : Within([&] { return Cat("the weight '", spec.path, "'"); },
                                                [&] { return forms.Require(*held); });
    if (weight.kind() != Arg::Kind::kTensor) {
      throw Error(ErrorCode::kUnsupported,
                  Cat("the weight '", spec.path, "' is not a plain, strided tensor"), node->name());
    }
    const bool is_parameter = spec.kind == InputKind::kParameter;
    weights.push_back(
        {spec.path, weight.as_tensor(), is_parameter,
         is_parameter || (spec.kind == InputKind::kBuffer && IsPersistent(module, spec.path))});
  }
  return weights;
}

// Reading a storage whose file is missing throws an error that names the file.
bool IsAbsent(const Tensor& tensor) {
  return !tensor.has_data() && tensor.numel() > 0 && !IsMissingWeights(*tensor.storage());
}

void WriteFolder(ZipWriter& zip, const Folder& folder, const std::vector<Weight>& weights,
                 bool with_data) {
  // torch gives a record the dtype and the device of its first tensor.
  absl::flat_hash_map<std::tuple<const Storage*, DType, std::string>, std::string> records;
  size_t count = 0;
  std::string entries;
  for (const Weight& weight : weights) {
    if (weight.is_state != (&folder == &kWeights)) continue;
    RequireSafeInQuotes(weight.path, "the path");
    const Storage& storage = *weight.tensor.storage();
    TensorType type = Value::Of(weight.tensor).tensor();
    const bool is_meta = !with_data || IsAbsent(weight.tensor);
    const bool is_empty = is_meta || weight.tensor.numel() == 0;
    if (is_meta) type.device = "meta";
    if (is_empty) type.offset = 0;  // torch sizes an empty record by the tensor's elements alone.

    std::string own_record;
    std::string& record = is_empty ? own_record : records[{&storage, type.dtype, type.device}];
    if (record.empty()) {
      record = Cat(folder.record_prefix, count++);
      const size_t size = is_empty ? 0 : storage.size() - storage.size() % ItemSize(type.dtype);
      zip.Add(Cat(folder.path, record), storage, size);
    }
    const auto size_json = [](const Expr& size) {
      return Cat(R"({"as_int":)", size.as_int(), "}");
    };
    AppendEntry(entries, weight.path,
                Cat(R"({"path_name":")", record, R"(","is_param":)", ArgJson(weight.is_parameter),
                    R"(,"use_pickle":false,"tensor_meta":)", TensorTypeJson(type, size_json), "}"));
  }
  zip.Add(Cat(folder.path, "model", folder.config_suffix), Cat(R"({"config":{)", entries, "}}"));
}

}  // namespace

void ReadWeights(ZipReader& zip, std::string_view model, GraphModule& module) {
  OrderedMap<std::optional<Payload>> payloads;
  ReadConfig(zip, model, kWeights, payloads);
  ReadConfig(zip, model, kConstants, payloads);
  absl::flat_hash_set<std::string> placed;
  for (const Node* node : module.graph().FindNodes(Op::kPlaceholder)) {
    const InputSpec spec = node->input_spec();
    if (!spec.is_weight() || !placed.insert(spec.path).second) continue;
    const std::optional<Payload>* found = payloads.Find(spec.path);
    if (found == nullptr) {
      throw Error(ErrorCode::kMalformed, Cat("the archive lacks the weight '", spec.path, "'"));
    }
    Place(module, spec.path,
          {AsTheGraphTakes((*found)->tensor, node), spec.kind, (*found)->is_state});
  }
  for (const auto& [path, payload] : payloads) {
    if (!placed.contains(path)) Place(module, path, *payload);
  }
}

void WriteWeights(ZipWriter& zip, const GraphModule& module, bool with_data) {
  const std::vector<Weight> weights = ListWeights(module);
  WriteFolder(zip, kWeights, weights, with_data);
  WriteFolder(zip, kConstants, weights, with_data);
}

std::string FindAbsentWeight(const GraphModule& module) {
  for (const Weight& weight : ListWeights(module)) {
    if (IsAbsent(weight.tensor) && weight.tensor.layout().device != "meta") return weight.path;
  }
  return {};
}

bool IsPersistent(const Module& root, std::string_view buffer) {
  const size_t dot = buffer.rfind('.');
  const Module* owner = dot == buffer.npos ? &root : root.FindSubmodule(buffer.substr(0, dot));
  return owner == nullptr || owner->IsPersistent(buffer.substr(dot + 1));
}

}  // namespace fxir::internal::pt2
