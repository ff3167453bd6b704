// The graph file's reader, on any bytes. Most mutations keep to protobuf's wire format, since a
// wrong length is refused before anything else is looked at.

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "fxir/serialization/file.h"
#include "fxir/tests/fuzz/exercise.h"

extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t max_size);

namespace {

using Random = std::minstd_rand;

// A varint, or else the bytes of a string or a message.
struct Field {
  uint32_t tag = 0;
  uint64_t number = 0;
  std::string bytes;

  bool is_varint() const { return tag % 8 == 0; }
};

// Empty unless `message` is made of such fields alone.
std::vector<Field> SplitFields(const std::string& message) {
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const uint8_t*>(message.data()),
                                            static_cast<int>(message.size()));
  std::vector<Field> fields;
  while (!in.ExpectAtEnd()) {
    Field& field = fields.emplace_back();
    field.tag = in.ReadTag();
    if (field.tag < 8 || !in.ReadVarint64(&field.number)) return {};
    if (field.is_varint()) continue;
    if (field.tag % 8 != 2 || field.number > message.size()) return {};
    if (!in.ReadString(&field.bytes, static_cast<int>(field.number))) return {};
  }
  return fields;
}

std::string JoinFields(const std::vector<Field>& fields) {
  std::string message;
  for (const Field& field : fields) {
    for (const uint64_t number :
         {uint64_t{field.tag}, field.is_varint() ? field.number : field.bytes.size()}) {
      uint8_t varint[10];
      message.append(varint,
                     google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(number, varint));
    }
    if (!field.is_varint()) message += field.bytes;
  }
  return message;
}

uint64_t MutateNumber(uint64_t number, Random& random) {
  const uint64_t choices[] = {number + 1, number - 1, random() % 8, random() % 64,
                              (uint64_t{2} << random() % 64) - random() % 3};
  return choices[random() % std::size(choices)];
}

void Mutate(std::string& message, Random& random) {
  std::vector<Field> fields = SplitFields(message);
  if (fields.empty() || random() % 32 == 0) {
    const size_t size = message.size();
    message.resize(size + 16);
    message.resize(LLVMFuzzerMutate(message.data(), size, message.size()));
    return;
  }
  const auto chosen = fields.begin() + static_cast<std::ptrdiff_t>(random() % fields.size());
  const auto action = random() % 16;
  if (action == 0) {
    fields.erase(chosen);
  } else if (action == 1) {
    fields.insert(chosen, Field(fields[random() % fields.size()]));
  } else if (action == 2) {
    chosen->tag = (1 + random() % 27) * 8 + chosen->tag % 8;
  } else if (chosen->is_varint()) {
    chosen->number = MutateNumber(chosen->number, random);
  } else {
    Mutate(chosen->bytes, random);
  }
  message = JoinFields(fields);
}

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t max_size, unsigned seed) {
  Random random(seed);
  std::string file(data, size);
  Mutate(file, random);
  return file.copy(data, max_size);
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::shared_ptr<fxir::GraphModule> gm;
  if (fxir::Succeeds([&] { gm = fxir::FromBytes({data, size}); })) fxir::Exercise(*gm);
  return 0;
}
