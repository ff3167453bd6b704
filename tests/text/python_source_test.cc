// The text of generated Python. tests/python/test_text.py runs it.

#include "fxir/serialization/python_source.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <string_view>

#include "fxir/serialization/parse.h"
#include "fxir/serialization/print.h"

namespace fxir {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

std::string SourceOf(std::string_view text) { return ToPython(*Parse(text)); }

TEST(PythonSource, UsesPythonsSyntaxAndFreesValues) {
  EXPECT_EQ(SourceOf(R"(
    %n = placeholder[target=n]
    %p = call_function[target=operator.pow](args = (-3, %n))
    %i = call_function[target=operator.iadd](args = (%n, -inf))
    %g = call_function[target=operator.getitem](args = (%p, (..., slice(1, None, %n))))
    %m = call_method[target=bit_length](args = (5,))
    return g)"),
            R"(import operator


def forward(self, n):
    p = (-3) ** n
    i = operator.iadd(n, float('-inf'));  i = None
    g = p[..., 1::n];  p = n = None
    m = (5).bit_length();  m = None
    return g
)");
}

TEST(PythonSource, KeepsLocalsFromHidingGlobals) {
  EXPECT_EQ(SourceOf(R"(
    %torch_1 = placeholder[target=torch]
    %getattr = call_function[target=torch.tanh](args = (%torch_1,))
    %lambda = call_module[target=lambda.0](args = (%getattr,))
    return lambda)"),
            R"(import builtins
import torch as torch_1


def forward(self, torch):
    getattr = torch_1.tanh(torch);  torch = None
    lambda_1 = builtins.getattr(builtins.getattr(self, 'lambda'), '0')(getattr);  getattr = None
    return lambda_1
)");
}

TEST(PythonSource, KeepsTextThatLooksLikeCodeAsData) {
  const std::string source = SourceOf(R"text(
    %x = placeholder[target='x=run()']
    %a = call_method[target='f();run'](args = (%x,), kwargs = {'k=run(), j': 1})
    %b = call_function[target='run();os.f'](args = (Enum(m.E, 'A;run()'),))
    return 1)text");
  EXPECT_THAT(source, HasSubstr("def forward(self, x_run__):"));
  EXPECT_THAT(source, HasSubstr("getattr(x_run__, 'f();run')(**{'k=run(), j': 1})"));
  EXPECT_THAT(source, HasSubstr("importlib.import_module('run();os').f(getattr(m.E, 'A;run()'))"));
}

TEST(PythonSource, WritesAValidSignatureForAnyPlaceholders) {
  EXPECT_THAT(SourceOf(R"(
    %a = placeholder[target=a](default=1)
    %b = placeholder[target=a]
    %c = placeholder[target=**options]
    %d = placeholder[target=*rest]
    %e = placeholder[target=*more])"),
              HasSubstr("def forward(self, a=1, a_1=..., *rest, more, **options):\n"
                        "    if a_1 is ...:\n        raise TypeError("));
}

TEST(PythonSource, FollowsTheCallingConvention) {
  const std::string graph = "%x = placeholder[target=x]\n%y = placeholder[target=y]\nreturn [y]\n";
  EXPECT_EQ(SourceOf(graph + "@ = module {convention=boxed}"),
            "def forward(self, args_list):\n    x, y, = args_list\n    args_list.clear()\n"
            "    return [y]\n");

  const std::string pytree = graph + R"(@ = module {convention=pytree, out_spec=*,
      in_spec=Spec(Class(builtins.tuple), None,
                   Spec(Class(builtins.tuple), None, *), Spec(Class(builtins.dict), ['k'], *)),)";
  EXPECT_THAT(
      SourceOf(pytree + "arg_names=['x', 'k']}"),
      HasSubstr("x, y, = torch.fx._pytree.tree_flatten_spec(([x], {'k': k}), self._in_spec)\n"
                "    return torch.utils._pytree.tree_unflatten([y], self._out_spec)"));
  // Here the tuple and the dict are the parameters themselves.
  EXPECT_THAT(SourceOf(pytree + "arg_names=['a', 'b']}"), HasSubstr("([a, b], self._in_spec)"));
}

TEST(PythonSource, SaysWhatItCannotSpell) {
  EXPECT_THAT(SourceOf("graph():\nreturn Opaque('<closure>')"),
              HasSubstr("return _unspellable('<closure>')"));
}

TEST(BoundPython, LeavesEveryObjectToTheCaller) {
  const BoundSource bound = ToBoundPython(*Parse(R"(
    %slice = placeholder[target=slice]
    %a = call_function[target=torch.sum](args = (%slice, slice(1)), kwargs = {dtype: torch.int8})
    %b = call_function[target=torch.sum](args = (%a,))
    return b)"));
  EXPECT_EQ(bound.source, R"(def forward(self, slice):
    a = torch_sum(slice, builtins_slice(None, 1, None), dtype=torch_int8);  slice = None
    b = torch_sum(a);  a = None
    return b
)");
  EXPECT_THAT(bound.globals, ElementsAre(Pair("torch_sum", Arg::Function("torch.sum")),
                                         Pair("builtins_slice", Arg::Function("builtins.slice")),
                                         Pair("torch_int8", Arg(DType::kInt8))));
}

}  // namespace
}  // namespace fxir
