#include "fxir/passes/transforms/simplify.h"

#include "fxir/tests/rewrite/support.h"

namespace fxir {
namespace {

constexpr char kTable[] = R"(
  @same = module torch.nn.Identity()
  @idle = module torch.nn.Dropout(inplace=True) {eval}
  @busy = module torch.nn.Dropout())";

// `y` is made from `s` by `calls`, and then used.
std::string Around(std::vector<std::string> calls, const std::string& result = "e") {
  calls.insert(calls.begin(), "s : float32[2, 3] = .sin(%x)");
  calls.push_back("e = .exp(%y)");
  return Program("x : float32[2, 3]", calls, result, kTable);
}

const std::string kWithout = Program("x", {"s = .sin(%x)", "e = .exp(%s)"}, "e", kTable);

// Promises the inputs as they are recorded.
auto SimplifyWith(InputContract::Level level) {
  return [=](GraphModule& module) {
    for (Node* node : module.graph().FindNodes(Op::kPlaceholder)) {
      node->SetContract({node->value(), level});
    }
    Simplify(module);
  };
}
const auto kWithSizes = SimplifyWith(InputContract::Level::kSizes);
const auto kWithStrides = SimplifyWith(InputContract::Level::kStrides);

TEST(Simplify, RemovesWhatDoesNothingToAnyInput) {
  for (const char* call :
       {"y = @same(%s)", "y = @idle(%s)", "y = torch.nn.functional.dropout(%s, 0.5, False)",
        "y = torch.nn.functional.dropout2d(%s | p: 0)", "y = torch.ops.aten.alias.default(%s)",
        "y = torch.ops.aten.slice.Tensor(%s, 0, 0, 9223372036854775807)", "y = .permute(%s, 0, 1)",
        "y = .clone(%s)"}) {
    SCOPED_TRACE(call);
    ExpectBecomes(Simplify, Around({call}), kWithout);
  }
  ExpectBecomes(Simplify, Around({"t = .transpose(%s, 0, 1)", "y = .transpose(%t, 1, 0)"}),
                kWithout);
}

TEST(Simplify, KeepsWhatDoesSomething) {
  for (const char* call :
       {"y = @busy(%s)", "y = torch.nn.functional.dropout(%s)", "y = .permute(%s, 1, 0)",
        "y = torch.nn.functional.dropout(%s, 0.5, %x)", "y = torch.dropout(%s, 1.5, False)",
        "y = torch.ops.aten.slice.Tensor(%s, 0, 1)", "y = .detach(%s)", "y = .contiguous(%s)",
        "y = .clone(%s | memory_format: torch.channels_last)"}) {
    SCOPED_TRACE(call);
    ExpectUnchanged(Simplify, Around({call}));
  }
}

TEST(Simplify, DropoutGoesEvenIfItsResultIsWritten) {
  ExpectBecomes(Simplify, Program("x", {"y = @idle(%x)", "w = .zero_(%y)"}, "y", kTable),
                Program("x", {"w = .zero_(%x)"}, "x", kTable));
}

TEST(Simplify, KeepsACopyThatCanBeToldFromItsSource) {
  ExpectUnchanged(Simplify, Around({"y = .clone(%s)"}, "(s, y)"));
  ExpectUnchanged(Simplify, Around({"y = .clone(%s)", "w = .zero_(%s)"}));
  ExpectUnchanged(Simplify, Around({"y = .clone(%s)", "w = .zero_(%y)"}, "s"));
  ExpectUnchanged(Simplify, Around({"v = .expand(%s, 4, 2, 3)", "y = .clone(%v)"}));
  ExpectUnchanged(Simplify, Around({"m = torch._C._set_grad_enabled(False)", "y = .clone(%s)"}));
}

TEST(Simplify, KeepsACopyThatMayProtectWhatBackwardSaved) {
  ExpectUnchanged(Simplify, Program("x", {"s = .exp(%x)", "y = .clone(%s)"}, "y"));
  ExpectUnchanged(Simplify, Around({"y = .clone(%s)"}, "(s, e)"));
}

TEST(Simplify, KeepsACopyThatMayBeLaidOutOtherwise) {
  ExpectUnchanged(Simplify, Around({"f = torch.fft.ifft(%s)", "y = .clone(%f)"}));
  ExpectUnchanged(Simplify, Around({"w = .as_strided_(%s, [2], [2], 1)", "y = .clone(%s)"}));
}

TEST(Simplify, KeepsAViewWhoseShapeChangesLater) {
  for (const char* write :
       {"w = .t_(%y)", "w = .resize_(%y, 6)", "w = torch.ops.aten.set_data(%y, %x)"}) {
    ExpectUnchanged(Simplify, Around({"y = .permute(%s, 0, 1)", write}, "s"));
  }
}

TEST(Simplify, KeepsAViewThatTheCallerCouldReshapeApartFromItsSource) {
  ExpectUnchanged(Simplify, Program("x", {"y = .permute(%x, 0, 1)"}, "y"));
  ExpectUnchanged(Simplify, Program("x", {"y = .permute(%x, 0, 1)", "c = .contiguous(%y)"}, "c"));
  ExpectUnchanged(Simplify, Around({"y = .permute(%s, 0, 1)"}, "(s, y)"));
  ExpectBecomes(Simplify, Program("x", {"y = .permute(%x, 0, 1)", "v = .unbind(%y)"}, "v"),
                Program("x", {"v = .unbind(%x)"}, "v"));
  ExpectBecomes(
      Simplify,
      Program("x", {"s = .sin(%x)", "p = .permute(%s, 0, 1)", "q = .permute(%s, 0, 1)"}, "(p, q)"),
      Program("x", {"s = .sin(%x)", "q = .permute(%s, 0, 1)"}, "(s, q)"));
}

TEST(Simplify, TrustsOnlyTheShapesThatArePromised) {
  for (const char* call :
       {".view(%s, 2, 3)", "torch.ops.aten.slice.Tensor(%s, 0, 0, 5)", ".narrow(%s, 1, 0, 3)",
        ".float(%s)", "operator.mul(%s, 1)", ".sub(%s, 0.0)"}) {
    SCOPED_TRACE(call);
    const std::string text = Around({absl::StrCat("y : float32[2, 3] = ", call)});
    ExpectUnchanged(Simplify, text);
    ExpectBecomes(kWithSizes, text, kWithout);
  }
}

TEST(Simplify, TrustsOnlyTheStridesThatArePromised) {
  const std::string text =
      Program("x : float32[2, 3][3, 1]", {"s = .sin(%x)", "y = .contiguous(%s)", "e = .exp(%y)"},
              "e", kTable);
  ExpectUnchanged(kWithSizes, text);
  ExpectBecomes(kWithStrides, text, kWithout);
}

TEST(Simplify, KeepsAViewWhoseListOfSizesIsWritten) {
  for (const char* write : {"w = operator.setitem(%l, 0, 3)", "w = .reverse(%l)"}) {
    ExpectUnchanged(kWithSizes, Around({"n = .size(%s)", "l = builtins.list(%n)", write,
                                        "y = .reshape(%s, %l)"}));
  }
}

TEST(Simplify, KeepsACastOnlyWhereAutocastMayNarrowItsInput) {
  ExpectUnchanged(kWithSizes, Around({"t = .t(%s)", "p = .mm(%s, %t)", "y = .float(%p)"}));
  ExpectBecomes(kWithSizes, Around({"p = .rsqrt(%s)", "y = .float(%p)"}),
                Around({"y = .rsqrt(%s)"}));
}

TEST(Simplify, KeepsWhatOnlySeemsNeutral) {
  ExpectUnchanged(kWithSizes, Around({"y = .cpu(%s)"}));
  ExpectUnchanged(kWithSizes, Around({"y = .type_as(%s, %x)"}));
  ExpectUnchanged(kWithSizes, Around({"o = torch.ones(2)", "y = .float(%o)"}));
  ExpectUnchanged(kWithSizes, Around({"y : float32[2, 3] = .add(%s, 0)"}));      // -0.0 + 0
  ExpectUnchanged(kWithSizes, Around({"y : float32[2, 3] = .view(%s, 3, 2)"}));  // Outdated.
  ExpectUnchanged(kWithSizes,
                  Around({"n : int64[2, 3] = .long(%s)", "y : float32[2, 3] = .mul(%n, 1.0)"}));
}

}  // namespace
}  // namespace fxir
