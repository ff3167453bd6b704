// Reading a call's arguments, for built-in rules and for users'.

#include "fxir/passes/analysis/internal/shapes/site.h"

#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"

namespace fxir {
namespace internal::inference {

Arg Site::Raw(Param param) const {
  if (!param.index) return call_.arg(param.name);
  return *param.index < call_.num_args() ? call_.arg(*param.index) : Arg();
}

Value Site::Get(Param param) const {
  return ValueOf(Raw(param), [this](const Node* node) { return context_.ValueOfInput(node); });
}

Param Site::Either(std::initializer_list<const char*> names) const {
  for (const char* name : names) {
    if (Has(name)) return name;
  }
  return *std::prev(names.end());
}

std::vector<Shape> Site::Tensors(Param param) const {
  std::vector<Value> items = ItemsOf(Get(param));
  if (items.size() == 1 && IsSequence(items[0])) items = ItemsOf(items[0]);
  if (items.empty()) throw Undetermined{"it is given no tensors"};
  std::vector<Shape> tensors;
  for (const Value& item : items) tensors.push_back(Shape::Of(item));
  return tensors;
}

Sizes Site::Numbers(Param param, size_t count, Int fallback) const {
  Sizes given = Numbers(param);
  if (given.size() <= 1) return Sizes(count, given.empty() ? fallback : given[0]);
  if (given.size() != count) Mismatch(param.name, " is ", given, " for ", count, " dimensions");
  return given;
}

std::string Site::Text(Param param) const {
  const Value value = Get(param);
  if (!value.is_known()) throw Undetermined{};
  const Arg::Kind kind = value.is_scalar() ? value.scalar().kind() : Arg::Kind::kNone;
  const bool has_text = kind >= Arg::Kind::kString && kind <= Arg::Kind::kMemoryFormat;
  return has_text ? std::string(value.scalar().text()) : std::string();
}

DType Site::DTypeOr(DType fallback, Param param) const {
  const Value value = Get(param);
  if (IsNone(value)) return fallback;
  if (!value.is_known()) throw Undetermined{};
  if (!value.is_scalar() || value.scalar().kind() != Arg::Kind::kDType) {
    throw Undetermined{Cat("it is given ", value.ToString(), " for a dtype")};
  }
  return value.scalar().as_dtype();
}

DType Site::ProductType(DType dtype) const {
  const auto& regions = context_.modes().autocast;
  const bool is_cast = !regions.empty() && IsFloating(dtype) && dtype != DType::kFloat64;
  return is_cast ? regions.back().value_or(dtype) : dtype;
}

Value Site::View(Value result, Param of) const {
  if (const Arg base = Raw(of); base.is_node()) step_.view_of = base.as_node();
  return result;
}

void Site::Launch(const Kernel& kernel, Int flops) const {
  LaunchHelper(kernel);
  if (helping_) return;
  Count(&Work::bytes_moved, kernel.bytes * kernel.times);
  Count(&Work::other_flops, flops);
}

void Site::LaunchHelper(const Kernel& kernel) const {
  if (kernel.bytes > 0 && kernel.times > 0) step_.kernels.push_back(kernel);
}

void Site::Count(int64_t Work::* field, Int amount) const {
  if (amount < 0) Mismatch("its arguments make a count negative");
  step_.work.*field = (amount + step_.work.*field).get();
}

void Site::Hold(Int scratch_bytes) const {
  step_.scratch_bytes = Max(step_.scratch_bytes, scratch_bytes);
}

std::vector<RuleRow> AllRules() {
  std::vector<RuleRow> rows;
  for (const auto family :
       {AttentionRules, ConvolutionRules, FactoryRules, HigherOrderRules, IndexingRules,
        MatmulRules, MovementRules, NormalizationRules, PointwiseRules, PoolingRules, PythonRules,
        RecurrentRules, ReductionRules, ViewRules}) {
    for (const RuleRow& row : family()) rows.push_back(row);
  }
  return rows;
}

Rule FindRule(std::string_view name) {
  static const auto* const kRules = [] {
    auto* rules = new absl::flat_hash_map<absl::string_view, Rule>();
    for (const RuleRow& row : AllRules()) {
      for (absl::string_view each : absl::StrSplit(Piece(row.names), ' '))
        rules->emplace(each, row.rule);
    }
    return rules;
  }();
  const auto found = kRules->find(Piece(name));
  return found == kRules->end() ? nullptr : found->second;
}

}  // namespace internal::inference

namespace {

using internal::inference::Int;

std::vector<int64_t> SizesOf(const Value& value) {
  std::vector<int64_t> sizes;
  for (const Expr& size : value.tensor().sizes) sizes.push_back(size.as_int());
  return sizes;
}

int64_t NumelOf(const Value& value) {
  Int numel = 1;
  for (const int64_t size : SizesOf(value)) numel *= size;
  return numel.get();
}

}  // namespace

const Call& CallShapes::call() const { return site_.call(); }
Value CallShapes::arg(size_t index) const {
  static_cast<void>(call().arg(index));  // Throws if out of range.
  return site_.Get(index);
}
Value CallShapes::arg(std::string_view name) const { return site_.Get(name); }
std::vector<int64_t> CallShapes::sizes(size_t index) const { return SizesOf(arg(index)); }
std::vector<int64_t> CallShapes::sizes(std::string_view name) const { return SizesOf(arg(name)); }
int64_t CallShapes::numel(size_t index) const { return NumelOf(arg(index)); }
int64_t CallShapes::numel(std::string_view name) const { return NumelOf(arg(name)); }

int64_t Work::macs() const { return (Int(matmul_macs) + conv_macs + attention_macs).get(); }

int64_t Work::flops() const { return (Int(2) * macs()).get(); }

Work& Work::operator+=(const Work& other) {
  for (const auto field : {&Work::matmul_macs, &Work::conv_macs, &Work::attention_macs,
                           &Work::other_flops, &Work::bytes_moved}) {
    this->*field = (Int(this->*field) + other.*field).get();
  }
  return *this;
}

}  // namespace fxir
