// Follows a pytree to each of its leaves, as torch.utils._pytree.keystr does.

#include "fxir/interop/pt2/internal/input_paths.h"

#include <optional>

#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/text/literals.h"

namespace fxir::internal::pt2 {
namespace {

// A path is pasted into Python source, so a field's name must be no more than a name.
std::optional<std::string> FieldStep(std::string_view field) {
  return IsIdentifier(field) ? std::optional(Cat(".", field)) : std::nullopt;
}

// What follows a container's path for its child `index`. Nothing if that is not known here.
std::optional<std::string> StepTo(const TreeSpec& spec, size_t index, const TupleFields& fields) {
  const auto name_of = [](const Arg& type) {
    const bool is_named = type.kind() == Arg::Kind::kClass || type.kind() == Arg::Kind::kFunction;
    return is_named ? type.reference().str() : std::string();
  };
  const std::string type = name_of(spec.type);
  if (type == "collections.namedtuple") {
    const auto found = fields.find(name_of(spec.context));
    if (found == fields.end() || index >= found->second.size()) return std::nullopt;
    return FieldStep(found->second[index]);
  }
  const auto has_keys = [&](const Arg& keys) {
    return keys.kind() == Arg::Kind::kList && keys.size() == spec.children.size() &&
           (keys[index].is_string() || keys[index].is_int());
  };
  // A defaultdict's context is its factory and its keys, and a dataclass's is the fields that are
  // children and those that are None.
  const bool is_pair = spec.context.is_sequence() && spec.context.size() == 2;
  const bool is_default_dict = type == "collections.defaultdict" && is_pair;
  if (const Arg keys = is_default_dict ? spec.context[1] : spec.context; has_keys(keys)) {
    const Arg key = keys[index];
    return Cat("[", key.is_int() ? Cat(key.as_int()) : text::Quote(key.text()), "]");
  }
  if (is_pair && has_keys(spec.context[0]) && spec.context[0][index].is_string()) {
    return FieldStep(spec.context[0][index].text());
  }
  if (spec.context.is_none() || type == "collections.deque") return Cat("[", index, "]");
  return std::nullopt;
}

void AddPaths(const TreeSpec& spec, const std::optional<std::string>& path,
              const TupleFields& fields, std::vector<std::string>& paths) {
  if (spec.is_leaf()) paths.push_back(path.value_or(FlatInputPath(paths.size())));
  for (size_t i = 0; i < spec.children.size(); ++i) {
    const std::optional<std::string> step = path ? StepTo(spec, i, fields) : std::nullopt;
    AddPaths(spec.children[i], step ? std::optional(*path + *step) : std::nullopt, fields, paths);
  }
}

}  // namespace

std::string FlatInputPath(size_t index) { return Cat("L['flat_args'][", index, "]"); }

std::vector<std::string> ParameterNames(const CallingConvention& convention) {
  if (!convention.arg_names.empty() || convention.in_spec.children.size() != 2) {
    return convention.arg_names;
  }
  std::vector<std::string> names;
  while (names.size() < convention.in_spec.children[0].children.size()) {
    names.push_back(Cat("arg_", names.size()));
  }
  for (const Arg& key : convention.in_spec.children[1].context) names.emplace_back(key.text());
  return names;
}

std::vector<std::string> InputPaths(const CallingConvention& convention,
                                    const TupleFields& fields) {
  std::vector<std::string> paths;
  const std::vector<TreeSpec>& halves = convention.in_spec.children;
  if (halves.size() != 2) {
    AddPaths(convention.in_spec, std::nullopt, fields, paths);
    return paths;
  }
  const std::vector<std::string> names = ParameterNames(convention);
  for (size_t i = 0; i < halves[0].children.size(); ++i) {
    std::optional<std::string> path;
    if (i < names.size()) path = Cat("L[", text::Quote(names[i]), "]");
    AddPaths(halves[0].children[i], path, fields, paths);
  }
  AddPaths(halves[1], "L", fields, paths);
  return paths;
}

}  // namespace fxir::internal::pt2
