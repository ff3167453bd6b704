// One GraphReader for each graph: its values first, then its inputs, calls and results in order.

#include "fxir/interop/pt2/internal/graph_reader.h"

#include <algorithm>
#include <array>
#include <complex>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/container/node_hash_map.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/ir/limits.h"
#include "fxir/serialization/internal/text/new_nodes.h"

namespace fxir::internal::pt2 {
namespace {

std::array<Json, 9> GraphFields(const Json& graph) {
  return graph.Fields("inputs", "outputs", "nodes", "tensor_values", "sym_int_values",
                      "sym_float_values", "sym_bool_values", "is_single_tensor_return",
                      "custom_obj_values");
}

bool IsSymbolic(std::string_view kind) {
  return kind == "as_sym_int" || kind == "as_sym_float" || kind == "as_sym_bool";
}

// The value that an Argument's choice refers to, if it is not a constant or a list.
std::optional<std::string_view> ValueName(const Json& choice) {
  if (choice.key() == "as_tensor") return choice.Field("name").Text();
  if (IsSymbolic(choice.key()) && choice.Choice().key() == "as_name") return choice.Choice().Text();
  return std::nullopt;
}

[[noreturn]] void RefuseObject(const Json& object) {
  const auto [name, type] = object.Fields("name", "class_fqn");
  throw Error(ErrorCode::kUnsupported,
              Cat("'", name.Text(), "' is an object of ", type.Text(),
                  ", which the archive holds as a pickle; fxir unpickles nothing"));
}

template <typename Read>
Arg ReadList(const Json& list, const Read& read, Arg::Kind kind = Arg::Kind::kList) {
  std::vector<Arg> items;
  for (const Json& item : list.Items()) items.push_back(read(item));
  return Arg::Container(kind, items);
}

class GraphReader {
 public:
  GraphReader(ReadContext& context, GraphModule& module, size_t depth)
      : context_(context), module_(module), graph_(module.graph()), depth_(depth) {}

  void Read(const Json& json, const std::vector<std::string_view>& input_names) {
    if (depth_ >= kMaxGraphDepth) {
      throw Error(ErrorCode::kLimitExceeded, Cat("graphs may nest ", kMaxGraphDepth, " deep"));
    }
    const auto [inputs, outputs, nodes, tensors, ints, floats, bools, is_single, objects] =
        GraphFields(json);
    for (const Json& object : objects.OptionalEntries()) RefuseObject(object);
    ReadTensors(tensors);
    ReadNumbers(ints, NumberType::kInt);
    ReadNumbers(floats, NumberType::kFloat);
    ReadNumbers(bools, NumberType::kBool);

    const std::vector<Json> placeholders = inputs.Items();
    for (size_t i = 0; i < placeholders.size(); ++i) {
      const bool is_named = i < input_names.size() && !input_names[i].empty();
      ReadInput(placeholders[i].Choice(), is_named ? std::string(input_names[i]) : Cat("arg", i));
    }
    const std::vector<Json> calls = nodes.Items();
    for (size_t i = 0; i < calls.size(); ++i) {
      std::string_view name;
      Within([&] { return name.empty() ? Cat("call ", i) : Cat("the call '", name, "'"); },
             [&] { ReadCall(calls[i], name); });
    }
    const Arg results = ReadList(outputs, Arguments(), Arg::Kind::kTuple);
    const bool is_bare = !is_single.is_null() && is_single.Bool() && depth_ > 0;
    if (is_bare && results.size() != 1) {
      throw Error(ErrorCode::kMalformed, "a graph with a single result lists another number");
    }
    Append(Op::kOutput, graph_.Intern("output"), {is_bare ? results[0] : results}, {}, "output");

    for (auto node = invented_.rbegin(); node != invented_.rend(); ++node) {
      if (!(*node)->has_users()) graph_.EraseNode(*node);
    }
  }

 private:
  struct Slot {
    Value value;
    Node* node = nullptr;  // Once it is defined.
  };

  struct Callee {
    Target target;
    std::optional<OperatorSchema> schema;
  };

  // ---- Values.

  void Declare(std::string_view name, const Value& value) {
    const Value& shared = *distinct_.insert(value).first;
    if (!slots_.emplace(Piece(name), Slot{shared}).second) {
      throw Error(ErrorCode::kMalformed, Cat("'", name, "' is described twice"));
    }
  }

  void ReadTensors(const Json& table) {
    const std::function<Expr(const Json&)> read_size = [this](const Json& size) {
      Expr expr = context_.symbols.Read(size);
      if (expr.kind() != Expr::Kind::kFloat && expr.kind() != Expr::Kind::kBool) return expr;
      throw Error(ErrorCode::kMalformed, Cat("'", size.key(), "' must hold integers"));
    };
    for (const Json& entry : table.Entries()) {
      Within([&] { return Cat("the value '", entry.key(), "'"); },
             [&] { Declare(entry.key(), ReadTensorType(entry, read_size)); });
    }
  }

  void ReadNumbers(const Json& table, NumberType type) {
    for (const Json& entry : table.OptionalEntries()) {
      const Expr expr = Within([&] { return Cat("the value '", entry.key(), "'"); },
                               [&] { return context_.symbols.Read(entry); });
      const bool is_plain = expr.kind() != Expr::Kind::kSymbol && expr.kind() != Expr::Kind::kCall;
      const auto to_arg = [](auto number) { return Arg(number); };
      Declare(entry.key(), Value::Scalar(is_plain ? std::visit(to_arg, expr.number())
                                                  : Arg(SymbolicNumber{type, expr})));
    }
  }

  Slot& SlotOf(std::string_view name) {
    const auto found = slots_.find(Piece(name));
    if (found != slots_.end()) return found->second;
    throw Error(ErrorCode::kMalformed, Cat("the graph describes no value '", name, "'"));
  }

  Node* Use(std::string_view name) {
    if (Node* node = SlotOf(name).node) return node;
    throw Error(ErrorCode::kMalformed, Cat("'", name, "' is used before it is defined"));
  }

  void Define(std::string_view name, Node* node, const Meta& meta) {
    Slot& slot = SlotOf(name);
    if (slot.node != nullptr)
      throw Error(ErrorCode::kMalformed, Cat("'", name, "' is defined twice"));
    slot.node = node;
    Describe(node, meta, slot.value);
  }

  static void Describe(Node* node, Meta meta, Value value) {
    meta.value = std::move(value);
    ShareMeta(node, std::make_shared<const Meta>(std::move(meta)));
  }

  // ---- Nodes.

  // The node gets exactly `name` if that is free, even where FX would avoid it, as it does `input`.
  Node* Append(Op op, Target target, ArgSpan args, KwargSpan kwargs, std::string_view name) {
    const Name exact = ParseName(graph_, name);
    return text::AppendWithArguments(
        graph_, op, target, args, kwargs,
        IsNameTaken(graph_, exact) ? ParseName(graph_, FreeName(name)) : exact);
  }

  // A name that no node has, and that none of the values yet to come will take.
  std::string FreeName(std::string_view base) {
    for (size_t& count = name_counts_[Piece(base)];; ++count) {
      std::string name = count == 0 ? std::string(base) : Cat(base, "_", count);
      if (!slots_.contains(name) && !IsNameTaken(graph_, ParseName(graph_, name))) return name;
    }
  }

  void ReadInput(const Json& choice, const std::string& name_of_constant) {
    if (choice.key() == "as_custom_obj") RefuseObject(choice);
    const std::optional<std::string_view> value = ValueName(choice);
    const std::string name = value ? std::string(*value) : FreeName(name_of_constant);
    Node* node = Append(Op::kPlaceholder, graph_.Intern(name), {}, {}, name);
    if (!value) Declare(name, Value::Scalar(ReadScalar(choice)));
    Define(name, node, {});
  }

  const Callee& CalleeOf(std::string_view name) {
    if (const auto known = callees_.find(Piece(name)); known != callees_.end())
      return known->second;
    const std::string target = ReadOperator(name);
    if (target.starts_with("torch.ops.higher_order.triton_kernel_wrapper")) {
      throw Error(ErrorCode::kUnsupported,
                  "it runs a Triton kernel, which the archive does not hold");
    }
    return callees_.emplace(Piece(name), Callee{graph_.Intern(target), FindSchema(target)})
        .first->second;
  }

  // torch binds by name, and FX by position: the two must agree.
  void CheckPositional(const Callee& callee, size_t index, std::string_view name) {
    if (!IsOverload(callee.target)) return;
    if (callee.schema) {
      const std::vector<Parameter>& parameters = callee.schema->parameters;
      if (index < parameters.size() && parameters[index].name == name) return;
    } else {
      std::vector<std::string>& names = context_.argument_names[callee.target.str()];
      if (index == names.size()) names.emplace_back(name);
      if (names[index] == name && IsIdentifier(name)) return;
    }
    throw Error(ErrorCode::kUnsupported,
                Cat("argument ", index, " of ", callee.target, " is not called '", name, "'"));
  }

  static void CheckKeyword(const Callee& callee, std::string_view name) {
    if (IsIdentifier(name) && (!callee.schema || std::ranges::count(callee.schema->parameters, name,
                                                                    &Parameter::name) > 0)) {
      return;
    }
    throw Error(ErrorCode::kUnsupported, Cat(callee.target, " has no parameter '", name, "'"));
  }

  // Sets `name` as soon as it is known.
  void ReadCall(const Json& json, std::string_view& name) {
    const auto [target, inputs, outputs, metadata, is_single, own_name] = json.Fields(
        "target", "inputs", "outputs", "metadata", "is_hop_single_tensor_return", "name");
    if (!own_name.is_null()) name = own_name.Text();
    std::vector<Json> results = outputs.Items();
    for (Json& result : results) result = result.Choice();
    const bool is_tuple =
        results.size() > 1 ||
        (results.size() == 1 && results[0].key() != "as_none" && IsHigherOrder(target.Text()) &&
         !is_single.is_null() && !is_single.Bool());
    const std::optional<std::string_view> value =
        results.size() == 1 && !is_tuple ? ValueName(results[0]) : std::nullopt;
    if (value) name = *value;

    const Callee& callee = CalleeOf(target.Text());
    const Meta meta = context_.metadata.Read(metadata);
    std::vector<Arg> args;
    std::vector<Kwarg> kwargs;
    for (const Json& input : inputs.Items()) {
      const auto [key, argument, kind] = input.Fields("name", "arg", "kind");
      if (kind.Int() != kPositional && kind.Int() != kKeyword) {
        throw Error(ErrorCode::kUnsupported, Cat("fxir knows no argument of kind ", kind.Int()));
      }
      const Json choice = argument.Choice();
      Arg arg = choice.key() == "as_graph" ? ReadNested(choice, meta) : ReadArgument(choice);
      if (kind.Int() == kPositional || (key.Text().empty() && !IsOverload(callee.target))) {
        CheckPositional(callee, args.size(), key.Text());
        args.push_back(std::move(arg));
      } else {
        CheckKeyword(callee, key.Text());
        kwargs.push_back({std::string(key.Text()), std::move(arg)});
      }
    }

    // Before torch 2.12, a call has no name but that of its one result.
    Node* node = Append(Op::kCallFunction, callee.target, args, kwargs,
                        name.empty() ? FreeName(ShortName(callee.target)) : std::string(name));
    if (value) return Define(*value, node, meta);
    if (is_tuple) return Describe(node, meta, Value::Tuple(ReadResults(node, results, meta)));
    if (results.empty() || results[0].key() == "as_none") {
      return Describe(node, meta, Value::Scalar({}));
    }
    Describe(node, meta, ReadTensorList(node, results[0], meta));
  }

  static std::string_view ShortName(std::string_view target) {
    if (IsOverload(target)) target = target.substr(0, target.rfind('.'));
    return target.substr(target.rfind('.') + 1);
  }

  // ---- Results.

  Node* GetItem(Node* sequence, size_t index, std::string_view name) {
    return Append(Op::kCallFunction, graph_.Intern("operator.getitem"), {sequence, index}, {},
                  name);
  }

  Value ReadResult(Node* sequence, size_t index, std::string_view name, const Meta& meta) {
    Node* item = GetItem(sequence, index, name);
    Define(name, item, meta);
    // torch makes such a name up for a result that had no getitem.
    if (name.find("_unused_") != name.npos) invented_.push_back(item);
    return item->value();
  }

  Value ReadTensorList(Node* list, const Json& choice, const Meta& meta) {
    if (choice.key() != "as_tensors") choice.RefuseKey();
    std::vector<Value> items;
    for (const Json& tensor : choice.Items()) {
      items.push_back(ReadResult(list, items.size(), tensor.Field("name").Text(), meta));
    }
    return Value::List(std::move(items));
  }

  std::vector<Value> ReadResults(Node* call, const std::vector<Json>& choices, const Meta& meta) {
    std::vector<Value> items;
    for (const Json& choice : choices) {
      if (choice.key() == "as_none") {
        items.push_back(Value::Scalar({}));
      } else if (const std::optional<std::string_view> name = ValueName(choice)) {
        items.push_back(ReadResult(call, items.size(), *name, meta));
      } else {
        Node* list = GetItem(call, items.size(), FreeName("getitem"));
        invented_.push_back(list);
        items.push_back(ReadTensorList(list, choice, meta));
        Describe(list, meta, items.back());
      }
    }
    return items;
  }

  // ---- Arguments.

  std::function<Arg(const Json&)> Arguments() {
    return [this](const Json& argument) { return ReadArgument(argument.Choice()); };
  }

  Arg ReadArgument(const Json& choice) {
    const std::string_view kind = choice.key();
    const auto tensor = [this](const Json& json) -> Arg { return Use(json.Field("name").Text()); };
    const auto number = [this](const Json& json) -> Arg {
      const Json inner = json.Choice();
      return inner.key() == "as_name" ? Use(inner.Text()) : ReadScalar(inner);
    };
    const auto optional = [&](const Json& json) {
      const Json inner = json.Choice();
      if (inner.key() != "as_tensor" && inner.key() != "as_none") inner.RefuseKey();
      return inner.key() == "as_tensor" ? tensor(inner) : Arg();
    };
    const auto integer = [](const Json& json) -> Arg { return json.Int(); };
    const auto real = [](const Json& json) -> Arg { return json.Float(); };

    if (kind == "as_tensor") return tensor(choice);
    if (kind == "as_tensors") return ReadList(choice, tensor);
    if (kind == "as_ints") return ReadList(choice, integer);
    if (kind == "as_floats") return ReadList(choice, real);
    if (kind == "as_bools") return ReadList(choice, [](const Json& json) { return json.Bool(); });
    if (kind == "as_strings") return ReadList(choice, [](const Json& json) { return json.Text(); });
    if (IsSymbolic(kind)) return number(choice);
    if (kind.ends_with('s') && IsSymbolic(kind.substr(0, kind.size() - 1))) {
      return ReadList(choice, number);
    }
    if (kind == "as_optional_tensor") return optional(choice);
    if (kind == "as_optional_tensors") return ReadList(choice, optional);
    if (kind == "as_nested_tensors") {
      return ReadList(choice, [&](const Json& json) { return ReadList(json, tensor); });
    }
    if (kind == "as_int_lists") {
      return ReadList(choice, [&](const Json& json) { return ReadList(json, integer); });
    }
    if (kind == "as_float_lists") {
      return ReadList(choice, [&](const Json& json) { return ReadList(json, real); });
    }
    if (kind == "as_complex") {
      const auto [re, im] = choice.Fields("real", "imag");
      return std::complex<double>(re.Float(), im.Float());
    }
    if (kind == "as_string_to_argument") {
      std::vector<Dict::Entry> entries;
      for (const Json& entry : choice.Entries())
        entries.emplace_back(entry.key(), Arguments()(entry));
      return Dict(entries);
    }
    if (kind == "as_operator") return Arg::Function(ReadOperator(choice.Text()));
    if (kind == "as_custom_obj") RefuseObject(choice);
    std::optional<Arg> tag = ReadTag(choice);
    return tag ? *std::move(tag) : ReadScalar(choice);
  }

  // A graph that several calls run is written out for each.
  Node* ReadNested(const Json& choice, const Meta& meta) {
    const auto [name, json] = choice.Fields("name", "graph");
    if (!IsIdentifier(name.Text())) {
      throw Error(ErrorCode::kMalformed, Cat("'", name.Text(), "' cannot name a graph"));
    }
    const auto [first, is_new] = nested_.emplace(Piece(name.Text()), json);
    if (is_new) {
      const auto nested = GraphModule::Create();
      Within([&] { return Cat("its graph '", name.Text(), "'"); },
             [&] { GraphReader(context_, *nested, depth_ + 1).Read(json, {}); });
      module_.AddSubmodule(name.Text(), nested);
    } else if (first->second.ToString() != json.ToString()) {
      throw Error(ErrorCode::kMalformed, Cat("two graphs are called '", name.Text(), "'"));
    }
    Node* node = Append(Op::kGetAttr, graph_.Intern(name.Text()), {}, {}, FreeName(name.Text()));
    Describe(node, meta, {});
    return node;
  }

  struct ValueHash {
    size_t operator()(const Value& value) const { return value.Hash(); }
  };

  ReadContext& context_;
  GraphModule& module_;
  Graph& graph_;
  size_t depth_;

  absl::flat_hash_set<Value, ValueHash> distinct_;
  absl::flat_hash_map<std::string, Slot> slots_;
  absl::node_hash_map<absl::string_view, Callee> callees_;
  absl::flat_hash_map<absl::string_view, Json> nested_;
  absl::flat_hash_map<std::string, size_t> name_counts_;
  std::vector<Node*> invented_;  // The getitems that stay only if something uses them.
};

}  // namespace

std::vector<Json> InputSizes(const Json& graph) {
  const auto [inputs, outputs, nodes, tensors, ints, floats, bools, is_single, objects] =
      GraphFields(graph);
  absl::flat_hash_set<absl::string_view> names;
  for (const Json& input : inputs.Items()) {
    if (const auto name = ValueName(input.Choice())) names.insert(Piece(*name));
  }
  std::vector<Json> sizes;
  for (const Json& entry : ints.OptionalEntries()) {
    if (names.contains(Piece(entry.key()))) sizes.push_back(entry);
  }
  for (const Json& entry : tensors.Entries()) {
    if (!names.contains(Piece(entry.key()))) continue;
    ReadTensorType(entry, [&](const Json& size) {
      sizes.push_back(size);
      return Expr();
    });
  }
  return sizes;
}

void ReadGraph(const Json& graph, const std::vector<std::string_view>& input_names,
               ReadContext& context, GraphModule& module) {
  GraphReader(context, module, 0).Read(graph, input_names);
}

Arg ReadScalar(const Json& choice) {
  const std::string_view kind = choice.key();
  if (kind == "as_none") return {};
  if (kind == "as_float") return choice.Float();
  if (kind == "as_bool") return choice.Bool();
  if (kind == "as_string") return choice.Text();
  if (kind != "as_int") choice.RefuseKey();
  Arg number = choice.ToArg();
  return number.kind() == Arg::Kind::kBigInt ? number : Arg(choice.Int());
}

}  // namespace fxir::internal::pt2
