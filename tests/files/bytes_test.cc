// The graph file: what it carries and what it refuses. Refusals that need a file to be edited are
// in tests/python/test_file_format.py.

#include <algorithm>
#include <functional>
#include <random>
#include <string>
#include <utility>

#include "fxir/ir/limits.h"
#include "fxir/serialization/file.h"
#include "fxir/serialization/print.h"
#include "fxir/tests/files/samples.h"

namespace fxir {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

const std::filesystem::path kVersion1 = FXIR_TESTS_DIR "/files/data/v1";

std::shared_ptr<GraphModule> RoundTrip(const GraphModule& gm) { return FromBytes(ToBytes(gm)); }

void ExpectEverything(const GraphModule& loaded) {
  const auto made = Everything();
  EXPECT_EQ(ToText(loaded), ToText(*made));
  EXPECT_EQ(loaded.convention(), made->convention());
  auto copy = loaded.graph().nodes().begin();
  for (const Node* node : made->graph().nodes()) {
    EXPECT_EQ((*copy)->name(), node->name());
    EXPECT_EQ((*copy)->target().details(), node->target().details());
    EXPECT_TRUE((*copy)->meta() == node->meta()) << node->name();
    ++copy;
  }
  const Arg constants = made->graph().FindNode("mix_default")->args();
  const Arg copies = loaded.graph().FindNode("mix_default")->args();
  for (size_t i = 0; i < constants.size(); ++i) {
    if (constants[i].kind() == Arg::Kind::kTensor) {
      EXPECT_THAT(copies[i].as_tensor().ToValues(), ElementsAre(0, 1, 2));
    } else {
      EXPECT_EQ(copies[i], constants[i]);
    }
  }

  EXPECT_EQ(loaded.FindSubmodule("fc"), loaded.FindSubmodule("blocks.0"));
  EXPECT_EQ(*loaded.FindParameter("tied"), *loaded.FindParameter("fc.weight"));
  const Tensor& column = loaded.FindBuffer("column")->as_tensor();
  EXPECT_EQ(column.storage(), WeightOf(loaded).storage());
  EXPECT_THAT(column.ToValues(), ElementsAre(1, 3, 5));
  EXPECT_FALSE(loaded.IsPersistent("column"));
  EXPECT_FALSE(loaded.FindBuffer("absent")->as_tensor().has_data());
}

TEST(Bundle, CarriesEverything) { ExpectEverything(*FromBundle(ToBundle(*Everything()))); }

TEST(Version1, LoadsWhole) {
  ExpectEverything(*Load(kVersion1 / "everything.fxir"));
  EXPECT_TRUE(Load(kVersion1 / "padded.fxir")->graph().output_node()->args() ==
              Repetitive()->graph().output_node()->args());
}

using Version1Files = FolderTest;

TEST_F(Version1Files, AreWhatIsWrittenToday) {
  Save(*Everything(), folder_ / "everything.fxir");
  Save(*Repetitive(), folder_ / "padded.fxir");
  ASSERT_EQ(Listing().size(), 3);
  for (const std::string& name : Listing()) {
    EXPECT_TRUE(ReadFile(folder_ / name) == ReadFile(kVersion1 / name)) << name;
  }
}

TEST(Bytes, KeepTiesButNoData) {
  const auto gm = RoundTrip(*Everything());
  EXPECT_EQ(*gm->FindParameter("tied"), *gm->FindParameter("fc.weight"));
  EXPECT_EQ(gm->FindBuffer("column")->as_tensor().storage(), WeightOf(*gm).storage());
  EXPECT_FALSE(IsMissingWeights(*WeightOf(*gm).storage()));
  EXPECT_THAT([&] { WeightOf(*gm).ToValues(); }, Refuses(ErrorCode::kNotFound, "without weights"));
}

TEST(Bytes, KeepNamesThatOnlyLookAlike) {
  const auto gm = GraphModule::Create();
  for (const char* name : {"a_1", "a_2", "a_0", "a_03", "a_", "a_3_4", "a_3_5", "a_3", "a_3x",
                           "a_999999999", "a_4294967294", "a_4294967297", "a_9", "b_9"}) {
    Node* node = gm->graph().CreateNode(Op::kCallFunction, "f", {}, {}, name);
    ASSERT_EQ(node->name(), name);
  }
  const auto loaded = RoundTrip(*gm);
  EXPECT_EQ(ToText(*loaded), ToText(*gm));

  std::string bytes = ToBytes(*gm);
  bytes.replace(bytes.find("a_2"), 3, "a_1");
  EXPECT_THAT([&] { FromBytes(bytes); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("taken")));
}

TEST(Bytes, MayHaveTheFieldsOfANodeInAnyOrder) {
  const auto gm = GraphModule::Create();
  gm->graph().Output(gm->graph().Placeholder("image"));
  std::string bytes = ToBytes(*gm);
  const size_t start = bytes.rfind("\x0a\x05image\x10");
  ASSERT_NE(start, std::string::npos);
  char* name = bytes.data() + start;
  std::rotate(name, name + 7, name + 9);  // The opcode now comes first.
  EXPECT_EQ(ToText(*FromBytes(bytes)), ToText(*gm));
}

TEST(Bytes, DoNotDependOnHistory) {
  const auto edited = Everything();
  Graph& graph = edited->graph();
  graph.EraseNode(graph.CallFunction("torch.tanh", {"unused", List{9, 9}}));
  for (Node* node : graph.nodes()) node->SetMeta(Meta(node->meta()));
  const std::string bytes = ToBytes(*Everything());
  EXPECT_EQ(ToBytes(*edited), bytes);
  EXPECT_EQ(ToBytes(*edited->Clone()), bytes);
  EXPECT_EQ(ToBytes(*FromBytes(bytes)), bytes);
}

TEST(Bytes, KeepNamesThatNewNodesThenAvoid) {
  const auto gm = Linear(0);
  Node* x = gm->graph().FindNode("x");
  gm->graph().CallFunction("torch.relu", {x});
  gm->graph().CallFunction("torch.relu", {x});
  EXPECT_EQ(RoundTrip(*gm)->graph().CallFunction("torch.relu")->name(), "relu_2");
}

TEST(Bytes, CarryANameWithAnEmptyPart) {
  for (const char* name : {"torch.nn.", ".x", "a..b", "."}) {
    const std::shared_ptr<GraphModule> gm = GraphModule::Create();
    gm->AddSubmodule("layer", Module::Create(name));
    EXPECT_EQ(RoundTrip(*gm)->FindSubmodule("layer")->type().str(), name);
  }
}

TEST(Bytes, CarryAnEmptyGraph) { EXPECT_EQ(RoundTrip(*GraphModule::Create())->graph().size(), 0); }

TEST(Bytes, CarryTheDeepestNestsThatAreAllowed) {
  const auto gm = GraphModule::Create();
  Module* innermost = gm.get();
  for (size_t depth = 0; depth < kMaxModuleDepth; ++depth) {
    innermost = &innermost->AddSubmodule(
        "m", depth < kMaxGraphDepth ? GraphModule::Create() : Module::Create());
  }
  Arg nest = gm->graph().Placeholder("x");
  for (size_t depth = 0; depth < kMaxArgDepth; ++depth) nest = List{nest};
  gm->graph().Output(nest);
  EXPECT_EQ(ToBytes(*RoundTrip(*gm)), ToBytes(*gm));
}

TEST(Bytes, AreRefusedWhenCutAtAnyByte) {
  const std::string bytes = ToBytes(*Everything());
  for (size_t size = 0; size < bytes.size(); ++size) {
    const std::string cut = bytes.substr(0, size);
    ASSERT_THAT([&] { FromBytes(cut); }, Refuses(ErrorCode::kMalformed, "cut short")) << size;
    ASSERT_EQ(IsFxirFile(cut), size > 1);
  }
}

TEST(Bytes, AreRefusedWhenOfAnotherKindOrVersion) {
  const auto load = [](std::string bytes) { return [bytes] { FromBytes(bytes); }; };
  EXPECT_THAT(load("PK\3\4"), Refuses(ErrorCode::kMalformed, "archive is cut short"));
  EXPECT_THAT(load("graph():"), Refuses(ErrorCode::kMalformed, "as text"));
  EXPECT_THAT(load(ToBundle(*Linear(0)).weights), Refuses(ErrorCode::kMalformed, "safetensors"));
  EXPECT_THAT(load("\x08\x09\x12\x07pytorch"), Refuses(ErrorCode::kMalformed, "not a .fxir file"));
  EXPECT_FALSE(IsFxirFile("\ngraph():"));

  std::string bytes = ToBytes(*Linear(0));
  EXPECT_THAT(load(bytes + bytes), Refuses(ErrorCode::kMalformed, "more follows"));
  bytes[7] = 2;
  EXPECT_THAT(load(bytes), Refuses(ErrorCode::kUnsupported, "format version is 2, newer"));
}

TEST(Bytes, LoadOrAreRefusedWhenDamaged) {
  const std::string bytes = ToBytes(*Everything());
  std::mt19937 random(7);
  int loaded = 0;
  for (int trial = 0; trial < 600; ++trial) {
    std::string damaged = bytes;
    damaged[random() % bytes.size()] = static_cast<char>(random());
    std::shared_ptr<GraphModule> gm;
    try {
      gm = FromBytes(damaged);
    } catch (const Error&) {
      continue;
    }
    ++loaded;
    ASSERT_EQ(ToBytes(*RoundTrip(*gm)), ToBytes(*gm)) << trial;
  }
  EXPECT_GT(loaded, 0);
}

TEST(Bytes, AreNotMadeOfAnInvalidGraph) {
  const auto gm = Linear(0);
  gm->Delete("fc");
  EXPECT_THAT([&] { ToBytes(*gm); }, Refuses(ErrorCode::kInvalidGraph, "'fc'"));
}

class Handle final : public Opaque {
 public:
  static Arg Of(std::function<Arg()> portable) {
    return OpaquePtr(std::make_shared<Handle>(std::move(portable)));
  }
  static Arg Closure() {
    return Of([]() -> Arg { throw Error(ErrorCode::kUnsupported, "it is a closure"); });
  }

  explicit Handle(std::function<Arg()> portable) : portable_(std::move(portable)) {}
  const void* identity() const override { return this; }
  std::string Describe() const override { return "<handle>"; }
  Arg Portable() const override { return portable_(); }

 private:
  std::function<Arg()> portable_;
};

TEST(Handles, AreSavedInTheirPortableFormAndStayTied) {
  const Arg handle = Handle::Of([] { return WeightOf(*Linear(5)); });
  const auto gm = Linear(0);
  gm->AddParameter("fc.weight", handle);
  gm->graph().FindNode("fc")->UpdateKwarg("both", List{gm->graph().FindNode("x"), handle});
  const auto loaded = FromBundle(ToBundle(*gm));
  EXPECT_THAT(WeightOf(*loaded).ToValues(), ElementsAre(5, 6, 7, 8));
  EXPECT_EQ((*loaded->graph().FindNode("fc")->kwarg("both"))[1], Arg(WeightOf(*loaded)));
}

TEST(Handles, RefuseASaveWhereBehaviourWouldBeLost) {
  const auto save_after = [](const std::function<void(GraphModule&, Node*)>& edit) {
    const auto gm = Linear(0);
    edit(*gm, gm->graph().FindNode("fc"));
    return [gm] { ToBytes(*gm); };
  };
  const auto refuses = [](const std::string& text) {
    return Refuses(ErrorCode::kUnsupported, text);
  };
  EXPECT_THAT(
      save_after([](GraphModule&, Node* fc) { fc->InsertArg(1, Tuple{Handle::Closure()}); }),
      refuses("the arguments of node 'fc': it is a closure"));
  EXPECT_THAT(save_after([](GraphModule& gm, Node* fc) {
                fc->SetTarget(Op::kCallFunction,
                              gm.graph().Intern("f", {.callable = Handle::Closure()}));
              }),
              refuses("the target of node 'fc'"));
  EXPECT_THAT(save_after([](GraphModule& gm, Node*) {
                gm.AddSubmodule("fc.inner", Module::Create())
                    .hooks()
                    .Set("_forward_hooks", Handle::Closure());
              }),
              refuses("'_forward_hooks' of module 'fc.inner', which node 'fc' calls: it is a"));
  EXPECT_THAT(save_after([](GraphModule& gm, Node*) {
                gm.AddSetting("fc.act", Handle::Of([] { return Arg(); }));
              }),
              refuses("<handle> has no portable form"));
  EXPECT_THAT(
      save_after([](GraphModule& gm, Node*) { gm.AddBuffer("odd", Handle::Of([] { return 3; })); }),
      refuses("the buffer 'odd' of the root module"));
  EXPECT_THAT(
      save_after([](GraphModule& gm, Node*) {
        gm.set_convention({.kind = CallingConvention::Kind::kCustom, .custom = Handle::Closure()});
      }),
      refuses("calling convention"));
}

TEST(Handles, InMetadataAreDroppedAndReported) {
  const auto gm = Linear(0);
  gm->meta().Set("origin", Handle::Of([] { return Arg(); }));
  gm->graph().FindNode("fc")->SetMeta(
      {.value = Value::Tuple({Value::Scalar(1), Value::Scalar(Handle::Closure())}),
       .extra = {{"from_node", List{"lost", Handle::Closure()}},
                 {"kept", Handle::Of([] { return 3; })}}});
  SaveReport report;
  const std::string bytes = ToBytes(*gm, &report);
  EXPECT_THAT(report.dropped_meta, ElementsAre("from_node", "origin", "val"));

  const auto loaded = FromBytes(bytes);
  EXPECT_TRUE(loaded->graph().FindNode("fc")->meta() ==
              (Meta{.value = Value::Tuple({Value::Scalar(1), Value()}), .extra = {{"kept", 3}}}));
  EXPECT_EQ(ToBytes(*loaded, &report), bytes);
  EXPECT_THAT(report.dropped_meta, IsEmpty());
}

TEST(Handles, InMetadataCostFewExceptions) {
  const auto gm = GraphModule::Create();
  int exceptions = 0;
  const auto fail = [&]() -> Arg {
    ++exceptions;
    throw Error(ErrorCode::kUnsupported, "no");
  };
  for (int i = 0; i < 1000; ++i) {
    gm->graph().CallFunction("torch.rand")->SetMeta({.extra = {{"from_node", Handle::Of(fail)}}});
  }
  ToBytes(*gm);
  EXPECT_THAT(exceptions, testing::AllOf(testing::Gt(0), testing::Lt(20)));
}

}  // namespace
}  // namespace fxir
