// The metadata entry is {"arguments": text, "calls": calls}.

#include "fxir/passes/analysis/internal/shapes/opaque_calls.h"

#include <utility>

#include "fxir/ir/internal/records.h"
#include "fxir/passes/analysis/internal/shapes/walk.h"

namespace fxir::internal::inference {
namespace {

constexpr std::string_view kCallsKey = "fxir_aten_calls";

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
const Arg& Entry(const Arg& dict, std::string_view key) {
  static const Arg* const kNone = new Arg();
  if (dict.kind() != Arg::Kind::kDict) return *kNone;
  for (const Arg* item = dict.begin(); item != dict.end(); item += 2) {
    if (item->is_string() && item->text() == key) return item[1];
  }
  return *kNone;
}

// `arg`, with a placeholder in `graph` for each tensor that it describes.
Arg WithPlaceholders(const Arg& arg, Graph& graph) {
  if (const Arg& dtype = Entry(arg, "dtype"); !dtype.is_none()) {
    const auto numbers = [&](const char* key) { return SizesOf(ValueOf(Entry(arg, key))); };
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

}  // namespace

void RecordCalls(Node* node, const Arg& calls) {
  const auto recorded = [](const Node* input) {
    return input->op() == Op::kGetAttr ? AttributeValue(input) : input->value();
  };
  Meta meta = node->meta();
  meta.extra.Set(kCallsKey,
                 Dict{{"arguments", DescribeArguments(node, recorded)}, {"calls", calls}});
  node->SetMeta(std::move(meta));
}

void ForgetCalls(Meta& meta) { meta.extra.Erase(kCallsKey); }

bool HasRecordedCalls(const Node* node) { return node->meta().extra.Contains(kCallsKey); }

const Arg* FindRecordedCalls(const Step& step) {
  const Arg* entry = step.node()->meta().extra.Find(kCallsKey);
  if (entry == nullptr || RecordChecker().IsEdited(step.node())) return nullptr;
  size_t next = 0;
  const auto inferred = [&](const Node* input) {
    // What was an example's number then may be known only by its type now.
    const Value& value = step.operands[next++];
    return value.is_scalar() && IsSymbolic(value) ? input->value() : value;
  };
  const bool is_same = Entry(*entry, "arguments") == Arg(DescribeArguments(step.node(), inferred));
  return is_same ? &Entry(*entry, "calls") : nullptr;
}

std::shared_ptr<GraphModule> GraphOfCalls(const Arg& calls) {
  std::shared_ptr<GraphModule> module = GraphModule::Create();
  for (const Arg& call : calls) Rebuild(call, module->graph());
  return module;
}

}  // namespace fxir::internal::inference
