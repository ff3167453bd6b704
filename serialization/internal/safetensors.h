// The safetensors format: the size of a header in 8 bytes, a JSON header that gives each entry's
// dtype, shape and range, and then the entries' bytes. Here an entry is one storage.

#ifndef FXIR_SERIALIZATION_INTERNAL_SAFETENSORS_H_
#define FXIR_SERIALIZATION_INTERNAL_SAFETENSORS_H_

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/tensor.h"
#include "fxir/serialization/internal/codec.h"

namespace fxir::internal {

inline constexpr size_t kFingerprintSize = 16;  // Hexadecimal digits.

struct WrittenTensors {
  std::vector<std::string> keys;  // One for each storage, in the order given.
  std::string fingerprint;        // Tells one file's contents from another's; no defence.
  std::string header;             // To be written over the start of the file.
};

// Streams a file through `append`, a bounded piece at a time. The fingerprint is not known until
// the end, so the header that goes first is a stand-in of the right size.
WrittenTensors WriteSafetensors(std::span<const NamedTensor> storages,
                                const std::function<void(std::string_view)>& append);

struct WeightsIndex {
  struct Entry {
    uint64_t offset = 0;  // From the start of the file.
    uint64_t size = 0;
    std::string dtype{};  // As the header spells it.
    std::vector<int64_t> shape{};
  };

  std::string fingerprint;
  absl::flat_hash_map<std::string, Entry> entries;  // Within the file, and disjoint.
};

// Reads only the header. Throws kMalformed with a cause that can follow the file's name.
WeightsIndex ReadSafetensorsIndex(const Storage& file);

// Why `views` would misread the entry, as text that can follow the file's name. Empty if its dtype
// and shape are what WriteSafetensors gives one of them, or it is flat and of their dtype.
std::string EntryMismatch(std::string_view key, const WeightsIndex::Entry& entry,
                          std::span<const Tensor> views);

}  // namespace fxir::internal

#endif  // FXIR_SERIALIZATION_INTERNAL_SAFETENSORS_H_
