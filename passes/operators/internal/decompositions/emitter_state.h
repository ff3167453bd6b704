// The inside of an Emitter, for Context and the driver. Rules have no need of it.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_EMITTER_STATE_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_EMITTER_STATE_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "fxir/passes/analysis/internal/shapes/call_key.h"
#include "fxir/passes/analysis/internal/shapes/recorded.h"
#include "fxir/passes/analysis/internal/shapes/shape_rule.h"
#include "fxir/passes/operators/internal/decompositions/emitter.h"
#include "fxir/passes/operators/internal/decompositions/overload_choice.h"
#include "fxir/passes/operators/internal/decompositions/size_nodes.h"

namespace fxir::internal::lowering {

class Emitter::State final : private inference::Environment {
 public:
  State(Graph& graph, std::function<Value(const Node*)> known);

  Graph& graph() const { return graph_; }
  Resolver& resolver() { return resolver_; }
  OverloadIndex& overloads() { return overloads_; }
  SizeNodes& sizes() { return sizes_; }
  inference::Assumptions& assumptions() override { return assumptions_; }

  // ---- Values.

  Value ValueOf(const Node* node) const;
  void SetValue(Node* node, Value value);
  const inference::Shape& ShapeOf(const Value& value);

  // By its operator's rule, from its operands' values as they are now. Throws Error if those do
  // not fit together.
  inference::Outcome Infer(const Node* node);
  // Whether the last call of Infer came upon a size or number that depends on data.
  bool made_symbol() const { return made_symbol_; }
  // Whether it entered or left a region that bears on values, as autocast does.
  bool changed_modes() const { return changed_modes_; }
  // The regions that calls are inferred in. Null stands for none.
  void set_modes(std::shared_ptr<const inference::Modes> modes);

  // ---- The open context.

  void Open(Node* anchor);
  Node* anchor() const { return anchor_; }
  // Makes a node before the anchor, and infers its value.
  Node* Add(Op op, const TargetRef& target, ArgSpan args, KwargSpan kwargs = {});
  // A get_attr before the anchor, which may be an earlier one.
  Node* Fetch(const std::string& path);
  const std::vector<Node*>& made() const { return made_; }
  // Keeps the new nodes. Close erases those that were not kept.
  std::vector<Node*> Commit();
  void Close();

  // Whether a copy was made where only a proof was lacking that none is needed.
  bool copies_without_proof = false;
  // The weights that were asked for by path, from the layer that the anchor calls.
  std::vector<std::pair<Arg, std::string>> weights;

 private:
  bool assumes_usual_kernels() const override { return false; }
  void SetModes(inference::Modes) override { changed_modes_ = true; }
  Expr NewSymbol(Symbol symbol) override;
  inference::Run RunNested(std::string_view path, const std::vector<Value>& inputs) override;

  Graph& graph_;
  const std::function<Value(const Node*)> known_;
  Resolver resolver_;
  OverloadIndex overloads_;
  SizeNodes sizes_;
  inference::Assumptions assumptions_;
  const std::shared_ptr<const inference::Modes> no_modes_;
  std::shared_ptr<const inference::Modes> modes_;
  NodeMap<std::optional<Value>> values_;
  absl::node_hash_map<Value, inference::Shape, inference::ValueHash> shapes_;
  absl::flat_hash_map<inference::CallKey, inference::Outcome> outcomes_;
  absl::flat_hash_map<std::string, Node*> fetched_;
  size_t num_symbols_ = 0;
  bool made_symbol_ = false;
  bool changed_modes_ = false;

  Node* anchor_ = nullptr;
  std::vector<Node*> made_;
};

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_EMITTER_STATE_H_
