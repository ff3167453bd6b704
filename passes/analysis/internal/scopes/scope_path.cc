// torch.compile records the Python expression that reached a module, and torch.export may record a
// slice of a container as if it were a child. Both are read here.

#include "fxir/passes/analysis/internal/scopes/scope_path.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

// `L['self'].stem[0]` is the variable `self` and the steps `stem` and `0`.
struct Source {
  std::string variable;
  std::vector<std::string> steps;
};

// Takes the text up to the bracket that closes one that is already open, without its quotes.
std::string TakeEnclosed(std::string_view& text) {
  size_t end = 0;
  const bool quoted = text.starts_with('\'') || text.starts_with('"');
  if (quoted) end = std::min(text.find(text[0], 1), text.size());
  for (size_t open = 1; end < text.size(); ++end) {
    if (text[end] == '[' || text[end] == '(') ++open;
    if ((text[end] == ']' || text[end] == ')') && --open == 0) break;
  }
  std::string_view inside = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  if (quoted && inside.size() >= 2) inside = inside.substr(1, inside.size() - 2);
  return std::string(inside);
}

// A child's name may hold any character but a dot.
std::string TakeName(std::string_view& text, bool in_call) {
  size_t end = 1;
  while (end < text.size() && text[end] != '.' && text[end] != '[' &&
         !(in_call && text.substr(end).starts_with(", "))) {
    ++end;
  }
  std::string name(text.substr(0, end));
  text.remove_prefix(end);
  return name;
}

Source ReadSource(std::string_view text) {
  Source source;
  size_t open_calls = 0;
  while (Consume(text, "getattr(") || Consume(text, "dict.__getitem__(")) ++open_calls;
  if (Consume(text, "L[") || Consume(text, "G[")) source.variable = TakeEnclosed(text);
  while (!text.empty()) {
    if (Consume(text, ".")) continue;
    std::string step;
    if (Consume(text, "[")) {
      step = TakeEnclosed(text);
    } else if (open_calls > 0 && Consume(text, ", ")) {
      --open_calls;
      step = TakeEnclosed(text);
    } else {
      step = TakeName(text, open_calls > 0);
    }
    const bool is_plumbing = step == "_modules" || step == "_orig_mod" || step == "__dict__";
    if (!is_plumbing) source.steps.push_back(std::move(step));
  }
  return source;
}

// torch.compile reaches the globals of another file through a variable of its own.
bool IsLibraryGlobal(const Source& source) { return source.variable.starts_with("__import_"); }

// The variable that holds the model: `self`; `fn`, which torch.compile calls a torch.nn class that
// it is given; or else the only variable, if it has submodules.
std::string ModelVariable(const std::vector<Source>& sources) {
  for (const char* known : {"self", "fn"}) {
    if (std::ranges::find(sources, known, &Source::variable) != sources.end()) return known;
  }
  const auto own = std::ranges::find_if_not(sources, IsLibraryGlobal);
  const auto first = own != sources.end() ? own : sources.begin();
  bool has_submodules = false;
  for (const Source& source : sources) {
    if (source.variable == first->variable) {
      has_submodules |= !source.steps.empty();
    } else if (!IsLibraryGlobal(source)) {
      return "";
    }
  }
  return has_submodules ? first->variable : "";
}

// The step `slice(1, None, 2)`. Counting from the end or backwards needs a length, which is lost.
struct ForwardSlice {
  int32_t start = 0;
  int32_t step = 1;

  bool Holds(int32_t index) const { return index >= start && (index - start) % step == 0; }
};

std::optional<ForwardSlice> ReadSlice(std::string_view text) {
  if (!Consume(text, "slice(") || !text.ends_with(')')) return std::nullopt;
  text.remove_suffix(1);
  const std::vector<std::string> bounds = absl::StrSplit(Piece(text), ", ");
  if (bounds.size() != 3) return std::nullopt;
  ForwardSlice slice;
  if (bounds[0] != "None" && !absl::SimpleAtoi(bounds[0], &slice.start)) return std::nullopt;
  if (bounds[2] != "None" && !absl::SimpleAtoi(bounds[2], &slice.step)) return std::nullopt;
  if (slice.start < 0 || slice.step < 1) return std::nullopt;
  return slice;
}

// A slice of a Sequential keeps its children's names, and one of a ModuleList counts from 0 again.
// The second kind shows itself by a child that the slice could not otherwise hold.
absl::flat_hash_set<std::string> RenumberedSlices(const std::vector<Source>& sources) {
  absl::flat_hash_set<std::string> renumbered;
  for (const Source& source : sources) {
    std::string path;
    for (size_t i = 0; i + 1 < source.steps.size(); ++i) {
      Append(path, ".", source.steps[i]);
      const std::optional<ForwardSlice> slice = ReadSlice(source.steps[i]);
      int32_t child = 0;
      if (slice && absl::SimpleAtoi(source.steps[i + 1], &child) && !slice->Holds(child)) {
        renumbered.insert(path);
      }
    }
  }
  return renumbered;
}

std::string PlainPath(const Source& source, const std::string& model,
                      const absl::flat_hash_set<std::string>& renumbered) {
  if (!source.steps.empty() && ReadSlice(source.steps.back())) return "";
  // A helper that a library keeps for itself is no part of the model, and export leaves it out too.
  if (IsLibraryGlobal(source) && !model.empty() && !model.starts_with("__import_")) return "";
  std::string plain = source.variable == model ? "" : source.variable;
  std::string recorded;
  std::optional<ForwardSlice> offset;
  for (const std::string& step : source.steps) {
    Append(recorded, ".", step);
    if (const std::optional<ForwardSlice> slice = ReadSlice(step)) {
      if (renumbered.contains(recorded)) offset = slice;
      continue;
    }
    if (!plain.empty()) plain += '.';
    int32_t child = 0;
    if (offset && absl::SimpleAtoi(step, &child)) {
      Append(plain, offset->start + int64_t{child} * offset->step);
    } else {
      plain += step;
    }
    offset.reset();
  }
  return plain;
}

}  // namespace

absl::flat_hash_map<std::string, std::string> PlainScopePaths(const Graph& graph) {
  absl::flat_hash_map<std::string, std::string> plain;
  std::vector<const std::string*> recorded;
  std::vector<Source> sources;
  for (const Node* node : graph.nodes()) {
    if (!node->is_call()) continue;
    for (const ScopeFrame& frame : node->meta().scope.frames()) {
      if (!plain.try_emplace(frame.path).second) continue;
      recorded.push_back(&frame.path);
      sources.push_back(ReadSource(frame.path));
    }
  }
  const std::string model = ModelVariable(sources);
  const absl::flat_hash_set<std::string> renumbered = RenumberedSlices(sources);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (*recorded[i] != kNoModule) plain[*recorded[i]] = PlainPath(sources[i], model, renumbered);
  }
  return plain;
}

bool IsUnflattened(const Module& module) { return module.settings().Get("_ty").is_string(); }

std::string ClassOf(const Module* module) {
  if (module == nullptr) return "";
  return PublicClassName(IsUnflattened(*module) ? module->settings().Get("_ty").text()
                                                : module->type().str());
}

std::string WithoutCallNumbers(std::string_view target) {
  std::string path;
  for (size_t i = 0; i < target.size(); ++i) {
    if (target[i] == '@') {
      const size_t end = std::min(target.find_first_not_of("0123456789", i + 1), target.size());
      if (end > i + 1 && (end == target.size() || target[end] == '.')) {
        i = end - 1;
        continue;
      }
    }
    path += target[i];
  }
  return path;
}

}  // namespace fxir::internal
