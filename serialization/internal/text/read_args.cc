// Arguments, in both forms. A piece that is no literal, node or container is an unquoted string.

#include <algorithm>
#include <bit>
#include <charconv>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"
#include "fxir/serialization/internal/text/exact_writer.h"
#include "fxir/serialization/internal/text/literals.h"
#include "fxir/serialization/internal/text/piece_reader.h"
#include "fxir/serialization/internal/text/printed_names.h"

namespace fxir::internal::text {
namespace {

using Kind = Arg::Kind;

constexpr size_t npos = std::string_view::npos;

bool IsIndexedDevice(std::string_view text) {
  const std::string_view type = ConsumeWord(text);
  return (type == "cuda" || type == "cpu" || type == "xpu" || type == "mps") &&
         text.starts_with(':') && text.size() > 1 &&
         std::ranges::all_of(text.substr(1), absl::ascii_isdigit);
}

std::optional<Arg> TryWord(std::string_view text) {
  if (text == "None") return Arg();
  if (text == "True" || text == "False") return Arg(text == "True");
  if (text == "Ellipsis" || text == "...") return Arg::Ellipsis();
  if (std::optional<Arg> constant = TorchConstant(text)) return constant;
  if (IsIndexedDevice(text)) return Arg::Device(text);
  return ParseNumber(text);
}

std::string ReadLiteral(std::string_view literal, bool bytes) {
  std::optional<std::string> text = Unquote(literal, bytes);
  if (!text) Fail(literal, "this string has a broken \\x, \\u or \\U escape");
  return *std::move(text);
}

std::optional<Arg> TryFloatBits(std::string_view text) {
  uint64_t bits = 0;
  const char* end = text.data() + text.size();
  if (!Consume(text, "0x")) return std::nullopt;
  const auto [stop, error] = std::from_chars(text.data(), end, bits, 16);
  if (stop != end || error != std::errc()) return std::nullopt;
  return Arg(std::bit_cast<double>(bits));
}

double AsReal(const Arg& arg) {
  return arg.is_int() ? static_cast<double>(arg.as_int()) : arg.as_float();
}

// An unquoted string with one of these is a sentence or a formula, and may well have commas too.
bool IsPhrase(std::string_view text) { return Trim(text).find_first_of(" >[]()") != npos; }

// Drops the space that follows a comma or a colon.
std::string_view AfterSeparator(std::string_view piece) {
  return piece.substr(piece.starts_with(' ') ? 1 : 0);
}

}  // namespace

PieceReader::Level::Level(size_t& depth, size_t limit, std::string_view at) : depth_(depth) {
  if (depth > 2 * limit + 1) {
    Fail(at, Cat("this nests deeper than the limit of ", limit), ErrorCode::kLimitExceeded);
  }
  ++depth;
}

Arg PieceReader::Read(std::string_view text, Words words) {
  std::optional<Arg> arg = TryRead(text, words);
  return arg ? *std::move(arg) : ReadUnquoted(text, words);
}

Arg PieceReader::ReadStr(std::string_view text) {
  const std::optional<WrittenCall> call = AsCall(text);
  const bool is_repr = call ? HasKeywords(*call)
                            : scanner_.IsGroup(text, '(') || scanner_.IsGroup(text, '[') ||
                                  scanner_.IsGroup(text, '{');
  return Read(text, is_repr ? Words::kNodes : Words::kStrings);
}

Arg PieceReader::ReadShared(std::string_view text) {
  if (!text.starts_with('!')) return Read(text);
  Names::Constant& constant = FindConstant(text);
  if (StartsTensor(constant.text)) return ReadTensorName(text);
  if (!constant.value) constant.value = PieceReader(names_, constant.text).Read(constant.text);
  return *constant.value;
}

std::optional<Arg> PieceReader::TryRead(std::string_view text, Words words) {
  if (text.empty()) return std::nullopt;
  if (text[0] == '%' && IsIdentifier(text.substr(1))) return ReadNode(text);
  if (std::optional<Arg> word = TryWord(text)) return word;
  if (words == Words::kNodes && IsIdentifier(text)) return ReadNode(text);
  if (scanner_.IsGroup(text, '\'') || scanner_.IsGroup(text, '"')) return ReadLiteral(text, false);
  if (text[0] == 'b' &&
      (scanner_.IsGroup(text.substr(1), '\'') || scanner_.IsGroup(text.substr(1), '"'))) {
    return Arg::Bytes(ReadLiteral(text.substr(1), true));
  }
  const Level level(arg_depth_, kMaxArgDepth, text);
  return Located(text, [&]() -> std::optional<Arg> {
    if (!printed_ && (text[0] == '@' || text[0] == '!')) return ReadTensorName(text);
    if (!printed_ && StartsTensor(text)) return ReadTensor(text);
    if (std::optional<Arg> group = TryGroup(text, words)) return group;
    if (const std::optional<WrittenCall> call = AsCall(text)) {
      if (std::optional<Arg> made = TryCall(*call, words)) return made;
    }
    return TryObject(text, words);
  });
}

std::optional<Arg> PieceReader::TryGroup(std::string_view text, Words words) {
  if (scanner_.IsGroup(text, '[')) return List(ReadItems(Inside(text), words));
  if (scanner_.IsGroup(text, '(')) {
    const std::string_view inside = Inside(text);
    if (Trim(inside).empty() || scanner_.Find(inside, ",") != npos) {
      return Tuple(ReadItems(inside, words));
    }
    if (!printed_) Fail(text, "a tuple of one item needs a comma after it");
  }
  if (scanner_.IsGroup(text, '{')) {
    const std::string_view inside = Inside(text);
    if (printed_ && !inside.empty() && FindKeyEnd(inside) == npos) return std::nullopt;
    std::vector<Arg> items;
    for (Entry& entry : ReadEntries(inside, words)) {
      items.push_back(ReadStr(entry.key));
      items.push_back(*std::move(entry.value));
    }
    return Arg::Container(Kind::kDict, items);
  }
  return std::nullopt;
}

std::optional<WrittenCall> PieceReader::AsCall(std::string_view text) const {
  const size_t open = text.find('(');
  if (open == npos || !scanner_.IsGroup(text.substr(open), '(')) return std::nullopt;
  if (!IsDottedName(text.substr(0, open))) return std::nullopt;
  return WrittenCall{text.substr(0, open), Trim(Inside(text.substr(open)))};
}

bool PieceReader::HasKeywords(const WrittenCall& call) const {
  const std::vector<std::string_view> items = scanner_.Items(call.inside);
  return !items.empty() && std::ranges::all_of(items, [](std::string_view item) {
    return !ConsumeWord(item).empty() && item.starts_with('=');
  });
}

std::optional<Arg> PieceReader::TryCall(const WrittenCall& call, Words words) {
  const auto& [name, inside] = call;
  if (name == "slice") return MakeInterval(Kind::kSlice, ReadItems(inside, Words::kNodes));
  if (name == "range") return MakeInterval(Kind::kRange, ReadItems(inside, Words::kNodes));
  if (name == "torch.Size") return Arg::Size(ArgSpan(Read(inside, Words::kNodes)));
  if (name == "device" || name == "torch.device") return ReadDevice(inside);
  if (name == "complex") {
    const Arg parts = Tuple(ReadItems(inside, words));
    if (parts.size() != 2) FailExpecting("a real and an imaginary part", inside);
    return Arg(std::complex<double>(AsReal(parts[0]), AsReal(parts[1])));
  }
  if (name == "FloatBits") return TryFloatBits(inside);
  if (name == "Layout") return Arg::Layout(ReadString(inside));
  if (name == "MemoryFormat") return Arg::MemoryFormat(ReadString(inside));
  if (name == "Opaque") return StandInFor(ReadString(inside));
  if (name == "Function") return Arg::Function(ReadReference(inside));
  if (name == "Class") return Arg::Class(ReadReference(inside));
  if (name == "Enum" || name == "NamedTuple" || name == "Object") {
    return ReadWithReference(call, words);
  }
  if (std::ranges::find(kSymbolicNames, name) != std::end(kSymbolicNames)) {
    return Arg(SymbolicNumber{static_cast<NumberType>(ReadChoice(name, kSymbolicNames)),
                              ReadExpr(inside)});
  }
  return std::nullopt;
}

Arg PieceReader::ReadWithReference(const WrittenCall& call, Words words) {
  const size_t comma = std::min(scanner_.Find(call.inside, ","), call.inside.size());
  const Reference type = ReadReference(Trim(call.inside.substr(0, comma)));
  const std::string_view rest = Trim(call.inside.substr(std::min(comma + 1, call.inside.size())));
  if (call.name == "Enum") return Arg::Enum(type, ReadString(rest));
  return Arg::Container(call.name == "Object" ? Kind::kObject : Kind::kNamedTuple,
                        ReadItems(rest, words), type);
}

Arg PieceReader::ReadDevice(std::string_view inside) {
  if (!inside.starts_with("type=")) return Arg::Device(ReadString(inside));
  const Attributes parts = ReadSettings(inside);
  const Arg index = parts.Get("index");
  return Arg::Device(
      Cat(parts.Get("type").text(), index.is_none() ? "" : Cat(":", index.as_int())));
}

// What Python printed for an object that is not plain data.
std::optional<Arg> PieceReader::TryObject(std::string_view text, Words words) {
  if (std::optional<Arg> known = RecognizeReference(text)) return known;
  bool is_object = scanner_.IsGroup(text, '<');
  if (const std::optional<WrittenCall> call = AsCall(text)) {
    const bool has_keywords = HasKeywords(*call);
    if (has_keywords && words == Words::kNodes) return ReadPrintedTuple(*call);
    is_object = has_keywords || words == Words::kNodes || call->name == "tensor" ||
                call->name == "FakeTensor" || call->name == "functools.partial";
  }
  if (!is_object) return std::nullopt;
  return StandInFor(std::string(text));
}

Arg PieceReader::ReadPrintedTuple(const WrittenCall& call) {
  std::vector<std::string> fields;
  std::vector<Arg> items;
  for (std::string_view item : scanner_.Items(call.inside)) {
    fields.emplace_back(ConsumeWord(item));
    items.push_back(Read(Trim(item.substr(1)), Words::kNodes));
  }
  return Arg::NamedTuple(PrintedTupleType(call.name, fields), items);
}

Arg PieceReader::StandInFor(std::string description) {
  Arg& stand_in = names_.stand_ins[description];
  if (stand_in.is_none()) stand_in = StandIn(std::move(description));
  return stand_in;
}

Node* PieceReader::ReadNode(std::string_view text) {
  const std::string_view sigil = text.substr(0, text.starts_with('%') ? 1 : 0);
  const auto found = names_.nodes.find(text.substr(sigil.size()));
  if (found != names_.nodes.end()) {
    if (found->second != nullptr) return found->second;
    Fail(text, Cat("'", text, "' is used before it is defined"));
  }
  const std::string_view missing = text.substr(sigil.size());
  if (names_.add_input) return names_.nodes[missing] = names_.add_input(missing);
  std::vector<std::string> defined;
  for (const auto& [name, node] : names_.nodes) {
    if (node != nullptr) defined.push_back(Cat(sigil, name));
  }
  std::ranges::sort(defined);
  Fail(text, Cat("'", text, "' is not defined", DidYouMean(text, defined)));
}

Arg PieceReader::ReadUnquoted(std::string_view piece, Words words) {
  const std::string_view text = Trim(piece);
  if (std::string_view rest = text;
      Consume(rest, "%") && names_.nodes.contains(ConsumeWord(rest))) {
    if (!printed_ || Consume(rest, "%")) FailExpecting("',' after the node", rest);
  }
  if (printed_ && words == Words::kStrings) return piece.starts_with('\n') ? text : piece;

  if (const size_t bracket = scanner_.Find(text, "()[]{}"); bracket != npos) {
    Fail(text.substr(bracket), Cat("this '", text.substr(bracket, 1), "' has no partner"));
  }
  if (text.starts_with('\'') || text.starts_with('"')) {
    Fail(text, "this string is not closed, or no comma follows it");
  }
  if (words == Words::kNodes) FailExpecting("a node or a constant", text);
  if (text.empty()) Fail(text, "an argument is missing here");
  if (const size_t end = text.find('\n'); end != npos) FailExpecting("','", text.substr(end));
  return text;
}

std::vector<Arg> PieceReader::ReadItems(std::string_view inside, Words words, bool join_words) {
  struct Item {
    std::string_view text;
    std::optional<Arg> value;  // Nothing for an unquoted string.
    bool is_phrase;

    bool may_join() const { return !value || text == "..."; }
  };

  std::vector<std::string_view> pieces = scanner_.Split(inside);
  // FX prints an empty string as nothing, but ends no list with ", ".
  const bool has_last_comma = pieces.size() > 1 && Trim(pieces.back()).empty() &&
                              !(printed_ && words == Words::kStrings && pieces.back() == " ");
  if (has_last_comma) pieces.pop_back();

  std::vector<Item> items;
  for (const std::string_view piece : pieces) {
    Item item{items.empty() ? piece : AfterSeparator(piece), TryRead(Trim(piece), words), false};
    item.is_phrase = !item.value && (join_words || IsPhrase(piece));
    // FX follows each comma of its own with a space.
    bool is_glued = !piece.empty() && !absl::ascii_isspace(piece[0]);
    while (!items.empty() && item.may_join() && items.back().may_join()) {
      const Item& before = items.back();
      const bool both_unquoted = !before.value && !item.value;
      const bool joins = is_glued ? !before.value || !item.value
                                  : both_unquoted && (before.is_phrase || item.is_phrase);
      if (!joins) break;
      item = {Spanning(before.text, item.text), std::nullopt, before.is_phrase || item.is_phrase};
      items.pop_back();
      is_glued = !items.empty() && item.text.data()[-1] == ',';
    }
    items.push_back(std::move(item));
  }

  std::vector<Arg> args;
  args.reserve(items.size());
  for (Item& item : items) {
    args.push_back(item.value ? *std::move(item.value) : ReadUnquoted(item.text, words));
  }
  return args;
}

// The colon of `device: cuda:0`.
size_t PieceReader::FindKeyEnd(std::string_view piece) const {
  const size_t first = scanner_.Find(piece, ":");
  for (size_t colon = first; colon != npos; colon = scanner_.Find(piece, ":", colon + 1)) {
    if (colon + 1 < piece.size() && absl::ascii_isspace(piece[colon + 1])) return colon;
  }
  return printed_ ? npos : first;
}

std::vector<PieceReader::Entry> PieceReader::ReadEntries(std::string_view inside, Words words) {
  std::vector<Entry> entries;
  std::optional<std::string_view> key_start;  // The pieces of a key that has commas.
  for (const std::string_view piece : scanner_.Split(inside)) {
    if (const size_t colon = FindKeyEnd(piece); colon != npos) {
      const std::string_view key = Spanning(key_start.value_or(piece), piece.substr(0, colon));
      const std::string_view text = AfterSeparator(piece.substr(colon + 1));
      entries.push_back({Trim(key), text, TryRead(Trim(text), words)});
      key_start.reset();
    } else if (Trim(piece).empty()) {
      continue;
    } else if (!key_start && !entries.empty() && !entries.back().value) {
      entries.back().text = Spanning(entries.back().text, piece);
    } else if (!printed_) {
      FailExpecting("'key: value'", piece);
    } else if (!key_start) {
      key_start = piece;
    }
  }
  if (key_start) FailExpecting("'key: value'", *key_start);
  for (Entry& entry : entries) {
    if (entry.value) continue;
    entry.value = ReadUnquoted(entry.text, words);
    if (entry.key == "device") entry.value = Arg::Device(entry.value->text());
  }
  return entries;
}

std::vector<Kwarg> PieceReader::ReadKwargs(std::string_view inside) {
  std::vector<Kwarg> kwargs;
  for (Entry& entry : ReadEntries(inside, Words::kStrings)) {
    kwargs.push_back({ReadString(entry.key), *std::move(entry.value)});
  }
  return kwargs;
}

Attributes PieceReader::ReadAttributes(std::string_view inside, std::string_view separator,
                                       bool shared) {
  Attributes attributes;
  for (const std::string_view item : scanner_.Items(inside)) {
    const size_t end = scanner_.Find(item, separator);
    if (end == npos) FailExpecting(Cat("'key", separator, "value'"), item);
    const std::string key = ReadString(Trim(item.substr(0, end)));
    if (attributes.Contains(key)) Fail(item, Cat(Quote(key), " is given twice"));
    const std::string_view text = Trim(item.substr(end + 1));
    Located(text, [&] { attributes.Set(key, shared ? ReadShared(text) : Read(text)); });
  }
  return attributes;
}

Attributes PieceReader::ReadSettings(std::string_view inside) {
  return ReadAttributes(inside, "=", /*shared=*/false);
}

Attributes PieceReader::ReadMetadata(std::string_view group) {
  if (!scanner_.IsGroup(group, '{')) FailExpecting("'{key: value}'", group);
  return ReadAttributes(Inside(group), ":", /*shared=*/true);
}

std::string PieceReader::ReadString(std::string_view text) {
  if (scanner_.IsGroup(text, '\'') || scanner_.IsGroup(text, '"')) return ReadLiteral(text, false);
  return std::string(ReadUnquoted(text, Words::kStrings).text());
}

int64_t PieceReader::ReadInt(std::string_view text) {
  const std::optional<Arg> number = ParseNumber(text);
  if (!number || !number->is_int()) FailExpecting("an integer of 64 bits", text);
  return number->as_int();
}

Reference PieceReader::ReadReference(std::string_view text) {
  const size_t colon = scanner_.Find(text, ":");
  if (colon == npos) return ReadString(text);
  return {ReadString(Trim(text.substr(0, colon))), ReadString(Trim(text.substr(colon + 1)))};
}

size_t PieceReader::ReadChoice(std::string_view word, std::span<const std::string_view> choices) {
  const auto found = std::ranges::find(choices, word);
  if (found != choices.end()) return static_cast<size_t>(found - choices.begin());
  const std::vector<std::string> names(choices.begin(), choices.end());
  const std::string hint = DidYouMean(word, names);
  if (!hint.empty()) Fail(word, Cat(Quote(word), " is not known here", hint));
  FailExpecting(Cat("one of ", absl::StrJoin(names, ", ")), word);
}

}  // namespace fxir::internal::text
