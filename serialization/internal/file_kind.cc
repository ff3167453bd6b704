// The signatures of the files that models come in.

#include "fxir/serialization/internal/file_kind.h"

#include <fcntl.h>

#include <algorithm>
#include <string>
#include <system_error>
#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/disk.h"

namespace fxir::internal {

FileKind KindOfBytes(std::string_view head) {
  using namespace std::string_view_literals;
  // The magic's first byte alone is a line break, and so is text.
  if (head.starts_with(kMagic) || (head.size() > 1 && kMagic.starts_with(head))) {
    return FileKind::kFxir;
  }
  // The high bytes of the header's size, and then its JSON.
  if (head.size() > 8 && head.substr(5, 4) == "\0\0\0{"sv) return FileKind::kSafetensors;
  if (head.starts_with("PK\3\4")) return FileKind::kZip;
  if (head.starts_with("\x80\2")) return FileKind::kPickle;
  const bool is_picture = head.starts_with("digraph") || head.starts_with("<?xml");
  const bool has_node = head.find("[target=") != head.npos || head.starts_with("graph(") ||
                        head.find("def forward(self") != head.npos;
  return has_node && !is_picture ? FileKind::kGraphText : FileKind::kOther;
}

std::string_view DescribeForeignFile(std::string_view head) {
  using namespace std::string_view_literals;
  struct Signature {
    size_t offset;
    std::string_view bytes;
    std::string_view description;
  };
  constexpr std::string_view kCheckpoint =
      "a pickle, such as an old checkpoint; build the model, and use `python -m fxir capture`";
  constexpr Signature kSignatures[] = {
      {0, "version https://git-lfs", "a Git LFS pointer; fetch the file itself"},
      {0, "\x80\2", kCheckpoint},
      {0, "\x80\3", kCheckpoint},
      {0, "\x80\4", kCheckpoint},
      {0, "\x80\5", kCheckpoint},
      {0, "\x1f\x8b", "a gzip file; unpack it first"},
      {0,
       "\xfd"
       "7zXZ",
       "an xz file; unpack it first"},
      {0, "\x28\xb5\x2f\xfd", "a Zstandard file; unpack it first"},
      {4, "1AY&SY", "a bzip2 file; unpack it first"},
      {257, "ustar\0"sv, "a tar archive; unpack it first"},
      {257, "ustar  \0"sv, "a tar archive; unpack it first"},
      {2, "\x12\x07pytorch", "an ONNX model, which holds no FX graph"},
      {0, "GGUF\3", "a GGUF model, which holds no FX graph"},
      {3, "\0ET1"sv, "an ExecuTorch program, which holds no FX graph"},
      {3, "\0TFL3"sv, "a TensorFlow Lite model, which holds no FX graph"},
      {0, "\x89HDF", "an HDF5 file, which holds no FX graph"},
      {0, "\x93NUMPY", "a NumPy array"},
      {0,
       "\x7f"
       "ELF",
       "a program or a shared library"},
      {0, "\x89PNG", "a PNG picture"},
      {0, "\xff\xd8\xff", "a JPEG picture"},
      {0, "%PDF-", "a PDF document; save its text instead"},
      {0, "{\\rtf", "rich text; save it as plain text"},
  };
  if (KindOfBytes(head) == FileKind::kSafetensors) {
    return "a safetensors file; load the .fxir file beside it";
  }
  for (const auto& [offset, bytes, description] : kSignatures) {
    if (offset < head.size() && head.substr(offset).starts_with(bytes)) return description;
  }
  const bool is_wide = head.size() > 5 && IsBinary(head) &&
                       std::cmp_greater(std::ranges::count(head, '\0') * 5, head.size() * 2) &&
                       (head[0] == '\0') != (head[1] == '\0') &&
                       (head[2] == '\0') != (head[3] == '\0');
  return is_wide ? "UTF-16 text without a byte-order mark; save it as UTF-8" : "";
}

bool IsBinary(std::string_view head) {
  const bool is_utf16 = head.starts_with("\xff\xfe") || head.starts_with("\xfe\xff");
  if (is_utf16 || KindOfBytes(head) == FileKind::kGraphText) return false;
  // A log may have a stray one.
  constexpr size_t kBytesForEachControl = 32;
  const auto is_control = [](unsigned char c) { return c < '\a' || (c > '\r' && c < '\x1b'); };
  return static_cast<size_t>(std::ranges::count_if(head, is_control)) * kBytesForEachControl >
         head.size();
}

FileKind KindOfFile(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return FileKind::kOther;
  std::string head;
  OpenFile(path, O_RDONLY).ReadInto(head, kHeadSize);
  return KindOfBytes(head);
}

void RefuseReplacingModel(const std::filesystem::path& path,
                          std::initializer_list<FileKind> allowed) {
  constexpr std::string_view kNames[] = {"",
                                         "a saved model",
                                         "a weights file",
                                         "an archive, such as a .pt2 file or a checkpoint",
                                         "a checkpoint",
                                         "a graph as text"};
  const FileKind kind = KindOfFile(path);
  if (kind == FileKind::kOther || std::ranges::count(allowed, kind) > 0) return;
  throw Error(ErrorCode::kInvalidArgument,
              Cat("'", path.string(), "' is ", kNames[static_cast<size_t>(kind)],
                  ", which this output would destroy; write another file, or delete it first"));
}

}  // namespace fxir::internal
