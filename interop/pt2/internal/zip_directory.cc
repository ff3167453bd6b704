// The records are those of PKWARE's APPNOTE, section 4.3. No library reads them here: minizip 1.1,
// which Debian 12 has, misreads every size and offset past 4 GiB, and libzip does
// not tell where an entry's data is, which mapping needs.

#include "fxir/interop/pt2/internal/zip_directory.h"

namespace fxir::internal::pt2 {
namespace {

using Entry = ZipReader::Entry;
using NamedEntry = std::pair<std::string, Entry>;

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryHeader = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kZip64End = "PK\6\6";
constexpr std::string_view kZip64Locator = "PK\6\7";

constexpr uint64_t kLocalHeaderSize = 30;
constexpr uint64_t kDirectoryHeaderSize = 46;
constexpr uint64_t kEndSize = 22;
constexpr uint64_t kZip64EndSize = 56;
constexpr uint64_t kZip64LocatorSize = 20;

constexpr uint64_t kStored = 0;
constexpr uint64_t kDeflated = 8;

void Require(bool holds) {
  if (holds) return;
  throw Error(ErrorCode::kMalformed,
              "the zip archive is cut short or damaged: its directory cannot be read");
}

// The little-endian number of `size` bytes at `offset`.
uint64_t Field(std::string_view record, size_t offset, size_t size) {
  Require(offset + size <= record.size());
  uint64_t value = 0;
  while (size-- > 0) value = value << 8 | static_cast<unsigned char>(record[offset + size]);
  return value;
}

bool Holds(const ZipSource& source, uint64_t offset, uint64_t size) {
  return offset <= source.size() && size <= source.size() - offset;
}

std::string BytesAt(const ZipSource& source, uint64_t offset, uint64_t size) {
  Require(Holds(source, offset, size));
  std::string bytes(size, '\0');
  source.Read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

struct Directory {
  uint64_t count;
  uint64_t size;
  uint64_t offset;
};

// Only the archive's comment follows the end record.
Directory FindDirectory(const ZipSource& source) {
  const uint64_t tail_size = std::min(source.size(), kZip64LocatorSize + kEndSize + UINT16_MAX);
  Require(tail_size >= kEndSize);
  const std::string tail = BytesAt(source, source.size() - tail_size, tail_size);
  const size_t end = tail.rfind(kEnd, tail_size - kEndSize);
  Require(end != std::string::npos);
  if (end < kZip64LocatorSize || !tail.substr(end - kZip64LocatorSize).starts_with(kZip64Locator)) {
    return {Field(tail, end + 10, 2), Field(tail, end + 12, 4), Field(tail, end + 16, 4)};
  }
  const std::string wide =
      BytesAt(source, Field(tail, end - kZip64LocatorSize + 8, 8), kZip64EndSize);
  Require(wide.starts_with(kZip64End));
  return {Field(wide, 32, 8), Field(wide, 40, 8), Field(wide, 48, 8)};
}

// A number that does not fit its 32 bits is in the extra field with the tag 1.
void ReadWideNumbers(std::string_view extra, Entry& entry) {
  while (extra.size() >= 4 && Field(extra, 0, 2) != 1) {
    extra.remove_prefix(std::min<size_t>(4 + Field(extra, 2, 2), extra.size()));
  }
  size_t next = 4;
  for (uint64_t* number : {&entry.size, &entry.packed_size, &entry.offset}) {
    if (*number == UINT32_MAX) *number = Field(extra, std::exchange(next, next + 8), 8);
  }
}

// Moves the entry's offset from its local header, which repeats the name, on to the data.
void SkipLocalHeader(const ZipSource& source, std::string_view name, Entry& entry) {
  const uint64_t size = kLocalHeaderSize + name.size();
  const std::string header =
      Holds(source, entry.offset, size) ? BytesAt(source, entry.offset, size) : "";
  if (!header.starts_with(kLocalHeader) || Field(header, 26, 2) != name.size() ||
      !header.ends_with(name)) {
    RefuseEntry(name, "has a damaged header");
  }
  entry.offset += size + Field(header, 28, 2);
  if (!Holds(source, entry.offset, entry.packed_size) ||
      (!entry.is_deflated && entry.size != entry.packed_size)) {
    RefuseEntry(name, "is cut short");
  }
}

// Reads the directory's record at `offset`, and moves that past it. A folder adds no entry.
void ReadRecord(const ZipSource& source, uint64_t& offset, std::vector<NamedEntry>& entries) {
  const std::string header = BytesAt(source, offset, kDirectoryHeaderSize);
  Require(header.starts_with(kDirectoryHeader));
  const uint64_t name_size = Field(header, 28, 2);
  const std::string rest =
      BytesAt(source, offset + header.size(), name_size + Field(header, 30, 2));
  offset += header.size() + rest.size() + Field(header, 32, 2);

  const std::string_view name = std::string_view(rest).substr(0, name_size);
  const uint64_t method = Field(header, 10, 2);
  Entry entry{.offset = Field(header, 42, 4),
              .packed_size = Field(header, 20, 4),
              .size = Field(header, 24, 4),
              .crc = static_cast<uint32_t>(Field(header, 16, 4)),
              .is_deflated = method == kDeflated};
  ReadWideNumbers(std::string_view(rest).substr(name_size), entry);

  const bool is_folder = name.ends_with('/') && entry.size == 0;
  if (!IsInnerPath(name.substr(0, name.size() - (is_folder ? 1 : 0)))) {
    RefuseEntry(name, "has a path that leaves the archive");
  }
  if (is_folder) return;
  if ((Field(header, 8, 2) & 1) != 0) RefuseEntry(name, "is encrypted", ErrorCode::kUnsupported);
  if (method != kStored && method != kDeflated) {
    RefuseEntry(name, "is neither stored nor deflated", ErrorCode::kUnsupported);
  }
  SkipLocalHeader(source, name, entry);
  entries.emplace_back(name, entry);
}

// Keeps a small file from standing for an enormous one.
void CheckSizes(std::vector<NamedEntry>& entries) {
  std::ranges::sort(entries, {}, [](const auto& named) { return named.second.offset; });
  uint64_t end = 0;
  uint64_t allowance = kInflationAllowance;
  for (const auto& [name, entry] : entries) {
    if (entry.offset < end) RefuseEntry(name, "overlaps another");
    end = entry.offset + entry.packed_size;
    const uint64_t own = entry.packed_size * kMaxInflationRatio;
    if (entry.size <= own) continue;
    if (entry.size - own > allowance) {
      RefuseEntry(name,
                  Cat("inflates from ", entry.packed_size, " to ", entry.size, " bytes, over ",
                      kMaxInflationRatio, " times; store the archive without compression"),
                  ErrorCode::kLimitExceeded);
    }
    allowance -= entry.size - own;
  }
}

}  // namespace

void RefuseEntry(std::string_view name, std::string_view cause, ErrorCode code) {
  throw Error(code, Cat("the entry '", name, "' ", cause));
}

std::vector<NamedEntry> ListEntries(const ZipSource& source) {
  const Directory directory = FindDirectory(source);
  if (directory.count > kMaxEntries) {
    throw Error(ErrorCode::kLimitExceeded, Cat("an archive may have ", kMaxEntries, " entries"));
  }
  std::vector<NamedEntry> entries;
  uint64_t offset = directory.offset;
  for (uint64_t i = 0; i < directory.count; ++i) ReadRecord(source, offset, entries);
  Require(offset - directory.offset == directory.size);
  CheckSizes(entries);
  return entries;
}

}  // namespace fxir::internal::pt2
