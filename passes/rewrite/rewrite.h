// Finding a pattern in a graph, and replacing it.
//
// That a replacement computes what its pattern does is the rule's claim. That it may do so at a
// given place is checked here: a match is left alone if replacing it would drop a value that is
// still used, move a read across a write or a change of mode, reorder random draws, or change
// what a later write hits or which outputs share memory. docs/rewriting.md says what matches what.

#ifndef FXIR_PASSES_REWRITE_REWRITE_H_
#define FXIR_PASSES_REWRITE_REWRITE_H_

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/passes/rewrite/pattern.h"

namespace fxir {

// One occurrence of a pattern. Once it is replaced, its `nodes` are erased, and a later
// replacement may have erased any of the others.
struct Match {
  std::string rule{};
  Node* anchor = nullptr;             // The node at which the pattern ends.
  std::vector<Node*> nodes{};         // The calls that matched, in graph order.
  std::vector<Node*> outputs{};       // Those that the pattern returns, in its order.
  std::vector<Kwarg> inputs{};        // What each of the pattern's inputs captured, by its name.
  std::vector<Kwarg> calls{};         // The node for each of its calls; of a layer, the result.
  std::vector<Node*> replacements{};  // The new nodes.

  // An entry of `inputs` or `calls`. Throws kNotFound if there is none.
  const Arg& operator[](std::string_view name) const;
};

struct Rule {
  std::string name = "pattern";
  Pattern pattern{};
  Pattern replacement{};

  // Callbacks see the graph with earlier matches replaced. They may read it but not edit it.
  std::function<bool(const Match&)> filter{};
  // In place of `replacement`. To leave a match alone, it returns an empty Pattern.
  std::function<Pattern(const Match&)> make_replacement{};

  // Lets `relu` match `relu_` too, where nothing else sees the write.
  bool in_place = false;
  // Lets a constant or a layer's setting match any other.
  bool ignore_constants = false;
  // Lets a call match on the pattern's nodes alone, whatever else it is given. That does not hold
  // for a pointwise operator, whose other arguments say which function is meant.
  bool ignore_other_arguments = false;
};

struct RewriteOptions {
  // A sweep does not match the nodes that it made. Sweeps stop at the first that changes nothing.
  size_t max_sweeps = 1;
};

struct RewriteResult {
  std::vector<Match> matches{};
  bool reached_fixed_point = false;  // Whether the last sweep changed nothing.
  // A sentence for each name of a trained weight that could not be carried over to a replacement.
  std::vector<std::string> warnings{};
};

// Replaces matches in graph order, in nested graphs too; at each node the first rule that fits
// wins. New nodes get the matched nodes' scope and trace, and a shape. A replacement's layers and
// tensors are copied into the table under free paths, and take the weights of a layer that matched
// by class. Among ATen operators it is lowered to ATen. O(size) for each rule and sweep.
//
// Throws kInvalidArgument for a rule that is malformed or has no replacement, and for a callback
// that edits the graph. If it throws, or a callback does, every replacement is undone.
RewriteResult Rewrite(GraphModule& module, std::span<const Rule> rules,
                      const RewriteOptions& options = {});
RewriteResult Rewrite(GraphModule& module, const Rule& rule, const RewriteOptions& options = {});

struct FindOptions {
  // Lists every set of nodes that matches, rather than those that one sweep would replace.
  bool overlapping = false;
};

// The matches, with nothing changed. For a rule that has a replacement, only those where it is
// safe.
std::vector<Match> FindMatches(const GraphModule& module, std::span<const Rule> rules,
                               const FindOptions& options);
std::vector<Match> FindMatches(const GraphModule& module, const Rule& rule,
                               const FindOptions& options);
std::vector<Match> FindMatches(const GraphModule& module, std::span<const Rule> rules);
std::vector<Match> FindMatches(const GraphModule& module, const Rule& rule);

struct Mismatch {
  std::string rule{};
  Node* anchor = nullptr;
  std::string reason{};  // "'sigmoid' is also used by 'add', outside the match"
};

// Why FindMatches passes over each node that calls the operator at which a pattern ends. The
// nearest miss comes first.
std::vector<Mismatch> ExplainMismatches(const GraphModule& module, std::span<const Rule> rules);
std::vector<Mismatch> ExplainMismatches(const GraphModule& module, const Rule& rule);

// A message for each call in a pattern that is no known operator, and that `module` does not make
// either. Such a pattern cannot match, and is most likely misspelled.
std::vector<std::string> ExplainUnknownCalls(const GraphModule& module,
                                             std::span<const Rule> rules);

}  // namespace fxir

#endif  // FXIR_PASSES_REWRITE_REWRITE_H_
