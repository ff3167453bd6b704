#include "fxir/passes/pipeline.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "fxir/ir/error.h"
#include "fxir/serialization/parse.h"

namespace fxir {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class Pipeline : public ::testing::Test {
 protected:
  std::shared_ptr<GraphModule> module_ = Parse(R"(
    graph():
      %x = placeholder[target=x]
      %a = call_method[target=sin](args = (%x,))
      %b = call_method[target=sin](args = (%x,))
      %c = call_method[target=cos](args = (%b,))
      return a)");
};

TEST_F(Pipeline, ReportsEachPass) {
  const std::vector<PassReport> reports = RunPasses(*module_, "cse, dce,dce");
  ASSERT_EQ(reports.size(), 3);
  EXPECT_EQ(reports[0].name, "cse");
  EXPECT_EQ(reports[0].changes, 1);
  EXPECT_EQ(reports[1].changes, 1);
  EXPECT_EQ(reports[2].changes, 0);
}

TEST_F(Pipeline, RunsNothingIfANameIsUnknown) {
  EXPECT_THAT([&] { RunPasses(*module_, "dce,prun"); },
              ThrowsMessage<Error>(HasSubstr("did you mean 'prune'")));
  EXPECT_EQ(module_->graph().size(), 5);
}

TEST_F(Pipeline, NamesThePassThatBreaksTheGraph) {
  RegisterPass({"scramble", "Break the order", [](GraphModule& module) {
                  module.graph().FindNode("c")->Append(module.graph().FindNode("b"));
                  return PassResult{1};
                }});
  EXPECT_EQ(ListPasses().back().name, "scramble");
  EXPECT_THAT([&] { RunPasses(*module_, "sort,scramble,dce"); },
              ThrowsMessage<Error>(HasSubstr("invalid after the pass 'scramble'")));
}

TEST_F(Pipeline, NamesThePassThatBreaksTheGraphAndReportsNoChange) {
  const Pass idle{"idle", "", [](GraphModule&) { return PassResult(); }};
  const Pass quiet{"quiet", "", [](GraphModule& module) {
                     module.graph().FindNode("c")->Append(module.graph().FindNode("b"));
                     return PassResult();
                   }};
  EXPECT_THAT([&] { RunPasses(*module_, std::vector{idle, quiet, FindPasses("dce")[0]}); },
              ThrowsMessage<Error>(HasSubstr("invalid after the pass 'quiet':")));

  // No pass is blamed for the graph that it was given, which a later one may mend.
  const Pass busy{"busy", "", [](GraphModule&) { return PassResult{1}; }};
  EXPECT_THAT([&] { RunPasses(*module_, {&busy, 1}); },
              ThrowsMessage<Error>(HasSubstr("as it was before")));
  EXPECT_EQ(RunPasses(*module_, std::vector{idle, FindPasses("sort")[0]}).back().changes, 1);
}

TEST_F(Pipeline, NamesThePassThatThrows) {
  const Pass pass{"erase", "", [](GraphModule& module) {
                    module.graph().EraseNode(module.graph().FindNode("a"));
                    return PassResult{1};
                  }};
  EXPECT_THAT([&] { RunPasses(*module_, {&pass, 1}); },
              ThrowsMessage<Error>(HasSubstr("the pass 'erase' failed")));
}

TEST_F(Pipeline, ConfiguresAPassWithItsOptions) {
  RegisterPass({.name = "rename",
                .summary = "Give the first node a name",
                .run = nullptr,
                .options = {{"to", PassOption::Kind::kText, "The new name"}},
                .configure = [](const PassOptions& given) -> PassFunction {
                  return [name = given.Get<std::string>("to", "first")](GraphModule& module) {
                    (*module.graph().nodes().begin())->Rename(name);
                    return PassResult{1};
                  };
                }});
  RunPasses(*module_, "rename{ to=image }, dce{}");
  EXPECT_NE(module_->graph().FindNode("image"), nullptr);
  ListPasses().back().run(*module_);
  EXPECT_NE(module_->graph().FindNode("first"), nullptr);
}

TEST_F(Pipeline, RunsNothingIfAnOptionIsWrong) {
  for (const auto& [passes, message] : std::vector<std::pair<std::string, std::string>>{
           {"dce,cse{fast}", "there is no option 'fast'; it takes none"},
           {"dce,specialize{dims=n=2}", "it takes {dim=TEXT... input=TEXT...}"},
           {"dce,specialize{dim=n}", "dim 'n' is not like s0=32"},
           {"dce,specialize{dim}", "'dim' needs a value"},
           {"dce,specialize{dim=n=2", "lack a closing }"},
           {"dce,specialize{dim='n=2}", "lack a closing '"},
           {"dce,{dim=n=2}", "expected the name of a pass"},
           {"dce}", "expected the name of a pass"}}) {
    const std::string& list = passes;
    EXPECT_THAT([&] { RunPasses(*module_, list); }, ThrowsMessage<Error>(HasSubstr(message)));
  }
  EXPECT_EQ(module_->graph().size(), 5);
}

TEST_F(Pipeline, HandsOnWhatAPassLeftUndone) {
  const Pass pass{"shy", "", [](GraphModule&) { return PassResult{0, {"'a' stays"}}; }};
  EXPECT_THAT(RunPasses(*module_, {&pass, 1})[0].notes, ::testing::ElementsAre("'a' stays"));
}

TEST_F(Pipeline, RefusesABadOrBuiltinName) {
  const auto nothing = [](GraphModule&) { return PassResult(); };
  EXPECT_THROW(RegisterPass({"a,b", "", nothing}), Error);
  EXPECT_THROW(RegisterPass({"dce", "", nothing}), Error);
  EXPECT_THROW(RegisterPass({"empty", "", nullptr}), Error);
  EXPECT_THROW(RegisterPass({"deaf", "", nothing, {{"limit"}}}), Error);
}

}  // namespace
}  // namespace fxir
