#include "fxir/interop/extension/plugin.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>

#include "fxir/ir/error.h"
#include "fxir/passes/pipeline.h"

namespace fxir {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Property;
using ::testing::Throws;

std::filesystem::path PluginPath(const std::string& name) {
  return FXIR_PLUGIN_DIR "/" + name + ".so";
}

template <typename... Parts>
void ExpectRefused(const std::filesystem::path& path, ErrorCode code, const Parts&... parts) {
  EXPECT_THAT([&] { LoadPlugin(path); },
              Throws<Error>(AllOf(
                  Property(&Error::code, code),
                  Property(&Error::what, AllOf(HasSubstr(path.string()), HasSubstr(parts)...)))));
}

TEST(Plugin, RegistersAPassThatRunsByName) {
  LoadPlugin(PluginPath("good"));
  const auto module = GraphModule::Create();
  module->graph().Output(module->graph().Placeholder("x"));
  RunPasses(*module, "rename_module");
  EXPECT_EQ(module->name(), "Renamed");
}

TEST(Plugin, IsInitialisedOnceHoweverItIsNamed) {
  const std::filesystem::path path = PluginPath("good");
  LoadPlugin(path);
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(path.parent_path());
  EXPECT_NO_THROW(LoadPlugin(path.filename()));
  std::filesystem::current_path(before);
  EXPECT_EQ(FindPasses("rename_module").front().summary, "1");
}

TEST(Plugin, OfAnotherReleaseIsNotRun) {
  ExpectRefused(PluginPath("stale"), ErrorCode::kUnsupported, "was built with fxir 0.9",
                "rebuild it with " FXIR_BUILD_TAG);
}

TEST(Plugin, ThatThrowsIsNamedEachTime) {
  ExpectRefused(PluginPath("throwing"), ErrorCode::kInvalidArgument, "no licence");
  ExpectRefused(PluginPath("throwing"), ErrorCode::kInvalidArgument, "no licence");
}

TEST(Plugin, WhatIsNoPluginIsRefused) {
  ExpectRefused(PluginPath("absent"), ErrorCode::kNotFound, "no such file");
  ExpectRefused(PluginPath("no_entry"), ErrorCode::kInvalidArgument, "FXIR_PLUGIN()");
  ExpectRefused(FXIR_TESTS_DIR "/CMakeLists.txt", ErrorCode::kUnsupported, "rebuild it");
}

}  // namespace
}  // namespace fxir
