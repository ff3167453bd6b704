// Zip archives whose entries share one top folder, as torch writes them. The reader makes the
// checks that a stranger's file needs, and gives storages that leave their bytes in place.

#ifndef FXIR_INTEROP_PT2_INTERNAL_ZIP_H_
#define FXIR_INTEROP_PT2_INTERNAL_ZIP_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/tensor.h"
#include "fxir/serialization/internal/disk.h"

namespace fxir::internal::pt2 {

inline constexpr uint64_t kMaxEntries = 1'000'000;
inline constexpr uint64_t kMaxTextEntrySize = uint64_t{512} << 20;  // Of any entry but a weight.

// All entries together may inflate to this much, and this many times their compressed size.
inline constexpr uint64_t kInflationAllowance = uint64_t{32} << 20;
inline constexpr uint64_t kMaxInflationRatio = 128;

// Whether a path stays within its folder: no part is empty, `.` or `..`, or has a backslash.
bool IsInnerPath(std::string_view path);

// An archive's bytes: an open file, or a string.
class ZipSource;

class ZipReader {
 public:
  struct Entry {
    uint64_t offset = 0;  // Of the data.
    uint64_t packed_size = 0;
    uint64_t size = 0;
    uint32_t crc = 0;
    bool is_deflated = false;
    bool is_taken = false;
  };

  // These read the directory. They throw kMalformed, kUnsupported or kLimitExceeded.
  explicit ZipReader(std::unique_ptr<OpenFile> file);
  explicit ZipReader(std::string bytes);

  // Names are given without the top folder.
  bool Contains(std::string_view name) const { return entries_.contains(name); }
  std::vector<std::string> NamesIn(std::string_view folder) const;

  // These take an entry, and throw kMalformed if there is none. A storage reads nothing until it is
  // asked, and then checks the entry's checksum, once. It keeps the archive open.
  std::string TakeText(std::string_view name);
  std::shared_ptr<const Storage> TakeStorage(std::string_view name);

  // Empty if all have been taken.
  std::string_view FirstUntaken() const;

 private:
  void ReadDirectory();
  const Entry& Take(std::string_view name);

  std::shared_ptr<const ZipSource> source_;
  std::map<std::string, Entry, std::less<>> entries_;
};

// Stored entries start at a multiple of 64 bytes. The same entries always give the same bytes.
class ZipWriter {
 public:
  // Puts bytes at an offset of the output: at its end, or over what was written before.
  using Sink = std::function<void(uint64_t offset, std::string_view bytes)>;
  static Sink SinkInto(std::string& out);

  ZipWriter(std::string folder, Sink sink);
  ~ZipWriter();

  void Add(std::string_view name, std::string_view bytes);
  // The first `size` bytes of `storage`, a piece at a time.
  void Add(std::string_view name, const Storage& storage, uint64_t size);
  // Deflated.
  void AddZeros(std::string_view name, uint64_t size);

  // Writes the directory.
  void Finish();

 private:
  struct Stream;

  // `piece` gives some of the bytes from an offset on.
  void AddEntry(std::string_view name, uint64_t size, bool deflate,
                const std::function<std::string_view(uint64_t offset)>& piece);

  std::string folder_;
  std::unique_ptr<Stream> stream_;
};

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_ZIP_H_
