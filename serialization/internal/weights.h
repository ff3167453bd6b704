// Ties a graph file's storages to the entries of weights files, in both directions.

#ifndef FXIR_SERIALIZATION_INTERNAL_WEIGHTS_H_
#define FXIR_SERIALIZATION_INTERNAL_WEIGHTS_H_

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "fxir/ir/tensor.h"
#include "fxir/serialization/internal/codec.h"
#include "fxir/serialization/internal/safetensors.h"

namespace fxir::internal {

// A storage whose weights file could not be used. It keeps its location for the next save.
class MissingStorage final : public Storage {
 public:
  MissingStorage(size_t size, WeightsLocation location, std::shared_ptr<const std::string> problem)
      : size_(size), location_(std::move(location)), problem_(std::move(problem)) {}

  size_t size() const override { return size_; }
  bool has_data() const override { return false; }
  const WeightsLocation& location() const { return location_; }
  const std::string& problem() const { return *problem_; }

 private:
  void ReadChecked(size_t offset, std::span<std::byte> out) const override;

  size_t size_;
  WeightsLocation location_;
  std::shared_ptr<const std::string> problem_;
};

// All the bytes of a weights file, on disk or in memory. These throw an Error whose message can
// follow the file's name. On disk, the file must be a regular one in the first of `folders`, or a
// link from there to a file in any of them.
std::shared_ptr<const Storage> WeightsOnDisk(std::span<const std::filesystem::path> folders,
                                             const std::string& name);
std::shared_ptr<const Storage> WeightsInMemory(std::string bytes);

// Gives a reader its storages, opening each weights file once.
class WeightsSource {
 public:
  using OpenBytes = std::function<std::shared_ptr<const Storage>(const std::string& name)>;

  // `folder` is only for messages.
  WeightsSource(std::filesystem::path folder, OpenBytes open)
      : folder_(std::move(folder)), open_(std::move(open)) {}

  // A MissingStorage if the file is missing or wrong.
  std::shared_ptr<const Storage> Open(const WeightsLocation& location, uint64_t size,
                                      std::span<const Tensor> views);

  // The first problem with each file, by the file's name.
  std::vector<std::string> Problems() const;

 private:
  struct File {
    std::shared_ptr<const Storage> bytes;  // Null if it could not be read.
    WeightsIndex index;
    std::shared_ptr<const std::string> problem;
  };

  File& FileNamed(const std::string& name);
  void NoteProblem(File& file, const std::string& name, const std::string& cause) const;

  std::filesystem::path folder_;
  OpenBytes open_;
  std::map<std::string, File> files_;
};

// Writes the storages that have data to one weights file, and says where it put each.
using WriteWeightsFile = std::function<std::vector<WeightsLocation>(std::span<const NamedTensor>)>;

// A location for each storage. Those with data go through `write`, which is not called if there are
// none. A missing one keeps its old location, and adds its problem to `missing`.
std::vector<std::optional<WeightsLocation>> PlaceStorages(std::span<const NamedTensor> storages,
                                                          const WriteWeightsFile& write,
                                                          std::vector<std::string>& missing);

// The locations of what was written, in a file of this name.
std::vector<WeightsLocation> LocationsIn(const std::string& file, const WrittenTensors& written);

}  // namespace fxir::internal

#endif  // FXIR_SERIALIZATION_INTERNAL_WEIGHTS_H_
