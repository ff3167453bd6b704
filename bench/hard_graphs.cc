#include "hard_graphs.h"

#include <algorithm>
#include <string>

#include "program.h"

namespace bench {
namespace {

using fxir::GraphModule;
using fxir::List;
using fxir::Module;
using fxir::Node;

constexpr std::string_view kMixed = "mixed";

// Each stretch adds about `nodes` nodes that take `x` to a result of the same shape.
using Stretch = Node* (*)(GraphModule& module, Node* x, size_t nodes);

Node* Aten(Node* x, std::string_view name, std::vector<fxir::Arg> rest = {}) {
  rest.insert(rest.begin(), x);
  return x->graph().CallFunction(std::string("torch.ops.aten.").append(name), rest);
}

// A duplicate, a dead node, a match of `x * sigmoid(x)` and a no-op in each block.
Node* Redundant(GraphModule&, Node* x, size_t nodes) {
  for (size_t i = 0; i < nodes / 7; ++i) {
    Aten(x, "neg.default");
    Node* left = Aten(x, "mul.Tensor", {0.5});
    Node* sum = Aten(left, "add.Tensor", {Aten(x, "mul.Tensor", {0.5})});
    x = Aten(Aten(sum, "mul.Tensor", {Aten(sum, "sigmoid.default")}), "alias.default");
  }
  return x;
}

// Views of views of one tensor, with writes, random draws and reads of the base among them.
Node* Writes(GraphModule&, Node* x, size_t nodes) {
  Node* base = Aten(x, "clone.default");
  Node* view = base;
  for (size_t i = 0; i < nodes / 7; ++i) {
    view = Aten(view, "transpose.int", {2, 3});
    Node* gate = Aten(base, "sigmoid.default");
    Aten(Aten(view, "select.int", {1, 0}), "add_.Tensor", {1});
    x = Aten(Aten(base, "mul.Tensor", {gate}), "add_.Tensor", {Aten(x, "rand_like.default")});
  }
  return x;
}

// Half of the nodes are inserted among the others, in random order.
Node* Aged(GraphModule& module, Node* x, size_t nodes) {
  std::vector<Node*> calls;
  for (size_t i = 0; i < nodes / 2; ++i) calls.push_back(x = Aten(x, "neg.default"));
  x = Aten(x, "neg.default");
  for (size_t step : ShuffledCalls(calls.size())) {
    Node* call = calls[step - Program::kFirstCall];
    auto scope = module.graph().InsertingAfter(call);
    call->ReplaceAllUsesWith(Aten(call, "relu.default"));
  }
  return x;
}

// No two nodes share a constant, or the stem of a name.
Node* Constants(GraphModule&, Node* x, size_t nodes) {
  for (size_t i = 0; i < nodes; ++i) {
    x = Aten(x, "add.Tensor", {i % 2 == 0 ? fxir::Arg(i) : fxir::Arg(i + 0.5)});
    x->Rename(std::string("step").append(std::to_string(i)));
  }
  return x;
}

// One value that all nodes use, half of them alike, and one cat of them all.
Node* Star(GraphModule& module, Node* x, size_t nodes) {
  std::vector<Node*> parts;
  for (size_t i = 0; i < nodes; ++i) parts.push_back(Aten(x, "sub.Tensor", {i % 2 * i}));
  Node* cat =
      module.graph().CallFunction("torch.ops.aten.cat.default", {List(parts.begin(), parts.end())});
  return Aten(cat, "sum.dim_IntList", {List{0}, true});
}

fxir::Tensor Ones(std::vector<int64_t> sizes) {
  return fxir::Tensor::FromValues({.sizes = std::move(sizes)}, std::vector<double>{1});
}

std::shared_ptr<Module> ConvolutionAndNorm() {
  std::shared_ptr<Module> block = Module::Create("torch.nn.Sequential");
  const fxir::Attributes sizes = {{"in_channels", 1}, {"out_channels", 1}, {"kernel_size", 1}};
  Module& conv = block->AddSubmodule("0", Module::Create("torch.nn.Conv2d", sizes));
  conv.AddParameter("weight", Ones({1, 1, 1, 1}));
  conv.AddParameter("bias", Ones({1}));
  Module& norm =
      block->AddSubmodule("1", Module::Create("torch.nn.BatchNorm2d", {{"num_features", 1}}));
  norm.set_training(false);
  for (const char* name : {"weight", "bias"}) norm.AddParameter(name, Ones({1}));
  for (const char* name : {"running_mean", "running_var"}) norm.AddBuffer(name, Ones({1}));
  return block;
}

// A long list of blocks with weights of their own, each followed by operators that have a scope.
Node* Layers(GraphModule& module, Node* x, size_t nodes) {
  constexpr size_t kOperators = 14;
  for (size_t i = 0; i < nodes / (2 + kOperators); ++i) {
    const std::string path = std::string("blocks.").append(std::to_string(i));
    module.AddSubmodule(path, ConvolutionAndNorm());
    for (const char* layer : {".0", ".1"}) x = module.graph().CallModule(path + layer, {x});
    const fxir::Meta meta = {.scope = fxir::Scope({{path, path, "torch.nn.Sequential"}}),
                             .stack_trace = "File \"model.py\", line 7, in forward"};
    for (size_t j = 0; j < kOperators; ++j) {
      x = Aten(x, "tanh.default");
      x->SetMeta(meta);
    }
  }
  return x;
}

// A residual stream: each layer reads the sum of all earlier ones.
Node* Residual(GraphModule& module, Node* x, size_t nodes) {
  module.AddSubmodule("block", Module::Create("torch.nn.Tanh"));
  for (size_t i = 0; i < nodes / 2; ++i)
    x = Aten(x, "add.Tensor", {module.graph().CallModule("block", {x})});
  return x;
}

// A loop over time steps: one tuple with an item for each, and a node that takes each item.
Node* Steps(GraphModule& module, Node* x, size_t nodes) {
  constexpr size_t kMostSteps = 16'000;  // Shapes are inferred for no longer tuples.
  for (size_t left = nodes / 2; left > 0; left -= std::min(left, kMostSteps)) {
    const size_t steps = std::min(left, kMostSteps);
    Node* rows = Aten(Aten(x, "expand.default", {List{steps, 1, 1, 4, 4}}), "unbind.int");
    for (size_t i = 0; i < steps; ++i)
      x = Aten(x, "add.Tensor", {module.graph().CallFunction("operator.getitem", {rows, i})});
  }
  return x;
}

// A chain of constants, of which each link is used, and views of as many weights.
Node* Foldable(GraphModule& module, Node* x, size_t nodes) {
  Node* table = module.graph().CallFunction("torch.ops.aten.arange.default", {4.0});
  for (size_t i = 0; i < nodes / 6; ++i) {
    const std::string path = std::string("scales.").append(std::to_string(i));
    module.AddParameter(path, Ones({1, 1}));
    table = Aten(Aten(table, "flip.default", {List{0}}), "add.Tensor", {1});
    Node* scale = Aten(module.graph().GetAttr(path), "t.default");
    x = Aten(Aten(x, "add.Tensor", {table}), "mul.Tensor", {scale});
  }
  return x;
}

struct NamedStretch {
  std::string_view kind;
  Stretch add;
};

constexpr NamedStretch kStretches[] = {
    {"redundant", Redundant}, {"writes", Writes}, {"aged", Aged},
    {"constants", Constants}, {"star", Star},     {"layers", Layers},
    {"residual", Residual},   {"steps", Steps},   {"foldable", Foldable}};

}  // namespace

std::vector<std::string_view> HardGraphKinds() {
  std::vector<std::string_view> kinds;
  for (const NamedStretch& stretch : kStretches) kinds.push_back(stretch.kind);
  kinds.push_back(kMixed);
  return kinds;
}

std::shared_ptr<GraphModule> HardGraph(std::string_view kind, size_t nodes) {
  std::shared_ptr<GraphModule> module = GraphModule::Create();
  Node* x = module->graph().Placeholder("x");
  x->SetValue(fxir::Value::Of(fxir::Tensor({.sizes = {1, 1, 4, 4}})));
  for (const NamedStretch& stretch : kStretches) {
    if (kind == stretch.kind) x = stretch.add(*module, x, nodes);
    if (kind == kMixed) x = stretch.add(*module, x, nodes / std::size(kStretches));
  }
  for (const char* path : {"head", "unused"}) {
    module->AddSubmodule(path, Module::Create("torch.nn.ReLU"));
  }
  module->graph().Output(module->graph().CallModule("head", {x}));
  return module;
}

}  // namespace bench
