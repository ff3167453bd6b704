// An archive's bytes, and the list of its entries.

#ifndef FXIR_INTEROP_PT2_INTERNAL_ZIP_DIRECTORY_H_
#define FXIR_INTEROP_PT2_INTERNAL_ZIP_DIRECTORY_H_

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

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

[[noreturn]] void RefuseEntry(std::string_view name, std::string_view cause,
                              ErrorCode code = ErrorCode::kMalformed);

// The files of the archive by their whole names, in the order of their data. Each lies within the
// archive, overlaps no other, and inflates within the limits of zip.h.
std::vector<std::pair<std::string, ZipReader::Entry>> ListEntries(const ZipSource& source);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_ZIP_DIRECTORY_H_
