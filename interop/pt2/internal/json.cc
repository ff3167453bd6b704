// simdjson's DOM behind the class Json, and the spelling of JSON's scalars.

#include "fxir/interop/pt2/internal/json.h"

#include <simdjson.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <new>

#include "absl/container/flat_hash_set.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal::pt2 {

namespace dom = simdjson::dom;

struct JsonAccess {
  static Json Make(std::string_view key, dom::element element) {
    Json json(key);
    json.element_ = std::bit_cast<std::array<uintptr_t, 2>>(element);
    return json;
  }

  static bool IsLacking(const Json& json) { return json.element_[0] == 0; }

  static dom::element ElementOf(const Json& json) {
    if (IsLacking(json)) throw Error(ErrorCode::kMalformed, Cat("'", json.key(), "' is missing"));
    return std::bit_cast<dom::element>(json.element_);
  }

  template <typename T>
  static T As(const Json& json, std::string_view kind) {
    T value{};
    if (ElementOf(json).get(value) != simdjson::SUCCESS) {
      throw Error(ErrorCode::kMalformed, Cat("'", json.key(), "' must hold ", kind));
    }
    return value;
  }
};

namespace {

[[noreturn]] void RefuseRepeat(std::string_view key, const Json& object) {
  throw Error(ErrorCode::kMalformed, Cat("'", key, "' occurs twice in '", object.key(), "'"));
}

}  // namespace

bool Json::is_null() const {
  return JsonAccess::IsLacking(*this) || JsonAccess::ElementOf(*this).is_null();
}
bool Json::is_text() const { return !is_null() && JsonAccess::ElementOf(*this).is_string(); }

bool Json::Bool() const { return JsonAccess::As<bool>(*this, "true or false"); }
int64_t Json::Int() const { return JsonAccess::As<int64_t>(*this, "an integer of 64 bits"); }
std::string_view Json::Text() const { return JsonAccess::As<std::string_view>(*this, "a string"); }

double Json::Float() const {
  using Limits = std::numeric_limits<double>;
  const std::string_view text = is_text() ? Text() : "";
  if (text == "Infinity") return Limits::infinity();
  if (text == "-Infinity") return -Limits::infinity();
  if (text == "NaN") return Limits::quiet_NaN();
  return JsonAccess::As<double>(*this, "a number");
}

std::vector<Json> Json::Items() const {
  const auto array = JsonAccess::As<dom::array>(*this, "an array");
  std::vector<Json> items;
  items.reserve(array.size());
  for (const dom::element item : array) items.push_back(JsonAccess::Make(key_, item));
  return items;
}

std::vector<Json> Json::Entries() const {
  const auto object = JsonAccess::As<dom::object>(*this, "an object");
  std::vector<Json> entries;
  entries.reserve(object.size());
  absl::flat_hash_set<absl::string_view> keys(object.size());
  for (const dom::key_value_pair entry : object) {
    if (!keys.insert(Piece(entry.key)).second) RefuseRepeat(entry.key, *this);
    entries.push_back(JsonAccess::Make(entry.key, entry.value));
  }
  return entries;
}

void Json::Fill(std::span<Json> fields) const {
  for (const dom::key_value_pair entry : JsonAccess::As<dom::object>(*this, "an object")) {
    const Json found = JsonAccess::Make(entry.key, entry.value);
    const auto field = std::ranges::find(fields, entry.key, &Json::key_);
    if (field == fields.end()) found.RefuseKey();
    if (!JsonAccess::IsLacking(*field)) RefuseRepeat(entry.key, *this);
    *field = found;
  }
}

Json Json::Choice() const {
  const auto object = JsonAccess::As<dom::object>(*this, "an object");
  if (object.size() != 1) {
    throw Error(ErrorCode::kMalformed, Cat("'", key_, "' must hold an object with one key"));
  }
  return JsonAccess::Make(object.begin().key(), object.begin().value());
}

void Json::RefuseKey() const {
  throw Error(
      ErrorCode::kUnsupported,
      Cat("fxir does not know '", key_, "' in this place; it reads what torch 2.9 to 2.14 write"));
}

Arg Json::ToArg() const {
  std::vector<Arg> items;
  switch (JsonAccess::ElementOf(*this).type()) {
    case dom::element_type::BOOL:
      return Bool();
    case dom::element_type::INT64:
      return Int();
    case dom::element_type::UINT64:
      return JsonAccess::As<uint64_t>(*this, "an integer");
    case dom::element_type::DOUBLE:
      return Float();
    case dom::element_type::STRING:
      return Text();
    case dom::element_type::ARRAY:
      for (const Json& item : Items()) items.push_back(item.ToArg());
      return Arg::Container(Arg::Kind::kList, items);
    case dom::element_type::OBJECT:
      for (const Json& entry : Entries()) items.insert(items.end(), {entry.key(), entry.ToArg()});
      return Arg::Container(Arg::Kind::kDict, items);
    default:
      return {};
  }
}

std::string Json::ToString() const { return simdjson::minify(JsonAccess::ElementOf(*this)); }

struct JsonDocument::Tape {
  dom::parser parser;
};

JsonDocument::JsonDocument(std::string_view text, std::string_view name)
    : tape_(std::make_unique<Tape>()), root_(name) {
  dom::element root;
  const simdjson::error_code error =
      text.empty() ? simdjson::EMPTY : tape_->parser.parse(text.data(), text.size()).get(root);
  if (error == simdjson::MEMALLOC) throw std::bad_alloc();
  if (error == simdjson::DEPTH_ERROR) {
    throw Error(ErrorCode::kLimitExceeded,
                Cat("'", name, "' nests more than ", simdjson::DEFAULT_MAX_DEPTH, " deep"));
  }
  if (error != simdjson::SUCCESS) {
    throw Error(ErrorCode::kMalformed,
                Cat("'", name, "' is not JSON: ", simdjson::error_message(error)));
  }
  root_ = JsonAccess::Make(name, root);
}

JsonDocument::~JsonDocument() = default;

void AppendQuoted(std::string& out, std::string_view text) {
  if (!text.empty() && !simdjson::validate_utf8(text.data(), text.size())) {
    throw Error(ErrorCode::kUnsupported, "a string is not UTF-8, which JSON must be");
  }
  out += '"';
  size_t start = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    const auto c = static_cast<unsigned char>(text[i]);
    if (c >= ' ' && c != '"' && c != '\\') continue;
    out += text.substr(start, i - start);
    start = i + 1;
    if (c < ' ' && c != '\n') {
      Append(out, "\\u", absl::Hex(c, absl::kZeroPad4));
    } else {
      out += {'\\', c == '\n' ? 'n' : text[i]};
    }
  }
  out += text.substr(start);
  out += '"';
}

std::string Quoted(std::string_view text) {
  std::string out;
  AppendQuoted(out, text);
  return out;
}

std::string FloatJson(double value) {
  if (std::isfinite(value)) return FloatRepr(value);
  return std::isnan(value) ? R"("NaN")" : value > 0 ? R"("Infinity")" : R"("-Infinity")";
}

std::string ArgJson(const Arg& value) {
  if (value.is_none()) return "null";
  if (value.is_bool()) return value.as_bool() ? "true" : "false";
  if (value.is_int()) return Cat(value.as_int());
  if (value.kind() == Arg::Kind::kBigInt) return std::string(value.text());
  if (value.is_float() && std::isfinite(value.as_float())) return FloatRepr(value.as_float());
  if (value.is_string()) return Quoted(value.text());
  if (value.is_sequence()) return ListJson(value, ArgJson);
  if (value.kind() != Arg::Kind::kDict) {
    throw Error(ErrorCode::kUnsupported, Cat("JSON cannot hold this ", KindName(value.kind())));
  }
  std::string entries;
  for (size_t i = 0; i < value.size(); i += 2) {
    if (!value[i].is_string()) throw Error(ErrorCode::kUnsupported, "JSON's keys must be strings");
    AppendEntry(entries, value[i].text(), ArgJson(value[i + 1]));
  }
  return Cat("{", entries, "}");
}

void AppendEntry(std::string& entries, std::string_view key, std::string_view value) {
  if (!entries.empty()) entries += ',';
  AppendQuoted(entries, key);
  entries += ':';
  entries += value;
}

}  // namespace fxir::internal::pt2
