// Only weights, inputs and arguments are changed. The calls' values are inferred again, since
// their strides may depend on the device too.

#include "fxir/passes/transforms/internal/devices.h"

#include <memory>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/internal/shapes/update.h"
#include "fxir/passes/analysis/internal/shapes/values.h"

namespace fxir::internal {
namespace {

// "cuda" stands for "cuda:0".
std::string WithIndex(std::string_view device) {
  return device.find(':') == std::string_view::npos ? Cat(device, ":0") : std::string(device);
}

class Mover {
 public:
  explicit Mover(std::string device) : device_(std::move(device)) {}

  void Leave(std::string_view device) { left_.insert(WithIndex(device)); }

  Arg Moved(const Arg& arg) {
    if (arg.kind() == Arg::Kind::kTensor) return Moved(arg.as_tensor());
    if (arg.kind() == Arg::Kind::kDevice) return IsLeft(arg.text()) ? Arg::Device(device_) : arg;
    if (arg.kind() != Arg::Kind::kTuple && arg.kind() != Arg::Kind::kList) return arg;
    std::vector<Arg> items;
    for (const Arg& item : arg) items.push_back(Moved(item));
    return Arg::Container(arg.kind(), items);
  }

  void MoveTable(Module& module) {
    for (const auto& [name, value] : Attributes(module.parameters())) {
      module.AddParameter(name, Moved(value));
    }
    for (const auto& [name, value] : Attributes(module.buffers())) {
      module.AddBuffer(name, Moved(value), module.IsPersistent(name));
    }
    for (const auto& [name, value] : Attributes(module.settings())) {
      module.settings().Set(name, Moved(value));
    }
  }

  void MoveArguments(Node* node) {
    const Arg args = node->args();
    if (const Arg moved = Moved(args); moved != args) node->SetArgs(moved);
    for (const auto& [key, value] : node->kwargs()) {
      const bool is_named = key == "device" && value.is_string() && IsLeft(value.text());
      if (const Arg moved = is_named ? Arg(device_) : Moved(value); moved != value) {
        node->UpdateKwarg(key, moved);
      }
    }
  }

  void MoveValue(Node* input) {
    const Value moved = inference::MapTensors(input->value(), [this](const Value& tensor) {
      TensorType type = tensor.tensor();
      type.device = device_;
      return Value(std::move(type));
    });
    if (moved != input->value()) input->SetMeta(WithValue(input->meta(), moved));
  }

 private:
  bool IsLeft(std::string_view device) const { return left_.contains(WithIndex(device)); }

  Tensor Moved(const Tensor& tensor) {
    if (tensor.layout().device == device_) return tensor;
    if (const auto known = tensors_.find(tensor.identity()); known != tensors_.end()) {
      return known->second.second;
    }
    std::shared_ptr<const Storage>& storage = storages_[tensor.storage()];
    if (storage == nullptr) {
      const bool was_meta = tensor.layout().device == "meta";
      storage = was_meta || device_ == "meta" || (!tensor.has_data() && tensor.origin() != nullptr)
                    ? Storage::Absent(tensor.storage()->size(), "it was on the meta device")
                    : tensor.storage();
    }
    Tensor::Layout layout = tensor.layout();
    layout.device = device_;
    const Tensor moved(std::move(layout), storage);
    tensors_.try_emplace(tensor.identity(), tensor, moved);
    return moved;
  }

  std::string device_;
  absl::flat_hash_set<std::string> left_;
  absl::flat_hash_map<const void*, std::pair<Tensor, Tensor>> tensors_;  // Each old and new.
  absl::flat_hash_map<std::shared_ptr<const Storage>, std::shared_ptr<const Storage>> storages_;
};

}  // namespace

void MoveToDevice(GraphModule& module, const std::string& device) {
  Mover mover(device);
  module.ForEachModule([&mover](const std::string& path, const Module& each) {
    for (const Attributes* table : {&each.parameters(), &each.buffers(), &each.settings()}) {
      for (const auto& [name, weight] : *table) {
        if (weight.kind() == Arg::Kind::kTensor) {
          mover.Leave(weight.as_tensor().layout().device);
        } else if (table != &each.settings() && !weight.is_none()) {
          throw Error(ErrorCode::kUnsupported,
                      Cat("cannot move '", JoinPath(path, name),
                          "': it is no plain tensor; move the model in torch"));
        }
      }
    }
  });
  UpdateValues(module);
  const std::vector<Node*> inputs = module.graph().FindNodes(Op::kPlaceholder);
  for (const Node* input : inputs) {
    inference::MapTensors(input->value(), [&mover](const Value& tensor) {
      mover.Leave(tensor.tensor().device);
      return tensor;
    });
  }

  module.ForEachModule([&mover](const std::string&, Module& each) {
    mover.MoveTable(each);
    if (each.as_graph_module() == nullptr) return;
    for (Node* node : each.as_graph_module()->graph().nodes()) mover.MoveArguments(node);
  });
  for (Node* input : inputs) mover.MoveValue(input);
  UpdateValues(module);
}

}  // namespace fxir::internal
