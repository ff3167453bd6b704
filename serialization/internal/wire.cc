// protobuf's wire format by hand: a file's top-level fields, and the messages Graph and Node.

#include "fxir/serialization/internal/wire.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>

#include "fxir/serialization/internal/codec.h"

namespace fxir::internal {
namespace {

using Output = google::protobuf::io::CodedOutputStream;

constexpr uint32_t kFormatVersion = 1;

enum WireType : uint32_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

constexpr uint32_t Tag(int field, WireType type) {
  return static_cast<uint32_t>(field) << 3 | type;
}

constexpr uint32_t kVersionTag = Tag(v1::File::kFormatVersionFieldNumber, kVarint);
constexpr uint32_t kGraphTag = Tag(v1::File::kGraphsFieldNumber, kBytes);
constexpr uint32_t kPaddingTag = Tag(v1::File::kPaddingFieldNumber, kBytes);
constexpr uint32_t kEndTag = Tag(v1::File::kEndFieldNumber, kVarint);
constexpr uint32_t kNodeTag = Tag(v1::Graph::kNodesFieldNumber, kBytes);
constexpr uint32_t kNameTag = Tag(v1::Node::kNameFieldNumber, kBytes);
constexpr uint32_t kOpTag = Tag(v1::Node::kOpFieldNumber, kVarint);
constexpr uint32_t kTargetTag = Tag(v1::Node::kTargetFieldNumber, kVarint);
constexpr uint32_t kArgumentsTag = Tag(v1::Node::kArgumentsFieldNumber, kVarint);
constexpr uint32_t kInputsTag = Tag(v1::Node::kInputsFieldNumber, kBytes);
constexpr uint32_t kUnpackedInputTag = Tag(v1::Node::kInputsFieldNumber, kVarint);
constexpr uint32_t kMetaTag = Tag(v1::Node::kMetaFieldNumber, kVarint);

static_assert(static_cast<int>(Op::kPlaceholder) == v1::Node::PLACEHOLDER &&
              static_cast<int>(Op::kGetAttr) == v1::Node::GET_ATTR &&
              static_cast<int>(Op::kCallFunction) == v1::Node::CALL_FUNCTION &&
              static_cast<int>(Op::kCallMethod) == v1::Node::CALL_METHOD &&
              static_cast<int>(Op::kCallModule) == v1::Node::CALL_MODULE &&
              static_cast<int>(Op::kOutput) == v1::Node::OUTPUT);

constexpr const char* kCutShort = "it is cut short; copy or save it again";
constexpr const char* kDamaged = "it is damaged: its bytes do not follow fxir.proto";

// Reads protobuf's wire format, and throws `overrun` rather than pass the end.
class Input {
 public:
  explicit Input(std::string_view bytes, const char* overrun = kDamaged)
      : next_(bytes.data()), end_(bytes.data() + bytes.size()), overrun_(overrun) {}

  bool empty() const { return next_ == end_; }
  std::string_view rest() const { return {next_, static_cast<size_t>(end_ - next_)}; }

  // Skips the next byte if it is this tag.
  bool Accept(uint8_t tag) {
    if (empty() || static_cast<uint8_t>(*next_) != tag) return false;
    ++next_;
    return true;
  }

  [[gnu::always_inline]] uint64_t Varint() {
    const uint8_t first = Byte();
    if (first < 0x80) [[likely]]
      return first;
    uint64_t value = first & 0x7fu;
    for (int shift = 7; shift < 64; shift += 7) {
      const uint8_t byte = Byte();
      value |= uint64_t{byte & 0x7fu} << shift;
      if (byte < 0x80) return value;
    }
    Fail(kDamaged);
  }

  [[gnu::always_inline]] uint32_t Varint32() {
    const uint64_t value = Varint();
    if (value > UINT32_MAX) Fail(kDamaged);
    return static_cast<uint32_t>(value);
  }

  [[gnu::always_inline]] std::string_view Bytes() { return Take(Varint()); }

  void SkipValue(uint32_t tag) {
    switch (tag & 7) {
      case kVarint:
        Varint();
        break;
      case kFixed64:
        Take(8);
        break;
      case kBytes:
        Bytes();
        break;
      case kFixed32:
        Take(4);
        break;
      default:
        Fail(kDamaged);
    }
  }

 private:
  [[noreturn, gnu::noinline]] static void Fail(const char* cause) { ThrowMalformed(cause); }

  uint8_t Byte() {
    if (empty()) Fail(overrun_);
    return static_cast<uint8_t>(*next_++);
  }

  std::string_view Take(uint64_t size) {
    if (size > rest().size()) Fail(overrun_);
    next_ += size;
    return {next_ - size, static_cast<size_t>(size)};
  }

  const char* next_;
  const char* end_;
  const char* overrun_;
};

[[noreturn]] void ThrowUnknownField(std::string_view type, uint32_t tag) {
  throw Error(ErrorCode::kUnsupported,
              Cat("field ", tag >> 3, " of ", type, " is unknown or has an unknown value; ",
                  "the file is damaged, or needs a newer fxir"));
}

void CheckVersion(Input& input) {
  if (input.Varint32() != kVersionTag) ThrowMalformed("it is damaged: it has no format version");
  const uint64_t version = input.Varint();
  if (version == 0) ThrowMalformed("it is damaged: its format version is 0");
  if (version > kFormatVersion) {
    throw Error(ErrorCode::kUnsupported,
                Cat("its format version is ", version, ", newer than the version ", kFormatVersion,
                    " that this build reads; upgrade fxir"));
  }
}

void MergeFields(std::string_view fields, v1::File& tables) {
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(fields.data()),
                                                static_cast<int>(fields.size()));
  if (!tables.MergePartialFromCodedStream(&stream) || !stream.ConsumedEntireMessage()) {
    ThrowMalformed(kDamaged);
  }
}

void PutVarint(uint64_t value, std::string& out) {
  uint8_t buffer[10];
  out.append(buffer, Output::WriteVarint64ToArray(value, buffer));
}

// The size and the bytes of a field whose tag takes one byte. For a kBytes field, `value` is its
// length, and its contents are left to the caller.
size_t FieldSize(size_t value) { return 1 + Output::VarintSize64(value); }
uint8_t* PutField(uint32_t tag, size_t value, uint8_t* out) {
  *out = static_cast<uint8_t>(tag);
  return Output::WriteVarint64ToArray(value, out + 1);
}

[[gnu::always_inline]] inline void ReadInputs(std::string_view bytes, NodeRecord& node) {
  for (Input packed(bytes); !packed.empty();) node.inputs.push_back(packed.Varint32());
}

// Every writer puts a node's fields in the order of their numbers. Returns false for other bytes.
bool ReadFieldsInOrder(std::string_view bytes, NodeRecord& node) {
  Input fields(bytes);
  if (!fields.Accept(kNameTag)) return false;
  node.name = fields.Bytes();
  if (!fields.Accept(kOpTag)) return false;
  const uint64_t op = fields.Varint();
  if (op > v1::Node::OUTPUT || !fields.Accept(kTargetTag)) return false;
  node.op = static_cast<Op>(op);
  node.target = fields.Varint32();
  if (!fields.Accept(kArgumentsTag)) return false;
  node.arguments = fields.Varint32();
  node.inputs.clear();
  if (fields.Accept(kInputsTag)) ReadInputs(fields.Bytes(), node);
  node.meta.reset();
  if (fields.Accept(kMetaTag)) node.meta = fields.Varint32();
  return fields.empty();
}

// In any order, and any number of times, as protobuf allows.
[[gnu::noinline]] void ReadFields(std::string_view bytes, NodeRecord& node) {
  Input fields(bytes);
  node.inputs.clear();
  node.meta.reset();
  uint32_t seen = 0;  // A bit for each field number.
  while (!fields.empty()) {
    const uint32_t tag = fields.Varint32();
    switch (tag) {
      case kNameTag:
        node.name = fields.Bytes();
        break;
      case kOpTag: {
        const uint64_t op = fields.Varint();
        if (op > v1::Node::OUTPUT) ThrowUnknownField("fxir.v1.Node", tag);
        node.op = static_cast<Op>(op);
        break;
      }
      case kTargetTag:
        node.target = fields.Varint32();
        break;
      case kArgumentsTag:
        node.arguments = fields.Varint32();
        break;
      case kInputsTag:
        ReadInputs(fields.Bytes(), node);
        break;
      case kUnpackedInputTag:
        node.inputs.push_back(fields.Varint32());
        break;
      case kMetaTag:
        node.meta = fields.Varint32();
        break;
      default:
        ThrowUnknownField("fxir.v1.Node", tag);
    }
    seen |= 1u << (tag >> 3);
  }
  constexpr uint32_t kRequired = 1u << (kNameTag >> 3) | 1u << (kOpTag >> 3) |
                                 1u << (kTargetTag >> 3) | 1u << (kArgumentsTag >> 3);
  if ((seen & kRequired) != kRequired) {
    ThrowMalformed("a node lacks one of its required fields: name, op, target and arguments");
  }
}

}  // namespace

void ThrowMalformed(const std::string& cause) { throw Error(ErrorCode::kMalformed, cause); }

void RefuseUnknownFields(std::string_view type, std::string_view unknown_fields) {
  ThrowUnknownField(type, Input(unknown_fields).Varint32());
}

std::pair<Arg::Kind, const v1::Constant::Container*> ContainerOf(const v1::Constant& constant) {
  switch (constant.kind_case()) {
    case v1::Constant::kTuple:
      return {Arg::Kind::kTuple, &constant.tuple()};
    case v1::Constant::kList:
      return {Arg::Kind::kList, &constant.list()};
    case v1::Constant::kDict:
      return {Arg::Kind::kDict, &constant.dict()};
    case v1::Constant::kSlice:
      return {Arg::Kind::kSlice, &constant.slice()};
    case v1::Constant::kRange:
      return {Arg::Kind::kRange, &constant.range()};
    case v1::Constant::kSize:
      return {Arg::Kind::kSize, &constant.size()};
    case v1::Constant::kNamedTuple:
      return {Arg::Kind::kNamedTuple, &constant.named_tuple()};
    case v1::Constant::kObject:
      return {Arg::Kind::kObject, &constant.object()};
    default:
      return {Arg::Kind::kNone, nullptr};
  }
}

void CheckFileKind(std::string_view head) {
  if (head.starts_with(kMagic)) return;
  if (head.empty()) ThrowMalformed("it is empty, or cut short before its first byte");
  if (kMagic.starts_with(head)) ThrowMalformed(kCutShort);
  std::string_view kind = DescribeForeignFile(head);
  if (kind.empty() && KindOfBytes(head) == FileKind::kGraphText)
    kind = "a graph as text; parse it instead";
  ThrowMalformed(Cat("it is not a .fxir file", kind.empty() ? "" : " but ", kind));
}

void CheckFileSize(uint64_t size) {
  if (size > kMaxFileSize) {
    throw Error(ErrorCode::kLimitExceeded,
                Cat("at ", size, " bytes it is past the limit of 2 GiB for a graph file"));
  }
}

std::vector<std::string_view> SplitFile(std::string_view bytes, v1::File& tables) {
  CheckFileKind(bytes);
  CheckFileSize(bytes.size());
  Input input(bytes.substr(kMagic.size()), kCutShort);
  CheckVersion(input);

  // Nothing is parsed until the end has been seen.
  std::vector<std::string_view> graphs;
  std::vector<std::string_view> table_runs;
  const char* run_start = input.rest().data();
  for (bool ended = false; !ended;) {
    const char* field_start = input.rest().data();
    const uint32_t tag = input.Varint32();
    if (tag == kGraphTag) {
      graphs.push_back(input.Bytes());
    } else {
      input.SkipValue(tag);
      ended = tag == kEndTag;
      if (!ended && tag != kPaddingTag) continue;
    }
    if (run_start != field_start) table_runs.emplace_back(run_start, field_start);
    run_start = input.rest().data();
  }
  if (!input.empty()) {
    ThrowMalformed("more follows its `end` field; it is damaged, or needs a newer fxir");
  }

  for (std::string_view run : table_runs) MergeFields(run, tables);
  if (Known(tables).has_magic() || tables.has_format_version()) {
    ThrowMalformed("it is damaged: it has two headers");
  }
  return graphs;
}

std::string JoinFile(v1::File& tables, std::span<const std::string_view> graphs,
                     uint64_t minimum_size) {
  tables.set_magic("fxir");
  tables.set_format_version(kFormatVersion);
  uint64_t size = tables.ByteSizeLong();
  for (std::string_view graph : graphs) size += FieldSize(graph.size()) + graph.size();
  const uint64_t padding = minimum_size > size ? minimum_size - size : 0;
  CheckFileSize(size + padding);

  constexpr size_t kLongestEnding = 16;  // The padding's tag and length, and `end`.
  std::string bytes;
  bytes.reserve(size + padding + kLongestEnding);
  tables.AppendPartialToString(&bytes);
  for (std::string_view graph : graphs) {
    PutVarint(kGraphTag, bytes);
    PutVarint(graph.size(), bytes);
    bytes += graph;
  }
  if (padding > 0) {
    PutVarint(kPaddingTag, bytes);
    PutVarint(padding, bytes);
    bytes.append(padding, '\0');
  }
  PutVarint(kEndTag, bytes);
  PutVarint(1, bytes);
  CheckFileSize(bytes.size());
  return bytes;
}

void TakeNode(std::string_view& graph, NodeRecord& node) {
  Input nodes(graph);
  if (!nodes.Accept(kNodeTag)) {
    if (const uint32_t tag = nodes.Varint32(); tag != kNodeTag) {
      ThrowUnknownField("fxir.v1.Graph", tag);
    }
  }
  const std::string_view fields = nodes.Bytes();
  graph = nodes.rest();
  if (!ReadFieldsInOrder(fields, node)) ReadFields(fields, node);
}

void PutNode(const NodeRecord& node, std::string& graph) {
  const auto op = static_cast<uint32_t>(node.op);
  size_t inputs_size = 0;
  for (uint32_t input : node.inputs) inputs_size += Output::VarintSize32(input);
  size_t size = FieldSize(node.name.size()) + node.name.size() + FieldSize(op) +
                FieldSize(node.target) + FieldSize(node.arguments);
  if (inputs_size > 0) size += FieldSize(inputs_size) + inputs_size;
  if (node.meta) size += FieldSize(*node.meta);

  const size_t start = graph.size();
  graph.resize(start + FieldSize(size) + size);
  uint8_t* out = PutField(kNodeTag, size, reinterpret_cast<uint8_t*>(graph.data() + start));
  out = PutField(kNameTag, node.name.size(), out);
  out = std::copy(node.name.begin(), node.name.end(), out);
  out = PutField(kOpTag, op, out);
  out = PutField(kTargetTag, node.target, out);
  out = PutField(kArgumentsTag, node.arguments, out);
  if (inputs_size > 0) out = PutField(kInputsTag, inputs_size, out);
  for (uint32_t input : node.inputs) out = Output::WriteVarint32ToArray(input, out);
  if (node.meta) PutField(kMetaTag, *node.meta, out);
}

}  // namespace fxir::internal
