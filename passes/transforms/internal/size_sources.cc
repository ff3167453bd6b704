// A symbol has a source only where it stands alone: `a * b` tells neither `a` nor `b`.

#include "fxir/passes/transforms/internal/size_sources.h"

#include "fxir/passes/analysis/internal/shapes/symbols.h"

namespace fxir::internal {

std::string_view LoneSymbolOf(const Value& value) {
  if (!value.is_scalar() || value.scalar().kind() != Arg::Kind::kSymbolic) return {};
  const Expr& expr = value.scalar().as_symbolic().expr;
  return expr.kind() == Expr::Kind::kSymbol ? std::string_view(expr.symbol().name) : "";
}

void SizeSources::Add(Node* node) {
  const Value& value = node->value();
  if (const std::string_view symbol = LoneSymbolOf(value); !symbol.empty()) {
    Source& source = sources_.try_emplace(std::string(symbol), Source{node, {}}).first->second;
    if (source.axis) source = {node, {}};
  }
  for (size_t axis = 0; value.is_tensor() && axis < value.tensor().sizes.size(); ++axis) {
    const Expr& size = value.tensor().sizes[axis];
    if (size.kind() != Expr::Kind::kSymbol) continue;
    sources_.try_emplace(size.symbol().name, Source{node, axis});
  }
}

const SizeSources::Source* SizeSources::Find(std::string_view symbol) const {
  const auto found = sources_.find(symbol);
  return found != sources_.end() ? &found->second : nullptr;
}

Node* SizeSources::Read(std::string_view symbol) {
  Source& source = sources_.find(symbol)->second;
  if (!source.axis) return source.node;
  const Meta meta = source.node->meta();
  Node* size =
      source.node->graph().CallFunction("torch.ops.aten.sym_size.int", {source.node, *source.axis});
  const SymbolicNumber number{NumberType::kInt, meta.value.tensor().sizes[*source.axis]};
  size->SetMeta({.value = Value::Scalar(number), .value_key = meta.value_key});
  source = {size, {}};
  return size;
}

std::set<std::string> SizeSources::OpenSymbolsOf(std::span<Node* const> inputs) {
  std::set<std::string> symbols;
  SizeSources given;
  for (Node* input : inputs) {
    const auto [entry, is_new] = symbols_of_.try_emplace(input);
    std::set<std::string>& own = entry->second;
    if (is_new) {
      inference::ForEachSymbolWithLayout(input->value(),
                                         [&](const Symbol& symbol) { own.insert(symbol.name); });
    }
    symbols.insert(own.begin(), own.end());
    given.Add(input);
  }
  std::erase_if(symbols, [&](const std::string& symbol) { return given.Find(symbol) != nullptr; });
  return symbols;
}

}  // namespace fxir::internal
