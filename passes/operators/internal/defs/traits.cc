// The traits of the built-in operators, beyond torch's tags.

#include <string_view>
#include <vector>

#include "fxir/passes/operators/internal/schema/signature.h"
#include "fxir/passes/operators/internal/table/row.h"

namespace fxir::internal {

std::vector<Operator> TraitRows() {
  std::vector<Operator> rows;
  const auto add = [&](Trait trait, std::string_view names) {
    for (std::string_view name : SplitList(names, ' ')) rows.push_back(Operator(name).Is(trait));
  };
  add(Trait::kView,
      "alias as_strided detach diagonal expand expand_as identity movedim narrow permute select "
      "slice squeeze t transpose unflatten unfold unsqueeze view view_as");
  add(Trait::kDropout,
      "dropout dropout1d dropout2d dropout3d alpha_dropout feature_dropout feature_alpha_dropout "
      "stochastic_depth");
  add(Trait::kRunsChildren,
      "Sequential Transformer TransformerEncoder TransformerDecoder TransformerEncoderLayer "
      "TransformerDecoderLayer");

  const auto runs = [&](std::vector<size_t> positions, std::string_view names) {
    for (std::string_view name : SplitList(names, ' ')) {
      rows.push_back(Operator("higher_order::" + std::string(name)).RunsGraphs(positions));
    }
  };
  runs({0},
       "associative_scan hints_wrapper invoke_subgraph map_impl scan strict_mode "
       "tag_activation_checkpoint wrap wrap_activation_checkpoint");
  runs({0, 1}, "autograd_function_apply while_loop while_loop_stack_output");
  runs({1}, "wrap_with_set_grad_enabled");
  runs({1, 2}, "cond");
  runs({4}, "wrap_with_autocast");
  runs({3, 4}, "flex_attention");
  runs({7, 8, 9}, "flex_attention_backward");
  return rows;
}

}  // namespace fxir::internal
