// The signatures of the files that models come in.

#include "fxir/serialization/internal/file_kind.h"

#include <fcntl.h>

#include <algorithm>
#include <string>
#include <system_error>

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
  const bool has_node = head.find("[target=") != head.npos || head.starts_with("graph(");
  return has_node && !is_picture ? FileKind::kGraphText : FileKind::kOther;
}

FileKind KindOfFile(const std::filesystem::path& path) {
  constexpr size_t kEnoughToTell = size_t{4} << 10;
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return FileKind::kOther;
  std::string head;
  OpenFile(path, O_RDONLY).ReadInto(head, kEnoughToTell);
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
