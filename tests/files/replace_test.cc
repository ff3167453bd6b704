// What a save keeps of the files that it replaces, and which it refuses to replace.

#include <sys/stat.h>
#include <unistd.h>

#ifdef __linux__
#include <sys/xattr.h>
#endif

#include <string>

#include "fxir/serialization/file.h"
#include "fxir/tests/files/samples.h"

namespace fxir {
namespace {

namespace fs = std::filesystem;

struct stat StatusOf(const fs::path& path) {
  struct stat status{};
  EXPECT_EQ(stat(path.c_str(), &status), 0) << path;
  return status;
}

mode_t ModeOf(const fs::path& path) { return StatusOf(path).st_mode & 0777; }

using Replacing = FolderTest;

TEST_F(Replacing, KeepsTheModeOfEachFile) {
  Save(*Linear(1), path_);
  for (const mode_t mode : {0600, 0660}) {
    for (const double first : {1, 2}) {  // Other weights and the same ones, in turn.
      chmod(path_.c_str(), 0644);
      chmod(OnlyWeightsFile().c_str(), mode);
      Save(*Linear(first), path_);
      EXPECT_EQ(ModeOf(path_), 0644);
      EXPECT_EQ(ModeOf(OnlyWeightsFile()), mode);
    }
  }
}

TEST_F(Replacing, KeepsPrivateTheWeightsOfARenamedFile) {
  Save(*Linear(1), folder_ / "old.fxir");
  const fs::path old_weights = OnlyWeightsFile();
  chmod(old_weights.c_str(), 0600);
  fs::rename(folder_ / "old.fxir", path_);
  Save(*Load(path_), path_);
  fs::remove(old_weights);
  EXPECT_EQ(ModeOf(OnlyWeightsFile()), 0600);
}

TEST_F(Replacing, KeepsTheOwnerAndGroup) {
  Save(*Linear(1), path_);
  if (chown(path_.c_str(), 1234, 4321) != 0) GTEST_SKIP() << "only root can give a file away";
  ASSERT_EQ(chown(OnlyWeightsFile().c_str(), 1234, 5432), 0);
  Save(*Linear(2), path_);
  EXPECT_EQ(StatusOf(path_).st_uid, 1234);
  EXPECT_EQ(StatusOf(path_).st_gid, 4321);
  EXPECT_EQ(StatusOf(OnlyWeightsFile()).st_gid, 5432);
}

#ifdef __linux__
TEST_F(Replacing, KeepsTheAclAndInheritsNone) {
  using namespace std::string_literals;
  // u::rw-, u:1234:r--, g::---, m::r--, o::---
  const std::string acl =
      "\2\0\0\0\1\0\6\0\xff\xff\xff\xff\2\0\4\0\xd2\4\0\0\4\0\0\0\xff\xff\xff\xff"
      "\x10\0\4\0\xff\xff\xff\xff\x20\0\0\0\xff\xff\xff\xff"s;
  const auto set = [&](const fs::path& path, const char* name) {
    return setxattr(path.c_str(), name, acl.data(), acl.size(), 0) == 0;
  };
  const auto acl_of = [](const fs::path& path) {
    char bytes[256];
    const ssize_t size = getxattr(path.c_str(), "system.posix_acl_access", bytes, sizeof bytes);
    return std::string(bytes, size < 0 ? 0 : size);
  };
  Save(*Linear(1), path_);
  if (!set(OnlyWeightsFile(), "system.posix_acl_access")) GTEST_SKIP() << "there are no ACLs here";
  ASSERT_TRUE(set(folder_, "system.posix_acl_default"));
  Save(*Linear(2), path_);
  EXPECT_EQ(acl_of(OnlyWeightsFile()), acl);
  EXPECT_EQ(acl_of(path_), "");
}
#endif

TEST_F(Replacing, RefusesAReadOnlyModel) {
  Save(*Linear(1), path_);
  for (const fs::path& part : {path_, OnlyWeightsFile()}) {
    chmod(part.c_str(), 0444);
    EXPECT_THAT([&] { Save(*Linear(2), path_); }, Refuses(ErrorCode::kIo, "read-only"));
    EXPECT_EQ(WeightOf(*Load(path_)).ToValues().front(), 1);
    chmod(part.c_str(), 0644);
  }
}

TEST_F(Replacing, RefusesWeightsAndArchives) {
  Save(*Linear(1), path_);
  WriteFile(folder_ / "model.pt", "PK\3\4");
  for (const fs::path& other : {OnlyWeightsFile(), folder_ / "model.pt"}) {
    EXPECT_THAT([&] { Save(*Linear(2), other); },
                Refuses(ErrorCode::kInvalidArgument, "would destroy"));
  }
}

TEST_F(Replacing, FollowsLinksToAFileThatIsYetToBeMade) {
  fs::create_directory(folder_ / "store");
  fs::create_symlink("store/latest", path_);
  fs::create_symlink("run.fxir", folder_ / "store" / "latest");
  Save(*Linear(1), path_);
  EXPECT_THAT(Listing(), testing::ElementsAre("model.fxir", "store"));
  EXPECT_TRUE(WeightOf(*Load(folder_ / "store" / "run.fxir")).has_data());
  EXPECT_TRUE(WeightOf(*Load(path_)).has_data());

  fs::create_symlink("loop", folder_ / "loop");
  EXPECT_THAT([&] { Save(*Linear(1), folder_ / "loop"); }, Refuses(ErrorCode::kIo, "link"));
}

}  // namespace
}  // namespace fxir
