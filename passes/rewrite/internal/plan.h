// A rule, checked and laid out for matching.

#ifndef FXIR_PASSES_REWRITE_INTERNAL_PLAN_H_
#define FXIR_PASSES_REWRITE_INTERNAL_PLAN_H_

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/node_map.h"
#include "fxir/passes/internal/edit/spellings.h"
#include "fxir/passes/rewrite/internal/indexing.h"
#include "fxir/passes/rewrite/rewrite.h"

namespace fxir::internal {

// The nodes that a graph returns, at any depth. Throws if it returns anything else.
std::vector<Node*> OutputsOf(const Graph& graph, std::string_view what);

// For one thread at a time.
class Plan {
 public:
  // How a node of the pattern is told from others.
  enum class Test : uint8_t {
    kIgnored,     // Nothing depends on it.
    kInput,       // Anything will do.
    kCall,        // By operator and arguments.
    kLayerClass,  // By class, and by the settings that the layer states.
    kAnyWeight,   // Any tensor of the table.
    kConstant,    // By value.
  };

  // Matching follows arguments. A node that is no argument of those before it needs a step, which
  // looks for it among the users of what `via` matched, or with no `via` everywhere.
  struct Step {
    const Node* node;
    const Node* via;
  };

  // Throws kInvalidArgument if the rule is malformed.
  explicit Plan(Rule rule);

  const Rule& rule() const { return rule_; }
  const GraphModule& module() const { return *rule_.pattern.module(); }
  bool replaces() const { return rule_.replacement || rule_.make_replacement; }

  const std::vector<Node*>& inputs() const { return inputs_; }
  const std::vector<Node*>& outputs() const { return outputs_; }
  const std::vector<Step>& steps() const { return steps_; }  // The first is the anchor.
  size_t num_tested() const { return num_tested_; }          // The nodes that are not ignored.
  Test TestOf(const Node* node) const { return notes_[node].test; }
  bool IsOutput(const Node* node) const { return std::ranges::count(outputs_, node) > 0; }
  Call Resolve(const Node* node) const { return sweep_.Resolve(node); }
  bool IsSequence(const Node* node) const { return sweep_.KindOf(node).is_sequence; }

  const std::optional<Cast>& CastOf(const Node* node) const { return notes_[node].cast; }
  const std::optional<Query>& QueryOf(const Node* node) const { return notes_[node].query; }
  // Empty unless `node` may index a tensor.
  const std::vector<IndexStep>& IndexOf(const Node* node) const { return notes_[node].index; }
  // Whether `node` is no output, and only reads metadata or computes with what was read.
  bool IsQuery(const Node* node) const { return !notes_[node].parts.empty(); }
  // Those such nodes that it is computed by, in order. It is the last of them.
  const std::vector<const Node*>& PartsOfQuery(const Node* node) const {
    return notes_[node].parts;
  }

  // The pattern's input for each placeholder of `replacement`, in order. Throws kInvalidArgument
  // if the two do not fit together.
  std::vector<const Node*> InputsFor(const Pattern& replacement) const;

  // The pattern's call of the layer that `replacement` has at `path`, if they share it. Likewise
  // its get_attr of a parameter.
  const Node* FindSharedLayer(const Pattern& replacement, std::string_view path) const;
  const Node* FindSharedParameter(const Pattern& replacement, std::string_view path) const;

  [[noreturn]] void Refuse(std::string_view problem) const;

 private:
  struct Notes {
    Test test = Test::kIgnored;
    std::optional<Cast> cast;
    std::optional<Query> query;
    std::vector<IndexStep> index;
    std::vector<const Node*> parts;
  };

  void ChooseTests();
  void ReadMetadataCalls();
  Test TestOfLayer(const Node* node) const;
  Test TestOfAttribute(const Node* node) const;
  void ChooseSteps();

  Rule rule_;
  mutable SweepState sweep_;
  std::vector<Node*> inputs_;
  std::vector<Node*> outputs_;
  std::vector<Step> steps_;
  NodeMap<Notes> notes_;
  size_t num_tested_ = 0;
};

}  // namespace fxir::internal

#endif  // FXIR_PASSES_REWRITE_INTERNAL_PLAN_H_
