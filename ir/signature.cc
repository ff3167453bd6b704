// Reading a module's signature, and the weights behind its nodes.

#include "fxir/ir/signature.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/graph_module.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/strings.h"

namespace fxir {
namespace {

using internal::Access;
using internal::Append;
using internal::Cat;

constexpr std::array<std::string_view, 6> kInputKinds = {"user",     "parameter", "buffer",
                                                         "constant", "object",    "token"};
constexpr std::array<std::string_view, 8> kOutputKinds = {"user",
                                                          "loss",
                                                          "parameter_mutation",
                                                          "buffer_mutation",
                                                          "input_mutation",
                                                          "parameter_gradient",
                                                          "input_gradient",
                                                          "token"};

template <typename Kind, size_t N>
std::optional<Kind> Parse(const std::array<std::string_view, N>& names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? std::nullopt : std::optional(Kind(found - names.begin()));
}

}  // namespace

std::string_view KindName(InputKind kind) { return kInputKinds.at(static_cast<size_t>(kind)); }
std::string_view KindName(OutputKind kind) { return kOutputKinds.at(static_cast<size_t>(kind)); }

std::optional<InputKind> ParseInputKind(std::string_view name) {
  return Parse<InputKind>(kInputKinds, name);
}

std::optional<OutputKind> ParseOutputKind(std::string_view name) {
  return Parse<OutputKind>(kOutputKinds, name);
}

std::string GraphSignature::ToString() const {
  std::string text;
  const auto end_line = [&text](std::string_view kind, std::string_view target) {
    Append(text, ": ", kind, target.empty() ? "" : " ", target, "\n");
  };
  for (const Input& input : inputs) {
    Append(text, "input ", input.node->name());
    end_line(KindName(input.spec.kind), input.spec.path);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    Append(text, "output ", i);
    end_line(KindName(outputs[i].kind), outputs[i].target);
  }
  return text;
}

InputSpec Node::input_spec() const {
  const auto& specs = Access::State(this).input_specs;
  const auto found = specs.find(id_);
  return found == specs.end() || erased_ ? InputSpec() : found->second;
}

void Node::SetInputSpec(InputSpec spec) {
  Access::CheckLive(&graph(), this, "edit");
  if (op_ != Op::kPlaceholder) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("cannot say what input '", name(), "' is: it is no placeholder"), name());
  }
  if (!spec.path.empty() && (spec.kind == InputKind::kUser || spec.kind == InputKind::kToken)) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("an input of kind '", KindName(spec.kind), "' has no path"), name());
  }
  if (spec.kind == InputKind::kUser) {
    Access::State(this).input_specs.erase(id_);
  } else {
    Access::State(this).input_specs[id_] = std::move(spec);
  }
}

GraphSignature GraphModule::signature() const {
  GraphSignature signature{.inputs = {}, .outputs = output_specs_};
  for (Node* node : graph_.FindNodes(Op::kPlaceholder)) {
    signature.inputs.push_back({node, node->input_spec()});
  }
  const Node* output = graph_.output_node();
  if (output_specs_.empty() && output != nullptr && output->num_args() == 1) {
    const Arg result = output->arg(0);
    signature.outputs.resize(result.is_sequence() ? result.size() : 1);
  }
  return signature;
}

void GraphModule::set_output_specs(std::vector<OutputSpec> specs) {
  if (std::ranges::all_of(specs, [](const OutputSpec& spec) { return spec == OutputSpec(); })) {
    specs.clear();
  }
  output_specs_ = std::move(specs);
}

bool GraphModule::is_lifted() const {
  if (!std::ranges::all_of(output_specs_, &OutputSpec::is_returned)) return true;
  return !Access::State(graph_).input_specs.empty() &&
         std::ranges::any_of(graph_.nodes(), [](const Node* node) {
           return node->op() == Op::kPlaceholder && node->input_spec().kind != InputKind::kUser;
         });
}

const Tensor* GraphModule::WeightOf(const Node* node, std::string_view name) const {
  Access::CheckLive(&graph_, node, "find the weight of");
  const Arg* weight = nullptr;
  if (node->op() == Op::kGetAttr) {
    weight = FindAttribute(node->target());
  } else if (node->op() == Op::kCallModule) {
    if (const Module* layer = FindSubmodule(node->target())) weight = layer->FindAttribute(name);
  } else if (const InputSpec spec = node->input_spec(); spec.is_weight() && !spec.path.empty()) {
    weight = FindAttribute(spec.path);
  }
  return weight != nullptr && weight->kind() == Arg::Kind::kTensor ? &weight->as_tensor() : nullptr;
}

}  // namespace fxir
