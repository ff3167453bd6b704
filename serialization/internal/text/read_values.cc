// What only the exact form has: values, symbolic expressions, weights and pytree specs.

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/strings/ascii.h"
#include "fxir/ir/internal/strides.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"
#include "fxir/serialization/internal/source/tokenizer.h"
#include "fxir/serialization/internal/text/exact_writer.h"
#include "fxir/serialization/internal/text/literals.h"
#include "fxir/serialization/internal/text/piece_reader.h"
#include "fxir/serialization/internal/text/printed_names.h"

namespace fxir::internal::text {
namespace {

Expr Negated(const Expr& expr) {
  if (expr.is_int() && expr.as_int() != INT64_MIN) return -expr.as_int();
  return {"Mul", {-1, expr}};
}

Expr Combined(std::string_view function, std::vector<Expr> operands) {
  return operands.size() == 1 ? operands[0] : Expr(function, std::move(operands));
}

// The length of the number that `text` starts with, or 0: `-3`, `1e-05`, `-inf`.
size_t NumberLength(std::string_view text) {
  const size_t sign = text.starts_with('-') ? 1 : 0;
  std::string_view rest = text.substr(sign);
  if (rest.empty() || absl::ascii_isspace(rest[0])) return 0;
  if (!absl::ascii_isdigit(rest[0])) {
    const std::string_view word = ConsumeWord(rest);
    return IsConstantWord(word) && !rest.starts_with('(') ? sign + word.size() : 0;
  }
  return sign + NumberTokenLength(rest);
}

std::vector<int64_t> StaticSizes(const std::vector<Expr>& exprs, std::string_view at) {
  std::vector<int64_t> sizes;
  for (const Expr& expr : exprs) {
    if (!expr.is_int()) Fail(at, Cat("a weight's size cannot be ", expr.ToString()));
    sizes.push_back(expr.as_int());
  }
  return sizes;
}

void FlattenNumbers(const Arg& arg, std::vector<double>& numbers) {
  if (arg.is_sequence()) {
    for (const Arg& item : arg) FlattenNumbers(item, numbers);
  } else if (arg.is_bool()) {
    numbers.push_back(arg.as_bool() ? 1 : 0);
  } else {
    numbers.push_back(arg.is_int() ? static_cast<double>(arg.as_int()) : arg.as_float());
  }
}

}  // namespace

// ---- Expressions.

Expr PieceReader::ReadExpr(std::string_view text) {
  std::string_view rest = text;
  const Expr expr = Located(text, [&] { return ReadSum(rest); });
  ExpectEnd(rest);
  return expr;
}

std::vector<Expr> PieceReader::ReadExprs(std::string_view group) {
  std::vector<Expr> exprs;
  for (const std::string_view item : scanner_.Items(Inside(group))) exprs.push_back(ReadExpr(item));
  return exprs;
}

Expr PieceReader::ReadSum(std::string_view& rest) {
  std::vector<Expr> terms = {ReadProduct(rest)};
  while (true) {
    if (Consume(rest, "+")) {
      terms.push_back(ReadProduct(rest));
    } else if (Consume(rest, "-")) {
      terms.push_back(Negated(ReadProduct(rest)));
    } else {
      return Combined("Add", std::move(terms));
    }
  }
}

Expr PieceReader::ReadProduct(std::string_view& rest) {
  std::vector<Expr> factors = {ReadFactor(rest)};
  while (true) {
    if (Consume(rest, "*")) {
      factors.push_back(ReadFactor(rest));
    } else if (Consume(rest, "//")) {
      factors = {Expr("FloorDiv", {Combined("Mul", factors), ReadFactor(rest)})};
    } else {
      return Combined("Mul", std::move(factors));
    }
  }
}

Expr PieceReader::ReadFactor(std::string_view& rest) {
  rest = Trim(rest);
  const Level level(expr_depth_, kMaxExprDepth, rest);
  if (NumberLength(rest) == 0 && Consume(rest, "-")) return Negated(ReadFactor(rest));
  const Expr base = ReadAtom(rest);
  return Consume(rest, "**") ? Expr("Pow", {base, ReadFactor(rest)}) : base;
}

Expr PieceReader::ReadAtom(std::string_view& rest) {
  if (const std::string_view number = rest.substr(0, NumberLength(rest)); !number.empty()) {
    rest.remove_prefix(number.size());
    return Expr(ReadNumber(number));
  }
  const std::string_view word = ConsumeWord(rest);
  const std::string_view group = scanner_.ConsumeGroup(rest, '(');
  if (word.empty() && group.empty()) FailExpecting("a number or a symbol", rest);
  if (word.empty()) return ReadExpr(Inside(group));
  if (word == "FloatBits" && !group.empty()) return Expr(ReadNumber(Spanning(word, group)));
  if (!group.empty()) return {word, ReadExprs(group)};

  const auto [symbol, is_undeclared] = names_.symbols.try_emplace(std::string(word));
  if (is_undeclared) symbol->second = Expr(Symbol{.name = std::string(word)});
  return symbol->second;
}

Number PieceReader::ReadNumber(std::string_view text) {
  const Arg number = Read(text);
  if (number.is_int()) return number.as_int();
  if (number.is_bool()) return number.as_bool();
  if (!number.is_float()) FailExpecting("a number of 64 bits", text);
  return number.as_float();
}

Symbol PieceReader::ReadSymbol(std::string_view label, std::string_view rest) {
  Symbol symbol{.name = std::string(label)};
  if (const std::string_view type = ConsumeWord(rest); !type.empty()) {
    symbol.type = static_cast<NumberType>(ReadChoice(type, kNumberTypeNames));
  }
  Options options(scanner_, rest);
  ExpectEnd(rest);
  if (const auto name = options.Take("name")) symbol.name = ReadString(*name);
  if (const auto hint = options.Take("hint")) symbol.hint = ReadNumber(*hint);
  if (const auto lower = options.Take("lower")) symbol.lower = ReadNumber(*lower);
  if (const auto upper = options.Take("upper")) symbol.upper = ReadNumber(*upper);
  symbol.positive = options.TakeFlag("positive");
  symbol.nonnegative = options.TakeFlag("nonnegative");
  symbol.size_like = options.TakeFlag("size_like");
  options.Finish();
  return symbol;
}

// ---- Values.

bool PieceReader::StartsTensor(std::string_view text) {
  return ParseDType(ConsumeWord(text)) && text.starts_with('[');
}

bool PieceReader::IsValue(std::string_view text) const {
  if (text == "?" || StartsTensor(text) || NumberLength(text) == text.size()) return true;
  if (const std::optional<WrittenCall> call = AsCall(text)) {
    return call->name == "Const" ||
           std::ranges::find(kSymbolicNames, call->name) != std::end(kSymbolicNames);
  }
  return !printed_ ? text.starts_with('(') || text.starts_with('[')
                   : StartsTensor(text.substr(std::min(text.find_first_not_of("(["), text.size())));
}

// `float32[2, 3]`, with or without strides behind it.
TensorType PieceReader::ReadShape(std::string_view& rest) {
  TensorType tensor{.dtype = *ParseDType(ConsumeWord(rest))};
  tensor.sizes = ReadExprs(scanner_.ExpectGroup(rest, '['));
  if (rest.starts_with('[')) tensor.strides = ReadExprs(scanner_.ExpectGroup(rest, '['));
  return tensor;
}

Value PieceReader::ReadValue(std::string_view text) {
  const Level level(arg_depth_, kMaxArgDepth, text);
  if (text == "?") return {};
  if (std::string_view rest = text; StartsTensor(text)) {
    TensorType tensor = ReadShape(rest);
    Options options(scanner_, rest);
    ExpectEnd(rest);
    if (const auto offset = options.Take("offset")) tensor.offset = ReadExpr(*offset);
    if (const auto device = options.Take("device")) tensor.device = ReadString(*device);
    tensor.requires_grad = options.TakeFlag("requires_grad");
    options.Finish();
    return Located(text, [&] { return Value(std::move(tensor)); });
  }
  if (scanner_.IsGroup(text, '(') || scanner_.IsGroup(text, '[')) {
    std::vector<Value> items;
    for (const std::string_view item : scanner_.Items(Inside(text))) {
      items.push_back(ReadValue(item));
    }
    return text[0] == '(' ? Value::Tuple(std::move(items)) : Value::List(std::move(items));
  }
  const std::optional<WrittenCall> call = AsCall(text);
  const std::optional<Arg> scalar =
      TryRead(call && call->name == "Const" ? call->inside : text, Words::kStrings);
  if (!scalar) FailExpecting("a value such as 'float32[2, 3]'", text);
  return Value::Scalar(*scalar);
}

InputContract PieceReader::ReadContract(std::string_view text) {
  using Promise = InputContract::Level;
  if (!StartsTensor(text)) {
    return Located(text, [&] { return InputContract(ReadValue(text), Promise::kSizes); });
  }
  std::string_view rest = text;
  TensorType tensor = ReadShape(rest);
  Options options(scanner_, rest);
  ExpectEnd(rest);
  const std::optional<std::string_view> offset = options.Take("offset");
  options.Finish();
  if (offset && !tensor.strides) Fail(*offset, "a contract that gives an offset must give strides");
  if (offset) tensor.offset = ReadExpr(*offset);
  return Located(text, [&] {
    return InputContract(std::move(tensor), offset ? Promise::kOffset : Promise::kStrides);
  });
}

// ---- Weights.

Names::Constant& PieceReader::FindConstant(std::string_view name) {
  std::string_view rest = name.substr(1);
  const std::string key = Cat(name.substr(0, 1), ConsumePath(rest).value_or(""));
  ExpectEnd(rest);
  const auto found = names_.constants.find(key);
  if (found != names_.constants.end()) return found->second;
  std::vector<std::string> defined;
  for (const auto& entry : names_.constants) defined.push_back(entry.first);
  std::ranges::sort(defined);
  Fail(name, Cat("'", name, "' is not defined", DidYouMean(key, defined)));
}

Arg PieceReader::ReadTensorName(std::string_view name) {
  // A view's definition opens that of its storage's owner, and no more.
  constexpr size_t kMostOpenDefinitions = 2;
  if (!name.starts_with('@') && !name.starts_with('!')) FailExpecting("'@path' or '!0'", name);
  Names::Constant& constant = FindConstant(name);
  if (!StartsTensor(constant.text)) {
    Fail(name, Cat("'", name, "' must name the line that gives a tensor's shape"));
  }
  if (constant.value) return *constant.value;
  if (definition_depth_ == kMostOpenDefinitions) {
    Fail(name, "'storage' must name a tensor that has a storage of its own");
  }
  PieceReader reader(names_, constant.text);
  reader.definition_depth_ = definition_depth_ + 1;
  constant.value = Located(constant.text, [&] { return reader.ReadTensor(constant.text); });
  return *constant.value;
}

std::shared_ptr<const Storage> PieceReader::ReadStorage(Options& options) {
  if (const auto owner = options.Take("storage")) {
    return ReadTensorName(*owner).as_tensor().storage();
  }
  const std::optional<std::string_view> text = options.Take("storage_bytes");
  if (!text) return nullptr;
  const int64_t bytes = ReadInt(*text);
  if (bytes < 0) FailExpecting("a number of bytes", *text);
  return Storage::Absent(static_cast<size_t>(bytes));
}

Tensor PieceReader::ReadTensor(std::string_view text) {
  std::string_view rest = text;
  const TensorType shape = ReadShape(rest);
  Options options(scanner_, rest);
  ExpectEnd(rest);

  Tensor::Layout layout{.dtype = shape.dtype, .sizes = StaticSizes(shape.sizes, text)};
  if (const auto device = options.Take("device")) layout.device = ReadString(*device);
  layout.requires_grad = options.TakeFlag("requires_grad");
  if (const auto data = options.Take("data")) {
    if (shape.strides) Fail(*data, "a tensor with 'data' is contiguous; leave its strides out");
    options.Finish();
    std::vector<double> numbers;
    Located(*data, [&] { FlattenNumbers(Read(*data), numbers); });
    return Tensor::FromValues(std::move(layout), numbers);
  }
  layout.strides =
      shape.strides ? StaticSizes(*shape.strides, text) : ContiguousStrides(layout.sizes);
  if (const auto offset = options.Take("offset")) layout.offset = ReadInt(*offset);
  std::shared_ptr<const Storage> storage = ReadStorage(options);
  options.Finish();
  return Tensor(std::move(layout), std::move(storage));
}

// ---- Calling conventions.

TreeSpec PieceReader::ReadSpec(std::string_view text) {
  const Level level(arg_depth_, kMaxArgDepth, text);
  if (text == "*") return {};
  const std::optional<WrittenCall> call = AsCall(text);
  const std::vector<std::string_view> items = scanner_.Items(call ? call->inside : "");
  if (items.size() < 2 || call->name != "Spec") {
    FailExpecting("'*' or 'Spec(type, context, children...)'", text);
  }
  TreeSpec spec{.type = Read(items[0]), .context = Read(items[1])};
  for (size_t i = 2; i < items.size(); ++i) spec.children.push_back(ReadSpec(items[i]));
  return spec;
}

}  // namespace fxir::internal::text
