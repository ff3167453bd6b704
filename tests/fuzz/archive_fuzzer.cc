// The .pt2 reader. An input that starts as a zip does is taken for a whole archive. Any other is
// the JSON entries of one, a line each, which are packed with their checksums so that the fuzzer
// gets past the zip; most mutations of those keep to JSON's grammar.

#include <algorithm>
#include <cstddef>
#include <memory>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_split.h"
#include "fxir/interop/pt2/internal/archive.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/file.h"
#include "fxir/tests/fuzz/exercise.h"

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t max_size);

namespace {

namespace pt2 = fxir::internal::pt2;
using fxir::internal::Cat;
using Random = std::minstd_rand;

bool IsZip(std::string_view bytes) { return bytes.starts_with("PK"); }

// Each record that a config names gets 256 bytes.
std::string Pack(const std::string& lines) {
  std::vector<std::string> parts = absl::StrSplit(lines, '\n');
  parts.resize(3);
  std::string bytes;
  pt2::ZipWriter zip("model", pt2::ZipWriter::SinkInto(bytes));
  zip.Add("archive_format", "pt2");
  zip.Add("archive_version", "0");
  zip.Add("models/model.json", parts[0]);
  zip.Add("data/weights/model_weights_config.json", parts[1]);
  zip.Add("data/constants/model_constants_config.json", parts[2]);
  zip.Add("data/sample_inputs/model.pt", std::string(lines.size() % 8, 'x'));
  for (int i = 0; i < 10; ++i) {
    const std::string record(256, static_cast<char>(i));
    if (parts[1].find(Cat("weight_", i, "\"")) != std::string::npos) {
      zip.Add(Cat("data/weights/weight_", i), record);
    }
    if (parts[2].find(Cat("\"tensor_", i, "\"")) != std::string::npos) {
      zip.Add(Cat("data/constants/tensor_", i), record);
    }
  }
  zip.Finish();
  return bytes;
}

// Each string, number, word, object and array of a JSON text.
std::vector<std::string_view> FindValues(std::string_view json) {
  std::vector<std::string_view> values;
  std::vector<size_t> open;
  for (size_t i = 0; i < json.size(); ++i) {
    const size_t start = i;
    if (json[i] == '{' || json[i] == '[') {
      open.push_back(i);
    } else if ((json[i] == '}' || json[i] == ']') && !open.empty()) {
      values.push_back(json.substr(open.back(), i + 1 - open.back()));
      open.pop_back();
    } else if (json[i] == '"') {
      for (++i; i < json.size() && json[i] != '"'; ++i) i += json[i] == '\\' ? 1 : 0;
      values.push_back(json.substr(start, i + 1 - start));
    } else if (const size_t end = json.find_first_of(",:]} \n", i); end > i) {
      values.push_back(json.substr(start, end - start));
      i = start + values.back().size() - 1;
    }
  }
  return values;
}

std::string MutateBytes(std::string bytes) {
  const size_t size = bytes.size();
  bytes.resize(size + 16);
  bytes.resize(LLVMFuzzerMutate(bytes.data(), size, bytes.size()));
  return bytes;
}

std::string Replacement(std::string_view value, std::vector<std::string_view> others,
                        Random& random) {
  constexpr const char* kScalars[] = {"-1",
                                      "0",
                                      "1",
                                      "2",
                                      "7",
                                      "4294967296",
                                      "-9223372036854775808",
                                      "9223372036854775807",
                                      "0.5",
                                      "null",
                                      "true",
                                      "false",
                                      "[]"};
  const bool is_string = value.starts_with('"') && value.size() > 1;
  if (is_string && random() % 2 == 0) {
    return Cat("\"", MutateBytes(std::string(value.substr(1, value.size() - 2))), "\"");
  }
  if (value.find_first_of("\"{[") != 0 || random() % 16 == 0) {
    return kScalars[random() % std::size(kScalars)];
  }
  if (value.starts_with('{') && random() % 8 == 0) return Cat(value, ",", value);
  // Values that start alike are mostly of one type of the schema.
  const std::string_view start = value.substr(0, 1 + random() % 8);
  std::erase_if(others, [&](std::string_view other) { return !other.starts_with(start); });
  return std::string(others[random() % others.size()]);
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t max_size, unsigned seed) {
  Random random(seed);
  std::string input(data, size);
  const std::vector<std::string_view> values = FindValues(input);
  if (IsZip(input) || values.empty() || random() % 32 == 0) {
    return LLVMFuzzerMutate(data, size, max_size);
  }
  const std::string_view value = values[random() % values.size()];
  input.replace(value.data() - input.data(), value.size(), Replacement(value, values, random));
  return input.copy(data, max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const std::string input(data, size);
  std::shared_ptr<fxir::GraphModule> gm;
  if (!fxir::Succeeds([&] { gm = fxir::FromBytes(IsZip(input) ? input : Pack(input)); })) return 0;
  std::string written;
  const auto write = [&] {
    pt2::WriteProgram(pt2::ToProgram(*gm), pt2::ZipWriter::SinkInto(written), /*with_data=*/true);
  };
  if (fxir::Succeeds(write)) fxir::FromBytes(written);  // What fxir writes, it must read.
  // Saving reads the weights, and so finds one that is damaged.
  if (fxir::Succeeds([&] { fxir::ToBundle(*gm); })) fxir::Exercise(*gm);
  return 0;
}
