#include "fxir/serialization/internal/save.h"

#include <fcntl.h>

#include <algorithm>
#include <string>
#include <system_error>

#include "absl/strings/ascii.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/safetensors.h"
#include "fxir/serialization/internal/weights.h"

namespace fxir::internal {
namespace {

namespace fs = std::filesystem;

// `model.` for `model.fxir`: the start of its weights' names.
std::string WeightsPrefix(const fs::path& graph) {
  constexpr size_t kLongestStem = 200;  // Leaves room for the rest within a file name's 255 bytes.
  std::string stem = graph.stem().string();
  if (stem.size() > kLongestStem) {
    size_t size = kLongestStem;
    while (size > 0 && (stem[size] & 0xc0) == 0x80) --size;  // Keeps a UTF-8 character whole.
    stem.resize(size);
  }
  std::ranges::replace(stem, '\\', '_');  // Readers take it for a folder's separator.
  return stem + ".";
}

std::string WeightsName(const fs::path& graph, std::string_view fingerprint) {
  return Cat(WeightsPrefix(graph), fingerprint, ".safetensors");
}

// The start of a .fxir file, which is where it names its weights. Empty for any other kind of file.
std::string HeadOfGraphFile(const fs::path& path) {
  constexpr size_t kHeadSize = size_t{64} << 10;
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return {};
  OpenFile file(path, O_RDONLY);
  std::string head;
  file.ReadInto(head, kMagic.size());
  if (head != kMagic) return {};
  file.ReadInto(head, kHeadSize);
  return head;
}

// The weights files that were saved for `graph`, and that it now refers to.
std::vector<std::string> OwnWeights(const fs::path& graph) {
  const std::string head = HeadOfGraphFile(graph);
  const std::string prefix = WeightsPrefix(graph);
  std::vector<std::string> names;
  for (size_t at = head.find(prefix); at != head.npos; at = head.find(prefix, at + 1)) {
    const std::string fingerprint = head.substr(at + prefix.size(), kFingerprintSize);
    const std::string name = WeightsName(graph, fingerprint);
    if (head.compare(at, name.size(), name) != 0) continue;
    if (!std::ranges::all_of(fingerprint, absl::ascii_isxdigit)) continue;
    const fs::path folders[] = {FolderOf(graph)};
    if (ReadSafetensorsIndex(*WeightsOnDisk(folders, name)).fingerprint == fingerprint) {
      names.push_back(name);
    }
  }
  return names;
}

// Any graph file may refer to them: the new one, or a copy of the old one under another name.
void RemoveUnreferenced(std::vector<std::string> weights, const fs::path& graph) {
  const auto spare_those_of = [&](const fs::path& path) {
    const std::string head = HeadOfGraphFile(path);
    std::erase_if(weights, [&](const std::string& name) { return head.find(name) != head.npos; });
  };
  if (!weights.empty()) spare_those_of(graph);
  if (weights.empty()) return;
  for (const fs::directory_entry& entry : fs::directory_iterator(FolderOf(graph))) {
    spare_those_of(entry.path());
  }
  for (const std::string& name : weights) fs::remove(FolderOf(graph) / name);
}

// For the steps whose failure costs no more than disk space, or durability across a power cut.
template <typename Step>
void Attempt(const Step& step) {
  try {
    step();
  } catch (const std::runtime_error&) {  // An Error or a filesystem_error: the save stands.
  }
}

}  // namespace

PendingSave::PendingSave(const fs::path& path) : path_(path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (fs::is_directory(status) || !path.has_filename()) {
    throw Error(ErrorCode::kIo, "it is a folder; give a file's name");
  }
  is_stream_ = fs::exists(status) && !fs::is_regular_file(status);
  if (fs::is_regular_file(status) && fs::is_symlink(path, error)) {
    path_ = fs::canonical(path, error);
    if (error) throw Error(ErrorCode::kIo, Cat("its link cannot be followed: ", error.message()));
  }
}

std::vector<WeightsLocation> PendingSave::WriteWeights(std::span<const NamedTensor> storages) {
  if (is_stream_) {
    throw Error(ErrorCode::kIo,
                "it is a pipe or a device, so its weights have no place; save without weights");
  }
  OpenFile& file = weights_.emplace(FolderOf(path_) / WeightsName(path_, "*")).file();
  weights_->CopyPermissions(path_);
  const WrittenTensors written =
      WriteSafetensors(storages, [&](std::string_view piece) { file.Write(piece); });
  file.Rewind();
  file.Write(written.header);
  file.Sync();
  const std::string name = WeightsName(path_, written.fingerprint);
  weights_path_ = FolderOf(path_) / name;
  return LocationsIn(name, written);
}

void PendingSave::Commit(std::string_view graph, bool remove_stale_weights) {
  if (is_stream_) {
    OpenFile(path_, O_WRONLY).Write(graph);
    return;
  }
  PendingFile pending(path_);
  pending.CopyPermissions(path_);
  pending.file().Write(graph);
  pending.file().Sync();

  // The lock keeps one save from removing weights that another is about to refer to.
  std::optional<OpenFile> folder;
  std::vector<std::string> old_weights;
  Attempt([&] {
    folder.emplace(FolderOf(path_), O_RDONLY | O_DIRECTORY);
    if (remove_stale_weights && folder->TryLock()) old_weights = OwnWeights(path_);
  });
  Replace(pending, folder ? &*folder : nullptr);
  Attempt([&] {
    if (old_weights.empty()) return;
    folder->Sync();
    RemoveUnreferenced(std::move(old_weights), path_);
  });
}

void PendingSave::Replace(PendingFile& graph, OpenFile* folder) {
  std::error_code error;
  const bool weights_are_new = weights_ && !fs::exists(weights_path_, error);
  if (weights_) {
    weights_->Commit(weights_path_);
    if (folder != nullptr) Attempt([&] { folder->Sync(); });
  }
  try {
    graph.Commit(path_);
  } catch (const Error&) {
    if (weights_are_new) fs::remove(weights_path_, error);
    throw;
  }
}

}  // namespace fxir::internal
