// Drives minizip's writer. Each local header is padded by an extra field, as torch's are, so that
// the data behind it is aligned and can be mapped.

#include <minizip/zip.h>

#include <algorithm>
#include <exception>
#include <span>
#include <utility>

#include "fxir/interop/pt2/internal/zip.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal::pt2 {
namespace {

constexpr uint64_t kPieceSize = uint64_t{1} << 20;

// The extra field that makes the data start at a multiple of 64, for a header at `offset`.
std::string Padding(uint64_t offset, size_t name_size, bool is_zip64) {
  constexpr uint64_t kAlignment = 64;
  constexpr uint64_t kHeaderSize = 30;
  constexpr uint64_t kZip64FieldSize = 20;
  std::string field = {'F', 'B', 0, 0};  // Its tag and its size.
  const uint64_t end =
      offset + kHeaderSize + name_size + field.size() + (is_zip64 ? kZip64FieldSize : 0);
  const uint64_t size = (kAlignment - end % kAlignment) % kAlignment;
  field[2] = static_cast<char>(size);
  return field.append(size, 'Z');
}

}  // namespace

// What minizip takes for a file. It writes a header a field at a time, so writes are gathered.
struct ZipWriter::Stream {
  Sink sink;
  zipFile zip = nullptr;
  uint64_t start = 0;  // Where `pending` belongs.
  std::string pending{};
  std::exception_ptr failure{};  // An exception must not pass through C.
  uint64_t entries = 0;
  bool is_abandoned = false;

  uint64_t position() const { return start + pending.size(); }

  // Writes what is pending, and goes on at `offset`. Returns whether all is well.
  bool MoveTo(uint64_t offset) {
    try {
      if (!failure && !is_abandoned && !pending.empty()) sink(start, pending);
    } catch (...) {
      failure = std::current_exception();
    }
    pending.clear();
    start = offset;
    return !failure;
  }

  void Check(bool holds) const {
    if (failure) std::rethrow_exception(failure);
    if (!holds) throw Error(ErrorCode::kIo, "the archive could not be written");
  }

  zlib_filefunc64_def Functions() {
    zlib_filefunc64_def functions{};
    functions.opaque = this;
    functions.zopen64_file = [](void* self, const void*, int) { return self; };
    functions.zwrite_file = [](void* self, void*, const void* bytes, uLong size) -> uLong {
      Stream& stream = *static_cast<Stream*>(self);
      stream.pending.append(static_cast<const char*>(bytes), size);
      return stream.pending.size() < kPieceSize || stream.MoveTo(stream.position()) ? size : 0;
    };
    functions.ztell64_file = [](void* self, void*) -> ZPOS64_T {
      return static_cast<Stream*>(self)->position();
    };
    // A new archive is only ever sought in from its start.
    functions.zseek64_file = [](void* self, void*, ZPOS64_T offset, int origin) -> long {
      return origin == ZLIB_FILEFUNC_SEEK_SET && static_cast<Stream*>(self)->MoveTo(offset) ? 0
                                                                                            : -1;
    };
    functions.zclose_file = [](void* self, void*) {
      return static_cast<Stream*>(self)->MoveTo(0) ? 0 : -1;
    };
    functions.zerror_file = [](void*, void*) { return 0; };
    return functions;
  }
};

ZipWriter::Sink ZipWriter::SinkInto(std::string& out) {
  return
      [&out](uint64_t offset, std::string_view bytes) { out.replace(offset, bytes.size(), bytes); };
}

ZipWriter::ZipWriter(std::string folder, Sink sink)
    : folder_(std::move(folder)), stream_(new Stream{std::move(sink)}) {
  zlib_filefunc64_def functions = stream_->Functions();
  stream_->zip = zipOpen2_64("", APPEND_STATUS_CREATE, nullptr, &functions);
  stream_->Check(stream_->zip != nullptr);
}

ZipWriter::~ZipWriter() {
  stream_->is_abandoned = true;
  if (stream_->zip != nullptr) zipClose(stream_->zip, nullptr);
}

void ZipWriter::AddEntry(std::string_view name, uint64_t size, bool deflate,
                         const std::function<std::string_view(uint64_t offset)>& piece) {
  constexpr size_t kLongestName = 4096;
  constexpr uLong kNameIsUtf8 = 1 << 11;
  if (!IsInnerPath(name) || name.size() > kLongestName) {
    throw Error(ErrorCode::kUnsupported, Cat("'", name, "' cannot name an entry of an archive"));
  }
  const std::string path = Cat(folder_, "/", name);
  const bool is_zip64 = size >= UINT32_MAX;
  const std::string padding = Padding(stream_->position(), path.size(), is_zip64);
  zip_fileinfo info{};
  info.tmz_date.tm_year = 1980;  // The first day that the format has.
  info.tmz_date.tm_mday = 1;
  stream_->Check(zipOpenNewFileInZip4_64(stream_->zip, path.c_str(), &info, padding.data(),
                                         padding.size(), nullptr, 0, nullptr,
                                         deflate ? Z_DEFLATED : 0, deflate ? Z_BEST_SPEED : 0,
                                         /*raw=*/0, -MAX_WBITS, DEF_MEM_LEVEL, Z_DEFAULT_STRATEGY,
                                         nullptr, 0, 0, kNameIsUtf8, is_zip64) == ZIP_OK);
  for (uint64_t done = 0; done < size;) {
    const std::string_view bytes = piece(done).substr(0, std::min(kPieceSize, size - done));
    stream_->Check(zipWriteInFileInZip(stream_->zip, bytes.data(), bytes.size()) == ZIP_OK);
    done += bytes.size();
  }
  stream_->Check(zipCloseFileInZip(stream_->zip) == ZIP_OK);
  ++stream_->entries;
}

void ZipWriter::Add(std::string_view name, std::string_view bytes) {
  AddEntry(name, bytes.size(), /*deflate=*/false,
           [bytes](uint64_t offset) { return bytes.substr(offset); });
}

void ZipWriter::Add(std::string_view name, const Storage& storage, uint64_t size) {
  std::string piece;
  AddEntry(name, size, /*deflate=*/false, [&](uint64_t offset) {
    piece.resize(std::min(kPieceSize, size - offset));
    storage.Read(offset, std::as_writable_bytes(std::span(piece)));
    return std::string_view(piece);
  });
}

void ZipWriter::AddZeros(std::string_view name, uint64_t size) {
  const std::string zeros(std::min(kPieceSize, size), '\0');
  AddEntry(name, size, /*deflate=*/true, [&](uint64_t) { return std::string_view(zeros); });
}

void ZipWriter::Finish() {
  // minizip 1.1 writes a count of 64 bits only for a directory that starts past 4 GiB.
  if (stream_->entries >= UINT16_MAX && stream_->position() < UINT32_MAX) {
    throw Error(ErrorCode::kLimitExceeded,
                Cat("fxir writes at most ", UINT16_MAX - 1, " entries in an archive under 4 GiB"));
  }
  stream_->Check(zipClose(std::exchange(stream_->zip, nullptr), nullptr) == ZIP_OK);
}

}  // namespace fxir::internal::pt2
