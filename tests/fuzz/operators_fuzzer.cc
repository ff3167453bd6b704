// The operator table and the shape and cost rules, on calls that mostly have the kinds of argument
// that the operator takes, but any sizes and numbers. The other fuzzers seldom get past the binding
// of arguments.

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/cost.h"
#include "fxir/passes/operators/internal/schema/generated.h"
#include "fxir/passes/operators/internal/schema/signature.h"
#include "fxir/passes/operators/internal/table/definition.h"
#include "fxir/tests/fuzz/arguments.h"
#include "fxir/tests/fuzz/exercise.h"

namespace fxir::internal {
namespace {

struct Callable {
  Spelling::Kind kind;
  std::string name;
  Signature signature;
};

constexpr GeneratedSchema kSchemas[] = {
#include "fxir/passes/operators/internal/schema/torch_schemas.inc"
};

std::vector<Callable> AllCallables() {
  std::vector<Callable> all;
  for (const GeneratedSchema& schema : kSchemas) {
    const std::string space = schema.name.starts_with("prims::") ? "prims" : "aten";
    const std::string_view name = schema.name.substr(schema.name.rfind(':') + 1);
    const std::string_view overload = schema.overload.empty() ? "default" : schema.overload;
    all.push_back({Spelling::Kind::kFunction, Cat("torch.ops.", space, ".", name, ".", overload),
                   ParseSchema(schema.signature)});
  }
  for (const Operator& builtin : BuiltinOperators()) {
    for (const Spelling& spelling : Definition::Of(builtin).spellings) {
      const std::string parameters = spelling.parameters.empty() ? "a, b=0" : spelling.parameters;
      all.push_back({spelling.kind, spelling.name, ParseParameters(parameters)});
    }
  }
  return all;
}

class Builder {
 public:
  explicit Builder(Dice& dice) : dice_(dice) { AddInput(); }

  GraphModule& Build() {
    constexpr int kMostCalls = 4;
    for (int count = 0; count < kMostCalls && dice_.remaining_bytes() > 0; ++count) AddCall();
    graph_.Output(dice_.nodes.back());
    return *gm_;
  }

 private:
  Node* AddInput() {
    Node* input = dice_.nodes.emplace_back(graph_.Placeholder("x"));
    input->SetValue(dice_.AnyTensorType());
    return input;
  }

  Arg Item(Type type) {
    switch (type) {
      case Type::kTensor:
        return dice_.ConsumeBool() ? AddInput() : dice_.AnyNode();
      case Type::kInt:
        return dice_.Integer();
      case Type::kFloat:
        return static_cast<double>(dice_.Integer()) / 2;
      case Type::kBool:
        return dice_.ConsumeBool();
      case Type::kDType:
        return dice_.AnyDType();
      default:
        return dice_.ConsumeBool() ? dice_.AnyArg() : Item(Type::kTensor);
    }
  }

  Arg ArgumentFor(const Parameter& parameter) {
    if (dice_.Below(16) == 15) return dice_.AnyArg();
    if (parameter.is_fixed && dice_.ConsumeBool()) return dice_.Integer();
    if (!parameter.is_list) return Item(parameter.type);
    std::vector<Arg> items(dice_.Below(5));
    for (Arg& item : items) item = Item(parameter.type);
    return List(items);
  }

  void AddCall() {
    static const std::vector<Callable> callables = AllCallables();
    const Callable& callable = callables[dice_.Below(callables.size())];
    std::vector<Arg> args;
    std::vector<Kwarg> kwargs;
    Attributes settings;
    for (const Parameter& parameter : callable.signature.parameters) {
      if (parameter.default_value && !dice_.ConsumeBool()) continue;
      const Arg value = ArgumentFor(parameter);
      if (parameter.is_fixed) {
        settings.Set(parameter.name, value.MapNodes([&](Node* node) { return WeightLike(node); }));
      } else if (parameter.default_value || parameter.is_keyword_only) {
        kwargs.push_back({parameter.name, value});
      } else {
        args.push_back(value);
      }
    }

    Op op = Op::kCallFunction;
    std::string target = callable.name;
    if (callable.kind == Spelling::Kind::kMethod && !args.empty()) op = Op::kCallMethod;
    if (callable.kind == Spelling::Kind::kModule) {
      op = Op::kCallModule;
      target = gm_->UniquePath("layer");
      gm_->AddSubmodule(target, Module::Create(callable.name, settings))
          .set_training(dice_.ConsumeBool());
    }
    dice_.nodes.push_back(graph_.CreateNode(op, target, args, kwargs));
  }

  static Arg WeightLike(const Node* node) {
    if (!node->value().is_tensor()) return nullptr;
    Tensor::Layout layout;
    for (const Expr& size : node->value().tensor().sizes) {
      layout.sizes.push_back(size.is_int() ? size.as_int() % 1000 : 1);
    }
    return Tensor(layout);
  }

  Dice& dice_;
  const std::shared_ptr<GraphModule> gm_ = GraphModule::Create();
  Graph& graph_ = gm_->graph();
};

}  // namespace
}  // namespace fxir::internal

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  fxir::Dice dice(data, size);
  fxir::internal::Builder builder(dice);
  fxir::GraphModule& gm = builder.Build();
  fxir::Succeeds([&] { fxir::EstimateCost(gm); });
  if (size % 8 == 0) {  // These take many times as long.
    fxir::Analyse(gm);
    fxir::Transform(gm);
  }
  return 0;
}
