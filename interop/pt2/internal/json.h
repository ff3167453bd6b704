// Strict access to JSON, and the little that writing it takes. A program's JSON is megabytes long,
// so the parser is simdjson; its header is slow to compile, and only json.cc includes it.

#ifndef FXIR_INTEROP_PT2_INTERNAL_JSON_H_
#define FXIR_INTEROP_PT2_INTERNAL_JSON_H_

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/arg.h"

namespace fxir::internal::pt2 {

// A value within a JsonDocument, or a field that an object lacks. Each accessor throws kMalformed,
// naming the key, on a value of another kind.
class Json {
 public:
  // The key under which this value, or the array that holds it, was found.
  std::string_view key() const { return key_; }

  bool is_null() const;  // Also for a field that is lacking.
  bool is_text() const;

  bool Bool() const;
  int64_t Int() const;
  double Float() const;  // Also reads torch's "Infinity", "-Infinity" and "NaN".
  std::string_view Text() const;

  std::vector<Json> Items() const;
  std::vector<Json> Entries() const;  // Of an object. Throws if a key occurs twice.

  // For fields that have a default: they are empty if this is null.
  std::vector<Json> OptionalItems() const { return is_null() ? std::vector<Json>() : Items(); }
  std::vector<Json> OptionalEntries() const { return is_null() ? std::vector<Json>() : Entries(); }

  // The fields of an object, in the order of `keys`. Throws kUnsupported if it has any other.
  template <typename... Keys>
  std::array<Json, sizeof...(Keys)> Fields(const Keys&... keys) const {
    std::array<Json, sizeof...(Keys)> fields = {Json(keys)...};
    Fill(fields);
    return fields;
  }
  Json Field(std::string_view key) const { return Fields(key)[0]; }

  // The one entry of a union, which is an object with one key.
  Json Choice() const;

  // Throws kUnsupported: this is a field, or a kind of a union, that fxir does not know.
  [[noreturn]] void RefuseKey() const;

  // As Python's `json.loads` would give it.
  Arg ToArg() const;
  std::string ToString() const;

 private:
  friend class JsonDocument;
  friend struct JsonAccess;

  explicit Json(std::string_view key) : key_(key) {}

  void Fill(std::span<Json> fields) const;

  std::string_view key_;
  std::array<uintptr_t, 2> element_{};  // simdjson's handle; zero for a field that is lacking.
};

class JsonDocument {
 public:
  // `name` is the root's key, and must outlive this. Throws kMalformed or kLimitExceeded.
  JsonDocument(std::string_view text, std::string_view name);
  ~JsonDocument();

  const Json& root() const { return root_; }

 private:
  struct Tape;

  std::unique_ptr<Tape> tape_;
  Json root_;
};

// ---- Writing. JSON is built as text.

// These throw kUnsupported for text that is not UTF-8.
void AppendQuoted(std::string& out, std::string_view text);
std::string Quoted(std::string_view text);

// As torch writes it: one that is not finite is a string.
std::string FloatJson(double value);

// The inverse of Json::ToArg. Throws kUnsupported for what is not plain data.
std::string ArgJson(const Arg& value);

// "[a,b]", where `spell` gives the text of each item.
template <typename Items, typename Spell>
std::string ListJson(const Items& items, const Spell& spell) {
  std::string out = "[";
  for (const auto& item : items) {
    if (out.size() > 1) out += ',';
    out += spell(item);
  }
  out += ']';
  return out;
}

// Appends `"key":value` to the inside of an object.
void AppendEntry(std::string& entries, std::string_view key, std::string_view value);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_JSON_H_
