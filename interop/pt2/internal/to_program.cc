// From any module to a program. A clone is brought into the program's form while it is unlifted.
// Then its nodes go into a new graph, where the weights' placeholders get their old names back.

#include <algorithm>
#include <cstddef>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "fxir/interop/pt2/internal/mutations.h"
#include "fxir/interop/pt2/internal/notes.h"
#include "fxir/interop/pt2/internal/program.h"
#include "fxir/interop/pt2/internal/program_convention.h"
#include "fxir/interop/pt2/internal/program_graph.h"
#include "fxir/interop/pt2/internal/program_inputs.h"
#include "fxir/interop/pt2/internal/schema.h"
#include "fxir/interop/pt2/internal/tokens.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/ir/internal/fx_edits.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/lifting.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/node_map.h"
#include "fxir/passes/analysis/internal/shapes/contracts.h"
#include "fxir/passes/analysis/internal/shapes/update.h"
#include "fxir/passes/analysis/internal/state/weights.h"
#include "fxir/passes/internal/edit/nodes.h"
#include "fxir/passes/transforms/lift.h"

namespace fxir::internal::pt2 {
namespace {

// The notes' operators are added to if the module still has tokens.
void MakeUnlifted(GraphModule& module, Notes& notes) {
  if (!module.is_lifted()) return;
  UpdateValues(module);
  notes.ordered_operators.merge(RemoveTokens(module));
  AcceptRecords(module);
  // A graph from torch.compile takes its weights from its caller, and so will the program.
  for (const auto& [node, spec] : module.signature().inputs) {
    if (spec.path.empty()) node->SetInputSpec({});
  }
  Unlift(module);
}

bool IsObject(const Arg& arg) {
  return arg.kind() == Arg::Kind::kOpaque || arg.kind() == Arg::Kind::kObject;
}

// A get_attr of a plain setting, or of a layer's absent bias, becomes that constant.
void InlineSettings(GraphModule& module) {
  for (Node* node : module.graph().FindNodes(Op::kGetAttr)) {
    const Arg* setting = module.FindAttribute(node->target());
    if (setting == nullptr || setting->kind() == Arg::Kind::kTensor || IsObject(*setting)) continue;
    for (Node* user : node->users()) ReplaceInputWithArg(user, node, *setting);
    module.graph().EraseNode(node);
  }
}

// `x == c` for an input that the program will demand to be `c`, or for a default that was dropped.
bool ComparesFixedInput(const Node* node) {
  if (!CallsFunction(node, "operator.eq") || node->num_args() != 2 || node->arg(1).is_node())
    return false;
  const Arg left = node->arg(0);
  const Arg right = node->arg(1);
  if (!left.is_node()) return left == right;
  const bool is_checked =
      right.is_bool() || right.is_int() || right.is_float() || right.is_string();
  return is_checked && left.as_node()->op() == Op::kPlaceholder &&
         left.as_node()->value() == Value::Scalar(right);
}

// The asserts that passes have put on the inputs. A program checks its inputs outside its graph.
void EraseInputAsserts(Graph& graph) {
  for (Node* node : graph.FindNodes(Op::kCallFunction)) {
    const bool is_on_constant = CallsFunction(node, "torch.ops.aten._assert_scalar.default") &&
                                node->num_operands() == 1 && ComparesFixedInput(node->operand(0));
    if (node->has_users() || !(is_on_constant || IsCheckOfContract(node))) continue;
    const auto inputs = node->inputs();
    const std::vector<Node*> operands(inputs.begin(), inputs.end());
    graph.EraseNode(node);
    for (Node* operand : operands) {
      if (operand->is_call() && !operand->has_users()) graph.EraseNode(operand);
    }
  }
}

void UseKeyVal(Graph& graph) {
  for (Node* node : graph.nodes()) {
    if (node->meta().value_key == ValueKey::kVal) continue;
    Meta meta = node->meta();
    meta.value_key = ValueKey::kVal;
    ShareMeta(node, std::make_shared<const Meta>(std::move(meta)));
  }
}

// The module, and the nested graphs that its nodes lead to. An edit may have left others behind.
std::vector<GraphModule*> ReachedGraphs(GraphModule& module) {
  std::vector<GraphModule*> graphs = {&module};
  absl::flat_hash_set<const GraphModule*> seen = {&module};
  for (size_t i = 0; i < graphs.size(); ++i) {
    for (const Node* node : graphs[i]->graph().FindNodes(Op::kGetAttr)) {
      Module* named = graphs[i]->FindSubmodule(node->target());
      GraphModule* nested = named != nullptr ? named->as_graph_module() : nullptr;
      if (nested != nullptr && seen.insert(nested).second) graphs.push_back(nested);
    }
  }
  return graphs;
}

// Copies a module into a new one, with a placeholder for each weight.
class Lifter {
 public:
  Lifter(GraphModule& source, const Notes& notes)
      : source_(source), notes_(notes), copies_(source.graph()) {}

  std::shared_ptr<GraphModule> Run() {
    FindWeights();
    for (const Node* node : source_.graph().nodes()) {
      if (!IsLifted(node)) names_.insert(node->name());
    }
    const std::vector<Node*> inputs = source_.graph().FindNodes(Op::kPlaceholder);
    for (const Node* node : inputs) {
      if (node->input_spec().kind == InputKind::kToken) CopyInput(node);
    }
    for (const auto& [kind, weight] : weights_) AddWeight(weight);
    for (const Node* node : inputs) {
      if (node->input_spec().kind != InputKind::kToken) CopyInput(node);
    }
    for (const Node* node : source_.graph().nodes()) {
      if (IsLifted(node)) {
        copies_[node] = lifted_.at(node->target().str());
      } else if (node->op() != Op::kPlaceholder) {
        Copy(node);
      }
    }
    CopyRest();
    return result_;
  }

 private:
  struct Weight {
    InputSpec spec;
    const Node* read;  // Null if there is none.
  };

  bool IsLifted(const Node* node) const {
    return node->op() == Op::kGetAttr && lifted_.contains(node->target().str());
  }

  // Those that the graph reads, and all other parameters and buffers, which are the model's state.
  void FindWeights() {
    const auto add = [this](InputKind kind, const std::string& path, const Node* read) {
      if (!lifted_.emplace(path, nullptr).second) return;
      weights_.emplace(std::min(kind, InputKind::kConstant), Weight{{kind, path}, read});
    };
    for (const Node* node : source_.graph().FindNodes(Op::kGetAttr)) {
      const std::string& path = node->target().str();
      const Arg* weight = source_.FindAttribute(path);
      if (source_.FindParameter(path) != nullptr) {
        add(InputKind::kParameter, path, node);
      } else if (source_.FindBuffer(path) != nullptr) {
        add(InputKind::kBuffer, path, node);
      } else if (weight != nullptr && (!IsObject(*weight) || node->value().is_tensor())) {
        add(InputKind::kConstant, path, node);
      } else if (weight != nullptr && node->value().is_known()) {
        add(InputKind::kObject, path, node);
      }
    }
    source_.ForEachModule([&](const std::string& path, const Module& module) {
      if (IsInNestedGraph(path)) return;
      for (const auto& [name, weight] : module.parameters()) {
        if (weight.kind() == Arg::Kind::kTensor)
          add(InputKind::kParameter, JoinPath(path, name), nullptr);
      }
      for (const auto& [name, weight] : module.buffers()) {
        if (weight.kind() == Arg::Kind::kTensor)
          add(InputKind::kBuffer, JoinPath(path, name), nullptr);
      }
    });
  }

  bool IsInNestedGraph(std::string_view path) const {
    for (; !path.empty(); path = SplitLastName(path).first) {
      if (source_.FindSubmodule(path)->as_graph_module() != nullptr) return true;
    }
    return false;
  }

  std::string TakeName(const std::string& wanted) {
    std::string name = wanted;
    for (size_t n = 1; !names_.insert(name).second; ++n) name = Cat(wanted, "_", n);
    return name;
  }

  Node* AddPlaceholder(const std::string& name, InputSpec spec) {
    Graph& graph = result_->graph();
    Node* node = AppendNode(graph, Op::kPlaceholder, graph.Intern(name),
                            InternSkeleton(graph, {}, {}), {}, ParseName(graph, name));
    node->SetInputSpec(std::move(spec));
    return node;
  }

  void AddWeight(const Weight& weight) {
    const auto& [kind, path] = weight.spec;
    RequireSafeInQuotes(path, "the path");
    const auto noted = notes_.input_names.find(path);
    const bool has_name = noted != notes_.input_names.end() && IsIdentifier(noted->second);
    const std::string wanted = has_name ? noted->second : LiftedName(weight.spec);
    Node* node = lifted_[path] = AddPlaceholder(TakeName(wanted), weight.spec);

    const Arg value = *source_.FindAttribute(path);
    if (weight.read != nullptr) ShareMeta(node, SharedMetaOf(weight.read));
    if (!node->value().is_known() && value.kind() == Arg::Kind::kTensor) {
      node->SetMeta(WithValue(node->meta(), Value::Of(value.as_tensor())));
    }
    if (kind == InputKind::kParameter) {
      result_->AddParameter(path, value);
    } else if (kind == InputKind::kBuffer) {
      const auto [parent, last] = SplitLastName(path);
      result_->AddBuffer(path, value, source_.FindSubmodule(parent)->IsPersistent(last));
    } else {
      result_->AddSetting(path, value);
    }
  }

  void CopyInput(const Node* node) {
    const std::string& target = node->target().str();
    const bool keeps_target = IsIdentifier(target) && !IsPythonKeyword(target) &&
                              (target == node->name() || names_.insert(target).second);
    std::string name = keeps_target ? target : node->name();
    // torch looks a mutation's target up among the weights first, and would write that one.
    const OutputSpec mutation{OutputKind::kInputMutation, target};
    while (lifted_.contains(name) && std::ranges::count(source_.output_specs(), mutation) > 0) {
      name = TakeName(name);
    }
    Node* copy = AddPlaceholder(name, node->input_spec());
    ShareMeta(copy, SharedMetaOf(node));
    copies_[node] = copy;
    input_names_[target] = copy->name();
  }

  void Copy(const Node* node) {
    Graph& graph = result_->graph();
    operands_.clear();
    for (size_t i = 0; i < node->num_operands(); ++i)
      operands_.push_back(copies_[node->operand(i)]);
    std::optional<Target>& target = targets_[node->target().id()];
    if (!target) target = graph.Intern(node->target(), node->target().details());
    const Skeleton* skeleton = Access::State(graph).skeletons.Adopt(SkeletonOf(node));
    copies_[node] =
        AppendNode(graph, node->op(), *target, skeleton, operands_, ParseName(graph, node->name()));
    ShareMeta(copies_[node], SharedMetaOf(node));
    if (node->op() != Op::kGetAttr) return;
    RequireSafeInQuotes(node->target(), "the path");
    if (Module* nested = source_.FindSubmodule(node->target())) {
      result_->AddSubmodule(node->target(), nested->shared_from_this());
    } else if (const Arg* setting = source_.FindAttribute(node->target())) {
      result_->AddSetting(node->target(), *setting);
    } else {
      Refuse(node, Cat("reads '", node->target(), "', which the module does not hold"));
    }
  }

  void CopyRest() {
    std::vector<OutputSpec> specs = source_.output_specs();
    for (OutputSpec& spec : specs) {
      if (spec.kind == OutputKind::kInputMutation || spec.kind == OutputKind::kInputGradient) {
        spec.target = input_names_.at(spec.target);
      }
    }
    result_->set_output_specs(std::move(specs));
    result_->set_convention(source_.convention());
    result_->set_training(source_.training());
    result_->set_is_snapshot(true);
    result_->meta() = source_.meta();
    result_->meta().Erase(kNotesKey);
    result_->meta().Erase(kMayWriteKey);
  }

  GraphModule& source_;
  const Notes& notes_;
  std::shared_ptr<GraphModule> result_ = GraphModule::Create();
  std::multimap<InputKind, Weight> weights_;                   // Constants and objects stay mixed.
  absl::flat_hash_map<std::string, Node*> lifted_;             // By path.
  absl::flat_hash_map<std::string, std::string> input_names_;  // By the old target.
  absl::flat_hash_set<std::string> names_;
  absl::flat_hash_map<uint32_t, std::optional<Target>> targets_;
  NodeMap<Node*> copies_;
  std::vector<Node*> operands_;
};

// A signature names nodes, so it holds only while they are all there.
void DropBrokenSignatures(Program& program) {
  if (std::ranges::none_of(program.calls,
                           [](const ModuleCall& call) { return call.signature.has_value(); }))
    return;
  absl::flat_hash_set<std::string> names = {""};
  for (const Node* node : program.module->graph().nodes()) names.insert(node->name());
  const auto is_there = [&names](const Argument& argument) {
    return names.contains(argument.name);
  };
  for (ModuleCall& call : program.calls) {
    if (call.signature && !(std::ranges::all_of(call.signature->inputs, is_there) &&
                            std::ranges::all_of(call.signature->outputs, is_there))) {
      call.signature.reset();
    }
  }
}

bool IsTorchs(const std::string& dialect) {
  return dialect == kTrainingDialect || dialect == kFunctionalDialect;
}

}  // namespace

Program ToProgram(const GraphModule& module) {
  module.Lint();
  if (module.graph().output_node() == nullptr) Refuse(nullptr, "the graph has no output");
  const std::optional<Notes> noted = ReadNotes(module);
  Notes notes = noted.value_or(Notes());
  const bool has_own_dialect = !std::ranges::all_of(notes.dialects, IsTorchs);

  const std::shared_ptr<GraphModule> work = module.Clone();
  MakeUnlifted(*work, notes);
  SettleInputs(*work);
  const InputChecks checks = TakeInputChecks(*work);
  if (!checks.are_exports) EraseInputAsserts(work->graph());
  const std::vector<GraphModule*> graphs = ReachedGraphs(*work);
  for (const GraphModule* each : graphs) RequireOperators(*each, !has_own_dialect);
  InlineSettings(*work);
  for (GraphModule* each : graphs) StoreTensorArguments(*each);
  RecordProgramValues(*work, checks.contracts);
  for (GraphModule* each : graphs) {
    RequireValues(*each);
    UseKeyVal(each->graph());
    ExpandSequences(each->graph());
  }
  SettleResults(*work);

  Program program{.extras = notes.extras};
  const bool was_functional = !notes.dialects.empty() && notes.dialects[0] != kTrainingDialect;
  if (!work->meta().Contains(kMayWriteKey) && ReturnMutations(*work, was_functional)) {
    AddTokens(*work, notes.ordered_operators);
    program.dialects =
        was_functional ? notes.dialects : std::vector{std::string(kFunctionalDialect)};
  } else if (!was_functional && !notes.dialects.empty()) {
    program.dialects = notes.dialects;
  }
  program.calls = CompleteScopes(*work);
  if (noted) program.calls = notes.calls;
  DescribeInputs(*work, checks, notes, program);
  program.module = Lifter(*work, notes).Run();
  AcceptRecords(*program.module);
  DropBrokenSignatures(program);
  RequireSafeGuards(program);
  return program;
}

}  // namespace fxir::internal::pt2
