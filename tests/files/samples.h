// What the tests of files share: modules to save, a folder to save them in, and matchers.

#ifndef FXIR_TESTS_FILES_SAMPLES_H_
#define FXIR_TESTS_FILES_SAMPLES_H_

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/ir/graph_module.h"

namespace fxir {

// Uses every message and field of the schema but padding and contracts. data/v1 holds it, so it is
// frozen.
std::shared_ptr<GraphModule> Everything();

// A module that repeats so much that its file needs padding. Frozen likewise.
std::shared_ptr<GraphModule> Repetitive();

// `return fc(x)`, where the four elements of `fc.weight` count up from `first`.
std::shared_ptr<GraphModule> Linear(double first);
const Tensor& WeightOf(const GraphModule& linear);

std::string ReadFile(const std::filesystem::path& path);
void WriteFile(const std::filesystem::path& path, std::string_view bytes);

// Matches a callable that throws an Error with this code, and this text in its message.
inline auto Refuses(ErrorCode code, const std::string& text) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::code, code),
                     testing::Property(&Error::what, testing::HasSubstr(text))));
}

// A test with an empty folder of its own.
class FolderTest : public testing::Test {
 protected:
  FolderTest();
  ~FolderTest() override { std::filesystem::remove_all(folder_); }

  std::vector<std::string> Listing() const;  // Sorted.
  std::filesystem::path OnlyWeightsFile() const;

  std::filesystem::path folder_;
  std::filesystem::path path_;  // model.fxir in that folder.
};

}  // namespace fxir

#endif  // FXIR_TESTS_FILES_SAMPLES_H_
