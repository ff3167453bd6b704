// Checking a user's symbols and input sizes against a graph.

#include "fxir/passes/analysis/internal/shapes/inputs.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "fxir/ir/internal/symbolic/polynomial.h"
#include "fxir/passes/analysis/internal/shapes/contracts.h"
#include "fxir/passes/analysis/internal/shapes/recorded.h"

namespace fxir::internal::inference {
namespace {

// Where the bridge keeps the names that a user gave to torch.export's `Dim`s.
constexpr std::string_view kDimNamesKey = "fxir_dim_names";

// The symbol that a user means by `name`.
std::string SymbolNamed(const GraphModule& module, const std::string& name) {
  const Arg* names = module.meta().Find(kDimNamesKey);
  if (names == nullptr || names->kind() != Arg::Kind::kDict) return name;
  for (size_t i = 0; i + 1 < names->size(); i += 2) {
    const Arg symbol = (*names)[i + 1];
    if ((*names)[i] == Arg(name) && symbol.is_string()) return std::string(symbol.text());
  }
  return name;
}

void CheckRange(const Symbol& symbol, int64_t value) {
  const Interval range = BoundsOf(Atom{Atom::Kind::kSymbol, Expr(symbol)}, Range::kAccepted);
  const int64_t lower = symbol.hint && !symbol.lower ? 0 : range.lower;
  if (value >= lower && value <= range.upper) return;
  throw Error(
      ErrorCode::kInvalidArgument,
      Cat("cannot set '", symbol.name, "' to ", value, ": the graph holds only where it is ",
          value < lower ? "at least " : "at most ", value < lower ? lower : range.upper));
}

bool IsModelInput(const Node* node) {
  return !node->value().is_scalar() && node->input_spec() == InputSpec();
}

// The place among `placeholders` that `input` is for. `next` is where unnamed ones go on from.
size_t PlaceOf(const InputShape& input, const std::vector<Node*>& placeholders, size_t& next) {
  if (input.name.empty()) {
    while (next < placeholders.size() && !IsModelInput(placeholders[next])) ++next;
    if (next < placeholders.size()) return next++;
    throw Error(ErrorCode::kNotFound, "there are more input sizes than the graph has inputs");
  }
  std::vector<std::string> names;
  for (const Node* node : placeholders) {
    if (node->name() == input.name || node->target() == input.name) return names.size();
    names.push_back(node->name());
  }
  throw Error(ErrorCode::kNotFound,
              Cat("the graph has no input '", input.name, "'", DidYouMean(input.name, names)));
}

class InputReader {
 public:
  InputReader(const GraphModule& module, const ShapeOptions& options) : module_(module) {
    if (options.dims.empty() && options.inputs.empty()) return;
    symbols_ = SymbolsOf(module.graph());
    contracts_ = ContractsInForce(module);
    for (const InputContract& contract : contracts_) {
      ForEachSymbol(contract.value(), [&](const Symbol& each) { promised_[each.name] = each; });
    }
    for (const auto& [name, value] : options.dims) numbers()[SymbolNamed(module, name)] = value;
  }

  // The value for a placeholder, which also settles the symbols in its recorded and promised sizes.
  Value Read(const InputShape& input, const Node* node, size_t place) {
    if (input.sizes.size() > kMaxRank || input.size_names.size() > input.sizes.size() ||
        std::ranges::any_of(input.sizes, [](int64_t n) { return n < 0; })) {
      throw Error(ErrorCode::kInvalidArgument,
                  Cat("the sizes for '", node->name(), "' are no tensor's"));
    }
    const Value recorded = RecordedValue(node);
    const TensorType was = recorded.is_tensor() ? recorded.tensor() : TensorType();
    const auto is_named = [&](size_t i) {
      return i < input.size_names.size() && !input.size_names[i].empty();
    };
    // The recorded sizes are an example of the new ones, if they agree where both are numbers.
    bool is_example = was.sizes.size() == input.sizes.size();
    for (size_t i = 0; is_example && i < input.sizes.size(); ++i) {
      is_example = is_named(i) || !was.sizes[i].is_int() || was.sizes[i] == input.sizes[i];
    }
    TensorType type{.dtype = input.dtype.value_or(was.dtype), .device = was.device};
    const std::vector<Expr> promised = IntegersOf(contracts_[place].value());
    for (size_t i = 0; i < input.sizes.size(); ++i) {
      const Expr* old = was.sizes.size() == input.sizes.size() ? &was.sizes[i] : nullptr;
      if (is_named(i)) {
        type.sizes.emplace_back(Named(input.size_names[i], is_example ? old : nullptr));
      } else {
        type.sizes.emplace_back(input.sizes[i]);
        if (old != nullptr) Bind(*old, input.sizes[i], node);
        if (promised.size() == input.sizes.size()) Bind(promised[i], input.sizes[i], node);
      }
    }
    return type;
  }

  // The value for a placeholder that is not given. The contract keeps the symbols that an earlier
  // RecordShapes has replaced, so that they can be set again.
  Value Default(const Node* node, size_t place) {
    Value recorded = RecordedValue(node);
    if (contracts_.empty()) return recorded;
    const Value& promised = contracts_[place].value();
    Value start = recorded.is_known() ? recorded : promised;
    const std::vector<Expr> forms = IntegersOf(promised);
    std::vector<Expr> sizes = IntegersOf(start);
    if (forms.size() != sizes.size()) return start;
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (!sizes[i].is_int() || forms[i].is_int()) continue;
      if (const Expr size = forms[i].Simplify(numbers()); size.is_int()) sizes[i] = size;
    }
    if (sizes == IntegersOf(start)) return start;
    if (!start.is_tensor()) return Value::Scalar(sizes[0].as_int());
    TensorType type = WithoutStrides(start).tensor();
    type.sizes = std::move(sizes);
    return type;
  }

  Inputs Finish(bool keeps_symbols) && {
    for (const auto& [name, value] : numbers()) {
      if (symbols_.contains(name)) CheckRange(symbols_.at(name), value);
      if (promised_.contains(name)) CheckRange(promised_.at(name), value);
      if (!symbols_.contains(name) && !promised_.contains(name)) {
        inputs_.unseen_symbols.push_back(name);
      }
    }
    inputs_.substitution.uses_hints = !keeps_symbols && !has_open_name_;
    return std::move(inputs_);
  }

 private:
  Bindings& numbers() { return inputs_.substitution.numbers; }

  // A name that the graph has is that symbol. A new one takes the place of the symbol in `old`.
  const Symbol& Named(const std::string& given, const Expr* old) {
    if (!IsIdentifier(given)) {
      throw Error(ErrorCode::kInvalidArgument,
                  Cat("'", given, "' cannot name a size; use letters, digits and underscores"));
    }
    const std::string name = SymbolNamed(module_, given);
    has_open_name_ = has_open_name_ || !numbers().contains(name);
    const auto [entry, is_new] = symbols_.try_emplace(name);
    Symbol& symbol = entry->second;
    if (!is_new) return symbol;
    const bool renames = old != nullptr && old->kind() == Expr::Kind::kSymbol;
    symbol = renames ? old->symbol() : Symbol{.name = "", .lower = int64_t{1}, .positive = true};
    symbol.name = name;
    if (renames) inputs_.substitution.renamed.emplace(old->symbol().name, symbol);
    if (old != nullptr && old->is_int() && old->as_int() > 0) symbol.hint = old->as_int();
    return symbol;
  }

  void Bind(const Expr& form, int64_t size, const Node* node) {
    if (const auto solution = Solve(form, size, node)) {
      CheckRange(solution->first, solution->second);
      numbers().emplace(solution->first.name, solution->second);
    }
  }

  const GraphModule& module_;
  std::map<std::string, Symbol> symbols_;   // Of the recorded values.
  std::map<std::string, Symbol> promised_;  // Of the contracts.
  std::vector<InputContract> contracts_;
  Inputs inputs_;
  bool has_open_name_ = false;
};

// An example of the promised sizes has the promised strides too.
Value WithPromisedStrides(const Value& given, const Value& promised) {
  if (!given.is_tensor() || !promised.is_tensor() || given.tensor().strides ||
      given.tensor().sizes != promised.tensor().sizes) {
    return given;
  }
  TensorType type = given.tensor();
  type.strides = promised.tensor().strides;
  return type;
}

}  // namespace

Inputs ResolveInputs(const GraphModule& module, const ShapeOptions& options) {
  const std::vector<Node*> placeholders = module.graph().FindNodes(Op::kPlaceholder);
  std::vector<Value> values(placeholders.size());
  InputReader reader(module, options);
  size_t next = 0;
  for (const InputShape& input : options.inputs) {
    const size_t place = PlaceOf(input, placeholders, next);
    values[place] = WithPromisedStrides(reader.Read(input, placeholders[place], place),
                                        placeholders[place]->contract().value());
  }
  std::vector<bool> is_given;
  for (size_t i = 0; i < placeholders.size(); ++i) {
    is_given.push_back(values[i].is_known());
    if (!is_given[i]) values[i] = reader.Default(placeholders[i], i);
  }
  Inputs inputs = std::move(reader).Finish(options.keep_symbols);
  inputs.is_given = std::move(is_given);
  for (size_t i = 0; i < placeholders.size(); ++i) {
    Value value = values[i];
    // A user who describes a call, and leaves out a parameter, means its default.
    if (!value.is_known() && !options.inputs.empty() && placeholders[i]->num_args() == 1) {
      value = ValueOf(placeholders[i]->arg(0), [](const Node*) { return Value(); });
    }
    // An input that is given no strides is an example, and is taken to be contiguous.
    inputs.values.push_back(WithUsualStrides(Substituted(value, inputs.substitution)));
  }
  return inputs;
}

void CheckNewSymbols(const GraphModule& module, const Inputs& inputs,
                     const std::vector<SymbolValue>& seen) {
  for (const std::string& name : inputs.unseen_symbols) {
    if (std::ranges::count(seen, name, &SymbolValue::name) > 0) continue;
    const std::map<std::string, Symbol> symbols = SymbolsOf(module.graph());
    const auto key = [](std::string* out, const auto& entry) { out->append(entry.first); };
    throw Error(ErrorCode::kNotFound,
                Cat("the graph has no symbol '", name, "'; ",
                    symbols.empty() ? "its sizes are all fixed, so give new input sizes instead"
                                    : Cat("it has ", absl::StrJoin(symbols, ", ", key))));
  }
}

std::vector<Expr> IntegersOf(const Value& value) {
  if (value.is_tensor()) return value.tensor().sizes;
  const std::optional<SymbolicNumber> number = AsNumber(value);
  if (!number || number->type != NumberType::kInt) return {};
  return {number->expr};
}

std::optional<std::pair<Symbol, int64_t>> Solve(const Expr& form, int64_t size, const Node* input) {
  const Dim dim(form);
  const std::vector<Term> terms = TermsOf(WithoutConstant(dim));
  const Atom* atom = terms.size() == 1 ? OnlyAtom(terms[0]) : nullptr;
  if (atom == nullptr || atom->kind != Atom::Kind::kSymbol) return std::nullopt;
  const Int multiple = size - (dim - WithoutConstant(dim)).as_int();
  if (multiple % terms[0].coefficient != 0) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("cannot give '", input->name(), "' a size of ", size,
                    ": the graph holds only where it is ", form.ToString()));
  }
  return std::pair(atom->expr.symbol(), (multiple / terms[0].coefficient).get());
}

std::map<std::string, Symbol> SymbolsOf(const Graph& graph) {
  std::map<std::string, Symbol> symbols;
  const auto collect = [&](const Graph& each) {
    for (const Node* node : each.nodes()) {
      ForEachSymbol(node->value(),
                    [&](const Symbol& symbol) { symbols.emplace(symbol.name, symbol); });
    }
  };
  if (const GraphModule* owner = graph.owner()) {
    owner->ForEachGraph(
        [&](const std::string&, const GraphModule& each) { collect(each.graph()); });
  } else {
    collect(graph);
  }
  return symbols;
}

}  // namespace fxir::internal::inference
