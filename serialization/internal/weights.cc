// Storages that read a weights file on demand, the checks that an entry is the one that a graph
// means, and the choice of where a save puts each storage.

#include "fxir/serialization/internal/weights.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>
#include <mutex>
#include <set>
#include <string_view>
#include <system_error>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/disk.h"

namespace fxir::internal {
namespace {

namespace fs = std::filesystem;

// A file that is held open and read on demand. It is mapped only for those who ask for `data`: that
// takes resident memory for all that is read, and turns a file that is cut short into a signal.
class FileStorage final : public Storage {
 public:
  // O_NONBLOCK, since opening a pipe would wait for a writer.
  explicit FileStorage(const fs::path& path) : file_(path, O_RDONLY | O_NONBLOCK) {
    const std::optional<uint64_t> size = file_.RegularSize();
    if (!size) throw Error(ErrorCode::kIo, "it is not a regular file");
    size_ = *size;
    head_ = ReadHead();
  }

  size_t size() const override { return size_; }
  bool has_data() const override { return true; }

  // Null for a file that has changed, so that the caller turns to Read and gets the reason.
  const std::byte* data() const override {
    if (file_.RegularSize() != size_ || ReadHead() != head_) return nullptr;
    std::call_once(maps_once_, [&] { mapping_ = file_.Map(0, size_); });
    return mapping_.get();
  }

 private:
  void ReadChecked(size_t offset, std::span<std::byte> out) const override {
    file_.ReadAt(offset, out);
    if (ReadHead() != head_) {
      throw Error(ErrorCode::kIo,
                  Cat("'", file_.path().string(),
                      "' was overwritten after it was opened; load the graph again"));
    }
  }

  std::vector<std::byte> ReadHead() const {
    constexpr size_t kPastTheFingerprint = 128;
    std::vector<std::byte> head(std::min(size_, kPastTheFingerprint));
    file_.ReadAt(0, head);
    return head;
  }

  OpenFile file_;
  size_t size_ = 0;
  std::vector<std::byte> head_;
  mutable std::once_flag maps_once_;
  mutable std::shared_ptr<const std::byte> mapping_;
};

class StringStorage final : public Storage {
 public:
  explicit StringStorage(std::string bytes) : bytes_(std::move(bytes)) {}

  size_t size() const override { return bytes_.size(); }
  bool has_data() const override { return true; }
  const std::byte* data() const override { return std::as_bytes(std::span(bytes_)).data(); }

 private:
  void ReadChecked(size_t offset, std::span<std::byte> out) const override {
    if (!out.empty()) std::memcpy(out.data(), bytes_.data() + offset, out.size());
  }

  std::string bytes_;
};

// One entry of a weights file.
class EntryStorage final : public Storage {
 public:
  EntryStorage(std::shared_ptr<const Storage> file, const WeightsIndex::Entry& entry)
      : file_(std::move(file)), offset_(entry.offset), size_(entry.size) {}

  size_t size() const override { return size_; }
  bool has_data() const override { return true; }
  const std::byte* data() const override {
    const std::byte* file = file_->data();
    return file != nullptr ? file + offset_ : nullptr;
  }

 private:
  void ReadChecked(size_t offset, std::span<std::byte> out) const override {
    file_->Read(offset_ + offset, out);
  }

  std::shared_ptr<const Storage> file_;
  uint64_t offset_;
  uint64_t size_;
};

// Why the file has no such entry. Empty if it has.
std::string Mismatch(const WeightsIndex& index, const WeightsLocation& location, uint64_t size,
                     std::span<const Tensor> views) {
  if (!location.fingerprint.empty() && location.fingerprint != index.fingerprint) {
    return "is not the one that this graph was saved with: its fingerprint differs";
  }
  const auto entry = index.entries.find(location.key);
  if (entry == index.entries.end()) return Cat("has no entry '", location.key, "'");
  if (entry->second.size != size) {
    return Cat("has ", entry->second.size, " bytes for '", location.key, "', not ", size);
  }
  // A save that wrote this very file may have described a tensor that the module has since lost.
  if (!location.fingerprint.empty() && std::ranges::none_of(views, IsWholeStorage)) return {};
  return EntryMismatch(location.key, entry->second, views);
}

}  // namespace

void MissingStorage::ReadChecked(size_t /*offset*/, std::span<std::byte> /*out*/) const {
  throw Error(ErrorCode::kNotFound, Cat("the tensor has no data: ", problem()));
}

std::shared_ptr<const Storage> WeightsOnDisk(std::span<const fs::path> folders,
                                             const std::string& name) {
  std::error_code error;
  const fs::path real = fs::canonical(folders.front() / name, error);
  if (error == std::errc::no_such_file_or_directory) {
    throw Error(ErrorCode::kNotFound, "is missing; put it beside the graph file");
  }
  if (error) throw Error(ErrorCode::kIo, Cat("cannot be opened: ", error.message()));
  const auto holds_it = [&](const fs::path& folder) {
    return fs::equivalent(folder, real.parent_path(), error);
  };
  if (std::ranges::none_of(folders, holds_it)) {
    throw Error(ErrorCode::kIo, "is a link that leaves the graph file's folder; copy it there");
  }
  try {
    return std::make_shared<FileStorage>(real);
  } catch (const Error& cause) {
    throw Error(cause.code(), Cat("cannot be read: ", cause.what()));
  }
}

std::shared_ptr<const Storage> WeightsInMemory(std::string bytes) {
  return std::make_shared<StringStorage>(std::move(bytes));
}

std::shared_ptr<const Storage> WeightsSource::Open(const WeightsLocation& location, uint64_t size,
                                                   std::span<const Tensor> views) {
  File& file = FileNamed(location.file);
  if (file.bytes != nullptr) {
    const std::string mismatch = Mismatch(file.index, location, size, views);
    if (mismatch.empty()) {
      return std::make_shared<EntryStorage>(file.bytes, file.index.entries.at(location.key));
    }
    NoteProblem(file, location.file, mismatch);
  }
  return std::make_shared<MissingStorage>(size, location, file.problem);
}

std::vector<std::string> WeightsSource::Problems() const {
  std::vector<std::string> problems;
  for (const auto& [name, file] : files_) {
    if (file.problem != nullptr) problems.push_back(*file.problem);
  }
  return problems;
}

WeightsSource::File& WeightsSource::FileNamed(const std::string& name) {
  const auto [slot, is_new] = files_.try_emplace(name);
  File& file = slot->second;
  if (!is_new) return file;
  try {
    std::shared_ptr<const Storage> bytes = open_(name);
    file.index = ReadSafetensorsIndex(*bytes);
    file.bytes = std::move(bytes);
  } catch (const Error& error) {
    NoteProblem(file, name, error.what());
  }
  return file;
}

void WeightsSource::NoteProblem(File& file, const std::string& name,
                                const std::string& cause) const {
  if (file.problem != nullptr) return;
  file.problem = std::make_shared<const std::string>(
      Cat("the weights file '", (folder_ / name).lexically_normal().string(), "' ", cause));
}

std::vector<std::optional<WeightsLocation>> PlaceStorages(std::span<const NamedTensor> storages,
                                                          const WriteWeightsFile& write,
                                                          std::vector<std::string>& missing) {
  std::vector<std::optional<WeightsLocation>> locations(storages.size());
  std::vector<NamedTensor> with_data;
  std::vector<size_t> positions;
  std::set<std::string> problems;
  for (size_t i = 0; i < storages.size(); ++i) {
    const Storage* storage = storages[i].tensor.storage().get();
    if (storage->has_data()) {
      with_data.push_back(storages[i]);
      positions.push_back(i);
    } else if (const auto* lost = dynamic_cast<const MissingStorage*>(storage)) {
      locations[i] = lost->location();
      problems.insert(lost->problem());
    }
  }
  missing.assign(problems.begin(), problems.end());
  if (!with_data.empty()) {
    std::vector<WeightsLocation> written = write(with_data);
    for (size_t i = 0; i < positions.size(); ++i) locations[positions[i]] = std::move(written[i]);
  }

  // Two loads of one file give two storages for one entry, which a file cannot say.
  std::set<std::pair<std::string_view, std::string_view>> entries;
  for (const std::optional<WeightsLocation>& location : locations) {
    if (location && !entries.emplace(location->file, location->key).second) {
      throw Error(ErrorCode::kNotFound,
                  Cat("two tensors stand for '", location->key, "' of the missing weights file '",
                      location->file, "'; load them with that file, or save without weights"));
    }
  }
  return locations;
}

std::vector<WeightsLocation> LocationsIn(const std::string& file, const WrittenTensors& written) {
  std::vector<WeightsLocation> locations;
  for (const std::string& key : written.keys) locations.push_back({file, written.fingerprint, key});
  return locations;
}

}  // namespace fxir::internal
