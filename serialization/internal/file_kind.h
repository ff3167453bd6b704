// Telling what a file holds from its first bytes, so that no output replaces a model by mistake.

#ifndef FXIR_SERIALIZATION_INTERNAL_FILE_KIND_H_
#define FXIR_SERIALIZATION_INTERNAL_FILE_KIND_H_

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <string_view>

namespace fxir::internal {

// The field `magic` of a .fxir file, as it is on the wire.
inline constexpr std::string_view kMagic =
    "\n\x04"
    "fxir";

enum class FileKind : uint8_t {
  kOther,  // Nothing that holds a model.
  kFxir,   // Also one that is cut short within its magic.
  kSafetensors,
  kZip,     // As .pt2 files and torch's checkpoints are.
  kPickle,  // As torch's oldest checkpoints are.
  kGraphText,
};

FileKind KindOfBytes(std::string_view head);

// How many bytes tell a file's kind.
inline constexpr size_t kHeadSize = size_t{4} << 10;

// What a file is that holds no graph which fxir reads, and what to do about it: "a gzip file;
// unpack it first". Empty if that is not known.
std::string_view DescribeForeignFile(std::string_view head);

// Whether these are not the first bytes of a text.
bool IsBinary(std::string_view head);

// kOther for what is missing, or no regular file.
FileKind KindOfFile(const std::filesystem::path& path);

// Throws kInvalidArgument if `path` holds a model or weights, unless of a kind that is `allowed`.
void RefuseReplacingModel(const std::filesystem::path& path,
                          std::initializer_list<FileKind> allowed = {});

}  // namespace fxir::internal

#endif  // FXIR_SERIALIZATION_INTERNAL_FILE_KIND_H_
