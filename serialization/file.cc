// The public readers and writers. Each joins the codec (codec.h), which knows the graph file, to a
// place for the weights: a file beside it, a string, or none.

#include "fxir/serialization/file.h"

#include <fcntl.h>

#include <algorithm>
#include <functional>
#include <new>
#include <optional>
#include <span>
#include <system_error>
#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/archive_file.h"
#include "fxir/serialization/internal/codec.h"
#include "fxir/serialization/internal/disk.h"
#include "fxir/serialization/internal/file_kind.h"
#include "fxir/serialization/internal/safetensors.h"
#include "fxir/serialization/internal/save.h"
#include "fxir/serialization/internal/source_paths.h"
#include "fxir/serialization/internal/weights.h"

namespace fxir {
namespace {

namespace fs = std::filesystem;

using internal::Cat;
using internal::FileKind;
using internal::NamedTensor;
using internal::WeightsLocation;
using internal::WeightsSource;

constexpr const char* kBundledWeights = "bundle.safetensors";

// Runs `work`, and says in its errors what was being done.
template <typename Work>
auto WithErrorContext(const std::string& action, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(error.code(), Cat("cannot ", action, ": ", error.what()), error.node());
  } catch (const std::bad_alloc&) {
    throw Error(ErrorCode::kLimitExceeded, Cat("cannot ", action, ": there is not enough memory"));
  }
}

std::string EncodeWithoutWeights(const GraphModule& gm, SaveReport& report) {
  const auto nowhere = [](std::span<const NamedTensor> storages) {
    return std::vector<std::optional<WeightsLocation>>(storages.size());
  };
  return internal::Encode(gm, nowhere, report.dropped_meta);
}

// What the IR calls a bad argument or graph is, coming from a file, a bad file.
template <typename Read>
std::shared_ptr<GraphModule> BlamingTheFile(const Read& read) {
  try {
    return read();
  } catch (const Error& error) {
    const ErrorCode code = error.code();
    if (code == ErrorCode::kLimitExceeded || code == ErrorCode::kUnsupported ||
        code == ErrorCode::kIo)
      throw;
    throw Error(ErrorCode::kMalformed, error.what(), error.node());
  }
}

std::shared_ptr<GraphModule> Decode(std::string_view bytes, WeightsSource weights,
                                    LoadReport* report) {
  if (internal::KindOfBytes(bytes.substr(0, internal::kMagic.size())) == FileKind::kZip) {
    if (report != nullptr) *report = {};
    return BlamingTheFile([&] { return internal::ArchiveFromBytes(std::string(bytes)); });
  }
  return BlamingTheFile([&] {
    auto gm = internal::Decode(bytes, std::bind_front(&WeightsSource::Open, &weights));
    if (report != nullptr) report->missing_weights = weights.Problems();
    return gm;
  });
}

// Refuses a file of another kind or size before it has read much.
std::string ReadGraphFile(const fs::path& path) {
  constexpr size_t kPieceSize = size_t{4} << 10;
  internal::OpenFile file(path, O_RDONLY);
  const uint64_t expected_size = file.RegularSize().value_or(0);
  std::string bytes;
  bool has_more = file.ReadInto(bytes, kPieceSize);
  internal::CheckFileSize(expected_size);
  if (internal::KindOfBytes(bytes) != FileKind::kZip) internal::CheckFileKind(bytes);
  // One byte more than is expected, to meet the end without growing again.
  if (expected_size > kPieceSize) has_more = file.ReadInto(bytes, expected_size - kPieceSize + 1);
  while (has_more) {
    internal::CheckFileSize(bytes.size());
    has_more = file.ReadInto(bytes, kPieceSize);
  }
  return bytes;
}

// Weights may seem to be missing because a save replaced the pair while it was being read.
bool ReadAgainIfReplaced(const fs::path& path, std::string& bytes) {
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return false;
  const std::string earlier = std::exchange(bytes, ReadGraphFile(path));
  return bytes != earlier;
}

// Weights are beside the path as given, or else, if that is a link, beside the file that it names.
WeightsSource WeightsBeside(const fs::path& path) {
  std::vector<fs::path> folders = {internal::FolderOf(path)};
  std::error_code error;
  if (fs::is_symlink(path, error)) {
    const fs::path real = fs::canonical(path, error);
    if (!error) folders.push_back(real.parent_path());
  }
  return {folders.front(), [folders](const std::string& name) {
            std::error_code ignored;
            const bool is_near = fs::exists(folders.front() / name, ignored);
            return internal::WeightsOnDisk(std::span(folders).last(is_near ? folders.size() : 1),
                                           name);
          }};
}

}  // namespace

SaveReport Save(const GraphModule& gm, const fs::path& path, const SaveOptions& options) {
  if (!options.source_paths) {
    return Save(*internal::WithoutSourcePaths(gm), path, {.weights = options.weights});
  }
  return WithErrorContext(Cat("save '", path.string(), "'"), [&] {
    if (internal::IsArchivePath(path)) return internal::SaveArchive(gm, path, options.weights);
    internal::PendingSave save(path);
    const auto write = [&](auto storages) { return save.WriteWeights(storages); };
    SaveReport report;
    if (!options.weights) {
      save.Commit(EncodeWithoutWeights(gm, report), /*remove_old_weights=*/false);
      return report;
    }
    // The old weights may be the only copy of whatever this module has no data for.
    bool is_complete = false;
    const auto place = [&](std::span<const NamedTensor> storages) {
      auto locations = internal::PlaceStorages(storages, write, report.missing_weights);
      is_complete = std::ranges::all_of(storages, [](const NamedTensor& named) {
        return named.tensor.has_data() || named.tensor.storage()->size() == 0;
      });
      return locations;
    };
    const std::string bytes = internal::Encode(gm, place, report.dropped_meta);
    gm.ForEachGraph([&](const std::string&, const GraphModule& each) {
      is_complete = is_complete && !each.is_bare();
    });
    report.kept_weights = save.Commit(bytes, /*remove_old_weights=*/is_complete);
    return report;
  });
}

std::shared_ptr<GraphModule> Load(const fs::path& path, LoadReport* report) {
  return WithErrorContext(Cat("load '", path.string(), "'"), [&] {
    if (internal::KindOfFile(path) == FileKind::kZip) {
      if (report != nullptr) *report = {};
      return BlamingTheFile([&] { return internal::LoadArchive(path); });
    }
    constexpr int kMostAttempts = 8;
    std::string bytes = ReadGraphFile(path);
    for (int attempt = 1;; ++attempt) {
      LoadReport found;
      std::shared_ptr<GraphModule> gm = Decode(bytes, WeightsBeside(path), &found);
      const bool is_final = found.missing_weights.empty() || attempt == kMostAttempts;
      if (!is_final && ReadAgainIfReplaced(path, bytes)) continue;
      if (report != nullptr) *report = std::move(found);
      return gm;
    }
  });
}

std::string ToBytes(const GraphModule& gm, SaveReport* report) {
  SaveReport own_report;
  std::string bytes =
      WithErrorContext("save the module", [&] { return EncodeWithoutWeights(gm, own_report); });
  if (report != nullptr) *report = std::move(own_report);
  return bytes;
}

std::shared_ptr<GraphModule> FromBytes(std::string_view bytes, const fs::path& weights_folder,
                                       LoadReport* report) {
  const auto open = [&](const std::string& name) {
    if (weights_folder.empty()) {
      throw Error(ErrorCode::kNotFound, "was not looked for; load the graph by its path");
    }
    return internal::WeightsOnDisk(std::span(&weights_folder, 1), name);
  };
  return WithErrorContext("load the data",
                          [&] { return Decode(bytes, {weights_folder, open}, report); });
}

bool IsFxirFile(std::string_view bytes) {
  return internal::KindOfBytes(bytes.substr(0, internal::kMagic.size())) == FileKind::kFxir;
}

bool IsMissingWeights(const Storage& storage) {
  return dynamic_cast<const internal::MissingStorage*>(&storage) != nullptr;
}

Bundle ToBundle(const GraphModule& gm, SaveReport* report) {
  Bundle bundle;
  const auto write = [&](std::span<const NamedTensor> storages) {
    const internal::WrittenTensors written = internal::WriteSafetensors(
        storages, [&](std::string_view piece) { bundle.weights += piece; });
    bundle.weights.replace(0, written.header.size(), written.header);
    return internal::LocationsIn(kBundledWeights, written);
  };
  SaveReport own_report;
  const auto place = [&](std::span<const NamedTensor> storages) {
    return internal::PlaceStorages(storages, write, own_report.missing_weights);
  };
  bundle.graph = WithErrorContext(
      "save the module", [&] { return internal::Encode(gm, place, own_report.dropped_meta); });
  if (report != nullptr) *report = std::move(own_report);
  return bundle;
}

std::shared_ptr<GraphModule> FromBundle(Bundle bundle, LoadReport* report) {
  const auto open = [&](const std::string& name) {
    if (name != kBundledWeights) {
      throw Error(ErrorCode::kNotFound, "was missing when the bundle was made");
    }
    return internal::WeightsInMemory(std::move(bundle.weights));
  };
  return WithErrorContext("load the bundle",
                          [&] { return Decode(bundle.graph, {{}, open}, report); });
}

}  // namespace fxir
