// Files, through POSIX. A failure is an Error that names the file: kNotFound, or else kIo.

#ifndef FXIR_SERIALIZATION_INTERNAL_DISK_H_
#define FXIR_SERIALIZATION_INTERNAL_DISK_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace fxir::internal {

class OpenFile {
 public:
  // `flags` are open(2)'s.
  OpenFile(const std::filesystem::path& path, int flags);
  static OpenFile StandardInput();
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;
  ~OpenFile();

  const std::filesystem::path& path() const { return path_; }

  // Nothing for a pipe, a device or a folder.
  std::optional<uint64_t> RegularSize() const;

  // Appends the next `size` bytes to `out`, or all that are left. Returns whether there were
  // `size`.
  bool ReadInto(std::string& out, size_t size);

  // Throws if the file ends first. Safe from several threads.
  void ReadAt(uint64_t offset, std::span<std::byte> out) const;

  // The bytes of a range that is not empty, mapped read-only until the last pointer is gone. Null
  // if the system refuses.
  std::shared_ptr<const std::byte> Map(uint64_t offset, size_t size) const;

  void Write(std::string_view bytes);
  void WriteAt(uint64_t offset, std::string_view bytes);

  // Waits until what was written is on the disk, which is when some file systems report it full.
  void Sync();

  // Takes flock(2)'s exclusive lock until this is closed, where the file system has locks. False if
  // another holds it for over a second.
  bool TryLock();

 private:
  friend class PendingFile;

  OpenFile() = default;
  explicit OpenFile(int descriptor) : path_("<stdin>"), descriptor_(descriptor) {}

  std::filesystem::path path_;
  int descriptor_ = -1;
};

// Throws the Error for `errno`: "writing 'm.fxir': No space left on device".
[[noreturn]] void ThrowErrno(std::string_view action, const std::filesystem::path& path);

// The folder that holds `path`; "." for a bare name.
std::filesystem::path FolderOf(const std::filesystem::path& path);

}  // namespace fxir::internal

#endif  // FXIR_SERIALIZATION_INTERNAL_DISK_H_
