// Infers the values, finds the buffers, gives each a size, and places them.

#include "fxir/passes/analysis/memory_plan.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/internal/node_holder.h"
#include "fxir/ir/internal/symbolic/polynomial.h"
#include "fxir/passes/analysis/internal/memory/buffers.h"
#include "fxir/passes/analysis/internal/memory/placement.h"
#include "fxir/passes/analysis/internal/shapes/walk.h"

namespace fxir {
namespace {

using namespace internal::inference;  // NOLINT(google-build-using-namespace)
using internal::Cat;
using internal::Dim;
using internal::Int;

constexpr size_t kSeveralSteps = SIZE_MAX;

std::vector<std::string> NamesOfSteps(const Buffers& found) {
  absl::flat_hash_map<std::string, size_t> calls;
  absl::flat_hash_map<const Run*, std::string> paths;
  std::vector<std::string> names;
  for (const Buffers::Entry& entry : found.steps) {
    const auto [path, is_new] = paths.try_emplace(entry.run, entry.run->path);
    if (is_new) {
      if (const size_t call = calls[entry.run->path]++; call > 0) path->second += Cat("@", call);
    }
    names.push_back(internal::JoinPath(path->second, entry.step->node()->name()));
  }
  return names;
}

// The most that the sizes which depend on data can be. A record keeps torch's symbol for one, whose
// range holds for all input sizes; the call's rule knows the bound for these.
class DataBounds {
 public:
  explicit DataBounds(const Buffers& found) {
    for (const Buffers::Entry& entry : found.steps)
      Note(entry.step->value, entry.step->outcome.value);
  }

  // INT64_MAX if there is no bound.
  int64_t MostOf(const Dim& size) const {
    if (size.is_int()) return size.as_int().get();
    return BoundsOf(DimOf(Substituted(Integer(size), bounded_))).upper;
  }

 private:
  void Note(const Value& settled, const Value& inferred) {
    for (size_t i = 0; i < std::min(settled.items().size(), inferred.items().size()); ++i) {
      Note(settled.items()[i], inferred.items()[i]);
    }
    if (!settled.is_tensor() || !inferred.is_tensor()) return;
    const std::vector<Expr>& sizes = settled.tensor().sizes;
    for (size_t i = 0; i < std::min(sizes.size(), inferred.tensor().sizes.size()); ++i) {
      if (sizes[i].kind() != Expr::Kind::kSymbol) continue;
      const int64_t most = MostOf(Dim(inferred.tensor().sizes[i]));
      if (most >= MostOf(Dim(sizes[i]))) continue;
      Symbol symbol = sizes[i].symbol();
      symbol.upper = most;
      bounded_.renamed[symbol.name] = symbol;
    }
  }

  Substitution bounded_;
};

Dim BytesOfAll(const Value& value) {
  if (value.is_tensor()) return BytesSpanned(value);
  Dim bytes = value.is_known() ? Dim(0) : Dim::Unknown();
  for (const Value& item : value.items()) bytes += BytesOfAll(item);
  return bytes;
}

[[noreturn]] void RefuseUnknown(const Buffers& found, size_t maker,
                                const std::vector<std::string>& names) {
  // The first step that knowledge ended at is the cause.
  for (size_t i = 0; i <= maker; ++i) {
    const Step& step = *found.steps[i].step;
    const std::string reason = IsComplete(step.value) ? "" : WhyUnknown(step);
    if (i < maker && (reason.empty() || !step.node()->has_users())) continue;
    throw Error(ErrorCode::kUnsupported,
                Cat("cannot plan memory: the size of '", names[i], "' is unknown: ",
                    reason.empty() ? "an operand may have been reshaped in place" : reason),
                names[i]);
  }
  throw Error(ErrorCode::kUnsupported, "cannot plan memory: a size is unknown");
}

[[noreturn]] void RefuseUnbounded(const std::string& name, const Value& value) {
  std::string symbol;
  ForEachSymbol(value, [&](const Symbol& each) {
    if (symbol.empty() || !each.upper) symbol = each.name;
  });
  throw Error(ErrorCode::kUnsupported,
              Cat("cannot plan memory: '", name, "' is ", value.ToString(), ", and '", symbol,
                  "' has no upper bound; give the most that it can be among the dims, or bound it "
                  "with torch._check before the export"),
              name);
}

// The sizes of the buffers in terms of the graph's symbols, from a second walk that keeps those.
class SymbolicSizes {
 public:
  SymbolicSizes(const GraphModule& module, const std::vector<SymbolValue>& symbols) {
    for (const SymbolValue& symbol : symbols) numbers_[symbol.name] = symbol.value;
    if (symbols.empty()) return;
    run_ = Infer(module, ShapeOptions{.keep_symbols = true}).run;
    found_ = FindBuffers(run_, BufferUse::kPlan);
  }

  // `bytes` is what `buffer` has once the symbols have their numbers.
  std::optional<Expr> Of(const Buffer& buffer, const Node* maker, const Dim& bytes) const {
    if (numbers_.empty()) return bytes.ToExpr();
    if (buffer.maker >= found_.steps.size()) return std::nullopt;
    const Buffers::Entry& entry = found_.steps[buffer.maker];
    const size_t item = buffer.item.value_or(0);
    if (entry.step->node() != maker || item >= entry.results.size() || !entry.results[item]) {
      return std::nullopt;
    }
    const Dim size = BytesOfAll(found_.buffers[*entry.results[item]].value);
    const bool agrees = size.is_known() && Identical(Dim(size.ToExpr().Simplify(numbers_)), bytes);
    return agrees ? std::optional(size.ToExpr()) : std::nullopt;
  }

 private:
  Bindings numbers_;
  Run run_;
  Buffers found_;
};

}  // namespace

namespace {

// Compacting moves nodes, and another may come to lie where one was.
using NodeKey = std::pair<const Node*, uint32_t>;
NodeKey KeyOf(const Node* node) { return {node, internal::TimesCompacted(node->graph())}; }

}  // namespace

struct MemoryPlan::Rep {
  int64_t size = 0;
  int64_t lower_bound = 0;
  std::vector<PlannedBuffer> buffers;
  std::vector<std::string> steps;
  std::vector<SymbolValue> symbols;
  // For each step, the places in `buffers` of its results.
  std::vector<absl::InlinedVector<std::optional<size_t>, 1>> results;
  absl::flat_hash_map<std::string, size_t> step_by_name;
  absl::flat_hash_map<NodeKey, size_t> step_by_node;

  std::optional<int64_t> OffsetAt(size_t step, size_t item) const {
    if (item >= results[step].size()) {
      throw Error(ErrorCode::kNotFound, Cat("'", steps[step], "' has no result ", item),
                  steps[step]);
    }
    const std::optional<size_t> buffer = results[step][item];
    return buffer ? std::optional(buffers[*buffer].offset) : std::nullopt;
  }
};

int64_t MemoryPlan::size() const { return rep_->size; }
int64_t MemoryPlan::lower_bound() const { return rep_->lower_bound; }
std::span<const PlannedBuffer> MemoryPlan::buffers() const { return rep_->buffers; }
std::span<const std::string> MemoryPlan::steps() const { return rep_->steps; }
std::span<const SymbolValue> MemoryPlan::symbols() const { return rep_->symbols; }

std::optional<int64_t> MemoryPlan::OffsetOf(const Node* node, size_t item) const {
  if (node == nullptr) throw Error(ErrorCode::kInvalidArgument, "a null node has no offset");
  const auto found = rep_->step_by_node.find(KeyOf(node));
  if (found == rep_->step_by_node.end()) {
    throw Error(ErrorCode::kNotFound,
                Cat("'", node->name(), "' was not in the module when its memory was planned, ",
                    "or its graph was compacted since"),
                node->name());
  }
  if (found->second == kSeveralSteps) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("'", node->name(), "' has a buffer for each call of its graph; ask by one of ",
                    "the names among the plan's steps"),
                node->name());
  }
  return rep_->OffsetAt(found->second, item);
}

std::optional<int64_t> MemoryPlan::OffsetOf(std::string_view name, size_t item) const {
  const auto found = rep_->step_by_name.find(internal::Piece(name));
  if (found == rep_->step_by_name.end()) {
    throw Error(ErrorCode::kNotFound,
                Cat("the plan has no node '", name, "'", internal::DidYouMean(name, rep_->steps)));
  }
  return rep_->OffsetAt(found->second, item);
}

MemoryPlan PlanMemory(const GraphModule& module, const MemoryPlanOptions& options) {
  const int64_t alignment = options.alignment;
  if (alignment < 1 || !std::has_single_bit(static_cast<uint64_t>(alignment))) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("the alignment must be a power of two, not ", alignment));
  }
  module.Lint();
  Inference inference = Infer(module, options.shapes);
  const Buffers found = FindBuffers(inference.run, BufferUse::kPlan);
  const DataBounds bounds(found);
  const SymbolicSizes symbolic(module, inference.symbols);
  auto plan = std::make_shared<MemoryPlan::Rep>();
  plan->steps = NamesOfSteps(found);
  plan->symbols = std::move(inference.symbols);

  std::vector<std::optional<size_t>> places;
  std::vector<internal::Block> blocks;
  for (const Buffer& buffer : found.buffers) {
    places.emplace_back();
    if (buffer.kind != Buffer::Kind::kIntermediate) continue;
    const Step& maker = *found.steps[buffer.maker].step;
    const std::string& name = plan->steps[buffer.maker];
    const Dim bytes = BytesOfAll(buffer.value);
    if (!bytes.is_known()) {
      // Such as what a kernel keeps for its backward pass, on some devices.
      if (buffer.last == buffer.maker && (buffer.item || !maker.node()->has_users())) continue;
      RefuseUnknown(found, buffer.maker, plan->steps);
    }
    const int64_t size = std::max<int64_t>(bounds.MostOf(bytes), 0);
    if (size == INT64_MAX) RefuseUnbounded(name, buffer.value);
    places.back() = plan->buffers.size();
    plan->buffers.push_back({.name = name,
                             .item = buffer.item,
                             .size = size,
                             .symbolic_size = symbolic.Of(buffer, maker.node(), bytes),
                             .first = buffer.first,
                             .last = buffer.last});
    const Int padded = (Int(size) + (alignment - 1)) / alignment * alignment;
    blocks.push_back({padded.get(), buffer.first, buffer.last});
  }

  const internal::Placement placement = internal::Place(blocks);
  plan->size = placement.size;
  plan->lower_bound = placement.lower_bound;
  for (size_t i = 0; i < blocks.size(); ++i) plan->buffers[i].offset = placement.offsets[i];
  for (const Buffers::Entry& entry : found.steps) {
    const size_t step = plan->results.size();
    for (std::optional<size_t>& result : plan->results.emplace_back(entry.results)) {
      if (result) result = places[*result];
    }
    plan->step_by_name.emplace(plan->steps[step], step);
    const auto [by_node, is_new] = plan->step_by_node.emplace(KeyOf(entry.step->node()), step);
    if (!is_new) by_node->second = kSeveralSteps;
  }
  return MemoryPlan(std::move(plan));
}

}  // namespace fxir
