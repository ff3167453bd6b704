// Plans and computes the folds of all graphs, which is the part that can fail. Only then does it
// add the weights and erase the calls.

#include "fxir/passes/transforms/fold_constants.h"

#include <algorithm>
#include <ranges>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/hash/hash.h"
#include "fxir/ir/internal/lifting.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/ordered_map.h"
#include "fxir/passes/analysis/internal/shapes/update.h"
#include "fxir/passes/analysis/internal/shapes/values.h"
#include "fxir/passes/internal/edit/nodes.h"
#include "fxir/passes/transforms/internal/fold_plan.h"
#include "fxir/passes/transforms/internal/hoisting.h"

namespace fxir {
namespace {

using internal::Cat;
using internal::FoldPlan;

// Such a tensor cannot be written to, as buffers are when they are loaded or synchronised.
bool IsExpanded(const Tensor::Layout& layout) {
  for (size_t i = 0; i < layout.sizes.size(); ++i) {
    if (layout.sizes[i] > 1 && layout.strides[i] == 0) return true;
  }
  return false;
}

// Adds buffers to one module, and the nodes that read them. An expanded tensor becomes a constant.
class BufferAdder {
 public:
  explicit BufferAdder(GraphModule& module) : module_(module) {
    for (const Node* input : module.graph().FindNodes(Op::kPlaceholder)) {
      is_lifted_ |= module.WeightOf(input) != nullptr;
    }
  }

  // The new node comes before `position`, and takes its scope and trace from `source`.
  Node* Add(const std::string& name, const Tensor& tensor, bool is_persistent, Node* position,
            const Node* source) {
    const std::string path = module_.UniquePath(name);
    const InputKind kind = IsExpanded(tensor.layout()) ? InputKind::kConstant : InputKind::kBuffer;
    if (kind == InputKind::kBuffer) {
      module_.AddBuffer(path, tensor, is_persistent);
    } else {
      module_.AddSetting(path, tensor);
    }
    Graph& graph = module_.graph();
    const InsertionScope scope = graph.InsertingBefore(position);
    Node*& last = kind == InputKind::kBuffer ? last_buffer_ : last_constant_;
    Node* read = is_lifted_ ? last = internal::AddLiftedInput(graph, {kind, path}, last)
                            : graph.GetAttr(path);
    const Meta& meta = source->meta();
    read->SetMeta({.value = internal::HasRecord(meta) ? Value::Of(tensor) : Value(),
                   .value_key = meta.value_key,
                   .scope = meta.scope,
                   .stack_trace = meta.stack_trace});
    return read;
  }

 private:
  GraphModule& module_;
  bool is_lifted_ = false;
  Node* last_buffer_ = nullptr;
  Node* last_constant_ = nullptr;
};

// Carries out the plan for one graph. Results that are equal become one buffer, so that CSE can
// then merge the calls that use them.
class Folder {
 public:
  Folder(GraphModule& module, const internal::FoldingContext& context)
      : graph_(module.graph()), context_(context), adder_(module), numbers_(graph_) {}

  void Apply(const FoldPlan& plan) {
    std::vector<Node*> reads;
    for (const Node* call : plan.calls) {
      for (Node* input : call->inputs()) {
        if (!input->is_call()) reads.push_back(input);
      }
    }
    for (Node* node : graph_.nodes()) {
      const Tensor* weight = internal::TensorOf(node);
      if (weight != nullptr) by_identity_.try_emplace(weight->identity(), node);
    }
    for (const FoldPlan::Result& result : plan.results) {
      if (result.value.kind() == Arg::Kind::kTensor) {
        result.node->ReplaceAllUsesWith(ReadOf(result));
      } else {
        numbers_[result.node] = result.value;
      }
    }
    PutNumbersIn(plan);
    for (Node* call : std::views::reverse(plan.calls)) graph_.EraseNode(call);
    for (Node* read : reads) {
      if (read->op() == Op::kGetAttr && !read->is_erased() && !read->has_users())
        graph_.EraseNode(read);
    }
  }

 private:
  Node* ReadOf(const FoldPlan::Result& result) {
    const Tensor& tensor = result.value.as_tensor();
    const auto same = by_identity_.find(tensor.identity());
    if (same != by_identity_.end() && !result.node->IsBefore(same->second)) return same->second;

    Tensor::Layout layout = tensor.layout();
    layout.requires_grad = false;
    const Tensor buffer(layout, FirstWithSameBytes(tensor));
    Node*& read = by_view_[{buffer.storage().get(), Value::Of(buffer)}];
    if (read == nullptr) {
      read = adder_.Add(Cat("folded_", result.node->name()), buffer, result.is_from_saved_state,
                        result.node, result.node);
    }
    return read;
  }

  // Only small ones are compared. A storage serves one device and, in a .pt2 file, one dtype.
  std::shared_ptr<const Storage> FirstWithSameBytes(const Tensor& tensor) {
    const std::shared_ptr<const Storage>& storage = tensor.storage();
    const std::byte* data = context_.IsWeight(storage.get()) ? nullptr : storage->data();
    if (data == nullptr || storage->size() > context_.options().max_bytes) return storage;
    const std::string_view bytes(reinterpret_cast<const char*>(data), storage->size());
    return by_bytes_.try_emplace({tensor.dtype(), tensor.layout().device, bytes}, storage)
        .first->second;
  }

  void PutNumbersIn(const FoldPlan& plan) {
    NodeMap<bool> goes(graph_);
    for (const Node* call : plan.calls) goes[call] = true;
    const auto is_number = [&](const Node* input) { return !numbers_[input].is_none(); };
    for (Node* user : graph_.nodes()) {
      if (goes[user] || std::ranges::none_of(user->inputs(), is_number)) continue;
      internal::ReplaceInputs(
          user, [&](Node* input) { return is_number(input) ? numbers_[input] : input; });
    }
  }

  using View = std::pair<const Storage*, Value>;
  struct ViewHash {
    size_t operator()(const View& view) const {
      return absl::HashOf(view.first, view.second.Hash());
    }
  };

  Graph& graph_;
  const internal::FoldingContext& context_;
  BufferAdder adder_;
  NodeMap<Arg> numbers_;
  absl::flat_hash_map<const void*, Node*> by_identity_;
  absl::flat_hash_map<View, Node*, ViewHash> by_view_;
  absl::flat_hash_map<std::tuple<DType, std::string, std::string_view>,
                      std::shared_ptr<const Storage>>
      by_bytes_;
};

// One for each operator and reason.
std::vector<std::string> Notes(const std::vector<FoldPlan>& plans) {
  OrderedMap<std::pair<std::string, size_t>> first_and_count;
  for (const FoldPlan& plan : plans) {
    if (plan.obstacles.empty()) continue;
    CallResolver resolver(plan.obstacles[0].node->graph());
    for (const auto& [node, reason] : plan.obstacles) {
      const std::string key =
          Cat(node->is_call() ? Cat(" (", internal::OperatorName(resolver.Resolve(node)), ")") : "",
              ": ", reason);
      const auto* seen = first_and_count.Find(key);
      first_and_count.Set(key, seen != nullptr ? std::pair(seen->first, seen->second + 1)
                                               : std::pair(node->name(), size_t{0}));
    }
  }
  std::vector<std::string> notes;
  for (const auto& [reason, entry] : first_and_count) {
    const auto& [first, more] = entry;
    notes.push_back(Cat("left '", first, "'", more > 0 ? Cat(" and ", more, " more") : "", reason));
  }
  return notes;
}

}  // namespace

PassResult FoldConstants(GraphModule& module, const FoldConstantsOptions& options) {
  module.Lint();
  internal::UpdateValues(module);
  internal::FoldingContext context(module, options);
  internal::WeightHoister hoister(module);
  PassResult result;
  std::vector<FoldPlan> plans;
  bool fixes_symbols = false;
  for (GraphModule* each : hoister.graphs()) {
    const FoldPlan& plan =
        plans.emplace_back(PlanFolds(each->graph(), context, hoister.MayAddWeightsTo(*each)));
    result.changes += plan.calls.size();
    for (const FoldPlan::Result& folded : plan.results) {
      fixes_symbols |= internal::inference::IsSymbolic(folded.node->value());
    }
  }
  result.notes = Notes(plans);
  if (result.changes == 0) return result;

  for (size_t i = 0; i < plans.size(); ++i) Folder(*hoister.graphs()[i], context).Apply(plans[i]);
  absl::flat_hash_map<GraphModule*, BufferAdder> adders;
  hoister.Hoist([&](Node* user, const Node* former_read, const Tensor& weight) {
    GraphModule* owner = user->graph().owner();
    return adders.try_emplace(owner, *owner)
        .first->second.Add(former_read->target(), weight, /*is_persistent=*/false, user,
                           former_read);
  });
  // A size that depended on data may now be a number. Otherwise no value has changed.
  fixes_symbols ? internal::UpdateValues(module) : internal::AcceptRecords(module);
  return result;
}

}  // namespace fxir
