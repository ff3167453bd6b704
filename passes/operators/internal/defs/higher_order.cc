// Calls that run nested graphs, and calls that open and close autocast and vmap regions.

#include <algorithm>
#include <tuple>
#include <utility>
#include <vector>

#include "fxir/passes/analysis/internal/cost/launches.h"

namespace fxir::internal::inference {
namespace {

// The positional arguments from `first` on.
std::vector<Value> Rest(const Site& site, size_t first) {
  std::vector<Value> values;
  const Node* node = site.call().node();
  for (size_t i = first; i < node->num_args(); ++i) {
    values.push_back(ValueOf(
        node->arg(i), [&](const Node* input) { return site.context().ValueOfInput(input); }));
  }
  return values;
}

std::vector<Value> Joined(std::vector<Value> head, const std::vector<Value>& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

Run& RunAt(Site& site, std::string_view path, const std::vector<Value>& inputs) {
  return site.step().nested.emplace_back(site.context().RunNested(path, inputs));
}

// Runs the graph that the argument at `index` fetches.
Run& RunArgument(Site& site, size_t index, const std::vector<Value>& inputs) {
  const Arg graph = site.Raw(index);
  if (!graph.is_node() || graph.as_node()->op() != Op::kGetAttr) {
    throw Undetermined{"it is given no nested graph"};
  }
  return RunAt(site, graph.as_node()->target(), inputs);
}

Value CallGraph(Site& site) {
  const Node* node = site.call().node();
  if (!node->kwargs().empty()) throw Undetermined{"it passes keyword arguments to a graph"};
  return RunAt(site, node->target(), Rest(site, 0)).result;
}

// The graph is the argument at `kGraph`, and its inputs start at `kInputs`.
template <size_t kGraph, size_t kInputs>
Value Wrapped(Site& site) {
  return RunArgument(site, kGraph, Rest(site, kInputs)).result;
}

Value AutogradFunction(Site& site) {
  const std::vector<Value> results = ItemsOf(Wrapped<0, 2>(site));  // And what it saves.
  return results.empty() ? Value() : results[0];
}

Work TotalOf(const Run& run) {
  Work total;
  for (const Step& step : run.steps) {
    total += step.work;
    for (const Run& nested : step.nested) {
      if (nested.times > 0) total += TotalOf(nested);
    }
  }
  return total;
}

// Costs what its dearer branch does.
Value Cond(Site& site) {
  const std::vector<Value> operands = ItemsOf(site.Get(3));
  RunArgument(site, 1, operands);
  RunArgument(site, 2, operands);
  std::vector<Run>& branches = site.step().nested;
  std::ranges::min_element(branches, {}, [](const Run& branch) {
    const Work work = TotalOf(branch);
    return std::tuple(work.macs(), work.bytes_moved);
  })->times = 0;
  return SameShapes(branches[0].result, branches[1].result) ? branches[0].result : Value();
}

Value WhileLoop(Site& site) {
  std::vector<Value> carried = ItemsOf(site.Get(2));
  for (Value& value : carried) {
    if (value.is_scalar()) value = UndecidedNumber(NumberType::kInt);
  }
  const std::vector<Value> inputs = Joined(carried, ItemsOf(site.Get(3)));
  RunArgument(site, 0, inputs);
  RunArgument(site, 1, inputs);
  site.step().is_priced = false;
  site.step().reason = "the number of rounds depends on data, and only one is counted";
  return Value::Tuple(std::move(carried));
}

// Runs a graph on each row of the argument at `rows`, and stacks all but the carried results.
Value ForEachRow(Site& site, const std::vector<Value>& carried, size_t rows) {
  std::vector<Value> inputs = carried;
  const Int length = site.Tensors(rows)[0].size(0);
  for (const Shape& tensor : site.Tensors(rows)) inputs.push_back(tensor.Without(0));
  Run& body = RunArgument(site, 0, Joined(inputs, ItemsOf(site.Get(rows + 1))));
  body.times = length;
  std::vector<Value> results = ItemsOf(body.result);
  for (size_t i = carried.size(); i < results.size(); ++i) {
    const Shape row = Shape::Of(results[i]);
    const Shape stacked = row.With(Join({length}, row.sizes));
    results[i] = Write(site, stacked, {stacked});
  }
  return Value::Tuple(std::move(results));
}

Value Map(Site& site) { return ForEachRow(site, {}, 1); }
Value Scan(Site& site) { return ForEachRow(site, ItemsOf(site.Get(1)), 2); }

// The arguments are those of torch.autocast: a device type, a dtype and whether it is enabled.
Value EnterAutocast(Site& site) {
  const DType usual = site.Text(0) == "cpu" ? DType::kBFloat16 : DType::kFloat16;
  const bool is_enabled = site.Number(2, 1) != 0;
  site.context().modes().autocast.push_back(is_enabled ? std::optional(site.DTypeOr(usual, 1))
                                                       : std::nullopt);
  return None();
}

Value ExitAutocast(Site& site) {
  if (auto& regions = site.context().modes().autocast; !regions.empty()) regions.pop_back();
  return None();
}

Value WithAutocast(Site& site) {
  const std::vector<Value> inputs = Rest(site, 5);
  EnterAutocast(site);
  const Value result = RunArgument(site, 4, inputs).result;
  ExitAutocast(site);
  return result;
}

Value EnterVmap(Site& site) {
  std::vector<Int>& sizes = site.context().modes().vmap_sizes;
  if (sizes.size() >= kMaxRank) throw Undetermined{"it is within too many calls of vmap"};
  sizes.push_back(Max(site.Number(0), 0));
  return Integer(sizes.size());
}

Value ExitVmap(Site& site) {
  std::vector<Int>& sizes = site.context().modes().vmap_sizes;
  if (sizes.empty()) return Value();
  sizes.pop_back();
  return Integer(sizes.size() + 1);
}

// Within vmap a tensor shows the sizes of one member of the batch.
Value HideBatch(Site& site) {
  return site.View(site.Tensor().Without(site.Tensor().Axis(site.Number(1))));
}

Value ShowBatch(Site& site) {
  const Shape member = site.Tensor();
  const size_t axis = WrapAxis(site.Number(3), member.rank() + 1);
  return site.View(member.With(member.Unsqueezed(axis).Narrowed(axis, 0, site.Number(2)).sizes));
}

}  // namespace

std::vector<RuleRow> HigherOrderRules() {
  return {
      {"call_graph", CallGraph},
      {"higher_order::wrap higher_order::tag_activation_checkpoint "
       "higher_order::wrap_activation_checkpoint",
       Wrapped<0, 1>},
      {"higher_order::invoke_subgraph", Wrapped<0, 2>},
      {"higher_order::wrap_with_set_grad_enabled", Wrapped<1, 2>},
      {"higher_order::wrap_with_autocast", WithAutocast},
      {"higher_order::autograd_function_apply", AutogradFunction},
      {"higher_order::cond", Cond},
      {"higher_order::while_loop", WhileLoop},
      {"higher_order::map_impl", Map},
      {"higher_order::scan", Scan},
      {"_enter_autocast", EnterAutocast},
      {"_exit_autocast", ExitAutocast},
      {"_vmap_increment_nesting", EnterVmap},
      {"_vmap_decrement_nesting", ExitVmap},
      {"_add_batch_dim", HideBatch},
      {"_remove_batch_dim", ShowBatch},
  };
}

}  // namespace fxir::internal::inference
