#include "fxir/ir/internal/lifting.h"

#include <algorithm>
#include <array>
#include <cstddef>

#include "absl/strings/ascii.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

struct LiftedKind {
  InputKind kind;
  std::string_view prefix;  // Of export's names.
};

// In export's order.
constexpr std::array<LiftedKind, 5> kLiftedKinds = {{{InputKind::kToken, "token"},
                                                     {InputKind::kParameter, "p_"},
                                                     {InputKind::kBuffer, "b_"},
                                                     {InputKind::kConstant, "c_"},
                                                     {InputKind::kObject, "obj_"}}};

// The user's inputs come after all others.
size_t RankOf(InputKind kind) {
  return std::ranges::find(kLiftedKinds, kind, &LiftedKind::kind) - kLiftedKinds.begin();
}

// Dynamo writes `l_self_parameters_weight_`, and for a model's own input `l_camera_parameters_`.
bool NamesMemberOf(std::string_view name, std::string_view members) {
  const size_t place = name.find(members);
  return place != std::string_view::npos && place + members.size() < name.size() &&
         name.ends_with('_');
}

InputKind KindByDynamo(std::string_view name) {
  if (NamesMemberOf(name, "_parameters_")) return InputKind::kParameter;
  return NamesMemberOf(name, "_buffers_") ? InputKind::kBuffer : InputKind::kUser;
}

InputKind KindByExport(std::string_view name) {
  for (const auto& [kind, prefix] : kLiftedKinds) {
    if (InputSpec{kind}.is_weight() && name.starts_with(prefix)) return kind;
  }
  return InputKind::kUser;
}

// A model's own input may be called `p_mask`. A parameter also wants a gradient or, if it is frozen
// or has no recorded value, has one of the usual names.
bool IsSurelyParameter(const Node* node) {
  const std::string& name = node->target().str();
  return (node->value().is_tensor() && node->value().tensor().requires_grad) ||
         name.ends_with("_weight") || name.ends_with("_bias");
}

bool HasSymbolicSize(const Node* node) {
  return node->value().is_tensor() &&
         !std::ranges::all_of(node->value().tensor().sizes, &Expr::is_int);
}

// How many of the first placeholders are export's parameters, buffers and constants.
size_t CountExportedWeights(const std::vector<Node*>& inputs) {
  const auto end_of_run = [&](size_t i, InputKind kind) {
    while (i < inputs.size() && KindByExport(inputs[i]->target()) == kind &&
           !HasSymbolicSize(inputs[i])) {
      ++i;
    }
    return i;
  };
  const size_t named = end_of_run(0, InputKind::kParameter);
  size_t count = named;
  while (count > 0 && !IsSurelyParameter(inputs[count - 1])) --count;
  if (count == 0) return 0;
  // Frozen parameters count if a buffer or a constant follows. One input is left to the user.
  const size_t end = std::min(
      end_of_run(end_of_run(named, InputKind::kBuffer), InputKind::kConstant), inputs.size() - 1);
  return end > named ? end : count;
}

}  // namespace

std::vector<std::pair<Node*, InputKind>> InputKindsFromNames(const GraphModule& root) {
  if (root.convention().kind == CallingConvention::Kind::kPytree) return {};
  const std::vector<Node*> inputs = root.graph().FindNodes(Op::kPlaceholder);
  const size_t exported = CountExportedWeights(inputs);
  std::vector<std::pair<Node*, InputKind>> kinds;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = inputs[i]->target().str();
    const InputKind kind = i < exported ? KindByExport(name) : KindByDynamo(name);
    if (kind != InputKind::kUser) kinds.emplace_back(inputs[i], kind);
  }
  return kinds;
}

bool IsNamedLikeWeight(std::string_view target) {
  return KindByExport(target) != InputKind::kUser || KindByDynamo(target) != InputKind::kUser;
}

std::string PathOf(const Node* node) {
  if (node->op() == Op::kGetAttr || node->op() == Op::kCallModule) return node->target().str();
  return node->op() == Op::kPlaceholder ? node->input_spec().path : "";
}

std::string LiftedName(const InputSpec& spec) {
  std::string name = Cat(kLiftedKinds.at(RankOf(spec.kind)).prefix, spec.path);
  for (char& c : name) c = absl::ascii_isalnum(c) ? absl::ascii_tolower(c) : '_';
  return name;
}

Node* AddLiftedInput(Graph& graph, InputSpec spec, Node* from) {
  const size_t rank = RankOf(spec.kind);
  Node* before = from != nullptr ? from : graph.size() > 0 ? *graph.nodes().begin() : nullptr;
  while (before != nullptr && before->op() == Op::kPlaceholder &&
         (RankOf(before->input_spec().kind) <= rank || before->target() == "self")) {
    before = before->next();
  }
  const InsertionScope scope =
      before != nullptr ? graph.InsertingBefore(before) : graph.InsertingAfter(nullptr);
  Node* node = graph.Placeholder(LiftedName(spec));
  node->SetTarget(node->name());
  node->SetInputSpec(std::move(spec));
  return node;
}

const CallingConvention& ConventionInForce(const GraphModule& module) {
  static const CallingConvention& plain = *new CallingConvention;
  const bool waits =
      module.convention().kind == CallingConvention::Kind::kPytree && module.is_lifted();
  return waits ? plain : module.convention();
}

}  // namespace fxir::internal
