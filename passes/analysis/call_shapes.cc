#include "fxir/passes/analysis/call_shapes.h"

#include "fxir/passes/analysis/internal/shapes/arguments.h"

namespace fxir {
namespace {

std::vector<int64_t> PlainSizes(const Value& value) {
  std::vector<int64_t> sizes;
  for (const Expr& size : value.tensor().sizes) sizes.push_back(size.as_int());
  return sizes;
}

int64_t NumelOf(const Value& value) {
  internal::Int numel = 1;
  for (const int64_t size : PlainSizes(value)) numel *= size;
  return numel.get();
}

}  // namespace

const Call& CallShapes::call() const { return arguments_.call(); }

Value CallShapes::arg(size_t index) const {
  static_cast<void>(call().arg_name(index));  // Throws if out of range.
  return arguments_.Get(index);
}

Value CallShapes::arg(std::string_view name) const { return arguments_.Get(name); }
std::vector<int64_t> CallShapes::sizes(size_t index) const { return PlainSizes(arg(index)); }
std::vector<int64_t> CallShapes::sizes(std::string_view name) const {
  return PlainSizes(arg(name));
}
int64_t CallShapes::numel(size_t index) const { return NumelOf(arg(index)); }
int64_t CallShapes::numel(std::string_view name) const { return NumelOf(arg(name)); }

}  // namespace fxir
