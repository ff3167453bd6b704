// Replacing a file whole or not at all, without changing who may read it.

#ifndef FXIR_SERIALIZATION_INTERNAL_REPLACE_H_
#define FXIR_SERIALIZATION_INTERNAL_REPLACE_H_

#include <filesystem>
#include <functional>

#include "fxir/serialization/internal/disk.h"

namespace fxir::internal {

// Has `write` fill a new file, which then takes the place and the permissions of the one at `path`.
// If that throws or the process dies, the old file stays; once this returns, the new one outlasts a
// power cut. A pipe or a device is simply written to. Throws as FindDestination does.
void ReplaceFile(const std::filesystem::path& path, const std::function<void(OpenFile&)>& write);

// ---- The steps of ReplaceFile, for a writer of several files.

struct Destination {
  std::filesystem::path path;  // With links followed, also one to a file that is yet to be made.
  bool is_stream = false;      // A pipe or a device.
};

// Throws kIo for a folder, a loop of links, or a file that is read-only.
Destination FindDestination(const std::filesystem::path& path);

// Whether the file exists, and its mode lets nobody write it or this process may not. The mode is
// asked as well, since the system lets root write anything.
bool IsReadOnly(const std::filesystem::path& path);

// A file that appears whole, or not at all. Until then it has no name where the system allows that,
// so that a killed process leaves nothing behind; elsewhere it has a hidden one.
class PendingFile {
 public:
  // Errors call the file `path`, which is in the folder where it will be. It gets the permissions
  // of the file `like`, if that exists, before anything is written.
  PendingFile(const std::filesystem::path& path, const std::filesystem::path& like);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  OpenFile& file() { return file_; }

  // Takes the owner, group, mode and ACL of `like`, if that exists. Where the system refuses one of
  // them, the mode is narrowed so that nobody gains access.
  void CopyPermissions(const std::filesystem::path& like);

  // Takes all access from the group, and from others, if they may not read `other`. Lets the owner
  // write.
  void HideAsMuchAs(const std::filesystem::path& other);

  // Atomically replaces what is at `path`, and syncs its folder. Sync the file first.
  void Commit(const std::filesystem::path& path);

 private:
  OpenFile file_;
  std::filesystem::path temporary_;  // Empty while the file has no name.
};

}  // namespace fxir::internal

#endif  // FXIR_SERIALIZATION_INTERNAL_REPLACE_H_
