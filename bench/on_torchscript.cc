// The workloads on TorchScript's C++ IR in its fastest form: nodes are made without matching a
// schema, and each constant, which is a node there, is made once and shared.

#include <torch/csrc/jit/ir/ir.h>
#include <torch/csrc/jit/ir/irparser.h>
#include <torch/csrc/jit/passes/common_subexpression_elimination.h>
#include <torch/csrc/jit/passes/dead_code_elimination.h>

#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "workloads.h"

namespace bench {
namespace {

namespace aten = c10::aten;
namespace jit = torch::jit;
namespace prim = c10::prim;

bool IsConstant(const jit::Node* node) { return node->kind() == prim::Constant; }

Kind KindOf(const jit::Node* node) {
  switch (node->kind()) {
    case aten::add:
      return Kind::kAdd;
    case aten::relu:
      return Kind::kRelu;
    case aten::mul:
      return IsConstant(node->input(1)->node()) ? Kind::kScale : Kind::kMul;
    case aten::view:
      return Kind::kView;
    case aten::neg:
      return Kind::kNeg;
    case prim::VarConcat:
      return Kind::kCat;
    default:
      Check(node->kind() == prim::Return, "each node is of a known kind");
      return Kind::kOutput;
  }
}

class ScriptGraph {
 public:
  using Node = jit::Value*;

  ScriptGraph()
      : graph_(std::make_shared<jit::Graph>()),
        one_(graph_->insertConstant(1)),
        half_(graph_->insertConstant(0.5)),
        sizes_(graph_->insertConstant(std::vector<int64_t>{8, 16, -1})) {}

  Node Input() { return graph_->addInput(); }
  Node Add(Node a, Node b) { return Append(aten::add, {a, b, one_}); }
  Node Relu(Node a) { return Append(aten::relu, {a}); }
  Node Scale(Node a) { return Append(aten::mul, {a, half_}); }
  Node View(Node a) { return Append(aten::view, {a, sizes_}); }
  Node Mul(Node a, Node b) { return Append(aten::mul, {a, b}); }
  Node Neg(Node a) { return Append(aten::neg, {a}); }
  Node Cat(std::span<const Node> parts) {
    Node cat = Append(prim::VarConcat, {parts.data(), parts.size()});
    cat->node()->addInput(one_);
    return cat;
  }
  void Output(Node a) { graph_->registerOutput(a); }

  Node ReluAfter(Node a) {
    return graph_->create(aten::relu, {a})->insertAfter(a->node())->output();
  }
  void InterposeRelu(Node a) {
    jit::Node* relu = graph_->create(aten::relu)->insertAfter(a->node());
    a->replaceAllUsesWith(relu->output());
    relu->addInput(a);
  }
  void ReplaceUses(Node a, Node b) { a->replaceAllUsesWith(b); }
  void SetFirstArg(Node a, Node b) { a->node()->replaceInput(0, b); }
  void Erase(Node a) { a->node()->destroy(); }
  bool IsBefore(Node a, Node b) const { return a->node()->isBefore(b->node()); }

  void EliminateDeadCode() { jit::EliminateDeadCode(graph_); }
  void EliminateDuplicates() { jit::EliminateCommonSubexpression(graph_); }
  void Lint() const { graph_->lint(); }
  ScriptGraph Clone() const { return ScriptGraph(graph_->copy()); }

  std::string ToBytes() const { return graph_->toString(/*print_source_locations=*/false); }
  static ScriptGraph FromBytes(const std::string& text) {
    auto graph = std::make_shared<jit::Graph>();
    jit::parseIR(text, graph.get());
    return ScriptGraph(std::move(graph));
  }

  static Recorder::Id Id(Node a) { return a; }

  template <typename Visit>
  void ForEachInput(Visit visit) const {
    for (jit::Node* node : graph_->nodes()) {
      for (Node input : node->inputs()) visit(input);
    }
  }

  void Describe(Recorder& recorder) const {
    auto record = [&](Recorder::Id id, jit::Node* node) {
      std::vector<Recorder::Id> inputs;
      for (Node input : node->inputs()) {
        if (!IsConstant(input->node())) inputs.push_back(input);
      }
      recorder.Add(id, KindOf(node), inputs);
    };
    for (Node input : graph_->inputs()) recorder.Add(input, Kind::kInput, {});
    for (jit::Node* node : graph_->nodes()) {
      if (!IsConstant(node)) record(node->output(), node);
    }
    if (!graph_->outputs().empty()) record(nullptr, graph_->return_node());
  }

 private:
  // Such a graph is only read, so it needs no constants at hand.
  explicit ScriptGraph(std::shared_ptr<jit::Graph> graph) : graph_(std::move(graph)) {}

  Node Append(jit::NodeKind kind, at::ArrayRef<Node> inputs) {
    return graph_->appendNode(graph_->create(kind, inputs))->output();
  }

  std::shared_ptr<jit::Graph> graph_;
  Node one_ = nullptr;
  Node half_ = nullptr;
  Node sizes_ = nullptr;
};

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  bench::Workloads<bench::ScriptGraph>::RegisterAll();
  return bench::Main(argc, argv);
}
