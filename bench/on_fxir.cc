// The workloads on fxir, through its public API. Targets and constants are made once.

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/passes/transforms/common_subexpressions.h"
#include "fxir/passes/transforms/dead_code.h"
#include "fxir/serialization/file.h"
#include "workloads.h"

namespace bench {
namespace {

class FxirGraph {
 public:
  using Node = fxir::Node*;

  FxirGraph() : FxirGraph(fxir::GraphModule::Create()) {}

  Node Input() { return graph_.Placeholder(graph_.size() == 0 ? "x" : "y"); }
  Node Add(Node a, Node b) { return graph_.CallFunction(add_, {a, b}); }
  Node Relu(Node a) { return graph_.CallFunction(relu_, {a}); }
  Node Scale(Node a) { return graph_.CallFunction(mul_, {a, 0.5}); }
  Node View(Node a) { return graph_.CallFunction(view_, {a, sizes_}); }
  Node Mul(Node a, Node b) { return graph_.CallFunction(mul_, {a, b}); }
  Node Neg(Node a) { return graph_.CallFunction(neg_, {a}); }
  Node Cat(std::span<const Node> parts) {
    return graph_.CallFunction(cat_, {fxir::List(parts.begin(), parts.end())});
  }
  void Output(Node a) { graph_.Output(a); }

  Node ReluAfter(Node a) {
    auto scope = graph_.InsertingAfter(a);
    return Relu(a);
  }
  void InterposeRelu(Node a) { a->ReplaceAllUsesWith(ReluAfter(a)); }
  void ReplaceUses(Node a, Node b) { a->ReplaceAllUsesWith(b); }
  void SetFirstArg(Node a, Node b) { a->UpdateArg(0, b); }
  void Erase(Node a) { graph_.EraseNode(a); }
  bool IsBefore(Node a, Node b) const { return a->IsBefore(b); }

  void EliminateDeadCode() { fxir::EliminateDeadCode(*module_); }
  void EliminateDuplicates() { fxir::EliminateCommonSubexpressions(*module_); }
  void Lint() const { graph_.Lint(); }
  FxirGraph Clone() const { return FxirGraph(module_->Clone()); }

  std::string ToBytes() const { return fxir::ToBytes(*module_); }
  static FxirGraph FromBytes(const std::string& bytes) { return FxirGraph(fxir::FromBytes(bytes)); }

  static Recorder::Id Id(Node a) { return a; }

  template <typename Visit>
  void ForEachInput(Visit visit) const {
    for (Node node : graph_.nodes()) {
      for (size_t i = 0; i < node->num_operands(); ++i) visit(node->operand(i));
    }
  }

  void Describe(Recorder& recorder) const {
    for (Node node : graph_.nodes()) {
      std::vector<Recorder::Id> inputs;
      for (size_t i = 0; i < node->num_operands(); ++i) inputs.push_back(node->operand(i));
      recorder.Add(node, KindOf(node), inputs);
    }
  }

 private:
  explicit FxirGraph(std::shared_ptr<fxir::GraphModule> module) : module_(std::move(module)) {}

  Kind KindOf(Node node) const {
    if (node->op() == fxir::Op::kPlaceholder) return Kind::kInput;
    if (node->op() == fxir::Op::kOutput) return Kind::kOutput;
    const fxir::Target target = node->target();
    if (target == add_) return Kind::kAdd;
    if (target == relu_) return Kind::kRelu;
    if (target == mul_) return node->arg(1) == 0.5 ? Kind::kScale : Kind::kMul;
    if (target == neg_) return Kind::kNeg;
    if (target == cat_) return Kind::kCat;
    Check(target == view_ && node->arg(1) == sizes_, "each node is of a known kind");
    return Kind::kView;
  }

  std::shared_ptr<fxir::GraphModule> module_;
  fxir::Graph& graph_ = module_->graph();
  fxir::Target add_ = graph_.Intern("torch.ops.aten.add.Tensor");
  fxir::Target relu_ = graph_.Intern("torch.ops.aten.relu.default");
  fxir::Target mul_ = graph_.Intern("torch.ops.aten.mul.Tensor");
  fxir::Target view_ = graph_.Intern("torch.ops.aten.view.default");
  fxir::Target neg_ = graph_.Intern("torch.ops.aten.neg.default");
  fxir::Target cat_ = graph_.Intern("torch.ops.aten.cat.default");
  fxir::Arg sizes_ = fxir::List{8, 16, -1};
};

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  bench::Workloads<bench::FxirGraph>::RegisterAll();
  return bench::Main(argc, argv);
}
