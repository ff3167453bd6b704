// The formats: `nn_module_stack` is "key,path,type;...", `source_fn_stack` is "name,function;...",
// `torch_fn` is "name;function", and `custom` is JSON. torch passes over fxir's own entry.

#include "fxir/interop/pt2/internal/metadata.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "fxir/interop/pt2/internal/schema.h"
#include "fxir/passes/internal/edit/partial_layers.h"
#include "fxir/serialization/internal/portable_forms.h"

namespace fxir::internal::pt2 {
namespace {

// At the commas outside brackets.
std::vector<std::string> SplitFrame(std::string_view frame) {
  std::vector<std::string> parts;
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < frame.size(); ++i) {
    const char c = frame[i];
    depth += (c == '[' || c == '(') - (c == ']' || c == ')');
    if (c != ',' || depth != 0) continue;
    parts.emplace_back(frame.substr(start, i - start));
    start = i + 1;
  }
  parts.emplace_back(frame.substr(start));
  return parts;
}

Scope ReadScope(std::string_view text) {
  std::vector<ScopeFrame> frames;
  for (const absl::string_view frame : absl::StrSplit(Piece(text), ';')) {
    std::vector<std::string> parts = SplitFrame({frame.data(), frame.size()});
    if (parts.size() != 3) {
      throw Error(ErrorCode::kMalformed,
                  Cat("'", frame, "' in nn_module_stack is not key,path,type"));
    }
    frames.push_back({std::move(parts[0]), std::move(parts[1]), std::move(parts[2]),
                      /*type_is_text=*/true});
  }
  return Scope(std::move(frames));
}

// Nothing if it would not be read back.
std::optional<std::string> ScopeText(const Scope& scope) {
  std::string text;
  for (const ScopeFrame& frame : scope.frames()) {
    if (!text.empty()) text += ';';
    const size_t start = text.size();
    Append(text, frame.key, ",", frame.path, ",", frame.type);
    const std::string_view added = std::string_view(text).substr(start);
    if (added.find(';') != added.npos || SplitFrame(added).size() != 3) return std::nullopt;
  }
  return text;
}

// As in torch, what is not torch's own stays a name.
Arg ReadSource(const std::string& name) {
  if (name.starts_with("torch.nn.modules.")) return Arg::Class(name);
  const bool is_function = name.starts_with("torch.ops.") || name.starts_with("torch._C._nn.") ||
                           name.starts_with("torch.nn.functional.") ||
                           name.starts_with("_operator.") ||
                           (name.starts_with("torch.") && std::ranges::count(name, '.') == 1);
  return is_function ? Arg::Function(WithModernPrefix(name)) : Arg(name);
}

Arg ReadSources(std::string_view text) {
  std::vector<Arg> sources;
  for (const absl::string_view source : absl::StrSplit(Piece(text), ';')) {
    const std::vector<std::string> parts = absl::StrSplit(source, ',');
    if (parts.size() != 2) {
      throw Error(ErrorCode::kMalformed,
                  Cat("'", source, "' in source_fn_stack is not name,function"));
    }
    sources.push_back(Tuple{parts[0], ReadSource(parts[1])});
  }
  return List(sources);
}

// Joins the names in a sequence. Nothing if an item is no name, or holds a separator.
std::optional<std::string> JoinNames(const Arg& names, std::string_view separator) {
  if (!names.is_sequence()) return std::nullopt;
  std::vector<std::string> parts;
  for (const Arg& name : names) {
    const bool is_named = name.kind() == Arg::Kind::kClass || name.kind() == Arg::Kind::kFunction;
    if (!is_named && !name.is_string()) return std::nullopt;
    std::string text = is_named ? name.reference().str() : std::string(name.text());
    if (text.find_first_of(",;") != text.npos) return std::nullopt;
    parts.push_back(is_named && text.starts_with("operator.") ? "_" + text : std::move(text));
  }
  return absl::StrJoin(parts, Piece(separator));
}

std::optional<std::string> SourcesText(const Arg& sources) {
  std::vector<std::string> parts;
  for (const Arg& source : sources) {
    std::optional<std::string> part = JoinNames(source, ",");
    if (!part || source.size() != 2) return std::nullopt;
    parts.push_back(*std::move(part));
  }
  return absl::StrJoin(parts, ";");
}

// What torch works out again on loading, or notes only for its own passes.
bool IsTorchsOwn(std::string_view key) {
  constexpr std::string_view kKeys[] = {
      "eager_input_vals", "example_value", "from_node",   "nn_module_stack",   "original_aten",
      "seq_nr",           "stack_trace",   "tensor_meta", "unbacked_bindings", "val"};
  return std::ranges::count(kKeys, key) > 0;
}

}  // namespace

Meta MetadataReader::Read(const Json& metadata) {
  const auto [trace, scope, sources, torch_fn, custom, provenance, partial] =
      metadata.Fields("stack_trace", "nn_module_stack", "source_fn_stack", "torch_fn", "custom",
                      "from_node", kPartialLayersKey);
  const auto has = [](const Json& field) { return !field.is_null() && !field.Text().empty(); };
  Meta meta;
  if (has(trace)) {
    SharedText& shared = traces_[Piece(trace.Text())];
    if (shared.empty()) shared = std::string(trace.Text());
    meta.stack_trace = shared;
  }
  if (has(scope)) {
    Scope& shared = scopes_[Piece(scope.Text())];
    if (shared.empty()) shared = ReadScope(scope.Text());
    meta.scope = shared;
  }
  if (has(sources)) meta.extra.Set(sources.key(), ReadSources(sources.Text()));
  for (const Json& field : {torch_fn, partial}) {
    if (!has(field)) continue;
    const std::vector<std::string> names = absl::StrSplit(Piece(field.Text()), ';');
    meta.extra.Set(field.key(), Tuple(names.begin(), names.end()));
  }
  if (has(custom)) meta.extra.Set(custom.key(), ReadCustom(custom));
  return meta;
}

void AppendMetadata(std::string& out, const Meta& meta, std::set<std::string>& dropped) {
  std::string entries;
  const auto add = [&](std::string_view key, const std::optional<std::string>& text) {
    if (!text) dropped.emplace(key);
    if (text && !text->empty()) AppendEntry(entries, key, Quoted(*text));
  };
  add("stack_trace", std::string(meta.stack_trace.view()));
  add("nn_module_stack", ScopeText(meta.scope));
  for (const auto& [key, value] : meta.extra) {
    if (key == "source_fn_stack") {
      add(key, SourcesText(value));
    } else if (key == "torch_fn" || key == kPartialLayersKey) {
      add(key, JoinNames(value, ";"));
    } else if (key == "custom") {
      AppendCustom(entries, value, dropped);
    } else if (!IsTorchsOwn(key)) {
      dropped.insert(key);
    }
  }
  Append(out, "{", entries, "}");
}

Arg ReadCustom(const Json& text) { return JsonDocument(text.Text(), text.key()).root().ToArg(); }

void AppendCustom(std::string& entries, const Arg& custom, std::set<std::string>& dropped) {
  try {
    AppendEntry(entries, "custom", Quoted(ArgJson(PortableForms().Require(custom))));
  } catch (const Error&) {
    dropped.insert("custom");
  }
}

}  // namespace fxir::internal::pt2
