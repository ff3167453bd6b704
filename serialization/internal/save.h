// Replaces a graph file and its weights so that, whenever the process dies, one pair is whole.
//
//   1. Both new files are written out of sight, and synced.
//   2. The weights appear, under a name that their contents make their own.
//   3. The graph file is replaced by one rename. This is the moment of the save.
//   4. The weights that only the old graph file referred to are removed.

#ifndef FXIR_SERIALIZATION_INTERNAL_SAVE_H_
#define FXIR_SERIALIZATION_INTERNAL_SAVE_H_

#include <filesystem>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "fxir/serialization/internal/codec.h"
#include "fxir/serialization/internal/disk.h"

namespace fxir::internal {

// Leaves nothing behind if it is destroyed before Commit.
class PendingSave {
 public:
  // A link is saved through. A pipe or a device is simply written to, and can have no weights.
  explicit PendingSave(const std::filesystem::path& path);

  // At most once.
  std::vector<WeightsLocation> WriteWeights(std::span<const NamedTensor> storages);

  void Commit(std::string_view graph, bool remove_stale_weights);

 private:
  void Replace(PendingFile& graph, OpenFile* folder);

  std::filesystem::path path_;
  bool is_stream_ = false;
  std::optional<PendingFile> weights_;
  std::filesystem::path weights_path_;
};

}  // namespace fxir::internal

#endif  // FXIR_SERIALIZATION_INTERNAL_SAVE_H_
