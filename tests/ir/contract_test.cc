// What is promised of a graph's inputs: through edits, files and text, and as its checks imply it.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <initializer_list>
#include <memory>
#include <string>

#include "fxir/fxir.h"

namespace fxir {
namespace {

using Level = InputContract::Level;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kStated = R"(graph():
    %x : float32[4, 3] = placeholder[target=x] {contract=float32[n, 3]}
    %y = placeholder[target=y] {contract=int64[2*n][1]}
    %z = placeholder[target=z] {contract=bool[][]{offset=0}}
    %n = placeholder[target=n] {contract=SymInt(n)}
    %free : float32[2] = placeholder[target=free]
    return x

$n = symbol int {lower=1, upper=9}
)";

InputContract ContractOf(const GraphModule& gm, const char* name) {
  return gm.graph().FindNode(name)->contract();
}

// A module whose guards assert `conditions` of two matrices and an integer.
std::shared_ptr<GraphModule> Guarded(std::initializer_list<const char*> conditions) {
  std::string guards;
  for (const char* condition : conditions)
    guards += std::string(", (SymBool(") + condition + "), '')";
  return Parse(R"(graph():
    %x : float32[s0, 3] = placeholder[target=x]
    %y : int64[8, 3] = placeholder[target=y]
    %k : 5 = placeholder[target=k]
    %checks = call_module[target=_guards_fn](args = (%x, %y, %k))
    return x
@_guards_fn = module torch.nn.Module(guards=Object(fxir.guards)" +
               guards + R"())
$s0 = symbol int {hint=4, lower=2})");
}

TEST(Contract, KeepsOnlyWhatItsLevelCovers) {
  const Value value = TensorType{.sizes = {2}, .strides = {{3}}, .offset = 4, .device = "cuda:0"};
  EXPECT_EQ(InputContract(value, Level::kSizes).value().tensor(),
            (TensorType{.sizes = {2}, .device = ""}));
  EXPECT_EQ(InputContract(value, Level::kStrides).value().tensor().offset, 0);
  EXPECT_EQ(InputContract(value, Level::kOffset).value().tensor().offset, 4);
  EXPECT_EQ(InputContract(TensorType{.sizes = {2}}, Level::kOffset).level(), Level::kSizes);
  EXPECT_THROW(InputContract(Value::Tuple({value}), Level::kSizes), Error);
}

TEST(Contract, OutlastsMetadataAndStaysWithItsCallers) {
  const auto gm = Parse(kStated);
  const InputContract before = ContractOf(*gm, "x");
  EXPECT_EQ(before.value().ToString(), "float32[n, 3]");
  Node* x = gm->graph().FindNode("x");
  x->SetMeta({});
  gm->graph().EraseNode(gm->graph().FindNode("y"));
  EXPECT_EQ(x->contract(), before);
  EXPECT_EQ(ContractOf(*gm->Clone(), "x"), before);
  EXPECT_EQ(ContractOf(*gm->Clone(), "z").level(), Level::kOffset);
  EXPECT_FALSE(Graph().NodeCopy(x)->contract().promises_anything());
  EXPECT_THROW(gm->graph().output_node()->SetContract(before), Error);
}

TEST(Contract, ComesBackFromFilesAndText) {
  const auto gm = Parse(kStated);
  EXPECT_EQ(ToText(*gm), kStated);
  EXPECT_EQ(ToText(*FromBytes(ToBytes(*gm))), kStated);
}

TEST(Contract, IsComparedWithTheValues) {
  const auto gm = Parse(kStated);
  std::string wider = kStated;
  const auto other = Parse(wider.replace(wider.find("upper=9"), 7, "upper=99"));
  EXPECT_TRUE(StructurallyEqual(*gm, *other));
  EXPECT_FALSE(StructurallyEqual(*gm, *other, {.values = true}));
  EXPECT_THAT(Diff(*gm, *other, {.values = true}), HasSubstr("{contract=float32[n<1..99>, 3]}"));
}

TEST(Contract, FollowsFromGuards) {
  const auto gm = Guarded({"Eq(Size(Input(0), 1), 3)", "Eq(Size(Input(1), 1), Size(Input(0), 1))",
                           "Eq(2*Size(Input(0), 0), Size(Input(1), 0))", "Eq(Input(2), 5)",
                           "Gt(51, Size(Input(0), 0))", "Ne(Size(Input(0), 0), 0)"});
  EXPECT_EQ(ContractOf(*gm, "x").value().ToString(), "float32[s0, 3]");
  EXPECT_EQ(ContractOf(*gm, "y").value().ToString(), "int64[2*s0, 3]");
  EXPECT_EQ(ContractOf(*gm, "k").value().ToString(), "5");
  const Symbol size = ContractOf(*gm, "x").value().tensor().sizes[0].symbol();
  EXPECT_EQ(size.lower, Number(int64_t{1}));
  EXPECT_EQ(size.upper, Number(int64_t{50}));
  EXPECT_THAT(ToText(*gm), Not(HasSubstr("contract")));
}

TEST(Contract, TakesNoSizeFromTheRecordedExample) {
  const auto gm =
      Guarded({"Or(Eq(Size(Input(0), 1), 3), Eq(Input(2), 5))", "Eq(Size(Input(1), 2), 1)"});
  EXPECT_EQ(ContractOf(*gm, "x").value().ToString(), "float32[s0, x_dim1]");
  EXPECT_EQ(ContractOf(*gm, "x").value().tensor().sizes[0].symbol().lower, Number(int64_t{0}));
  EXPECT_FALSE(ContractOf(*gm, "y").promises_anything());  // Its recorded rank is wrong.
  EXPECT_EQ(ContractOf(*gm, "k").value().ToString(), "k_dim0");
}

TEST(Contract, ThatIsWeakerThanTheChecksIsSavedSo) {
  const auto gm = Guarded({});
  gm->graph().FindNode("x")->SetContract({});
  for (const auto& copy : {FromBytes(ToBytes(*gm)), Parse(ToText(*gm))}) {
    EXPECT_FALSE(ContractOf(*copy, "x").promises_anything());
    EXPECT_TRUE(ContractOf(*copy, "y").promises_anything());
  }
}

}  // namespace
}  // namespace fxir
