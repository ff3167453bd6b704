// A module to and from the bytes of a graph file. Where the weights are is the caller's business.

#ifndef FXIR_SERIALIZATION_INTERNAL_CODEC_H_
#define FXIR_SERIALIZATION_INTERNAL_CODEC_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/ir/tensor.h"
#include "fxir/serialization/internal/file_kind.h"

namespace fxir::internal {

inline constexpr uint64_t kMaxFileSize = INT32_MAX;

// These let a reader refuse a file before it has read all of it.
void CheckFileKind(std::string_view head);
void CheckFileSize(uint64_t size);

// protobuf makes a string's default at its first use, under a lock that ThreadSanitizer cannot see
// in a system library. This makes them all under one that it can.
void MakeStringDefaults();

// Where a storage's bytes are.
struct WeightsLocation {
  std::string file;
  std::string fingerprint;  // Empty if any will do.
  std::string key;
};

// The tensor that best describes a storage: the first that is all of it, or else the first.
struct NamedTensor {
  std::string name;
  Tensor tensor;
};

// Whether the tensor is contiguous, and covers its storage exactly.
bool IsWholeStorage(const Tensor& tensor);

// Is given a tensor for each storage, and answers with a location for each, or with none.
using PlaceWeights =
    std::function<std::vector<std::optional<WeightsLocation>>(std::span<const NamedTensor>)>;

// Calls `place` once, after the module has proved to have a portable form.
std::string Encode(const GraphModule& gm, const PlaceWeights& place,
                   std::vector<std::string>& dropped_meta);

// Answers with a storage of that size. `views` describe the tensors that will read it.
using OpenWeights = std::function<std::shared_ptr<const Storage>(
    const WeightsLocation&, uint64_t size, std::span<const Tensor> views)>;

std::shared_ptr<GraphModule> Decode(std::string_view bytes, const OpenWeights& open);

}  // namespace fxir::internal

#endif  // FXIR_SERIALIZATION_INTERNAL_CODEC_H_
