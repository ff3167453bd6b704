// minizip reads the directory and finds where each entry's data starts. The data is then read,
// mapped or inflated from there, so that storages need no shared cursor and suit any thread.

#include <minizip/unzip.h>
#include <zlib.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <mutex>
#include <new>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/str_split.h"
#include "fxir/interop/pt2/internal/zip.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal::pt2 {

class ZipSource {
 public:
  explicit ZipSource(std::unique_ptr<OpenFile> file)
      : file_(std::move(file)), size_(file_->RegularSize().value_or(0)) {}
  explicit ZipSource(std::string bytes) : bytes_(std::move(bytes)), size_(bytes_.size()) {}

  uint64_t size() const { return size_; }

  // For messages: " of 'model.pt2'".
  std::string Suffix() const { return file_ ? Cat(" of '", file_->path().string(), "'") : ""; }

  void Read(uint64_t offset, std::span<std::byte> out) const {
    if (file_) return file_->ReadAt(offset, out);
    std::ranges::copy(std::as_bytes(std::span(bytes_)).subspan(offset, out.size()), out.begin());
  }

  // Null where the system refuses. The pointer must not outlive this.
  std::shared_ptr<const std::byte> Map(uint64_t offset, uint64_t size) const {
    if (file_) return file_->Map(offset, size);
    return {reinterpret_cast<const std::byte*>(bytes_.data()) + offset, [](const std::byte*) {}};
  }

 private:
  std::unique_ptr<OpenFile> file_;
  std::string bytes_;
  uint64_t size_;
};

namespace {

using Entry = ZipReader::Entry;

constexpr uint64_t kPieceSize = uint64_t{1} << 20;

[[noreturn]] void RefuseEntry(std::string_view name, std::string_view cause,
                              ErrorCode code = ErrorCode::kMalformed) {
  throw Error(code, Cat("the entry '", name, "' ", cause));
}

// What minizip takes for a file. It asks for single bytes, so a block is kept at hand.
struct Cursor {
  const ZipSource& source;
  uint64_t position = 0;
  uint64_t block_start = 0;
  std::vector<std::byte> block{};
  std::exception_ptr failure{};  // An exception must not pass through C.

  size_t Read(std::span<std::byte> out) {
    if (position >= source.size()) return 0;
    const uint64_t left = source.size() - position;
    out = out.first(std::min<uint64_t>(out.size(), left));
    if (position < block_start || position + out.size() > block_start + block.size()) {
      block_start = position;
      block.resize(std::min<uint64_t>(std::max<size_t>(out.size(), 4096), left));
      source.Read(block_start, block);
    }
    std::memcpy(out.data(), block.data() + (position - block_start), out.size());
    position += out.size();
    return out.size();
  }

  zlib_filefunc64_def Functions() {
    zlib_filefunc64_def functions{};
    functions.opaque = this;
    functions.zopen64_file = [](void* self, const void*, int) { return self; };
    functions.zread_file = [](void* self, void*, void* out, uLong size) -> uLong {
      Cursor& cursor = *static_cast<Cursor*>(self);
      try {
        return cursor.failure ? 0 : cursor.Read({static_cast<std::byte*>(out), size});
      } catch (...) {
        cursor.failure = std::current_exception();
        return 0;
      }
    };
    functions.ztell64_file = [](void* self, void*) -> ZPOS64_T {
      return static_cast<Cursor*>(self)->position;
    };
    functions.zseek64_file = [](void* self, void*, ZPOS64_T offset, int origin) -> long {
      Cursor& cursor = *static_cast<Cursor*>(self);
      if (origin == ZLIB_FILEFUNC_SEEK_CUR) offset += cursor.position;
      if (origin == ZLIB_FILEFUNC_SEEK_END) offset += cursor.source.size();
      cursor.position = offset;
      return 0;
    };
    functions.zclose_file = [](void*, void*) { return 0; };
    functions.zerror_file = [](void*, void*) { return 1; };  // Asked only after a short read.
    return functions;
  }
};

// The files of the archive, by their whole names.
std::vector<std::pair<std::string, Entry>> ListEntries(const ZipSource& source) {
  Cursor cursor{source};
  const auto check = [&](bool holds) {
    if (cursor.failure) std::rethrow_exception(cursor.failure);
    if (holds) return;
    throw Error(ErrorCode::kMalformed,
                "the archive is cut short or damaged: its directory cannot be read");
  };
  zlib_filefunc64_def functions = cursor.Functions();
  const std::unique_ptr<void, int (*)(unzFile)> zip(unzOpen2_64("", &functions), unzClose);
  unz_global_info64 directory{};
  check(zip != nullptr && unzGetGlobalInfo64(zip.get(), &directory) == UNZ_OK);
  if (directory.number_entry > kMaxEntries) {
    throw Error(ErrorCode::kLimitExceeded, Cat("an archive may have ", kMaxEntries, " entries"));
  }

  std::vector<std::pair<std::string, Entry>> entries;
  std::string buffer(size_t{1} << 16, '\0');  // Enough for any name.
  for (uint64_t i = 0; i < directory.number_entry; ++i) {
    unz_file_info64 info{};
    check((i == 0 ? unzGoToFirstFile : unzGoToNextFile)(zip.get()) == UNZ_OK);
    check(unzGetCurrentFileInfo64(zip.get(), &info, buffer.data(), buffer.size(), nullptr, 0,
                                  nullptr, 0) == UNZ_OK);
    const std::string name = buffer.substr(0, info.size_filename);
    const bool is_folder = name.ends_with('/') && info.uncompressed_size == 0;
    if (!IsInnerPath(std::string_view(name).substr(0, name.size() - is_folder))) {
      RefuseEntry(name, "has a path that leaves the archive");
    }
    if (is_folder) continue;
    if ((info.flag & 1) != 0) RefuseEntry(name, "is encrypted", ErrorCode::kUnsupported);
    const bool is_deflated = info.compression_method == Z_DEFLATED;
    if (!is_deflated && info.compression_method != 0) {
      RefuseEntry(name, "is neither stored nor deflated", ErrorCode::kUnsupported);
    }
    if (unzOpenCurrentFile2(zip.get(), nullptr, nullptr, /*raw=*/1) != UNZ_OK) {
      RefuseEntry(name, "has a damaged header");
    }
    const Entry entry{.offset = unzGetCurrentFileZStreamPos64(zip.get()),
                      .packed_size = info.compressed_size,
                      .size = info.uncompressed_size,
                      .crc = static_cast<uint32_t>(info.crc),
                      .is_deflated = is_deflated};
    unzCloseCurrentFile(zip.get());
    if (entry.offset > source.size() || entry.packed_size > source.size() - entry.offset ||
        (!is_deflated && entry.size != entry.packed_size)) {
      RefuseEntry(name, "is cut short");
    }
    entries.emplace_back(name, entry);
  }
  return entries;
}

// Keeps a small file from standing for an enormous one.
void CheckSizes(std::vector<std::pair<std::string, Entry>>& entries) {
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

// Returns whether the data fills `out` exactly.
bool Inflate(const ZipSource& source, const Entry& entry, std::span<std::byte> out) {
  z_stream stream{};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> closer(&stream, inflateEnd);
  std::vector<std::byte> piece;
  Bytef spare = 0;  // zlib takes no null pointer, even for no bytes.
  int status = Z_OK;
  while (status == Z_OK) {
    if (stream.avail_in == 0) {
      piece.resize(std::min<uint64_t>(kPieceSize, entry.packed_size - stream.total_in));
      source.Read(entry.offset + stream.total_in, piece);
      stream.next_in = reinterpret_cast<Bytef*>(piece.data());
      stream.avail_in = piece.size();
    }
    stream.next_out =
        out.empty() ? &spare : reinterpret_cast<Bytef*>(out.data()) + stream.total_out;
    stream.avail_out = std::min<uint64_t>(kPieceSize, out.size() - stream.total_out);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  return status == Z_STREAM_END && stream.total_out == out.size();
}

uint32_t Crc(std::span<const std::byte> bytes, uint32_t so_far = 0) {
  return crc32_z(so_far, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// torch writes 0 where it was told to compute no checksums.
void CheckCrc(const ZipSource& source, std::string_view name, const Entry& entry, uint32_t crc) {
  if (entry.crc == 0 || entry.crc == crc) return;
  RefuseEntry(name, Cat("fails its checksum: the data", source.Suffix(),
                        " is damaged, or was overwritten after it was opened"));
}

void ReadWhole(const ZipSource& source, std::string_view name, const Entry& entry,
               std::span<std::byte> out) {
  if (!entry.is_deflated) {
    source.Read(entry.offset, out);
  } else if (!Inflate(source, entry, out)) {
    RefuseEntry(name, "does not inflate to its stated size");
  }
  CheckCrc(source, name, entry, Crc(out));
}

class EntryStorage final : public Storage {
 public:
  EntryStorage(std::shared_ptr<const ZipSource> source, std::string_view name, const Entry& entry)
      : source_(std::move(source)), name_(name), entry_(entry) {}

  size_t size() const override { return entry_.size; }
  bool has_data() const override { return true; }

  const std::byte* data() const override {
    Prepare();
    if (entry_.is_deflated) return inflated_.data();
    const std::lock_guard lock(mutex_);
    if (mapped_ == nullptr) mapped_ = source_->Map(entry_.offset, entry_.size);
    return mapped_.get();
  }

 private:
  // This does not go through the mapping, so that copying a model takes little memory.
  void ReadChecked(size_t offset, std::span<std::byte> out) const override {
    Prepare();
    if (!entry_.is_deflated) return source_->Read(entry_.offset + offset, out);
    std::ranges::copy(std::span(inflated_).subspan(offset, out.size()), out.begin());
  }

  // Checks the entry, and inflates it if need be.
  void Prepare() const {
    const std::lock_guard lock(mutex_);
    if (is_prepared_) return;
    if (entry_.is_deflated) {
      inflated_.resize(entry_.size);
      ReadWhole(*source_, name_, entry_, inflated_);
    } else if (entry_.crc != 0) {
      std::vector<std::byte> piece;
      uint32_t crc = 0;
      for (uint64_t done = 0; done < entry_.size; done += piece.size()) {
        piece.resize(std::min(kPieceSize, entry_.size - done));
        source_->Read(entry_.offset + done, piece);
        crc = Crc(piece, crc);
      }
      CheckCrc(*source_, name_, entry_, crc);
    }
    is_prepared_ = true;
  }

  std::shared_ptr<const ZipSource> source_;
  std::string name_;
  Entry entry_;

  mutable std::mutex mutex_;
  mutable bool is_prepared_ = false;
  mutable std::vector<std::byte> inflated_;
  mutable std::shared_ptr<const std::byte> mapped_;
};

}  // namespace

bool IsInnerPath(std::string_view path) {
  for (const absl::string_view part : absl::StrSplit(Piece(path), '/')) {
    if (part.empty() || part == "." || part == "..") return false;
  }
  return path.find('\\') == path.npos && path.find('\0') == path.npos;
}

ZipReader::ZipReader(std::unique_ptr<OpenFile> file)
    : source_(std::make_shared<ZipSource>(std::move(file))) {
  ReadDirectory();
}

ZipReader::ZipReader(std::string bytes) : source_(std::make_shared<ZipSource>(std::move(bytes))) {
  ReadDirectory();
}

void ZipReader::ReadDirectory() {
  std::vector<std::pair<std::string, Entry>> listed = ListEntries(*source_);
  CheckSizes(listed);
  // The archives of torch 2.7 have no top folder; they are told from their names.
  std::optional<std::string> folder;
  for (const auto& [whole_name, entry] : listed) {
    std::string_view name = whole_name;
    if (!folder) folder = name.substr(0, name.find('/') + 1);
    if (!Consume(name, *folder)) RefuseEntry(name, Cat("lies outside the folder '", *folder, "'"));
    if (!entries_.emplace(name, entry).second) RefuseEntry(name, "occurs twice");
  }
}

std::vector<std::string> ZipReader::NamesIn(std::string_view folder) const {
  std::vector<std::string> names;
  auto entry = entries_.lower_bound(folder);
  for (; entry != entries_.end() && entry->first.starts_with(folder); ++entry) {
    names.push_back(entry->first);
  }
  return names;
}

const Entry& ZipReader::Take(std::string_view name) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) RefuseEntry(name, "is missing");
  found->second.is_taken = true;
  return found->second;
}

std::string ZipReader::TakeText(std::string_view name) {
  const Entry& entry = Take(name);
  if (entry.size > kMaxTextEntrySize) {
    RefuseEntry(name, Cat("is past the limit of ", kMaxTextEntrySize >> 20, " MiB"),
                ErrorCode::kLimitExceeded);
  }
  std::string text(entry.size, '\0');
  ReadWhole(*source_, name, entry, std::as_writable_bytes(std::span(text)));
  return text;
}

std::shared_ptr<const Storage> ZipReader::TakeStorage(std::string_view name) {
  return std::make_shared<EntryStorage>(source_, name, Take(name));
}

std::string_view ZipReader::FirstUntaken() const {
  for (const auto& [name, entry] : entries_) {
    if (!entry.is_taken) return name;
  }
  return {};
}

}  // namespace fxir::internal::pt2
