// .pt2 archives without torch: two that torch 2.14 wrote, and what can go wrong with them.
// tests/python/test_pt2.py compares with torch itself.

#include <cstdint>
#include <cstring>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_replace.h"
#include "fxir/interop/pt2/internal/sympy_text.h"
#include "fxir/interop/pt2/internal/zip.h"
#include "fxir/serialization/file.h"
#include "fxir/serialization/print.h"
#include "fxir/tests/files/samples.h"

namespace fxir {
namespace {

namespace fs = std::filesystem;
namespace pt2 = internal::pt2;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Entries = std::map<std::string, std::string>;

constexpr ErrorCode kMalformed = ErrorCode::kMalformed;
constexpr ErrorCode kUnsupported = ErrorCode::kUnsupported;
constexpr ErrorCode kLimitExceeded = ErrorCode::kLimitExceeded;
constexpr const char* kModel = "models/model.json";
constexpr const char* kConfig = "data/weights/model_weights_config.json";

// linear.pt2 is `count.add_(1); return fc(x).max(0)[0] * scale` for an even batch, where fc.weight
// counts from 0 to 7. branches.pt2 has a cond, derived sizes, a constant input and a nonzero.
fs::path Sample(const std::string& name) {
  return fs::path(FXIR_TESTS_DIR) / "files/data/pt2" / name;
}

Entries Unpack(const fs::path& path) {
  pt2::ZipReader zip(ReadFile(path));
  Entries entries;
  for (const std::string& name : zip.NamesIn("")) entries[name] = zip.TakeText(name);
  return entries;
}

std::string Pack(const Entries& entries,
                 const std::function<void(pt2::ZipWriter&)>& add = nullptr) {
  std::string bytes;
  pt2::ZipWriter zip("top", pt2::ZipWriter::SinkInto(bytes));
  for (const auto& [name, contents] : entries) zip.Add(name, contents);
  if (add) add(zip);
  zip.Finish();
  return bytes;
}

std::string Replaced(std::string text, const std::string& old, const std::string& with) {
  EXPECT_GT(absl::StrReplaceAll({{old, with}}, &text), 0) << old;
  return text;
}

std::string Repeated(std::string_view text, int count) {
  std::string out;
  while (count-- > 0) out += text;
  return out;
}

auto Reading(const std::string& bytes) {
  return [bytes] { FromBytes(bytes); };
}

const Tensor& Weight(const GraphModule& gm) { return gm.FindParameter("fc.weight")->as_tensor(); }

class Archive : public FolderTest {
 protected:
  const fs::path archive_ = folder_ / "model.pt2";
  const Entries linear_ = Unpack(Sample("linear.pt2"));
};

TEST_F(Archive, GivesTheModuleWithItsWeightsMapped) {
  const auto gm = Load(Sample("linear.pt2"));
  EXPECT_THAT(Weight(*gm).ToValues(), ElementsAre(0, 1, 2, 3, 4, 5, 6, 7));
  float last = 0;
  std::memcpy(&last, Weight(*gm).storage()->data() + 7 * sizeof(float), sizeof(float));
  EXPECT_EQ(last, 7);
  const Node* linear = gm->graph().FindNode("linear");
  EXPECT_EQ(linear->value().ToString(), "float32[s77, 2]");
  EXPECT_EQ(linear->module_type(), "torch.nn.Linear");
  EXPECT_EQ(linear->operand(1)->op(), Op::kGetAttr);
}

TEST_F(Archive, SolvesDerivedSizesForTheirSymbol) {
  const auto gm = Load(Sample("branches.pt2"));
  const Expr rows = gm->graph().FindNode("x")->value().tensor().sizes[0];
  EXPECT_EQ(rows.ToString(), "2*s40");
  EXPECT_EQ(rows.Evaluate(), Number(int64_t{6}));
}

TEST_F(Archive, ComesBackTheSameAndIsAligned) {
  for (const char* name : {"linear.pt2", "branches.pt2"}) {
    const auto gm = Load(Sample(name));
    Save(*gm, archive_);
    const auto back = Load(archive_);
    EXPECT_EQ(ToText(*back), ToText(*gm));
    const std::string first = ReadFile(archive_);
    Save(*back, archive_);  // Over the file that its weights are in.
    EXPECT_EQ(ReadFile(archive_), first);
    if (back->FindParameter("fc.weight") == nullptr) continue;
    EXPECT_EQ(reinterpret_cast<uintptr_t>(Weight(*back).storage()->data()) % 64, 0);
    EXPECT_EQ(Weight(*back).ToValues().back(), 7);
  }
}

TEST_F(Archive, OlderOnesHaveNoNamesForTheirCalls) {
  Entries entries = linear_;
  for (const std::string name : {"add_", "linear", "max_1", "mul"}) {
    entries[kModel] = Replaced(entries[kModel], R"(null, "name": ")" + name + "\"", "null");
  }
  EXPECT_THAT(ToString(FromBytes(Pack(entries))->graph()),
              HasSubstr("%linear : [num_users=1] = call_function[target=torch.ops.aten.linear"));
}

TEST_F(Archive, CanLeaveOutSourcePaths) {
  const auto gm = Load(Sample("linear.pt2"));
  for (const fs::path& path : {archive_, path_}) {
    Save(*gm, path, {.source_paths = false});
    EXPECT_THAT(ReadFile(path), Not(HasSubstr("/home")));
    EXPECT_EQ(Load(path)->graph().FindNode("mul")->meta().stack_trace.view(),
              "File \"model.py\", line 7, in forward\n    return x");
  }
  EXPECT_THAT(ToBytes(*gm), HasSubstr("/home/user/project"));
}

TEST_F(Archive, IsNotReplacedByASaveThatFailsOrLosesItsWeights) {
  const std::string good = Pack(linear_);
  WriteFile(archive_, good);
  const auto without_data = FromBytes(ToBytes(*Load(archive_)));
  EXPECT_THAT([&] { Save(*without_data, archive_); },
              Refuses(ErrorCode::kInvalidArgument, "would be lost"));

  std::string damaged = good;
  damaged[damaged.find(linear_.at("data/weights/weight_0")) + 5] ^= 1;
  const auto gm = FromBytes(damaged);
  EXPECT_THAT([&] { Save(*gm, archive_); }, Refuses(kMalformed, "weight_0' fails its checksum"));
  EXPECT_EQ(ReadFile(archive_), good);
  EXPECT_THAT(Listing(), ElementsAre("model.pt2"));

  Save(*without_data, archive_, {.weights = false});
  EXPECT_FALSE(Weight(*Load(archive_)).has_data());

  WriteFile(archive_, Pack({{"data.pkl", "."}}));
  EXPECT_THAT([&] { Save(*without_data, archive_); },
              Refuses(ErrorCode::kInvalidArgument, "would destroy"));
}

TEST_F(Archive, RefusesADamagedZip) {
  const std::string good = Pack(linear_);
  for (size_t size = 4; size < good.size(); size += 97) {
    EXPECT_THAT(Reading(good.substr(0, size)), Refuses(kMalformed, "cut short")) << size;
  }
  EXPECT_THAT(Reading(Replaced(good, "aten.mul", "aten.div")), Refuses(kMalformed, "checksum"));
  EXPECT_THAT(Reading(Replaced(good, "top/byteorder", "top/../../etc")),
              Refuses(kMalformed, "leaves the archive"));
  EXPECT_THAT(Reading(Replaced(good, "top/byteorder", "/etc/password")),
              Refuses(kMalformed, "leaves the archive"));
  EXPECT_THAT(Reading(Replaced(good, "top/byteorder", "pot/byteorder")),
              Refuses(kMalformed, "outside the folder"));
  EXPECT_THAT(Reading(Replaced(good, "weights/weight_1", "weights/weight_0")),
              Refuses(kMalformed, "occurs twice"));
  EXPECT_THAT(
      Reading(Pack(linear_, [](pt2::ZipWriter& zip) { zip.AddZeros("extra/bomb", 96 << 20); })),
      Refuses(kLimitExceeded, "'top/extra/bomb' inflates"));
}

TEST_F(Archive, RefusesOtherEntriesByName) {
  const auto with = [&](const std::string& name, const std::string& contents = "") {
    Entries entries = linear_;
    entries[name] = contents;
    return Reading(Pack(entries));
  };
  EXPECT_THAT(with("data/novel/thing"), Refuses(kUnsupported, "'data/novel/thing'"));
  EXPECT_THAT(with("data/aotinductor/model/a.so"), Refuses(kUnsupported, "AOTInductor"));
  EXPECT_THAT(with("models/other.json"), Refuses(kUnsupported, "models/other.json"));
  EXPECT_THAT(with("data/weights/model.pt"), Refuses(kUnsupported, "torch.export.load(OLD)"));
  EXPECT_THAT(with("byteorder", "big"), Refuses(kUnsupported, "'big'"));
  EXPECT_THAT(with("archive_version", "1"), Refuses(kUnsupported, "archive_version"));
  EXPECT_THAT(with("data/weights/weight_0", "short"), Refuses(kMalformed, "'fc.weight'"));
  EXPECT_THAT(with(kModel), Refuses(kMalformed, "is not JSON"));
  EXPECT_THAT(with(kModel, Repeated("[", 5000) + Repeated("]", 5000)),
              Refuses(kLimitExceeded, "deep"));
  EXPECT_THAT(Reading(Pack({{"serialized_exported_program.json", "{}"}})),
              Refuses(kUnsupported, "torch 2.8 or older"));
  EXPECT_THAT(Reading(Pack({{"data.pkl", "."}})), Refuses(kMalformed, "a checkpoint"));
}

TEST_F(Archive, RefusesWhatItDoesNotUnderstandByName) {
  const std::string symbol = "Symbol('s77', positive=True, integer=True)";
  const struct {
    const char* entry;
    std::string old, with;
    ErrorCode code;
    std::string message;
  } cases[] = {
      {kModel, R"("major": 8)", R"("major": 9)", kUnsupported, "schema is 9.20"},
      {kModel, R"("verifiers")", R"("novel": 1, "verifiers")", kUnsupported, "'novel'"},
      {kModel, R"("verifiers")", R"("guards_code": [], "verifiers")", kMalformed, "twice"},
      {kModel, R"("torch_fn")", R"("remark")", kUnsupported, "'remark'"},
      {kModel, R"({"as_int": 1}, "kind")", R"({"as_novel": 1}, "kind")", kUnsupported,
       "'as_novel'"},
      {kModel, R"("dtype": 5)", R"("dtype": 99)", kUnsupported, "'dtype' numbered 99"},
      {kModel, R"("name": "bias")", R"("name": "bais")", kUnsupported, "'bais'"},
      {kModel, "torch.ops.aten.mul.Tensor", "os.system", kUnsupported, "'os.system'"},
      {kModel, "torch.ops.aten.mul.Tensor", "torch.load", kUnsupported, "'torch.load'"},
      {kModel, symbol, "exec(" + symbol + ")", kUnsupported, "'exec'"},
      {kModel, symbol, symbol + ".name", kMalformed, "after its end"},
      {kModel, symbol, "Pow(Integer(9), Integer(99999999))", kLimitExceeded, "exponent"},
      {kModel, symbol, Repeated("Abs(", 300) + symbol + Repeated(")", 300), kLimitExceeded, "deep"},
      {kModel, "(L['x'].size()[0] % 2) == 0", "open('x')", kUnsupported, "open('x')"},
      {kModel, R"("s77": {)", R"("3*s77": {)", kUnsupported, "`3*s77`"},
      {kModel, R"("arg": {"as_tensor": {"name": "linear"}})",
       R"("arg": {"as_tensor": {"name": "mul"}})", kMalformed, "'mul' is used before"},
      {kModel, R"("persistent": true)", R"("persistent": false)", kMalformed, "'count'"},
      {kConfig, R"("use_pickle": false)", R"("use_pickle": true)", kUnsupported, "'fc.weight'"},
      {kConfig, "weight_0", "../../weight_0", kMalformed, "leaves the archive"},
      {kConfig, "weight_0", "weight_9", kMalformed, "weight_9' is missing"},
      {kConfig, R"("fc.bias")", R"("bias")", kMalformed, "lacks the weight 'fc.bias'"},
      {kConfig, R"(offset": {"as_int": 0})", R"(offset": {"as_int": 1})", kMalformed,
       "'fc.weight'"},
      {kConfig, R"(offset": {"as_int": 0})", R"(offset": {"as_int": -1})", kMalformed, "negative"},
      {kConfig, R"({"as_int": 4})", R"({"as_int": 9223372036854775807})", kLimitExceeded,
       "overflow"},
  };
  for (const auto& each : cases) {
    Entries entries = linear_;
    entries[each.entry] = Replaced(entries[each.entry], each.old, each.with);
    EXPECT_THAT(Reading(Pack(entries)), Refuses(each.code, each.message)) << each.with;
  }
}

TEST_F(Archive, KeepsTheArgumentNamesOfAnUnknownOperator) {
  Entries entries = linear_;
  entries[kModel] = Replaced(entries[kModel], "aten.linear.default", "mine.affine.default");
  Save(*FromBytes(Pack(entries)), path_);
  const auto gm = Load(path_);
  Save(*gm, archive_);
  EXPECT_THAT(Unpack(archive_)[kModel], HasSubstr(R"(affine.default","inputs":[{"name":"input")"));

  Node* product = gm->graph().FindNode("mul");
  const Value value = product->value();
  product->SetTarget("torch.ops.mine.other.default");
  product->SetValue(value);
  EXPECT_THAT([&] { Save(*gm, archive_); },
              Refuses(kUnsupported, "argument 0 of torch.ops.mine.other.default"));
}

TEST(SympyText, IsPrintedAsItWasRead) {
  for (const std::string_view text :
       {"FloorDiv(Add(Symbol('s0', positive=True, integer=True), Integer(-1)), Integer(2))",
        "GreaterThan(Mul(Rational(Integer(1), Integer(2)), Symbol('u0', integer=True)), "
        "Integer(0))",
        "Piecewise(ExprCondPair(Float('0.5', precision=53), false), ExprCondPair(-oo, true))"}) {
    EXPECT_EQ(pt2::PrintSrepr(pt2::ParseSrepr(text, [](Symbol symbol) { return Expr(symbol); })),
              text);
  }
  EXPECT_THAT([] { pt2::PrintSrepr(Expr("eval", {1})); }, Refuses(kUnsupported, "'eval'"));
}

TEST(SympyText, KeysAreInSympysOrder) {
  const Expr a(Symbol{.name = "s1"});
  const Expr b(Symbol{.name = "s2"});
  EXPECT_EQ(pt2::SympyStr(Expr("Add", {-1, Expr("Mul", {b, 2, a}), b, a})),
            "2*s1*s2 + s1 + s2 - 1");
  EXPECT_EQ(pt2::SympyStr(Expr("Sub", {8, a})), "8 - s1");
  EXPECT_EQ(pt2::SympyStr(Expr("Add", {1, Expr("FloorDiv", {a - 1, 2})})), "(((s1 - 1)//2)) + 1");
}

}  // namespace
}  // namespace fxir
