// Calls that run nested graphs, and autocast regions, which may be one.

#include <optional>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/python_objects.h"
#include "fxir/passes/operators/internal/defs/def.h"

namespace fxir::internal::inference {
namespace {

std::vector<Value> Joined(std::vector<Value> head, const std::vector<Value>& tail) {
  head.insert(head.end(), tail.begin(), tail.end());
  return head;
}

// The path of the graph that the argument at `index` fetches.
std::string_view GraphAt(const ShapeContext& call, size_t index) {
  const Arg graph = index < call.call().num_args() ? call.call().arg(index) : Arg();
  if (!graph.is_node() || graph.as_node()->op() != Op::kGetAttr) {
    throw Undetermined{"it is given no nested graph"};
  }
  return graph.as_node()->target();
}

Value CallGraph(ShapeContext& call) {
  const Node* node = call.call().node();
  if (!node->kwargs().empty()) throw Undetermined{"it passes keyword arguments to a graph"};
  return call.CallGraph(node->target(), 0);
}

// The graph is the argument at `graph`, and its inputs start at `inputs`.
BuiltinShapeRule Wrapped(size_t graph, size_t inputs) {
  return [=](ShapeContext& call) { return call.CallGraph(GraphAt(call, graph), inputs); };
}

Value AutogradFunction(ShapeContext& call) {
  const std::vector<Value> results = ItemsOf(Wrapped(0, 2)(call));  // And what it saves.
  call.ForgetViews();
  return results.empty() ? Value() : results[0];
}

// What holds of a value that is either `a` or `b`. A size in which they differ depends on data.
Value Either(const ShapeContext& call, const Value& a, const Value& b) {
  if (a == b) return a;
  if (a.is_sequence() && a.items().size() == b.items().size()) {
    std::vector<Value> items;
    for (const Value& item : a.items())
      items.push_back(Either(call, item, b.items()[items.size()]));
    return Value::Tuple(std::move(items));
  }
  if (AsNumber(a) && AsNumber(b) && NumberOf(a).type == NumberOf(b).type)
    return call.NewNumber(NumberOf(a).type);
  if (!a.is_tensor() || !b.is_tensor()) return Value();
  Shape result = Shape::Of(a);
  const Shape other = Shape::Of(b);
  if (result.dtype != other.dtype || result.rank() != other.rank()) return Value();
  const bool are_contiguous = IsProvedContiguous(result) && IsProvedContiguous(other) &&
                              result.offset.Is(0) && other.offset.Is(0);
  for (size_t i = 0; i < result.rank(); ++i) {
    Dim& size = result.sizes[i];
    if (!Identical(size, other.sizes[i])) size = call.NewSize(Max(size, other.sizes[i]));
  }
  return are_contiguous ? result.With(result.sizes) : result.WithUnknownStrides();
}

Value Cond(ShapeContext& call) {
  std::vector<Value> results;
  for (const size_t index : {1, 2}) {
    Run& branch = call.RunGraph(GraphAt(call, index), ItemsOf(call.Get(3)));
    branch.is_branch = true;
    results.push_back(branch.result);
  }
  return Either(call, results[0], results[1]);
}

// torch demands that each round leave a carried tensor's sizes and strides as they are.
Value WhileLoop(ShapeContext& call) {
  const auto in_any_round = [&] {
    std::vector<Value> carried = ItemsOf(call.Get(2));
    for (Value& value : carried) {
      if (AsNumber(value)) value = call.NewNumber(NumberOf(value).type);
    }
    return carried;
  };
  const std::vector<Value> inputs = Joined(in_any_round(), ItemsOf(call.Get(3)));
  call.RunGraph(GraphAt(call, 0), inputs).times = Dim::Unknown();
  Run& body = call.RunGraph(GraphAt(call, 1), inputs);
  body.times = Dim::Unknown();
  std::vector<Value> results = in_any_round();
  for (size_t i = 0; i < results.size(); ++i) {
    const bool is_as_given = i < body.result.items().size() && body.result.items()[i] == results[i];
    if (!is_as_given) results[i] = WithoutStrides(results[i]);
  }
  return Value::Tuple(std::move(results));
}

// Runs a graph on each row of the argument at `rows`, and stacks all but the carried results.
Value ForEachRow(ShapeContext& call, const std::vector<Value>& carried, size_t rows) {
  std::vector<Value> inputs = carried;
  const std::vector<Shape> tensors = call.Tensors(rows);
  for (const Shape& tensor : tensors) {
    Shape row = tensor.Without(0);
    row.offset = Dim::Unknown();
    inputs.push_back(row);
  }
  Run& body = call.RunGraph(GraphAt(call, 0), Joined(inputs, ItemsOf(call.Get(rows + 1))));
  body.times = tensors[0].size(0);
  std::vector<Value> results = ItemsOf(body.result);
  for (size_t i = carried.size(); i < results.size(); ++i) {
    const Shape row = Shape::Of(results[i]);
    const Shape stacked = row.With(Join({body.times}, row.sizes));
    results[i] = IsProvedContiguous(row) ? stacked : call.Usually(stacked);
  }
  return Value::Tuple(std::move(results));
}

Value Map(ShapeContext& call) { return ForEachRow(call, {}, 1); }
Value Scan(ShapeContext& call) { return ForEachRow(call, ItemsOf(call.Get(1)), 2); }

void StackResults(WorkContext& call, size_t first) {
  for (size_t i = first; i < call.result().items().size(); ++i)
    call.Write(call.Output(i), {call.Output(i)});
}

// The arguments are those of torch.autocast: a device type, a dtype and whether it is enabled.
Value EnterAutocast(ShapeContext& call) {
  Modes modes = call.modes();
  const std::string device_type = call.Text(0);
  DType dtype = device_type == "cpu" ? DType::kBFloat16 : DType::kFloat16;
  for (const Modes::AutocastRegion& outer : modes.autocast) {
    if (outer.device_type == device_type && outer.dtype) dtype = *outer.dtype;
  }
  const bool is_enabled = call.Number(2, 1) != 0;
  modes.autocast.push_back(
      {device_type, is_enabled ? std::optional(call.DTypeOr(dtype, 1)) : std::nullopt});
  call.SetModes(std::move(modes));
  return None();
}

Value ExitAutocast(ShapeContext& call) {
  Modes modes = call.modes();
  if (!modes.autocast.empty()) modes.autocast.pop_back();
  call.SetModes(std::move(modes));
  return None();
}

Value WithAutocast(ShapeContext& call) {
  const std::string_view path = GraphAt(call, 4);
  EnterAutocast(call);
  Value result;
  try {
    result = call.CallGraph(path, 5);
  } catch (const Undetermined&) {
    call.SetModes(call.modes());
    throw;
  }
  call.SetModes(call.modes());  // Those that this call is in.
  return result;
}

}  // namespace

void DefineHigherOrder(Definitions& def) {
  def("call_graph").Signature("(...) -> Any").Module("torch.fx.GraphModule").Shape(CallGraph);
  def("Sequential")
      .Signature("(self) -> Any")
      .Layer("Sequential")
      .Aliases("self")
      .Is(Trait::kRunsChildren);

  const auto higher_order = [&](std::string_view name) {
    return def(Cat("higher_order::", name)).Signature("(...) -> Any");
  };
  for (const std::string_view name :
       {"wrap", "tag_activation_checkpoint", "wrap_activation_checkpoint"}) {
    higher_order(name).RunsGraphs({0}).Is(Trait::kRegion).Shape(Wrapped(0, 1));
  }
  higher_order("wrap_with_set_grad_enabled")
      .RunsGraphs({1})
      .Is(Trait::kRegion)
      .Shape(Wrapped(1, 2));
  higher_order("wrap_with_autocast").RunsGraphs({4}).Is(Trait::kRegion).Shape(WithAutocast);
  higher_order("invoke_subgraph").RunsGraphs({0}).Shape(Wrapped(0, 2));
  higher_order("autograd_function_apply").RunsGraphs({0, 1}).Shape(AutogradFunction);
  higher_order("hints_wrapper").RunsGraphs({0});
  higher_order("strict_mode").RunsGraphs({0});
  higher_order("cond").RunsGraphs({1, 2}).Shape(Cond);
  higher_order("map_impl").RunsGraphs({0}).Shape(Map).Work([](WorkContext& call) {
    StackResults(call, 0);
  });
  // A loop that never runs returns its arguments.
  higher_order("while_loop").RunsGraphs({0, 1}).Aliases().Shape(WhileLoop);
  higher_order("while_loop_stack_output").RunsGraphs({0, 1}).Aliases();
  higher_order("associative_scan").RunsGraphs({0}).Aliases();
  higher_order("scan").RunsGraphs({0}).Aliases().Shape(Scan).Work(
      [](WorkContext& call) { StackResults(call, ItemsOf(call.Get(1)).size()); });
  // These take an operator and no graph. It writes to copies, but may draw or be there for a check.
  // torch wraps no operator in the first two whose results may be its arguments.
  higher_order("auto_functionalized").Random().Checks();
  higher_order("auto_functionalized_v2").Random().Checks();
  higher_order("with_effects").Aliases().Random().Checks();
  higher_order("out_dtype");
  higher_order("print").Checks();

  const auto autocast = [&](std::string_view name) {
    return def(name)
        .Signature("(...) -> Scalar")
        .FunctionIn("torch.amp.autocast_mode.")
        .ChangesModes();
  };
  autocast("_enter_autocast").Shape(EnterAutocast).Decompose(lowering::Nothing);
  autocast("_exit_autocast").Shape(ExitAutocast).Decompose(lowering::Nothing);
}

}  // namespace fxir::internal::inference
