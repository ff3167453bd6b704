// The notes are one dict, with an entry only for what is not empty. See docs/file-format.md.

#include "fxir/interop/pt2/internal/notes.h"

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <variant>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"

namespace fxir::internal::pt2 {
namespace {

constexpr std::string_view kRangesKey = "range_constraints";
constexpr std::string_view kArgumentKinds[] = {"tensor", "sym_int", "sym_float", "sym_bool",
                                               "token",  "object",  "constant"};

template <typename Items, typename Convert>
Arg ListOf(const Items& items, const Convert& convert) {
  std::vector<Arg> list;
  for (const auto& item : items) list.push_back(convert(item));
  return List(list);
}

template <typename Items>
Arg ListOf(const Items& items) {
  return List(items.begin(), items.end());
}

template <typename Map>
Arg DictOf(const Map& map) {
  std::vector<Dict::Entry> entries;
  for (const auto& [key, value] : map) entries.emplace_back(key, value);
  return Dict(entries);
}

Attributes EntriesOf(const Arg& dict) {
  Attributes entries;
  for (size_t i = 0; i < dict.size(); i += 2) entries.Set(dict[i].text(), dict[i + 1]);
  return entries;
}

std::vector<std::string> StringsOf(const Arg& list) {
  std::vector<std::string> strings;
  for (const Arg& item : list) strings.emplace_back(item.text());
  return strings;
}

// A tree is flat, in preorder, so that it may nest as deeply here as in a convention.
void AppendTree(const TreeSpec& spec, std::vector<Arg>& flat) {
  flat.insert(flat.end(), {spec.type, spec.context, Arg(spec.children.size())});
  for (const TreeSpec& child : spec.children) AppendTree(child, flat);
}

Arg FromTree(const TreeSpec& spec) {
  std::vector<Arg> flat;
  AppendTree(spec, flat);
  return List(flat);
}

TreeSpec ToTree(const Arg& flat, size_t& next, size_t depth = 0) {
  if (depth > kMaxArgDepth) throw Error(ErrorCode::kMalformed, "a pytree is nested too deeply");
  TreeSpec spec{flat[next], flat[next + 1]};
  const int64_t count = flat[next + 2].as_int();
  next += 3;
  for (int64_t i = 0; i < count; ++i) spec.children.push_back(ToTree(flat, next, depth + 1));
  return spec;
}

Arg FromArgument(const Argument& argument) {
  return Tuple{kArgumentKinds[static_cast<size_t>(argument.kind)], argument.name, argument.value};
}

std::vector<Argument> ToArguments(const Arg& list) {
  std::vector<Argument> arguments;
  for (const Arg& item : list) {
    size_t kind = 0;
    while (kArgumentKinds[kind] != item[0].text()) {
      if (++kind == std::size(kArgumentKinds)) {
        throw Error(ErrorCode::kMalformed,
                    Cat("no argument is of the kind '", item[0].text(), "'"));
      }
    }
    arguments.push_back({static_cast<Argument::Kind>(kind), std::string(item[1].text()), item[2]});
  }
  return arguments;
}

Arg FromCall(const ModuleCall& call) {
  if (!call.signature) return call.path;
  const CallSignature& signature = *call.signature;
  return Tuple{call.path,
               ListOf(signature.inputs, FromArgument),
               ListOf(signature.outputs, FromArgument),
               FromTree(signature.in_spec),
               FromTree(signature.out_spec),
               signature.arg_names ? ListOf(*signature.arg_names) : Arg()};
}

ModuleCall ToCall(const Arg& call) {
  if (call.is_string()) return {std::string(call.text())};
  size_t in = 0;
  size_t out = 0;
  CallSignature signature{ToArguments(call[1]), ToArguments(call[2]), ToTree(call[3], in),
                          ToTree(call[4], out)};
  if (!call[5].is_none()) signature.arg_names = StringsOf(call[5]);
  return {std::string(call[0].text()), std::move(signature)};
}

// An expression as nested tuples, which is how the Python package saves one of sympy's.
Arg FromExpr(const Expr& expr) {
  if (expr.kind() == Expr::Kind::kSymbol) {
    const Symbol& symbol = expr.symbol();
    return Tuple{"Symbol", symbol.name, symbol.type == NumberType::kInt, symbol.positive,
                 symbol.nonnegative};
  }
  if (expr.kind() != Expr::Kind::kCall) {
    return std::visit([](auto number) { return Arg(number); }, expr.number());
  }
  std::vector<Arg> parts = {expr.function()};
  for (const Expr& operand : expr.operands()) parts.push_back(FromExpr(operand));
  return Tuple(parts);
}

Expr ToExpr(const Arg& tree, const std::map<std::string, Symbol>& symbols) {
  if (tree.is_int()) return tree.as_int();
  if (tree.is_float()) return Expr(Number(tree.as_float()));
  if (tree.is_bool()) return Expr(Number(tree.as_bool()));
  if (tree[0].text() == "Symbol") {
    const std::string name(tree[1].text());
    if (const auto known = symbols.find(name); known != symbols.end()) return Expr(known->second);
    return Expr(Symbol{.name = name,
                       .type = tree[2].as_bool() ? NumberType::kInt : NumberType::kFloat,
                       .positive = tree[3].as_bool(),
                       .nonnegative = tree[4].as_bool()});
  }
  std::vector<Expr> operands;
  for (size_t i = 1; i < tree.size(); ++i) operands.push_back(ToExpr(tree[i], symbols));
  return {tree[0].text(), std::move(operands)};
}

Arg Saved(const Expr& expr) {
  const Arg tree = FromExpr(expr);
  return Arg::Object("fxir.expression", {&tree, 1});
}

Arg SavedForm(const Arg& arg) {
  return arg.kind() == Arg::Kind::kOpaque ? arg.as_opaque()->Portable() : arg;
}

Arg SavedBound(const std::optional<Number>& bound, bool is_float, bool is_upper) {
  if (bound) return Saved(Expr(*bound));
  if (is_float) return Saved(Expr(Number(is_upper ? HUGE_VAL : -HUGE_VAL)));
  return Saved(Expr(is_upper ? "IntInfinity" : "NegativeIntInfinity", {}));
}

std::optional<Number> ToBound(const Arg& saved) {
  const Expr bound = ToExpr(SavedForm(saved)[0], {});
  const bool is_infinite =
      bound.kind() == Expr::Kind::kFloat && std::isinf(std::get<double>(bound.number()));
  return is_infinite ? std::nullopt : bound.Evaluate();
}

}  // namespace

void WriteNotes(const Notes& notes, Module& module) {
  Attributes entries;
  const auto add = [&entries](std::string_view key, const Arg& items) {
    if (items.size() > 0) entries.Set(key, items);
  };
  add("calls", ListOf(notes.calls, FromCall));
  add("dialects", ListOf(notes.dialects));
  add("ordered_operators", ListOf(notes.ordered_operators));
  add("input_names", DictOf(notes.input_names));
  add("spare_symbols", ListOf(notes.spare_symbols));
  add("extras", DictOf(notes.extras));
  if (notes.unchecked_guards)
    entries.Set("unchecked_guards", ListOf(*notes.unchecked_guards, FromExpr));
  module.meta().Set(kNotesKey, DictOf(entries));
}

std::optional<Notes> ReadNotes(const Module& module) try {
  const Arg* found = module.meta().Find(kNotesKey);
  if (found == nullptr) return std::nullopt;
  const Attributes entries = EntriesOf(SavedForm(*found));
  Notes notes{.dialects = StringsOf(entries.Get("dialects")),
              .extras = EntriesOf(entries.Get("extras"))};
  for (const Arg& call : entries.Get("calls")) notes.calls.push_back(ToCall(call));
  for (const Arg& name : entries.Get("ordered_operators"))
    notes.ordered_operators.emplace(name.text());
  for (const Arg& name : entries.Get("spare_symbols")) notes.spare_symbols.emplace(name.text());
  for (const auto& [path, name] : EntriesOf(entries.Get("input_names"))) {
    notes.input_names.emplace(path, name.text());
  }
  if (const Arg* guards = entries.Find("unchecked_guards")) {
    notes.unchecked_guards.emplace();
    for (const Arg& guard : *guards) notes.unchecked_guards->push_back(ToExpr(guard, {}));
  }
  return notes;
} catch (const Error& error) {
  throw Error(ErrorCode::kMalformed,
              Cat("the module's metadata '", kNotesKey, "' is damaged: ", error.what()));
}

void WriteRanges(std::span<const Range> ranges, Module& module) {
  std::vector<Dict::Entry> entries;
  for (const Range& range : ranges) {
    const bool is_float =
        range.size.kind() == Expr::Kind::kSymbol && range.size.symbol().type == NumberType::kFloat;
    const Arg bounds[] = {SavedBound(range.lower, is_float, false),
                          SavedBound(range.upper, is_float, true)};
    entries.emplace_back(Saved(range.size), Arg::Object("fxir.value_range", bounds));
  }
  module.settings().Set(kRangesKey, entries.empty() ? Arg(List{}) : Arg(Dict(entries)));
}

std::vector<Range> ReadRanges(const Module& module,
                              const std::map<std::string, Symbol>& symbols) try {
  const Arg entries = module.settings().Get(kRangesKey);
  std::vector<Range> ranges;
  for (size_t i = 0; entries.kind() == Arg::Kind::kDict && i < entries.size(); i += 2) {
    const Arg bounds = SavedForm(entries[i + 1]);
    ranges.push_back(
        {ToExpr(SavedForm(entries[i])[0], symbols), ToBound(bounds[0]), ToBound(bounds[1])});
  }
  return ranges;
} catch (const Error& error) {
  throw Error(ErrorCode::kMalformed,
              Cat("the module's setting '", kRangesKey, "' is damaged: ", error.what()));
}

}  // namespace fxir::internal::pt2
