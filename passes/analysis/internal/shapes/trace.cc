// Pricing an opaque call by the ATen calls that it made on example inputs. They are kept in its
// metadata as {"arguments": text, "calls": calls}, which any writer can save.

#include <utility>

#include "fxir/passes/analysis/internal/shapes/step.h"

namespace fxir::internal::inference {
namespace {

constexpr std::string_view kTraceKey = "fxir_aten_calls";

// Equal for two calls of one function with the same shapes and constants.
std::string DescribeArguments(const Node* node, const std::function<Value(const Node*)>& of_node) {
  std::string text = node->op() == Op::kCallModule ? "" : node->target().str();
  text += ValueOf(node->args(), of_node).ToString();
  for (const auto& [key, value] : node->kwargs()) {
    Append(text, " ", key, "=", ValueOf(value, of_node).ToString());
  }
  return text;
}

// The value of the entry `key` of a dict; None if there is none.
Arg Entry(const Arg& dict, std::string_view key) {
  if (dict.kind() != Arg::Kind::kDict) return {};
  for (size_t i = 0; i + 1 < dict.size(); i += 2) {
    if (dict[i].is_string() && dict[i].text() == key) return dict[i + 1];
  }
  return {};
}

// `arg`, with a placeholder in `graph` for each tensor that it describes.
Arg WithPlaceholders(const Arg& arg, Graph& graph) {
  if (const Arg dtype = Entry(arg, "dtype"); !dtype.is_none()) {
    const auto numbers = [&](const char* key) { return IntsOf(ValueOf(Entry(arg, key), nullptr)); };
    Shape shape{
        .dtype = dtype.as_dtype(), .sizes = numbers("sizes"), .strides = numbers("strides")};
    Node* placeholder = graph.Placeholder("x");
    placeholder->SetValue(shape);
    return placeholder;
  }
  if (!arg.is_sequence()) return arg;
  std::vector<Arg> items;
  for (const Arg& item : arg) items.push_back(WithPlaceholders(item, graph));
  return List(items);
}

Node* Rebuild(const Arg& call, Graph& graph) {
  const Arg named = call[2];
  std::vector<Kwarg> kwargs;
  for (size_t i = 0; i + 1 < named.size(); i += 2) {
    kwargs.push_back({std::string(named[i].text()), WithPlaceholders(named[i + 1], graph)});
  }
  return graph.CallFunction(call[0].text(), WithPlaceholders(call[1], graph), kwargs);
}

void PriceCalls(const Arg& calls, Step& step) {
  const std::shared_ptr<GraphModule> replay = GraphModule::Create();
  for (const Arg& call : calls) Rebuild(call, replay->graph());
  step.is_priced = true;
  for (const Step& inner : Infer(*replay, {}).run.steps) {
    step.work += inner.work;
    step.kernels.insert(step.kernels.end(), inner.kernels.begin(), inner.kernels.end());
    if (inner.node->is_call() && inner.view_of == nullptr && inner.node->next() != nullptr) {
      step.scratch_bytes = Max(step.scratch_bytes, BytesOf(inner.value) + inner.scratch_bytes);
    }
    if (!inner.is_priced && std::exchange(step.is_priced, false)) {
      step.reason = Cat("it calls '", inner.op, "', which is not counted: ", inner.reason);
    }
  }
}

}  // namespace

void RecordTrace(Node* node, const Arg& calls) {
  const auto recorded = [](const Node* input) {
    return input->op() == Op::kGetAttr ? AttributeValue(input) : input->value();
  };
  Meta meta = node->meta();
  meta.extra.Set(kTraceKey,
                 Dict{{"arguments", DescribeArguments(node, recorded)}, {"calls", calls}});
  node->SetMeta(std::move(meta));
}

bool ReplayTrace(Step& step, Context& context) {
  const Arg* trace = step.node->meta().extra.Find(kTraceKey);
  if (trace == nullptr) return false;
  const auto inferred = [&](const Node* input) {
    // What was an example's number then may be known only by its type now.
    const Value value = context.ValueOfInput(input);
    return value.is_scalar() && IsSymbolic(value) ? input->value() : value;
  };
  if (Entry(*trace, "arguments") != Arg(DescribeArguments(step.node, inferred))) {
    step.reason = "its arguments are no longer those of the example inputs";
    return false;
  }
  constexpr char kUnreadable[] = "the calls that are recorded for it cannot be read";
  try {
    PriceCalls(Entry(*trace, "calls"), step);
  } catch (const Error&) {
    step.MakeUnknown(kUnreadable);
  } catch (const Undetermined&) {
    step.MakeUnknown(kUnreadable);
  }
  return true;
}

}  // namespace fxir::internal::inference
