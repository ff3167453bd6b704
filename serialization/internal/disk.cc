// System calls on an open file, repeated when a signal or a short count interrupts them.

#include "fxir/serialization/internal/disk.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <system_error>
#include <thread>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostPerCall = size_t{1} << 30;  // Some systems refuse more.

// Repeats a system call that a signal interrupted.
template <typename Call>
auto Retry(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

}  // namespace

OpenFile::OpenFile(const fs::path& path, int flags) : path_(path) {
  descriptor_ = Retry([&] { return open(path.c_str(), flags | O_CLOEXEC); });
  if (descriptor_ < 0) ThrowErrno("opening", path);
}

OpenFile OpenFile::StandardInput() {
  const int descriptor = dup(STDIN_FILENO);
  if (descriptor < 0) ThrowErrno("opening", "<stdin>");
  return OpenFile(descriptor);
}

OpenFile::~OpenFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

std::optional<uint64_t> OpenFile::RegularSize() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) ThrowErrno("reading", path_);
  if (!S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_size;
}

bool OpenFile::ReadInto(std::string& out, size_t size) {
  size_t filled = out.size();
  out.resize(filled + size);
  while (filled < out.size()) {
    const size_t wanted = std::min(out.size() - filled, kMostPerCall);
    const ssize_t count = Retry([&] { return read(descriptor_, out.data() + filled, wanted); });
    if (count < 0) ThrowErrno("reading", path_);
    if (count == 0) {
      out.resize(filled);
      return false;
    }
    filled += count;
  }
  return true;
}

void OpenFile::ReadAt(uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = Retry([&] {
      return pread(descriptor_, out.data(), std::min(out.size(), kMostPerCall),
                   static_cast<off_t>(offset));
    });
    if (count < 0) ThrowErrno("reading", path_);
    if (count == 0) {
      throw Error(ErrorCode::kIo, Cat("'", path_.string(), "' was cut short after it was opened"));
    }
    offset += count;
    out = out.subspan(count);
  }
}

std::shared_ptr<const std::byte> OpenFile::Map(uint64_t offset, size_t size) const {
  const size_t lead = offset % sysconf(_SC_PAGESIZE);  // A mapping starts at a page.
  void* start = mmap(nullptr, lead + size, PROT_READ, MAP_PRIVATE, descriptor_,
                     static_cast<off_t>(offset - lead));
  if (start == MAP_FAILED) return nullptr;
  return {static_cast<const std::byte*>(start) + lead,
          [=](const std::byte*) { munmap(start, lead + size); }};
}

void OpenFile::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = Retry(
        [&] { return write(descriptor_, bytes.data(), std::min(bytes.size(), kMostPerCall)); });
    if (count < 0) ThrowErrno("writing", path_);
    bytes.remove_prefix(count);
  }
}

void OpenFile::WriteAt(uint64_t offset, std::string_view bytes) {
  if (lseek(descriptor_, static_cast<off_t>(offset), SEEK_SET) < 0) ThrowErrno("writing", path_);
  Write(bytes);
}

void OpenFile::Sync() {
  const bool failed = Retry([&] { return fsync(descriptor_); }) != 0;
  if (failed && errno != EINVAL && errno != ENOTSUP) ThrowErrno("writing", path_);
}

bool OpenFile::TryLock() {
  for (int attempt = 0; attempt < 100; ++attempt) {
    if (flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return true;
    if (errno != EWOULDBLOCK && errno != EINTR) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

void ThrowErrno(std::string_view action, const fs::path& path) {
  const int number = errno;
  throw Error(number == ENOENT ? ErrorCode::kNotFound : ErrorCode::kIo,
              Cat(action, " '", path.string(), "': ", std::generic_category().message(number)));
}

fs::path FolderOf(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : fs::path(".");
}

}  // namespace fxir::internal
