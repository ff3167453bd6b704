// One GraphWriter for each graph. The kind of an argument or a result follows from its recorded
// value, and the name of an argument from the operator's schema.

#include "fxir/interop/pt2/internal/graph_writer.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_set.h"
#include "fxir/interop/pt2/internal/metadata.h"
#include "fxir/interop/pt2/internal/sympy_text.h"
#include "fxir/interop/pt2/internal/zip.h"
#include "fxir/ir/node_map.h"

namespace fxir::internal::pt2 {
namespace {

// The first four index GraphWriter's tables of values.
enum class Sort : uint8_t { kTensor, kInt, kFloat, kBool, kNone, kString, kOther };

constexpr std::string_view kSortNames[] = {"tensor", "int", "float", "bool"};

std::string_view NameOf(Sort sort) { return kSortNames[static_cast<size_t>(sort)]; }

Sort SortOf(const Value& value);

Sort SortOf(const Arg& arg) {
  if (arg.is_node()) return SortOf(arg.as_node()->value());
  if (arg.kind() == Arg::Kind::kSymbolic) {
    const NumberType type = arg.as_symbolic().type;
    return type == NumberType::kInt     ? Sort::kInt
           : type == NumberType::kFloat ? Sort::kFloat
                                        : Sort::kBool;
  }
  if (arg.is_int() || arg.kind() == Arg::Kind::kBigInt) return Sort::kInt;
  if (arg.is_float()) return Sort::kFloat;
  if (arg.is_bool()) return Sort::kBool;
  return arg.is_none() ? Sort::kNone : arg.is_string() ? Sort::kString : Sort::kOther;
}

Sort SortOf(const Value& value) {
  return value.is_tensor()   ? Sort::kTensor
         : value.is_scalar() ? SortOf(value.scalar())
                             : Sort::kOther;
}

[[noreturn]] void Refuse(const std::string& cause) { throw Error(ErrorCode::kUnsupported, cause); }

std::string Choice(std::string_view kind, std::string_view json) {
  return Cat(R"({"as_)", kind, R"(":)", json, "}");
}

std::string PlainJson(const Arg& arg) {
  return arg.is_float() ? FloatJson(arg.as_float()) : ArgJson(arg);
}

std::string NumberJson(const Number& number) {
  return ScalarJson(std::visit([](auto value) { return Arg(value); }, number));
}

// A SymInt, SymFloat or SymBool of the schema.
std::string SymbolicJson(NumberType type, const Expr& expr) {
  if (expr.is_int() && type == NumberType::kInt) return Cat(R"({"as_int":)", expr.as_int(), "}");
  std::optional<Number> hint = type == NumberType::kBool ? std::nullopt : expr.Evaluate();
  if (hint && type == NumberType::kFloat) {
    hint = std::visit([](auto value) { return static_cast<double>(value); }, *hint);
  }
  if (hint && type == NumberType::kInt && !std::holds_alternative<int64_t>(*hint)) hint.reset();
  return Choice("expr", Cat(R"({"expr_str":)", Quoted(PrintSrepr(expr)), R"(,"hint":)",
                            hint ? NumberJson(*hint) : "null", "}"));
}

std::string DescriptionJson(const Value& value) {
  if (value.is_tensor()) {
    return TensorTypeJson(value.tensor(),
                          [](const Expr& size) { return SymbolicJson(NumberType::kInt, size); });
  }
  if (value.scalar().kind() != Arg::Kind::kSymbolic) return ScalarJson(value.scalar());
  return SymbolicJson(value.scalar().as_symbolic().type, value.scalar().as_symbolic().expr);
}

// Names are identifiers, and need no escaping.
std::string TensorJson(std::string_view name) { return Cat(R"({"name":")", name, R"("})"); }
std::string SymbolJson(std::string_view name) { return Cat(R"({"as_name":")", name, R"("})"); }

std::string ReferenceJson(Sort sort, std::string_view name) {
  return sort == Sort::kTensor ? Choice("tensor", TensorJson(name))
                               : Choice(Cat("sym_", NameOf(sort)), SymbolJson(name));
}

bool IsGetItem(const Node* node) {
  return node->op() == Op::kCallFunction && node->target() == "operator.getitem";
}

class GraphWriter {
 public:
  GraphWriter(std::string& out, const GraphModule& module, WriteContext& context, bool is_root)
      : out_(out), module_(module), context_(context), is_root_(is_root) {}

  WrittenGraph Write() {
    const Graph& graph = module_.graph();
    names_ = NodeMap<std::string>(graph);
    for (const Node* node : graph.nodes()) taken_.insert(node->name());
    out_ += R"({"nodes":[)";
    bool is_single = false;
    for (const Node* node : graph.nodes()) {
      try {
        if (node->op() == Op::kPlaceholder) WriteInput(node);
        if (node->op() == Op::kCallFunction) WriteCall(node);
        if (node->op() == Op::kOutput) is_single = WriteResults(node->arg(0));
      } catch (const Error& error) {
        throw Error(error.code(), Cat("'", node->name(), "': ", error.what()),
                    error.node().empty() ? node->name() : error.node());
      }
      if (out_.size() > kMaxTextEntrySize) {
        throw Error(ErrorCode::kLimitExceeded,
                    Cat("the graph's JSON is past the limit of ", kMaxTextEntrySize >> 20, " MiB"));
      }
    }
    const auto as_is = [](const std::string& json) { return json; };
    Append(out_, R"(],"inputs":)", ListJson(written_.inputs, as_is), R"(,"outputs":)",
           ListJson(written_.outputs, as_is), R"(,"tensor_values":{)", tables_[0],
           R"(},"sym_int_values":{)", tables_[1], R"(},"sym_float_values":{)", tables_[2],
           R"(},"sym_bool_values":{)", tables_[3], R"(},"is_single_tensor_return":)",
           ArgJson(is_single), R"(,"custom_obj_values":{}})");
    return std::move(written_);
  }

 private:
  struct Callee {
    std::string name;
    std::optional<OperatorSchema> schema;
  };

  // ---- Values.

  // Enters a tensor or a number in its table, and returns the Argument that refers to it.
  std::string Define(const std::string& name, const Value& value) {
    const Sort sort = SortOf(value);
    if (sort == Sort::kNone) return ScalarJson({});
    if (sort > Sort::kNone) {
      Refuse(value.is_known() ? Cat("a .pt2 file cannot hold a result that is ", value.ToString())
                              : "its result has no recorded shape; run record_shapes first");
    }
    auto known = context_.descriptions.find(value);
    if (known == context_.descriptions.end()) {
      known = context_.descriptions.emplace(value, DescriptionJson(value)).first;
    }
    AppendEntry(tables_[static_cast<size_t>(sort)], name, known->second);
    return ReferenceJson(sort, name);
  }

  std::string Define(const Node* node) {
    return Define(names_[node] = node->name(), node->value());
  }

  // A constant input has no name in the graph, so its uses take its value; so do those of a None.
  Arg Resolve(const Arg& arg) const {
    if (!arg.is_node()) return arg;
    const Node* node = arg.as_node();
    const bool is_constant =
        SortOf(arg) == Sort::kNone || (node->op() == Op::kPlaceholder && names_[node].empty());
    return is_constant ? node->value().scalar() : arg;
  }

  const std::string& NameOfNode(const Arg& arg) const {
    const std::string& name = names_[arg.as_node()];
    if (!name.empty()) return name;
    Refuse(Cat("it takes '", arg.as_node()->name(), "' whole; a program takes only its items"));
  }

  // ---- Nodes.

  void WriteInput(const Node* node) {
    const Value& value = node->value();
    const bool is_plain = value.is_scalar() && value.scalar().kind() != Arg::Kind::kSymbolic;
    if (is_plain && (is_root_ || SortOf(value) != Sort::kInt)) {
      if (value.scalar().is_string()) RequireSafeInQuotes(value.scalar().text(), "the input");
      written_.inputs.push_back(ScalarJson(value.scalar()));
    } else if (SortOf(value) == Sort::kFloat || SortOf(value) == Sort::kBool) {
      Refuse("torch cannot load an input that is a symbolic float or bool");
    } else {
      written_.inputs.push_back(Define(node));
    }
  }

  // Returns whether the result is a single node.
  bool WriteResults(const Arg& results) {
    for (const Arg& item : results.is_sequence() ? results : Tuple{results}) {
      const Arg result = Resolve(item);
      if (SortOf(result) > Sort::kNone) Refuse("a result must be a tensor, a number or None");
      if (is_root_ && result.is_node() && SortOf(result) == Sort::kBool) {
        Refuse("torch cannot load a result that is a symbolic bool");
      }
      written_.outputs.push_back(ArgumentJson(result, nullptr));
    }
    return results.is_node();
  }

  const Callee& CalleeOf(Target target) {
    if (const auto known = callees_.find(target.id()); known != callees_.end())
      return known->second;
    const Arg& callable = target.details().callable;
    if (!callable.is_none() && callable.kind() != Arg::Kind::kFunction) {
      Refuse(Cat(target, " has no name by which torch could find it"));
    }
    const std::string& name = callable.is_none() ? target.str() : callable.reference().str();
    Callee callee{OperatorName(name), FindSchema(name, target.details().schema)};
    const auto kept = context_.argument_names.find(name);
    if (!callee.schema && kept != context_.argument_names.end()) {
      std::vector<Parameter>& parameters = callee.schema.emplace().parameters;
      for (const std::string& parameter : kept->second) parameters.emplace_back().name = parameter;
    }
    return callees_.emplace(target.id(), std::move(callee)).first->second;
  }

  void WriteCall(const Node* node) {
    if (IsGetItem(node)) {
      const Arg sequence = node->arg(0);
      if (sequence.is_node() && sequence.as_node()->value().is_sequence()) return;
      Refuse("it indexes what is not a call's tuple or list of results");
    }
    const Callee& callee = CalleeOf(node->target());
    if (out_.back() != '[') out_ += ',';
    Append(out_, R"({"target":")", callee.name, R"(","inputs":[)");
    const Arg args = node->args();
    for (size_t i = 0; i < args.size(); ++i) WritePositional(callee, i, args[i]);
    for (const auto& [key, arg] : node->kwargs()) WriteKeyword(callee, key, arg);
    Append(out_, R"(],"outputs":)", ResultsJson(node, callee), R"(,"metadata":)");
    AppendMetadata(out_, node->meta(), context_.dropped_meta);
    const bool is_single = SortOf(node->value()) < Sort::kNone;
    Append(out_, R"(,"is_hop_single_tensor_return":)",
           IsHigherOrder(callee.name) ? ArgJson(is_single) : "null", R"(,"name":")", node->name(),
           R"("})");
  }

  void WritePositional(const Callee& callee, size_t index, const Arg& arg) {
    if (!IsOverload(callee.name)) {
      // torch reads none of these names, but writes those of Python's operators.
      const bool is_operator = callee.name.starts_with("_operator.");
      return WriteArgument(is_operator ? (index == 0 ? "a" : "b") : "", kPositional, arg, nullptr);
    }
    if (!callee.schema || index >= callee.schema->parameters.size()) {
      Refuse(Cat("a .pt2 file names each argument, and the name of argument ", index, " of ",
                 callee.name, " is not known; pass it by keyword, or give the target its schema"));
    }
    const Parameter& parameter = callee.schema->parameters[index];
    WriteArgument(parameter.name, parameter.is_keyword_only ? kKeyword : kPositional, arg,
                  &parameter);
  }

  void WriteKeyword(const Callee& callee, const std::string& key, const Arg& arg) {
    if (!IsIdentifier(key)) Refuse(Cat(Quoted(key), " cannot name an argument"));
    const Parameter* parameter = nullptr;
    if (callee.schema) {
      const std::vector<Parameter>& all = callee.schema->parameters;
      const auto found = std::ranges::find(all, key, &Parameter::name);
      if (found != all.end()) parameter = &*found;
      // torch would drop it without a word.
      if (found == all.end() && !context_.argument_names.contains(callee.name)) {
        Refuse(Cat(callee.name, " has no parameter '", key, "'"));
      }
    }
    WriteArgument(key, kKeyword, arg, parameter);
  }

  void WriteArgument(std::string_view name, int kind, const Arg& arg, const Parameter* parameter) {
    if (out_.back() != '[') out_ += ',';
    Append(out_, R"({"name":)", Quoted(name), R"(,"arg":)");
    if (arg.is_node() && arg.as_node()->op() == Op::kGetAttr) {
      WriteNested(arg.as_node()->target());
    } else {
      out_ += ArgumentJson(Resolve(arg), parameter);
    }
    Append(out_, R"(,"kind":)", kind, "}");
  }

  void WriteNested(const std::string& path) {
    const Module* nested = module_.FindSubmodule(path);
    if (nested == nullptr || nested->as_graph_module() == nullptr || !IsIdentifier(path)) {
      Refuse(Cat("'", path, "' must be a graph that the module holds directly"));
    }
    Append(out_, R"({"as_graph":{"name":")", path, R"(","graph":)");
    Within([&] { return Cat("its graph '", path, "'"); },
           [&] {
             GraphWriter(out_, *nested->as_graph_module(), context_, /*is_root=*/false).Write();
           });
    out_ += "}}";
  }

  // ---- Results.

  std::string ResultsJson(const Node* node, const Callee& callee) {
    const Value& value = node->value();
    if (callee.schema && callee.schema->returns_nothing) return "[]";
    if (SortOf(value) == Sort::kNone && IsOverload(callee.name)) return "[]";
    if (!value.is_sequence()) return Cat("[", Define(node), "]");
    // torch's verifier wants a value for a region that returns nothing, and gets none from `[]`.
    if (value.items().empty())
      return IsOverload(callee.name) ? "[]" : Cat("[", ScalarJson({}), "]");
    const bool is_list =
        IsOverload(callee.name) &&
        (value.items().size() == 1 || (callee.schema && callee.schema->returns_list) ||
         (context_.argument_names.contains(callee.name) && value.kind() == Value::Kind::kList));
    const std::string items = ItemsJson({node}, node->name(), value, /*are_tensors=*/is_list);
    return is_list ? Cat("[", Choice("tensors", items), "]") : items;
  }

  // Defines the items of a sequence, which each of `holders` yields. Each goes by the name of the
  // first getitem that takes it, or else by one that starts with `base`.
  std::string ItemsJson(const std::vector<const Node*>& holders, const std::string& base,
                        const Value& sequence, bool are_tensors) {
    const std::span<const Value> items = sequence.items();
    std::vector<std::vector<const Node*>> takers(items.size());
    for (const Node* holder : holders) {
      for (const Node* user : holder->users()) {
        if (!IsGetItem(user)) continue;  // It is refused when its turn comes.
        const Arg index = user->num_args() == 2 ? user->arg(1) : Arg();
        const auto size = static_cast<int64_t>(items.size());
        if (!index.is_int() || index.as_int() < -size || index.as_int() >= size) {
          Refuse(Cat("'", user->name(), "' must take one of its ", size, " results, by number"));
        }
        takers[(index.as_int() + size) % size].push_back(user);
      }
    }
    size_t index = 0;
    return ListJson(items, [&](const Value& item) {
      std::vector<const Node*>& own = takers[index];
      std::ranges::sort(own, [](const Node* a, const Node* b) { return a->IsBefore(b); });
      const std::string name =
          own.empty() ? FreeName(Cat(base, "_unused_", index)) : own[0]->name();
      ++index;
      if (are_tensors && !item.is_tensor()) Refuse("a list of results may hold only tensors");
      if (item.is_sequence()) return Choice("tensors", ItemsJson(own, name, item, true));
      for (const Node* taker : own) {
        names_[taker] = name;
        if (taker != own[0]) written_.renamed[taker->name()] = name;
      }
      std::string argument = Define(name, item);
      return are_tensors ? TensorJson(name) : std::move(argument);
    });
  }

  std::string FreeName(std::string name) {
    while (!taken_.insert(name).second) name += '_';
    return name;
  }

  // ---- Arguments. These are given resolved ones.

  std::string ArgumentJson(const Arg& arg, const Parameter* parameter) {
    if (arg.is_node()) {
      const std::string& name = NameOfNode(arg);
      if (SortOf(arg) >= Sort::kNone) Refuse(Cat("'", name, "' has no recorded shape"));
      return ReferenceJson(SortOf(arg), name);
    }
    if (arg.is_sequence()) return SequenceJson(arg, parameter);
    if (arg.kind() == Arg::Kind::kFunction) {
      return Choice("operator", Quoted(OperatorName(arg.reference().str())));
    }
    if (arg.kind() == Arg::Kind::kComplex) {
      return Choice("complex", Cat(R"({"real":)", FloatJson(arg.as_complex().real()), R"(,"imag":)",
                                   FloatJson(arg.as_complex().imag()), "}"));
    }
    if (arg.kind() == Arg::Kind::kDict) {
      std::string entries;
      for (size_t i = 0; i < arg.size(); i += 2) {
        if (!arg[i].is_string()) Refuse("a dict among its arguments must have strings as keys");
        AppendEntry(entries, arg[i].text(), ArgumentJson(Resolve(arg[i + 1]), nullptr));
      }
      return Choice("string_to_argument", Cat("{", entries, "}"));
    }
    std::optional<std::string> tag = TagJson(arg);
    return tag ? *std::move(tag) : ScalarJson(arg);
  }

  static std::string EmptyListJson(const Parameter* parameter) {
    const Type type = parameter == nullptr ? Type::kAny : parameter->type;
    if (type == Type::kInt) return Choice("ints", "[]");
    if (type == Type::kFloat) return Choice("floats", "[]");
    if (type == Type::kBool) return Choice("bools", "[]");
    return Choice(type == Type::kString ? "strings" : "tensors", "[]");
  }

  std::string SequenceJson(const Arg& sequence, const Parameter* parameter) {
    if (sequence.size() == 0) return EmptyListJson(parameter);
    const bool takes_floats = parameter != nullptr && parameter->type == Type::kFloat;
    std::vector<Arg> items;
    for (const Arg& item : sequence) {
      items.push_back(takes_floats && item.is_int() ? static_cast<double>(item.as_int())
                                                    : Resolve(item));
    }
    const auto all_are = [](const auto& args, Sort sort) {
      return std::ranges::all_of(args, [sort](const Arg& arg) { return SortOf(arg) == sort; });
    };
    const auto tensor = [this](const Arg& arg) { return TensorJson(NameOfNode(arg)); };
    const auto argument = [this](const Arg& arg) { return ArgumentJson(arg, nullptr); };

    if (all_are(items, Sort::kTensor)) return Choice("tensors", ListJson(items, tensor));
    if (all_are(items, Sort::kString)) return Choice("strings", ListJson(items, PlainJson));
    for (const Sort sort : {Sort::kInt, Sort::kFloat, Sort::kBool}) {
      if (!all_are(items, sort)) continue;
      if (std::ranges::none_of(items, &Arg::is_node)) {
        return Choice(Cat(NameOf(sort), "s"), ListJson(items, PlainJson));
      }
      return Choice(Cat("sym_", NameOf(sort), "s"), ListJson(items, [this](const Arg& arg) {
                      return arg.is_node() ? SymbolJson(NameOfNode(arg)) : ScalarJson(arg);
                    }));
    }
    const auto is_optional = [](const Arg& arg) {
      return arg.is_none() || SortOf(arg) == Sort::kTensor;
    };
    if (std::ranges::all_of(items, is_optional)) {
      return Choice("optional_tensors", ListJson(items, argument));
    }
    for (const Sort sort : {Sort::kTensor, Sort::kInt, Sort::kFloat}) {
      const auto fits = [&](const Arg& inner) {
        return inner.is_sequence() && all_are(inner, sort) &&
               (sort == Sort::kTensor || inner.node_count() == 0);
      };
      if (!std::ranges::all_of(items, fits)) continue;
      return Choice(sort == Sort::kTensor ? "nested_tensors" : Cat(NameOf(sort), "_lists"),
                    ListJson(items, [&](const Arg& inner) {
                      return sort == Sort::kTensor ? ListJson(inner, tensor)
                                                   : ListJson(inner, PlainJson);
                    }));
    }
    Refuse("a list among its arguments mixes kinds of items, which a .pt2 file cannot hold");
  }

  std::string& out_;
  const GraphModule& module_;
  WriteContext& context_;
  bool is_root_;

  NodeMap<std::string> names_;  // Empty for a node that is no tensor or number.
  absl::flat_hash_set<std::string> taken_;
  absl::flat_hash_map<uint32_t, Callee> callees_;
  std::string tables_[4];  // By Sort.
  WrittenGraph written_;
};

}  // namespace

WrittenGraph AppendGraph(std::string& out, const GraphModule& module, WriteContext& context) {
  return GraphWriter(out, module, context, /*is_root=*/true).Write();
}

std::string ScalarJson(const Arg& arg) {
  const Sort sort = SortOf(arg);
  if (sort == Sort::kOther || arg.is_node() || arg.kind() == Arg::Kind::kSymbolic) {
    Refuse(Cat("a .pt2 file cannot hold a constant of the kind ", KindName(arg.kind())));
  }
  if (sort == Sort::kNone) return Choice("none", "true");
  return Choice(sort == Sort::kString ? "string" : NameOf(sort), PlainJson(arg));
}

}  // namespace fxir::internal::pt2
