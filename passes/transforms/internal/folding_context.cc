#include "fxir/passes/transforms/internal/folding_context.h"

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <string>
#include <utility>

#include "fxir/passes/analysis/internal/shapes/autocast.h"
#include "fxir/passes/analysis/internal/state/held_tensors.h"

namespace fxir::internal {
namespace {

// Graphs that call each other twice over would otherwise take exponential time.
constexpr size_t kMaxNestedSteps = 100'000;
constexpr size_t kSpareWorkingBytes = size_t{16} << 20;
constexpr size_t kFarBeyondMemory = SIZE_MAX / 8;

}  // namespace

std::vector<Tensor> WeightsReadBy(const Node* node) {
  if (const Tensor* weight = TensorOf(const_cast<Node*>(node))) return {*weight};
  std::vector<Tensor> weights;
  const Module* layer = SubmoduleOf(node);
  if (layer == nullptr || layer->as_graph_module() != nullptr) return weights;
  ForEachTensor(*layer, [&](const Tensor& tensor) { weights.push_back(tensor); });
  return weights;
}

FoldingContext::FoldingContext(const GraphModule& root, FoldConstantsOptions options)
    : root_(root), options_(std::move(options)), written_(root) {
  if (options_.evaluator == nullptr) options_.evaluator = DefaultEvaluator();
  options_.max_bytes = std::min(options_.max_bytes, kFarBeyondMemory);
  // Whoever asks for the gradient of a parameter means to change it.
  options_.keep_gradients |= std::ranges::count(root.output_specs(), OutputKind::kParameterGradient,
                                                &OutputSpec::kind) > 0;
  size_t weight_bytes = 0;
  root.ForEachGraph([&](const std::string&, const GraphModule& each) {
    Resolver resolver(each.graph(), resolver_context_);
    for (const Node* node : each.graph().nodes()) {
      const Binding& binding = resolver.BindingOf(node);
      may_change_modes_ |= (binding.effects.changes_modes && !binding.effects.unknown) ||
                           binding.has(Trait::kRegion);
      for (const Tensor& weight : WeightsReadBy(node)) {
        const auto [reader, is_new] = readers_.try_emplace(weight.storage().get(), &each.graph());
        if (reader->second != &each.graph()) reader->second = nullptr;
        if (is_new && weight.has_data()) weight_bytes += weight.storage()->size();
      }
    }
  });
  // Room for all the weights in a dtype twice as wide.
  max_working_bytes_ = options_.max_bytes + kSpareWorkingBytes + 2 * weight_bytes;
}

bool FoldingContext::IsFixed(const Tensor& weight) const {
  return !written_.Contains(weight) && !(options_.keep_gradients && weight.layout().requires_grad);
}

bool FoldingContext::MayBeUnderAutocast(const Node* node, std::string_view device) {
  if (!may_change_modes_) return false;
  if (!std::exchange(has_inferred_, true)) {
    try {
      assumed_.emplace(root_);
    } catch (const Error&) {
      return true;
    }
  }
  const auto modes = assumed_ ? assumed_->ModesOf(node) : nullptr;
  return modes == nullptr || inference::AutocastDType(*modes, device).has_value();
}

bool FoldingContext::MayRun(const Graph& nested) {
  nested_steps_ += nested.size();
  return nested_steps_ <= kMaxNestedSteps;
}

}  // namespace fxir::internal
