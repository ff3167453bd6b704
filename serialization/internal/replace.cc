// A file is written out of sight in its folder, and then renamed over the old one, which POSIX
// makes atomic. A rename keeps nothing of the old file, so its permissions are copied beforehand.

#include "fxir/serialization/internal/replace.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __linux__
#include <linux/limits.h>
#include <sys/xattr.h>
#endif

#include <cerrno>
#include <cstdio>
#include <random>
#include <string>
#include <system_error>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

namespace fs = std::filesystem;

fs::path TemporaryBeside(const fs::path& path) {
  std::random_device random;
  return FolderOf(path) / Cat(".fxir-", absl::Hex(random()), absl::Hex(random()), ".tmp");
}

// A descriptor for a file without a name, or -1.
int OpenNameless([[maybe_unused]] const fs::path& folder, [[maybe_unused]] mode_t mode) {
#ifdef O_TMPFILE
  if (access("/proc/self/fd", X_OK) == 0) {  // The way to give it a name later.
    return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
  }
#endif
  return -1;
}

// Gives the open file the ACL of `like`, or none if that has none: a new file may have inherited
// one from its folder. Returns whether the two now agree.
bool CopyAcl([[maybe_unused]] const fs::path& like, [[maybe_unused]] int descriptor) {
#ifdef __linux__
  constexpr const char* kAcl = "system.posix_acl_access";
  const auto there_is_none = [] { return errno == ENODATA || errno == ENOTSUP; };
  std::string acl(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(like.c_str(), kAcl, acl.data(), acl.size());
  if (size >= 0) return fsetxattr(descriptor, kAcl, acl.data(), size, 0) == 0;
  return there_is_none() && (fremovexattr(descriptor, kAcl) == 0 || there_is_none());
#else
  return true;
#endif
}

// The rename has happened by now, so a folder that cannot be opened or synced is no failure.
void SyncFolder(const fs::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

void ReplaceFile(const fs::path& path, const std::function<void(OpenFile&)>& write) {
  const Destination destination = FindDestination(path);
  if (destination.is_stream) {
    OpenFile stream(destination.path, O_WRONLY);
    return write(stream);
  }
  PendingFile pending(destination.path, /*like=*/destination.path);
  write(pending.file());
  pending.file().Sync();
  pending.Commit(destination.path);
}

Destination FindDestination(const fs::path& path) {
  constexpr int kMostLinks = 40;  // Linux's limit.
  const auto refuse = [&path](std::string_view cause) {
    throw Error(ErrorCode::kIo, Cat("'", path.string(), "' ", cause));
  };
  std::error_code error;
  if (fs::is_other(path, error)) return {path, /*is_stream=*/true};

  fs::path real = path;
  for (int links = 0; fs::is_symlink(real, error); ++links) {
    real = real.parent_path() / fs::read_symlink(real, error);
    if (error || links == kMostLinks) refuse("is a link that cannot be followed");
  }
  if (fs::is_directory(real, error) || !real.has_filename()) {
    refuse("is a folder; give a file's name");
  }
  if (IsReadOnly(real)) refuse("is read-only; write another file, or make it writable");
  return {real};
}

bool IsReadOnly(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return false;
  return (status.st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) == 0 ||
         faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0;
}

PendingFile::PendingFile(const fs::path& path, const fs::path& like) {
  // Whoever opened the file before it had its permissions could go on reading it.
  std::error_code error;
  const mode_t mode = fs::exists(like, error) ? 0600 : 0666;
  file_.path_ = path;
  file_.descriptor_ = OpenNameless(FolderOf(path), mode);
  if (file_.descriptor_ < 0) {
    temporary_ = TemporaryBeside(path);
    file_.descriptor_ = open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    if (file_.descriptor_ < 0) ThrowErrno("making a file in", FolderOf(path));
  }
  CopyPermissions(like);
}

PendingFile::~PendingFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void PendingFile::CopyPermissions(const fs::path& like) {
  struct stat status{};
  if (stat(like.c_str(), &status) != 0) return;
  const int descriptor = file_.descriptor_;
  // Only root may give a file away, but any member of a group may give it that group.
  const bool has_group = fchown(descriptor, status.st_uid, status.st_gid) == 0 ||
                         fchown(descriptor, static_cast<uid_t>(-1), status.st_gid) == 0;
  mode_t mode = status.st_mode & 0777;
  if (!CopyAcl(like, descriptor)) {
    mode &= S_IRWXU;
  } else if (!has_group) {  // People change between group and others: leave what both may do.
    const mode_t both = (mode >> 3) & mode & S_IRWXO;
    mode = (mode & S_IRWXU) | (both << 3) | both;
  }
  fchmod(descriptor, mode);  // A file system without permissions refuses this, and loses nothing.
}

void PendingFile::HideAsMuchAs(const fs::path& other) {
  struct stat own{};
  struct stat theirs{};
  if (fstat(file_.descriptor_, &own) != 0 || stat(other.c_str(), &theirs) != 0) return;
  mode_t mode = (own.st_mode & 0777) | S_IWUSR;
  if ((theirs.st_mode & S_IRGRP) == 0) mode &= ~S_IRWXG;
  if ((theirs.st_mode & S_IROTH) == 0) mode &= ~S_IRWXO;
  fchmod(file_.descriptor_, mode);
}

void PendingFile::Commit(const fs::path& path) {
  if (temporary_.empty()) {
    const fs::path name = TemporaryBeside(path);
    const std::string self = Cat("/proc/self/fd/", file_.descriptor_);
    if (linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0) {
      ThrowErrno("writing", path);
    }
    temporary_ = name;
  }
  if (rename(temporary_.c_str(), path.c_str()) != 0) ThrowErrno("writing", path);
  temporary_.clear();
  SyncFolder(FolderOf(path));
}

}  // namespace fxir::internal
