// The steps of a save, and how it finds the replaced file's weights and whether anything needs
// them.

#include "fxir/serialization/internal/save.h"

#include <fcntl.h>
#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <system_error>
#include <utility>

#include "fxir.pb.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/interrupt.h"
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

// The weights files that a .fxir file names; none for any other kind of file. They are its first
// fields after the magic and the version, so only its start is read.
std::vector<std::string> ReferencedWeights(const fs::path& graph) {
  constexpr size_t kHeadSize = size_t{64} << 10;
  constexpr uint32_t kVersionTag = v1::File::kFormatVersionFieldNumber << 3;
  constexpr uint32_t kWeightsTag = v1::File::kWeightsFilesFieldNumber << 3 | 2;
  if (KindOfFile(graph) != FileKind::kFxir) return {};
  std::string head;
  OpenFile(graph, O_RDONLY).ReadInto(head, kHeadSize);
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(head.data()),
                                            static_cast<int>(head.size()));
  uint32_t version = 0;
  if (!in.Skip(kMagic.size()) || in.ReadTag() != kVersionTag || !in.ReadVarint32(&version))
    return {};

  std::vector<std::string> names;
  std::string bytes;
  v1::WeightsFile file;
  int size = 0;
  while (in.ReadTag() == kWeightsTag && in.ReadVarintSizeAsInt(&size) &&
         in.ReadString(&bytes, size) && file.ParsePartialFromString(bytes)) {
    if (file.name().find('/') == std::string::npos) names.push_back(file.name());
  }
  return names;
}

// Whether a save to `graph` wrote this weights file, and not a save to another name, or the user.
bool IsOwnWeights(const fs::path& graph, const std::string& name) {
  const fs::path folders[] = {FolderOf(graph)};
  try {
    const std::string fingerprint = ReadSafetensorsIndex(*WeightsOnDisk(folders, name)).fingerprint;
    return fingerprint.size() == kFingerprintSize && name == WeightsName(graph, fingerprint);
  } catch (const Error&) {
    return false;
  }
}

// Leaves out those that any graph file in the folder refers to: the new one, or a copy of the old
// one under another name.
std::vector<std::string> Unreferenced(std::vector<std::string> weights, const fs::path& graph) {
  const auto spare_those_of = [&](const fs::path& path) {
    for (const std::string& name : ReferencedWeights(path)) std::erase(weights, name);
  };
  if (!weights.empty()) spare_those_of(graph);
  if (weights.empty()) return {};
  for (const fs::directory_entry& entry : fs::directory_iterator(FolderOf(graph))) {
    spare_those_of(entry.path());
  }
  return weights;
}

// For the steps whose failure costs no more than disk space.
template <typename Step>
void BestEffort(const Step& step) {
  try {
    step();
  } catch (const std::runtime_error&) {  // An Error or a filesystem_error: the save stands.
  }
}

}  // namespace

PendingSave::PendingSave(const fs::path& path) {
  Destination destination = FindDestination(path);
  path_ = std::move(destination.path);
  is_stream_ = destination.is_stream;
  RefuseReplacingModel(path_, /*allowed=*/{FileKind::kFxir, FileKind::kGraphText});
}

std::vector<WeightsLocation> PendingSave::WriteWeights(std::span<const NamedTensor> storages) {
  if (is_stream_) {
    throw Error(ErrorCode::kIo,
                "it is a pipe or a device, so its weights have no place; save without weights");
  }
  // The new weights take the permissions of the old ones, or else of the graph file, and are hidden
  // from whoever may not read that.
  std::error_code error;
  fs::path like = path_;
  for (const std::string& name : ReferencedWeights(path_)) {
    const fs::path old = FolderOf(path_) / name;
    if (fs::is_regular_file(old, error)) like = old;
    if (IsReadOnly(old) && IsOwnWeights(path_, name)) {
      throw Error(ErrorCode::kIo, Cat("its weights file '", old.string(),
                                      "' is read-only; write another file, or make it writable"));
    }
  }
  OpenFile& file = weights_.emplace(FolderOf(path_) / WeightsName(path_, "*"), like).file();
  weights_->HideAsMuchAs(path_);
  const WrittenTensors written = WriteSafetensors(storages, [&](std::string_view piece) {
    CheckInterrupt();
    file.Write(piece);
  });
  file.WriteAt(0, written.header);
  const std::string name = WeightsName(path_, written.fingerprint);
  weights_path_ = FolderOf(path_) / name;
  weights_->CopyPermissions(weights_path_);  // An earlier save may have left these very weights.
  weights_->HideAsMuchAs(path_);
  file.Sync();
  return LocationsIn(name, written);
}

std::vector<std::string> PendingSave::Commit(std::string_view graph, bool remove_old_weights) {
  CheckInterrupt();
  if (is_stream_) {
    OpenFile(path_, O_WRONLY).Write(graph);
    return {};
  }
  PendingFile pending(path_, /*like=*/path_);
  pending.file().Write(graph);
  pending.file().Sync();

  // The lock keeps one save from removing weights that another is about to refer to.
  std::optional<OpenFile> folder;
  std::vector<std::string> old_weights;
  BestEffort([&] {
    if (!folder.emplace(FolderOf(path_), O_RDONLY | O_DIRECTORY).TryLock()) return;
    old_weights = ReferencedWeights(path_);
    std::erase_if(old_weights, [&](const std::string& name) { return !IsOwnWeights(path_, name); });
  });
  Replace(pending);

  std::vector<std::string> kept;
  BestEffort([&] {
    for (const std::string& name : Unreferenced(std::move(old_weights), path_)) {
      if (remove_old_weights && weights_) {
        fs::remove(FolderOf(path_) / name);
      } else {
        kept.push_back((FolderOf(path_) / name).lexically_normal().string());
      }
    }
  });
  return kept;
}

void PendingSave::Replace(PendingFile& graph) {
  std::error_code error;
  const bool weights_are_new = weights_ && !fs::exists(weights_path_, error);
  if (weights_) weights_->Commit(weights_path_);
  try {
    graph.Commit(path_);
  } catch (const Error&) {
    if (weights_are_new) fs::remove(weights_path_, error);
    throw;
  }
}

}  // namespace fxir::internal
