// Writing a safetensors file as a stream, and reading and checking its header.

#include "fxir/serialization/internal/safetensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <nlohmann/json.hpp>
#include <utility>

#include "absl/strings/str_join.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr size_t kSizeField = sizeof(uint64_t);
constexpr uint64_t kMaxHeaderSize = 100'000'000;  // The stock reader's limit.
constexpr size_t kPieceSize = size_t{1} << 20;
constexpr const char* kFlatSuffix = ":storage";
constexpr const char* kMetadataKey = "__metadata__";
constexpr const char* kFingerprintKey = "fxir_fingerprint";

// A hash that is the same in every process and release, unlike those of the hash tables.
class Fingerprint {
 public:
  void Add(std::string_view bytes) {
    Block block{bytes.size()};
    Absorb(block);
    for (; bytes.size() >= sizeof block; bytes.remove_prefix(sizeof block)) {
      std::memcpy(block.data(), bytes.data(), sizeof block);
      Absorb(block);
    }
    block = {};
    std::memcpy(block.data(), bytes.data(), bytes.size());
    Absorb(block);
  }

  std::string Hex() const {
    uint64_t hash = 0;
    for (uint64_t lane : lanes_) hash = Scramble(hash ^ lane);
    return Cat(absl::Hex(hash, absl::kZeroPad16));
  }

 private:
  using Block = std::array<uint64_t, 4>;  // Four lanes, for the processor to run side by side.

  // A bijection in which each bit bears on all.
  static uint64_t Scramble(uint64_t bits) {
    constexpr uint64_t kOdd = 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 32) * kOdd;
    bits = (bits ^ bits >> 29) * kOdd;
    return bits ^ bits >> 32;
  }

  void Absorb(const Block& block) {
    for (size_t i = 0; i < block.size(); ++i) lanes_[i] = Scramble(lanes_[i] ^ block[i]);
  }

  Block lanes_{1, 2, 3, 4};
};

// Empty for a dtype that safetensors lacks.
std::string_view SafetensorsDType(DType dtype) {
  static constexpr std::pair<DType, std::string_view> kNames[] = {
      {DType::kBool, "BOOL"},
      {DType::kUInt8, "U8"},
      {DType::kUInt16, "U16"},
      {DType::kUInt32, "U32"},
      {DType::kUInt64, "U64"},
      {DType::kInt8, "I8"},
      {DType::kInt16, "I16"},
      {DType::kInt32, "I32"},
      {DType::kInt64, "I64"},
      {DType::kFloat16, "F16"},
      {DType::kBFloat16, "BF16"},
      {DType::kFloat32, "F32"},
      {DType::kFloat64, "F64"},
      {DType::kFloat8E4M3Fn, "F8_E4M3"},
      {DType::kFloat8E4M3Fnuz, "F8_E4M3FNUZ"},
      {DType::kFloat8E5M2, "F8_E5M2"},
      {DType::kFloat8E5M2Fnuz, "F8_E5M2FNUZ"},
      {DType::kFloat8E8M0Fnu, "F8_E8M0"},
      {DType::kFloat4E2M1FnX2, "F4"},
      {DType::kComplex64, "C64"}};
  for (const auto& [known, name] : kNames) {
    if (known == dtype) return name;
  }
  return {};
}

// safetensors counts 4-bit floats one by one, where torch packs two into each element.
std::vector<int64_t> SafetensorsShape(DType dtype, std::vector<int64_t> sizes) {
  if (dtype != DType::kFloat4E2M1FnX2) return sizes;
  if (sizes.empty()) sizes.push_back(1);
  sizes.back() = std::min(sizes.back(), INT64_MAX / 2) * 2;
  return sizes;
}

struct Entry {
  std::string key;
  DType dtype;
  std::vector<int64_t> shape;
  const Storage* storage;
};

// The tensor itself where it is all of the storage, and otherwise the storage as a flat array.
Entry Describe(const NamedTensor& named) {
  const Tensor& tensor = named.tensor;
  const Storage* storage = tensor.storage().get();
  // A key is valid UTF-8, whatever the name is.
  std::string key =
      Json::parse(Json(named.name).dump(-1, ' ', false, Json::error_handler_t::replace));
  const bool has_dtype =
      !SafetensorsDType(tensor.dtype()).empty() && storage->size() % ItemSize(tensor.dtype()) == 0;
  if (has_dtype && IsWholeStorage(tensor)) return {key, tensor.dtype(), tensor.sizes(), storage};
  const DType dtype = has_dtype ? tensor.dtype() : DType::kUInt8;
  return {
      key + kFlatSuffix, dtype, {static_cast<int64_t>(storage->size() / ItemSize(dtype))}, storage};
}

std::vector<Entry> DescribeWithUniqueKeys(std::span<const NamedTensor> storages) {
  std::vector<Entry> entries;
  absl::flat_hash_map<std::string, size_t> repeats = {{kMetadataKey, 0}};
  for (const NamedTensor& named : storages) {
    Entry& entry = entries.emplace_back(Describe(named));
    const std::string wanted = entry.key;
    while (!repeats.try_emplace(entry.key, 0).second) {
      entry.key = Cat(wanted, "#", ++repeats[wanted]);
    }
  }
  return entries;
}

std::string HeaderOf(std::span<const Entry> entries, std::string_view fingerprint) {
  std::string header(kSizeField, '\0');
  Append(header, "{\"", kMetadataKey, R"(":{"format":"pt",")", kFingerprintKey, "\":\"",
         fingerprint, "\"}");
  uint64_t offset = 0;
  for (const Entry& entry : entries) {
    const uint64_t end = offset + entry.storage->size();
    Append(header, ",", Json(entry.key).dump(), R"(:{"dtype":")", SafetensorsDType(entry.dtype),
           R"(","shape":[)", absl::StrJoin(SafetensorsShape(entry.dtype, entry.shape), ","),
           R"(],"data_offsets":[)", offset, ",", end, "]}");
    offset = end;
  }
  header += '}';
  while (header.size() % kSizeField != 0) header += ' ';  // Aligns the data.

  const uint64_t size = header.size() - kSizeField;
  if (size > kMaxHeaderSize) {
    throw Error(ErrorCode::kLimitExceeded,
                Cat("the names and shapes of its ", entries.size(),
                    " storages are past the limit of 100 MB for a safetensors header"));
  }
  std::memcpy(header.data(), &size, kSizeField);
  return header;
}

[[noreturn]] void Refuse(const std::string& cause) { throw Error(ErrorCode::kMalformed, cause); }

// Picks the entries and the fingerprint out of a header, and keeps nothing else: as a tree, a
// hostile header could take many times its size. A handler returns false to refuse.
class HeaderReader final : public nlohmann::json_sax<Json> {
 public:
  explicit HeaderReader(WeightsIndex& index) : index_(index) {}

  bool start_object(size_t /*size*/) override { return ++depth_ <= kInEntry; }
  bool key(std::string& key) override {
    (depth_ == kInEntry ? field_ : entry_) = std::move(key);
    return true;
  }
  bool end_object() override {
    if (depth_-- != kInEntry || entry_ == kMetadataKey) return true;
    const std::vector<uint64_t> offsets = std::exchange(offsets_, {});
    if (offsets.size() != 2 || offsets[0] > offsets[1]) return false;
    WeightsIndex::Entry entry{offsets[0], offsets[1] - offsets[0], std::exchange(dtype_, {}),
                              std::exchange(shape_, {})};
    return index_.entries.try_emplace(entry_, std::move(entry)).second;
  }
  bool start_array(size_t /*size*/) override {
    return entry_ != kMetadataKey && ++depth_ == kInList;
  }
  bool end_array() override { return --depth_ == kInEntry; }
  bool number_unsigned(uint64_t number) override {
    if (field_ == "data_offsets") offsets_.push_back(number);
    // Bounds the memory. Sizes of 1 are not compared, and 64 others overflow any file.
    constexpr size_t kMostSizes = 64;
    if (field_ == "shape" && (number != 1 || shape_.size() < kMostSizes) &&
        shape_.size() < 2 * kMostSizes) {
      shape_.push_back(static_cast<int64_t>(number));
    }
    return depth_ == kInList && offsets_.size() <= 2;
  }
  bool string(std::string& text) override {
    if (entry_ != kMetadataKey && field_ == "dtype") dtype_ = text.substr(0, kLongestDType);
    if (entry_ == kMetadataKey && field_ == kFingerprintKey) index_.fingerprint = std::move(text);
    return depth_ == kInEntry;
  }
  bool null() override { return entry_ == kMetadataKey; }

  bool boolean(bool /*value*/) override { return false; }
  bool number_integer(int64_t /*negative*/) override { return false; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return false; }
  bool binary(Json::binary_t& /*bytes*/) override { return false; }
  bool parse_error(size_t /*position*/, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    return false;
  }

 private:
  static constexpr int kInEntry = 2;
  static constexpr int kInList = 3;
  static constexpr size_t kLongestDType = 32;

  WeightsIndex& index_;
  int depth_ = 0;
  std::string entry_;
  std::string field_;
  std::vector<uint64_t> offsets_;
  std::string dtype_;
  std::vector<int64_t> shape_;
};

// Checks the ranges, which count from `data_start`, and makes them count from the file's start.
void PlaceRanges(WeightsIndex& index, uint64_t data_start, uint64_t file_size) {
  std::vector<std::pair<uint64_t, uint64_t>> ranges;
  for (auto& [key, range] : index.entries) {
    if (range.offset + range.size > file_size - data_start) {
      Refuse("is cut short, or has an entry that leaves its bounds");
    }
    range.offset += data_start;
    ranges.emplace_back(range.offset, range.offset + range.size);
  }
  std::ranges::sort(ranges);
  for (size_t i = 1; i < ranges.size(); ++i) {
    if (ranges[i].first < ranges[i - 1].second) Refuse("has entries that overlap");
  }
}

}  // namespace

WrittenTensors WriteSafetensors(std::span<const NamedTensor> storages,
                                const std::function<void(std::string_view)>& append) {
  std::vector<Entry> entries = DescribeWithUniqueKeys(storages);
  WrittenTensors written;
  for (const Entry& entry : entries) written.keys.push_back(entry.key);
  // The format allows no gaps, so the widest elements go first, and every entry is aligned.
  std::ranges::sort(entries, [](const Entry& a, const Entry& b) {
    return ItemSize(a.dtype) != ItemSize(b.dtype) ? ItemSize(a.dtype) > ItemSize(b.dtype)
                                                  : a.key < b.key;
  });

  Fingerprint fingerprint;
  std::string piece = HeaderOf(entries, std::string(kFingerprintSize, '0'));
  fingerprint.Add(piece);
  append(piece);
  for (const Entry& entry : entries) {
    for (size_t offset = 0; offset < entry.storage->size(); offset += piece.size()) {
      piece.resize(std::min(kPieceSize, entry.storage->size() - offset));
      entry.storage->Read(offset, std::as_writable_bytes(std::span(piece)));
      fingerprint.Add(piece);
      append(piece);
    }
  }
  written.fingerprint = fingerprint.Hex();
  written.header = HeaderOf(entries, written.fingerprint);
  return written;
}

WeightsIndex ReadSafetensorsIndex(const Storage& file) {
  if (file.size() < kSizeField) Refuse("is cut short");
  uint64_t header_size = 0;
  file.Read(0, std::as_writable_bytes(std::span(&header_size, 1)));
  if (header_size > kMaxHeaderSize) Refuse("is not a safetensors file");
  if (header_size > file.size() - kSizeField) Refuse("is cut short");

  std::string header(header_size, '\0');
  file.Read(kSizeField, std::as_writable_bytes(std::span(header)));
  WeightsIndex index;
  HeaderReader reader(index);
  if (!header.starts_with('{') || !Json::sax_parse(header, &reader)) {
    Refuse("has a damaged safetensors header");
  }
  PlaceRanges(index, kSizeField + header_size, file.size());
  return index;
}

std::string EntryMismatch(std::string_view key, const WeightsIndex::Entry& entry,
                          std::span<const Tensor> views) {
  if (views.empty() || entry.size == 0) return {};
  // Sizes of 1 do not bear on the order of the elements.
  const auto squeezed = [](std::vector<int64_t> shape) {
    std::erase(shape, 1);
    return shape;
  };
  const std::vector<int64_t> shape = squeezed(entry.shape);
  const bool is_flat = shape.size() <= 1;
  if (is_flat && entry.dtype == "U8" && key.find(kFlatSuffix) != key.npos) return {};
  const auto fits = [&](const Tensor& view) {
    if (entry.dtype != SafetensorsDType(view.dtype())) return false;
    return is_flat || (IsWholeStorage(view) &&
                       shape == squeezed(SafetensorsShape(view.dtype(), view.sizes())));
  };
  if (std::ranges::any_of(views, fits)) return {};

  const auto whole = std::ranges::find_if(views, IsWholeStorage);
  const Entry wanted = Describe({"", whole != views.end() ? *whole : views.front()});
  return Cat("has ", entry.dtype, "[", absl::StrJoin(entry.shape, ", "), "] for '", key, "', not ",
             SafetensorsDType(wanted.dtype), "[",
             absl::StrJoin(SafetensorsShape(wanted.dtype, wanted.shape), ", "), "]");
}

}  // namespace fxir::internal
