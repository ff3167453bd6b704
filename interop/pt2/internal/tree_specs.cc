// Protocol 1 of torch.utils._pytree: `[1, {"type": ..., "context": ..., "children_spec": [...]}]`.

#include "fxir/interop/pt2/internal/tree_specs.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "fxir/interop/pt2/internal/schema.h"
#include "fxir/ir/limits.h"

namespace fxir::internal::pt2 {
namespace {

constexpr std::string_view kNamedTuple = "collections.namedtuple";
constexpr std::string_view kDefaultDict = "collections.defaultdict";
constexpr std::string_view kDumpedContext = "fxir.dumped_context";

bool IsKeyed(std::string_view type) {
  return type == "builtins.dict" || type == "collections.OrderedDict";
}

bool IsOnlyNames(const Arg& context) {
  return context.kind() == Arg::Kind::kList ? std::ranges::all_of(context, IsOnlyNames)
                                            : context.is_string() || context.is_none();
}

// A dict's key. An enum's member is an object with its class, as "module:Class".
Arg ReadKey(const Json& key) {
  Arg plain = key.ToArg();
  if (plain.kind() != Arg::Kind::kDict) return plain;
  const auto [mark, type, member] = key.Fields("__enum__", "fqn", "name");
  const size_t colon = std::min(type.Text().find(':'), type.Text().size());
  if (!mark.Bool() || colon == type.Text().size()) key.RefuseKey();
  return Arg::Enum({type.Text().substr(0, colon), type.Text().substr(colon + 1)}, member.Text());
}

std::string KeyJson(const Arg& key) {
  if (key.kind() != Arg::Kind::kEnum) return ArgJson(key);
  return Cat(R"({"__enum__":true,"fqn":)",
             Quoted(Cat(key.reference().module(), ":", key.reference().path())), R"(,"name":)",
             Quoted(key.text()), "}");
}

Arg ReadKeys(const Json& list, size_t count) {
  std::vector<Arg> keys;
  for (const Json& key : list.Items()) keys.push_back(ReadKey(key));
  if (keys.size() != count) {
    throw Error(ErrorCode::kMalformed,
                Cat("a dict has ", keys.size(), " keys for ", count, " values"));
  }
  return Arg::Container(Arg::Kind::kList, keys);
}

Arg ReadRegisteredContext(const Json& context) {
  try {
    Arg names = JsonDocument(context.Text(), context.key()).root().ToArg();
    if (IsOnlyNames(names)) return names;
  } catch (const Error&) {  // It is in the class's own format.
  }
  return Arg::Object(kDumpedContext, std::vector<Arg>{context.ToString()});
}

Arg ReadContext(std::string_view type, const Json& context, size_t count) {
  if (type == kNamedTuple) return Arg::Class(context.Text());
  if (type == kDefaultDict) {
    const auto [module, name, keys] =
        context.Fields("default_factory_module", "default_factory_name", "dict_context");
    return List{Arg::Class({module.Text(), name.Text()}), ReadKeys(keys, count)};
  }
  if (!type.starts_with("builtins.") && !type.starts_with("collections.")) {
    return ReadRegisteredContext(context);
  }
  const JsonDocument inner(context.Text(), context.key());
  return IsKeyed(type) ? ReadKeys(inner.root(), count) : inner.root().ToArg();
}

TreeSpec ReadNode(const Json& node, size_t depth) {
  if (depth > kMaxArgDepth) {
    throw Error(ErrorCode::kLimitExceeded, Cat("a pytree may nest ", kMaxArgDepth, " deep"));
  }
  const auto [type, context, children] = node.Fields("type", "context", "children_spec");
  TreeSpec spec;
  for (const Json& child : children.Items()) spec.children.push_back(ReadNode(child, depth + 1));
  if (type.is_null() && context.is_null() && spec.children.empty()) return spec;
  spec.type = type.Text() == kNamedTuple ? Arg::Function(type.Text()) : Arg::Class(type.Text());
  spec.context = ReadContext(type.Text(), context, spec.children.size());
  return spec;
}

const Reference& NameOf(const Arg& type) {
  if (type.kind() == Arg::Kind::kClass || type.kind() == Arg::Kind::kFunction) {
    return type.reference();
  }
  throw Error(ErrorCode::kUnsupported,
              "an input or a result is held in a class that has no name; register it with "
              "torch.utils._pytree, giving a serialized_type_name");
}

std::string ContextJson(std::string_view type, const Arg& context) {
  if (context.kind() == Arg::Kind::kObject && context.reference().str() == kDumpedContext) {
    return JsonDocument(context[0].text(), kDumpedContext).root().ToString();
  }
  if (type == kNamedTuple) return Quoted(NameOf(context).str());
  if (type == kDefaultDict) {
    const Reference factory = NameOf(context[0]);
    return Cat(R"({"default_factory_module":)", Quoted(factory.module()),
               R"(,"default_factory_name":)", Quoted(factory.path()), R"(,"dict_context":)",
               ListJson(context[1], ArgJson), "}");
  }
  return Quoted(IsKeyed(type) ? ListJson(context, KeyJson) : ArgJson(context));
}

std::string NodeJson(const TreeSpec& spec) {
  if (spec.is_leaf()) return R"({"type":null,"context":null,"children_spec":[]})";
  const std::string& type = NameOf(spec.type).str();
  const std::string context = Within([&] { return Cat("the keys of a ", type); },
                                     [&] { return ContextJson(type, spec.context); });
  return Cat(R"({"type":)", Quoted(type), R"(,"context":)", context, R"(,"children_spec":)",
             ListJson(spec.children, NodeJson), "}");
}

}  // namespace

TreeSpec ReadTreeSpec(const Json& text) {
  const JsonDocument document(text.Text(), text.key());
  const std::vector<Json> parts = document.root().Items();
  if (parts.size() != 2 || parts[0].Int() != 1) {
    throw Error(ErrorCode::kUnsupported, Cat("'", text.key(), "' is not a pytree of protocol 1"));
  }
  return ReadNode(parts[1], 0);
}

std::string TreeSpecJson(const TreeSpec& spec) { return Quoted(Cat("[1,", NodeJson(spec), "]")); }

std::string_view TypeName(const TreeSpec& spec) {
  const bool is_named =
      spec.type.kind() == Arg::Kind::kClass || spec.type.kind() == Arg::Kind::kFunction;
  return is_named ? std::string_view(spec.type.reference().str()) : std::string_view();
}

}  // namespace fxir::internal::pt2
