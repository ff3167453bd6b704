// Replaces a graph file and its weights so that, whenever the process dies, one pair is whole.
//
//   1. Both new files are written out of sight, and synced.
//   2. The weights appear, under a name that their contents make their own.
//   3. The graph file is replaced by one rename. This is the moment of the save.
//   4. The weights that only the old graph file referred to are removed, if new ones took their
//   place.

#ifndef FXIR_SERIALIZATION_INTERNAL_SAVE_H_
#define FXIR_SERIALIZATION_INTERNAL_SAVE_H_

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/serialization/internal/codec.h"
#include "fxir/serialization/internal/replace.h"

namespace fxir::internal {

// Leaves nothing behind if it is destroyed before Commit.
class PendingSave {
 public:
  // A link is saved through. A pipe or a device is simply written to, and can have no weights.
  // Throws if `path` is read-only, or holds weights or an archive.
  explicit PendingSave(const std::filesystem::path& path);

  // At most once. Throws if the old graph file's own weights are read-only.
  std::vector<WeightsLocation> WriteWeights(std::span<const NamedTensor> storages);

  // Returns the old graph file's own weights files that nothing refers to any more, but that stay:
  // all of them, unless new weights were written and `remove_old_weights`.
  std::vector<std::string> Commit(std::string_view graph, bool remove_old_weights);

 private:
  void Replace(PendingFile& graph);

  std::filesystem::path path_;
  bool is_stream_ = false;
  std::optional<PendingFile> weights_;
  std::filesystem::path weights_path_;
};

}  // namespace fxir::internal

#endif  // FXIR_SERIALIZATION_INTERNAL_SAVE_H_
