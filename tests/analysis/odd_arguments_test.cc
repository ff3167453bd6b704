// Every rule, on arguments of the wrong kinds and sizes: it may refuse or give up, and no more.

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_split.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/cost.h"
#include "fxir/passes/analysis/shapes.h"
#include "fxir/passes/operators/internal/schema/generated.h"

namespace fxir {
namespace {

using internal::Cat;

class Arguments {
 public:
  // Mostly of the kind that `parameter` declares, so that rules get past their first lines.
  Value For(std::string_view parameter) {
    if (Below(12) == 0) return Any();
    if (parameter.find('?') != parameter.npos && Below(2) == 0) return Value::Scalar(nullptr);
    const bool is_tensor = parameter.find("Tensor") != parameter.npos;
    if (parameter.find('[') == parameter.npos) return is_tensor ? Tensor() : Number();
    std::vector<Value> items(Below(4));
    for (Value& item : items) item = is_tensor ? Tensor() : Number();
    return Value::List(items);
  }

 private:
  size_t Below(size_t bound) { return random_() % bound; }

  Expr Symbolic() {
    return Expr(Below(4) == 0 ? Symbol{.name = "u"}
                              : Symbol{.name = "n", .hint = int64_t{2}, .positive = true});
  }

  Value Number() {
    if (Below(20) == 0) return Value::Scalar(SymbolicNumber{NumberType::kInt, Symbolic()});
    constexpr int64_t kNumbers[] = {0, 0, 1, 1, 1, 2, 2, 2, 3, -1, -2, 70, INT64_MAX, INT64_MIN};
    return Value::Scalar(kNumbers[Below(std::size(kNumbers))]);
  }

  Value Tensor() {
    constexpr int64_t kSizes[] = {2, 2, 2, 2, 2, 2, 2, 1, 1, 0, 3, int64_t{1} << 40};
    TensorType type{.dtype = Below(4) == 0 ? DType::kInt64 : DType::kFloat32};
    for (size_t rank = Below(6); rank > 0; --rank) {
      type.sizes.push_back(Below(12) == 0 ? Symbolic() : kSizes[Below(std::size(kSizes))]);
    }
    return type;
  }

  Value Any() {
    const Value kinds[] = {Value(),
                           Tensor(),
                           Number(),
                           Value::Scalar("ab,b->a"),
                           Value::Scalar(0.5),
                           Value::Scalar(Slice{1, -1, 2}),
                           Value::Tuple({Number(), Tensor()})};
    return kinds[Below(std::size(kinds))];
  }

  std::mt19937 random_{1};
};

// Returns whether the call was priced.
bool Try(const std::string& target, const std::vector<std::string>& parameters,
         Arguments& arguments) {
  const auto module = GraphModule::Create();
  Graph& graph = module->graph();
  std::vector<Arg> args;
  for (const std::string& parameter : parameters) {
    args.emplace_back(graph.Placeholder("x"));
    args.back().as_node()->SetValue(arguments.For(parameter));
  }
  graph.Output(graph.CallFunction(target, args));
  try {
    InferShapes(*module, {.keep_symbols = true});
    return EstimateCost(*module).unknown.empty();
  } catch (const Error&) {
    return false;
  }
}

TEST(OddArguments, NoRuleCrashes) {
  constexpr int kRounds = 16;
  Arguments arguments;
  int priced = 0;
  for (const internal::GeneratedSchema& schema : internal::AllGeneratedSchemas()) {
    if (schema.name.starts_with("prims::")) continue;
    const std::string positional(schema.signature.substr(
        0, std::min(schema.signature.find(", *"), schema.signature.find(") ->"))));
    const std::string target = Cat("torch.ops.aten.", schema.name, ".",
                                   schema.overload.empty() ? "default" : schema.overload);
    for (int i = 0; i < kRounds; ++i)
      priced += Try(target, absl::StrSplit(positional, ", "), arguments);
  }
  for (const char* name :
       {"getitem", "add", "mul", "pow", "floordiv", "mod", "lshift", "eq", "lt"}) {
    for (const char* left : {"Tensor", "int", "int[]"}) {
      for (const char* right : {"Tensor?[]", "int", "int[]"}) {
        for (int i = 0; i < kRounds; ++i)
          priced += Try(Cat("operator.", name), {left, right}, arguments);
      }
    }
  }
  EXPECT_GT(priced, 3000);
}

}  // namespace
}  // namespace fxir
