// An entry's data is read, mapped or inflated from its offset, so that storages need no shared
// cursor and suit any thread.

#include <zlib.h>

#include <algorithm>
#include <mutex>
#include <new>
#include <optional>
#include <span>
#include <utility>

#include "absl/strings/str_split.h"
#include "fxir/interop/pt2/internal/zip.h"
#include "fxir/interop/pt2/internal/zip_directory.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal::pt2 {

namespace {

using Entry = ZipReader::Entry;

constexpr uint64_t kPieceSize = uint64_t{1} << 20;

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
  // The archives of torch 2.7 have no top folder; they are told from their names.
  std::optional<std::string> folder;
  for (const auto& [whole_name, entry] : ListEntries(*source_)) {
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
