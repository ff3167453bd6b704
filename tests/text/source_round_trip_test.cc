// Random graphs, written as source and read back.

#include <gtest/gtest.h>

#include <cmath>
#include <complex>
#include <limits>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "fxir/serialization/compare.h"
#include "fxir/serialization/internal/text/python_operators.h"
#include "fxir/serialization/parse.h"
#include "fxir/serialization/python_source.h"

namespace fxir {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();

class RandomGraphs {
 public:
  explicit RandomGraphs(unsigned seed) : random_(seed) {}

  std::shared_ptr<GraphModule> Make() {
    const std::shared_ptr<GraphModule> module = GraphModule::Create();
    module->set_is_bare(true);
    Graph& graph = module->graph();
    const bool is_boxed = Below(6) == 0;
    if (is_boxed) module->set_convention({.kind = CallingConvention::Kind::kBoxed});
    for (size_t i = 1 + Below(3); i > 0; --i) {
      const bool has_default = !is_boxed && Below(3) == 0;
      nodes_.push_back(has_default ? graph.Placeholder(Name(), Constant())
                                   : graph.Placeholder(Name()));
    }
    for (size_t i = Below(10); i > 0; --i) nodes_.push_back(Call(graph));
    graph.Output(Argument(2));
    for (Node* node : nodes_) node->SetValue(RandomValue());
    return module;
  }

 private:
  size_t Below(size_t bound) { return random_() % bound; }
  template <typename T>
  T OneOf(const std::vector<T>& choices) {
    return choices[Below(choices.size())];
  }

  // Among them are those that generated source needs for itself.
  std::string Name() {
    return OneOf<std::string>({"x", "y", "input", "torch", "getattr", "slice", "float", "operator",
                               "lambda", "inf", "device", "Ellipsis", "forward", "return_1", "s0"});
  }

  std::string Text() {
    return OneOf<std::string>({"", "same", "0", "a b", "it's", "\"#;\\", "two\nlines", "é\u00a0",
                               "&gt;", "def forward(self):", "%a = f[target=g]", "([", "for",
                               "a.py:1: UserWarning: b", "=== a ===", "\x1b[0m", "\xff"});
  }

  std::string Path() {
    const std::string part = Text();
    return part.empty() ? Name() : Name() + "." + part;
  }

  Arg Constant() {
    return OneOf<Arg>({Arg(),
                       true,
                       0,
                       -3,
                       INT64_MIN,
                       Arg::BigInt("-36893488147419103232"),
                       1e-5,
                       -0.0,
                       -kInf,
                       std::nan(""),
                       std::complex<double>(-0.0, kInf),
                       Arg::Ellipsis(),
                       Text(),
                       Arg::Bytes(Text()),
                       DType::kBFloat16,
                       Arg::Device("cuda:1"),
                       Arg::Layout("strided"),
                       Arg::MemoryFormat("channels_last"),
                       Arg::Range(0, 5),
                       Arg::Function("torch.ops.aten.add.Tensor"),
                       Arg::Function("my.lib.f"),
                       Arg::Class("builtins.int"),
                       Arg::Size(std::vector<Arg>{2, 3})});
  }

  std::vector<Arg> Arguments(size_t count, int depth) {
    std::vector<Arg> args;
    while (args.size() < count) args.push_back(Argument(depth));
    return args;
  }

  Arg Argument(int depth) {
    if (depth == 0 || Below(3) != 0) return Below(2) == 0 ? Arg(OneOf(nodes_)) : Constant();
    const std::vector<Arg> items = Arguments(Below(4), depth - 1);
    switch (Below(5)) {
      case 0:
        return Tuple(items);
      case 1:
        return List(items);
      case 2:
        return Arg::NamedTuple("my.lib.Pair", items);
      case 3:
        return Arg::Container(Arg::Kind::kSlice, Arguments(3, depth - 1));
      default:
        return Dict{{Text(), Argument(depth - 1)}};
    }
  }

  Node* Call(Graph& graph) {
    std::vector<Arg> args = Arguments(1 + Below(2), 2);
    std::vector<Kwarg> kwargs;
    if (Below(3) == 0) kwargs.push_back({Text(), Argument(1)});
    const std::string name = Below(2) == 0 ? Name() : "";
    const auto& operators = internal::text::kPythonOperators;
    switch (Below(6)) {
      case 0:
        return graph.CreateNode(Op::kGetAttr, Path(), {}, {}, name);
      case 1:
        return graph.CreateNode(Op::kCallModule, Path(), args, kwargs, name);
      case 2:
        args[0] = Below(4) == 0 ? Arg(-5) : Arg(OneOf(nodes_));
        return graph.CreateNode(Op::kCallMethod, Below(2) == 0 ? Path() : Name(), args, kwargs,
                                name);
      case 3:
        return graph.CreateNode(Op::kCallFunction, operators[Below(std::size(operators))].function,
                                args, kwargs, name);
      default:
        const auto function = OneOf<std::string>(
            {"operator.getitem", "operator.getitem", "operator.iadd", "operator.setitem",
             "builtins.getattr", "builtins.slice", "builtins.len", "math.sqrt", "torch.relu",
             "torch.Tensor.add", "torch.ops.aten.add.Tensor", "my.lib.f", "my-lib.for", "plain"});
        return graph.CreateNode(Op::kCallFunction, function, args, kwargs, name);
    }
  }

  Value RandomValue() {
    const Expr n(Symbol{.name = "n"});
    const auto size = OneOf<Expr>({0, 7, n, 2 * n + 1, FloorDiv(n - 1, 2), Max(n * n, 3)});
    if (Below(4) == 0) return {};
    if (Below(4) == 0)
      return Value::Scalar(SymbolicNumber{NumberType::kBool, Expr("Lt", {n, size})});
    TensorType type{.dtype = static_cast<DType>(Below(static_cast<size_t>(DType::kInt7) + 1)),
                    .sizes = std::vector<Expr>(Below(3), size),
                    .device = OneOf<std::string>({"cpu", "cuda:1"})};
    if (Below(2) == 0) type.strides = type.sizes;
    return type;
  }

  std::mt19937 random_;
  std::vector<Node*> nodes_;
};

void ExpectReadBack(std::string (*write)(const GraphModule&), const CompareOptions& options) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    const std::shared_ptr<GraphModule> module = RandomGraphs(seed).Make();
    const std::string source = write(*module);
    SCOPED_TRACE(source);
    std::shared_ptr<GraphModule> read;
    ParseReport report;
    ASSERT_NO_THROW(read = Parse(source, "source", {}, &report));
    ASSERT_EQ(Diff(*module, *read, options), "");
    ASSERT_EQ(report.warnings, std::vector<std::string>());
  }
}

TEST(SourceRoundTrip, PythonGivesTheSameGraph) { ExpectReadBack(ToPython, {}); }

TEST(SourceRoundTrip, ReadableGivesTheSameValuesToo) {
  CompareOptions options;
  options.values = true;
  ExpectReadBack(ToReadable, options);
}

TEST(SourceRoundTrip, ReadableKeepsAStackTraceInItsComment) {
  const auto module = Parse(R"(
    %x : float32[2] = placeholder[target=x]
    %y : float32[2] = call_method[target=neg](args = (%x,)) {trace='File "a.py", line 1, in f\n  g()\n  File "b.py", line 7, in g\n    -x\rrun()\n'}
    return y)");
  EXPECT_EQ(ToReadable(*module), R"(import torch


class GraphModule(torch.nn.Module):
    def forward(self, x: "f32[2]cpu"):
        # File: b.py:7 in g, code: -x run()
        y: "f32[2]cpu" = x.neg();  x = None
        return y
)");
}

}  // namespace
}  // namespace fxir
