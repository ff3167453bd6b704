// torch.export's .pt2 archives, for Load, Save and FromBytes. They need the operator table, which
// this layer may not include, so they are defined in interop/pt2.

#ifndef FXIR_SERIALIZATION_INTERNAL_ARCHIVE_FILE_H_
#define FXIR_SERIALIZATION_INTERNAL_ARCHIVE_FILE_H_

#include <filesystem>
#include <memory>
#include <string>

#include "absl/strings/match.h"
#include "fxir/ir/graph_module.h"
#include "fxir/serialization/file.h"

namespace fxir::internal {

// Whether a save to `path` writes an archive.
inline bool IsArchivePath(const std::filesystem::path& path) {
  return absl::EqualsIgnoreCase(path.extension().string(), ".pt2");
}

// Of a regular file, which the weights keep open.
std::shared_ptr<GraphModule> LoadArchive(const std::filesystem::path& path);
std::shared_ptr<GraphModule> ArchiveFromBytes(std::string bytes);

SaveReport SaveArchive(const GraphModule& gm, const std::filesystem::path& path, bool with_weights);

}  // namespace fxir::internal

#endif  // FXIR_SERIALIZATION_INTERNAL_ARCHIVE_FILE_H_
