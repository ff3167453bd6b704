// Python's operators, builtins and `math`, and the helpers that torch's front ends leave in graphs.

#include <initializer_list>
#include <utility>

#include "fxir/ir/internal/strings.h"
#include "fxir/passes/operators/internal/table/row.h"

namespace fxir::internal {
namespace {

using Names = std::initializer_list<std::string_view>;
using Twins = std::initializer_list<std::pair<std::string_view, std::string_view>>;

// `word` is the "add" of `operator.add` and `__add__`.
Operator PythonOperator(std::string_view name, std::string_view word,
                        std::string_view parameters = {}) {
  return Operator(name)
      .Function(Cat("operator.", word, IsPythonKeyword(word) ? "_" : ""), parameters)
      .Method(Cat("__", word, "__"), parameters);
}

void AddArithmetic(std::vector<Operator>& rows) {
  for (const auto& [word, name] : Twins{{"add", "add"},
                                        {"sub", "sub"},
                                        {"mul", "mul"},
                                        {"truediv", "div"},
                                        {"floordiv", "floor_divide"},
                                        {"mod", "remainder"},
                                        {"pow", "pow"},
                                        {"matmul", "matmul"},
                                        {"and", "bitwise_and"},
                                        {"or", "bitwise_or"},
                                        {"xor", "bitwise_xor"},
                                        {"lshift", "bitwise_left_shift"},
                                        {"rshift", "bitwise_right_shift"}}) {
    const std::string_view other = name == "pow" ? "exponent" : "other";
    rows.push_back(PythonOperator(name, word, Cat("self, ", other))
                       .Method(Cat("__r", word, "__"), Cat("a->", other, ", b->self")));
    rows.push_back(PythonOperator(name, Cat("i", word), Cat("self!, ", other)));
  }
  for (std::string_view name : {"eq", "ne", "lt", "le", "gt", "ge"}) {
    rows.push_back(PythonOperator(name, name, "self, other"));
  }
  for (const auto& [word, name] : Twins{{"neg", "neg"},
                                        {"pos", "positive"},
                                        {"abs", "abs"},
                                        {"invert", "bitwise_not"},
                                        {"inv", "bitwise_not"}}) {
    rows.push_back(PythonOperator(name, word, "self"));
  }
  rows.push_back(
      Operator("div").Method("__div__", "self, other").Method("__rdiv__", "a->other, b->self"));
  rows.push_back(Operator("abs").Function("builtins.abs", "self"));
  rows.push_back(Operator("pow").Function("builtins.pow", "self, exponent"));
}

void AddContainers(std::vector<Operator>& rows) {
  rows.insert(
      rows.end(),
      {
          PythonOperator("getitem", "getitem").Signature("(self, index) -> Any").Aliases("self"),
          PythonOperator("setitem", "setitem").Signature("(self!, index, value) -> ()"),
          PythonOperator("contains", "contains").Signature("(self, item) -> bool"),
          PythonOperator("not", "not").Signature("(self) -> bool"),
          PythonOperator("is", "is").Signature("(self, other) -> bool"),
          PythonOperator("is_not", "is_not").Signature("(self, other) -> bool"),
          Operator("getattr")
              .Signature("(self, name, ...) -> Any")
              .Aliases("*")
              .Function("builtins.getattr"),
          Operator("len").Signature("(self) -> int").Function("builtins.len").Method("__len__"),
          Operator("python.get")
              .Signature("(self, key, default=None) -> Any")
              .Aliases("*")
              .Method("get"),
      });
}

void AddNumbers(std::vector<Operator>& rows) {
  for (std::string_view name : {"bool", "complex", "float", "int", "isinstance", "range"}) {
    rows.push_back(Operator(Cat("python.", name))
                       .Signature("(self, ...) -> Scalar")
                       .Function(Cat("builtins.", name)));
  }
  for (std::string_view name : {"divmod", "max", "min", "round", "slice", "sum", "tuple"}) {
    rows.push_back(Operator(Cat("python.", name))
                       .Signature("(self, ...) -> Any")
                       .Aliases("*")
                       .Function(Cat("builtins.", name)));
  }
  rows.push_back(
      Operator("python.list").Signature("(self) -> Any[]").Aliases("*").Function("builtins.list"));
  rows.push_back(
      Operator("python.int").Function("operator.index").Method("__int__").Method("__index__"));
  rows.push_back(Operator("python.tuple").Function("torch.Size"));
  rows.push_back(Operator("python.bool").Function("operator.truth").Method("__bool__"));
  rows.push_back(Operator("python.float").Method("__float__"));

  for (std::string_view name :
       {"acos",  "asin",  "atan",  "atan2", "ceil", "copysign", "cos",   "cosh",
        "erf",   "exp",   "fabs",  "floor", "fmod", "gcd",      "hypot", "isfinite",
        "isinf", "isnan", "isqrt", "lcm",   "log",  "log10",    "log1p", "log2",
        "pow",   "prod",  "sin",   "sinh",  "sqrt", "tan",      "tanh",  "trunc"}) {
    rows.push_back(Operator(Cat("math.", name))
                       .Signature("(self, ...) -> Scalar")
                       .Function(Cat("math.", name))
                       .Function(Cat("torch._sym_", name)));
  }
  rows.push_back(Operator("math.sqrt").Function("torch.sym_sqrt"));
  for (std::string_view name :
       {"sym_float", "sym_int", "sym_max", "sym_min", "sym_not", "sym_sum"}) {
    rows.push_back(Operator(name).Signature("(self, ...) -> Scalar").Function(Cat("torch.", name)));
  }
  rows.push_back(
      Operator("sym_ite").Signature("(self, ...) -> Any").Aliases("*").Function("torch.sym_ite"));
}

// Each of `functions` is the operator named by its last part.
template <typename Describe>
void AddHelpers(std::vector<Operator>& rows, Names functions, Describe describe) {
  for (std::string_view function : functions) {
    describe(rows.emplace_back(function.substr(function.rfind('.') + 1)).Function(function));
  }
}

void AddFrontEndHelpers(std::vector<Operator>& rows) {
  AddHelpers(rows,
             {"torch._assert", "torch._check", "torch._check_index", "torch._check_is_size",
              "torch._check_value", "torch._C._log_api_usage_once",
              "torch._functorch.predispatch.lazy_load_decompositions",
              "torch._functorch.vmap.lazy_load_decompositions",
              "torch.fx._symbolic_trace._assert_is_none"},
             [](Operator& row) { row.Signature("(...) -> ()").Checks(); });
  AddHelpers(
      rows,
      {"torch._C._set_grad_enabled", "torch.amp.autocast_mode._enter_autocast",
       "torch.amp.autocast_mode._exit_autocast", "torch.autograd.grad_mode._enter_inference_mode",
       "torch.autograd.grad_mode._exit_inference_mode",
       "torch._C._functorch._vmap_decrement_nesting", "torch._C._functorch._vmap_increment_nesting",
       "torch._functorch.predispatch._vmap_decrement_nesting",
       "torch._functorch.predispatch._vmap_increment_nesting"},
      [](Operator& row) { row.Signature("(...) -> Scalar").ChangesModes(); });
  AddHelpers(rows,
             {"torch._C._functorch._add_batch_dim", "torch._functorch.predispatch._add_batch_dim"},
             [](Operator& row) { row.Aliases("self"); });
  AddHelpers(
      rows,
      {"torch._C._functorch._remove_batch_dim", "torch._functorch.predispatch._remove_batch_dim"},
      [](Operator& row) { row.Aliases("self"); });
  rows.insert(
      rows.end(),
      {
          Operator("guards")
              .Signature("(...) -> ()")
              .Checks()
              .Module("torch.export._unlift.GuardsFn"),
          Operator("is_grad_enabled").Signature("() -> Scalar").Function("torch.is_grad_enabled"),
          Operator("call_graph").Signature("(...) -> Any").Module("torch.fx.GraphModule"),
          Operator("stochastic_depth")
              .Signature("(Tensor(a) self, float p, str mode, bool training=True) -> Tensor(a)")
              .Random("training, p")
              .Function("torchvision.ops.stochastic_depth.stochastic_depth")
              .Function("torchvision.ops.stochastic_depth")
              .Module("torchvision.ops.stochastic_depth.StochasticDepth"),
      });
}

}  // namespace

std::vector<Operator> PythonRows() {
  std::vector<Operator> rows;
  for (const auto add : {AddArithmetic, AddContainers, AddNumbers, AddFrontEndHelpers}) add(rows);
  return rows;
}

}  // namespace fxir::internal
