// Comparing a node with the basis of its record.

#include "fxir/ir/internal/basis.h"

#include "fxir/ir/internal/hash.h"
#include "fxir/ir/limits.h"
#include "fxir/ir/node_map.h"

namespace fxir::internal {
namespace {

// Marks the hash of a path that leads nowhere, as in a graph that has no table yet.
constexpr uint64_t kAbsent = 1;

bool NamesSomething(const Node* node) {
  return node->op() == Op::kCallModule || node->op() == Op::kGetAttr;
}

// A tensor counts by its layout, and not by its data.
uint64_t HashOfAttribute(const Arg& arg) {
  if (arg.kind() == Arg::Kind::kTensor) {
    const Tensor::Layout& layout = arg.as_tensor().layout();
    uint64_t hash = Mix(Mix(0, layout.device), static_cast<uint64_t>(layout.dtype));
    for (const int64_t size : layout.sizes) hash = Mix(hash, size);
    for (const int64_t stride : layout.strides) hash = Mix(hash, stride);
    return Mix(hash, layout.offset);
  }
  if (!arg.is_sequence()) return arg.Hash();
  uint64_t hash = Mix(0, arg.size());
  for (const Arg& item : arg) hash = Mix(hash, HashOfAttribute(item));
  return hash;
}

}  // namespace

Basis* FindBasis(const Node* node) {
  std::vector<Basis>& bases = TableOf(node).bases;
  return node->id() < bases.size() && bases[node->id()].call != 0 ? &bases[node->id()] : nullptr;
}

uint64_t HashOfCall(const Node* node) {
  uint64_t hash = Mix(Mix(0, static_cast<uint64_t>(node->op())), SkeletonOf(node).hash);
  if (node->is_call() && !NamesSomething(node)) {
    hash = Mix(Mix(hash, node->target().str()), node->target().details().callable.Hash());
  }
  return hash | 1;
}

const GraphModule* GraphNamedBy(const Node* node) {
  const GraphModule* owner = node->graph().owner();
  const Module* named =
      owner != nullptr && NamesSomething(node) ? owner->FindSubmodule(node->target()) : nullptr;
  return named != nullptr ? named->as_graph_module() : nullptr;
}

bool CanStandFor(const Node* node, const Meta& former) {
  if (RecordChecker::StateOf(node) == RecordState::kOutdated) return false;
  if (former.value.is_known() && former.value == node->meta().value) return true;  // As is usual.
  const Value was = RecordedValue(former);
  const Value is = RecordedValue(node->meta());
  if (was == is || !was.is_tensor() || !is.is_tensor()) return was.is_known() && was == is;
  const TensorType& a = was.tensor();
  const TensorType& b = is.tensor();
  return a.dtype == b.dtype && a.sizes == b.sizes && a.device == b.device &&
         (!a.strides || (a.strides == b.strides && a.offset == b.offset));
}

bool HasOtherOperands(const Node* node) {
  for (size_t i = 0; i < node->num_operands(); ++i) {
    const Meta* former = RecordChecker::FormerOperand(node, i);
    if (former != nullptr && !CanStandFor(node->operand(i), *former)) return true;
  }
  return false;
}

RecordState RecordChecker::StateOf(const Node* node) {
  if (const Basis* basis = FindBasis(node)) return basis->state;
  return HasRecord(node->meta()) ? RecordState::kAccepted : RecordState::kNew;
}

bool RecordChecker::HasOtherCall(const Node* node) {
  const Basis* basis = FindBasis(node);
  return basis != nullptr && basis->call != HashOfCall(node);
}

bool RecordChecker::NamesAnother(const Node* node) {
  const Basis* basis = FindBasis(node);
  if (basis == nullptr) return false;
  const uint64_t named = HashOfNamed(node);
  return named != basis->named && (named & kAbsent) == (basis->named & kAbsent);
}

const Meta* RecordChecker::FormerOperand(const Node* node, size_t index) {
  static const Meta* const kNothing = new Meta();
  const Basis* basis = FindBasis(node);
  if (basis == nullptr) return nullptr;
  if (index >= basis->num_operands) return kNothing;
  const RecordTable& table = TableOf(node);
  const uint32_t place = table.operands[basis->first_operand + index];
  const Basis* operand = FindBasis(node->operand(index));
  if (operand != nullptr && operand->result == place) return nullptr;
  return table.results[place] != nullptr ? table.results[place].get() : kNothing;
}

uint64_t RecordChecker::HashOfNamed(const Node* node) { return HashOfNamed(node, 0); }

uint64_t RecordChecker::HashOfNamed(const Node* node, size_t depth) {
  if (!NamesSomething(node)) return 0;
  if (const GraphModule* owner = node->graph().owner()) {
    if (const Arg* attribute = owner->FindAttribute(node->target())) {
      return HashOfAttribute(*attribute) << 1;
    }
    if (const Module* layer = owner->FindSubmodule(node->target())) {
      return HashOf(*layer, depth + 1) << 1;
    }
  }
  return Mix(0, node->target().str()) | kAbsent;
}

uint64_t RecordChecker::HashOf(const Module& module, size_t depth) {
  // The first entry also ends the search in a graph that names its own module.
  const auto [known, is_new] = modules_.try_emplace(&module);
  if (!is_new || depth > kMaxModuleDepth) return known->second;
  uint64_t hash = Mix(Mix(0, module.type().str()), uint64_t{module.training()});
  for (const Attributes* table :
       {&module.settings(), &module.parameters(), &module.buffers(), &module.hooks()}) {
    for (const auto& [name, value] : *table) hash = Mix(Mix(hash, name), HashOfAttribute(value));
  }
  if (const GraphModule* nested = module.as_graph_module()) {
    NodeMap<size_t> positions(nested->graph());
    size_t count = 0;
    for (const Node* node : nested->graph().nodes()) {
      positions[node] = ++count;
      hash = Mix(Mix(hash, HashOfCall(node)), HashOfNamed(node, depth));
      for (size_t i = 0; i < node->num_operands(); ++i) {
        hash = Mix(hash, positions[node->operand(i)]);
      }
    }
  } else {
    for (const auto& [name, child] : module.children()) {
      hash = Mix(Mix(hash, name), HashOf(*child, depth + 1));
    }
  }
  return modules_[&module] = hash;
}

}  // namespace fxir::internal
