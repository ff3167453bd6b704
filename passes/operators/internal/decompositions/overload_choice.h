// Chooses the overload of torch.ops that some terms fit, by their values. Binding a call goes by
// the kinds of its arguments instead, and so cannot tell a node that is a number from a tensor.

#ifndef FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_OVERLOAD_CHOICE_H_
#define FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_OVERLOAD_CHOICE_H_

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/node_hash_map.h"
#include "fxir/ir/graph.h"
#include "fxir/passes/operators/internal/decompositions/term.h"
#include "fxir/passes/operators/internal/table/table.h"

namespace fxir::internal::lowering {

struct Request {
  Terms args{};
  Keywords keywords{};
  Keywords offered{};  // Like keywords, but an overload need not have a parameter for each.
};

// A call as torch.export writes it: by position where the schema allows, and without defaults.
struct ExactCall {
  Target target;
  std::vector<Term> args;
  std::vector<Keyword> keywords;
};

class OverloadIndex {
 public:
  explicit OverloadIndex(Graph& graph) : graph_(graph) {}

  // `name` is as for Context::Emit. Nothing if no overload fits, or if which one does depends on a
  // value that is not known. It emits the items of a node that stands for a list.
  std::optional<ExactCall> Choose(std::string_view name, const Request& request);

 private:
  struct Candidate {
    const Overload* overload;
    std::string function;
    std::optional<Target> target{};
  };
  struct Candidates {
    std::shared_ptr<const Callee> callee;
    std::vector<Candidate> all;
  };

  Candidates& Find(std::string_view name);

  Graph& graph_;
  absl::node_hash_map<std::string, Candidates> by_name_;
};

}  // namespace fxir::internal::lowering

#endif  // FXIR_PASSES_OPERATORS_INTERNAL_DECOMPOSITIONS_OVERLOAD_CHOICE_H_
