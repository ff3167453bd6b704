// Adding and removing a module's inputs and results. Each edit first works out the new calling
// convention, which is the step that may refuse, and only then changes the graph.

#include <algorithm>
#include <cstddef>
#include <string>
#include <utility>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/ir/graph_module.h"
#include "fxir/ir/internal/graph_state.h"
#include "fxir/ir/internal/guard_edits.h"
#include "fxir/ir/internal/input_checks.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/internal/tree_specs.h"

namespace fxir {
namespace {

using internal::Cat;
using internal::CountLeaves;
using internal::IsSpecOf;
using Kind = CallingConvention::Kind;

[[noreturn]] void Refuse(std::string_view action, std::string_view cause) {
  throw Error(ErrorCode::kInvalidArgument, Cat("cannot ", action, ": ", cause));
}

CallingConvention EditableConvention(const GraphModule& module, std::string_view action) {
  module.graph().Lint();
  if (module.convention().kind == Kind::kCustom) {
    Refuse(action, "the module has a code generator of its own, whose arguments are unknown");
  }
  return module.convention();
}

std::vector<Node*> UserInputs(const Graph& graph) {
  std::vector<Node*> inputs = graph.FindNodes(Op::kPlaceholder);
  std::erase_if(inputs, [](const Node* node) { return node->input_spec() != InputSpec(); });
  return inputs;
}

TreeSpec& PositionalSpec(CallingConvention& convention) {
  TreeSpec& spec = convention.in_spec;
  return internal::IsArgsAndKwargs(spec) ? spec.children[0] : spec;
}

// The position in `arg_names` of the first positional argument.
size_t FirstNameIndex(const CallingConvention& convention) {
  return !convention.arg_names.empty() && convention.arg_names[0] == "self" ? 1 : 0;
}

// Takes the leaf of that index out of its tuple, list or dict.
void RemoveLeaf(TreeSpec& spec, size_t leaf, std::string_view action) {
  auto child = spec.children.begin();
  for (; leaf >= CountLeaves(*child); ++child) leaf -= CountLeaves(*child);
  if (!child->is_leaf()) return RemoveLeaf(*child, leaf, action);
  if (IsSpecOf(spec, "builtins.dict") || IsSpecOf(spec, "collections.OrderedDict")) {
    std::vector<Arg> keys(spec.context.begin(), spec.context.end());
    if (keys.size() != spec.children.size()) Refuse(action, "its dict lacks keys");
    keys.erase(keys.begin() + (child - spec.children.begin()));
    spec.context = List(keys);
  } else if (!IsSpecOf(spec, "builtins.tuple") && !IsSpecOf(spec, "builtins.list")) {
    Refuse(action, "it is a field of a named tuple or another class, which needs all its fields");
  }
  spec.children.erase(child);
}

// Also forgets the parameter's name, if the leaf is a whole argument.
void RemoveArgumentLeaf(CallingConvention& convention, size_t leaf, std::string_view action) {
  std::vector<const TreeSpec*> arguments;
  for (const TreeSpec& spec : PositionalSpec(convention).children) arguments.push_back(&spec);
  if (internal::IsArgsAndKwargs(convention.in_spec)) {
    for (const TreeSpec& spec : convention.in_spec.children[1].children) arguments.push_back(&spec);
  }
  size_t first_leaf = 0;
  size_t name = FirstNameIndex(convention);
  for (const TreeSpec* argument : arguments) {
    if (first_leaf == leaf && argument->is_leaf() && name < convention.arg_names.size()) {
      convention.arg_names.erase(convention.arg_names.begin() + static_cast<ptrdiff_t>(name));
      break;
    }
    first_leaf += CountLeaves(*argument);
    ++name;
  }
  RemoveLeaf(convention.in_spec, leaf, action);
}

// The results of a graph as a list that can be edited and put back.
struct Results {
  Results(const GraphModule& module, std::string_view action)
      : output(module.graph().output_node()) {
    if (output == nullptr) Refuse(action, "the graph has no output node yet");
    const Arg result = output->arg(0);
    const bool is_flat = module.convention().out_spec || !module.output_specs().empty();
    if (result.kind() == Arg::Kind::kTuple || result.kind() == Arg::Kind::kList ||
        (is_flat && result.is_sequence())) {
      items.assign(result.begin(), result.end());
    } else if (is_flat) {
      Refuse(action, "the graph's results are the items of one node; return them one by one");
    } else {
      items = {result};
    }
    specs = module.output_specs();
    specs.resize(items.size());
  }

  void Store(GraphModule& module) && {
    const bool is_list = output->arg(0).kind() == Arg::Kind::kList;
    output->UpdateArg(0, Arg::Container(is_list ? Arg::Kind::kList : Arg::Kind::kTuple, items));
    module.set_output_specs(std::move(specs));
  }

  Node* output;
  std::vector<Arg> items;
  std::vector<OutputSpec> specs;
};

}  // namespace

Node* GraphModule::AddInput(std::string_view name, Value value) {
  const std::string action = Cat("add the input '", name, "'");
  CallingConvention convention = EditableConvention(*this, action);
  const std::vector<Node*> placeholders = graph_.FindNodes(Op::kPlaceholder);
  if (!internal::IsIdentifier(name))
    Refuse(action, "a name is made of letters, digits and underscores");
  const auto is_named = [&](const Node* node) { return node->target() == name; };
  if (std::ranges::any_of(placeholders, is_named) || name == "self" ||
      std::ranges::count(convention.arg_names, name) > 0) {
    Refuse(action, "there is one of that name");
  }

  // Keyword arguments, and `*args`, stay behind the new one.
  Node* before = nullptr;
  bool needs_default = false;
  if (convention.kind == Kind::kPytree) {
    TreeSpec& positional = PositionalSpec(convention);
    const size_t place = FirstNameIndex(convention) + positional.children.size();
    if (place > convention.arg_names.size()) Refuse(action, "the parameters' names are unknown");
    const std::vector<Node*> users = UserInputs(graph_);
    if (const size_t leaves = CountLeaves(positional); leaves < users.size())
      before = users[leaves];
    convention.arg_names.emplace(convention.arg_names.begin() + static_cast<ptrdiff_t>(place),
                                 name);
    positional.children.emplace_back();
  } else {
    for (Node* node : placeholders) {
      if (node->target().str().starts_with('*')) {
        if (!node->target().str().starts_with("**")) Refuse(action, "the module takes `*args`");
        before = node;
      }
      needs_default |= node->num_args() > 0;
    }
  }

  const InsertionScope scope = before != nullptr      ? graph_.InsertingBefore(before)
                               : placeholders.empty() ? graph_.InsertingBefore(nullptr)
                                                      : graph_.InsertingAfter(placeholders.back());
  Node* node = needs_default ? graph_.Placeholder(name, Arg()) : graph_.Placeholder(name);
  node->SetValue(std::move(value));
  convention_ = std::move(convention);
  return node;
}

void GraphModule::RemoveInput(Node* placeholder) {
  internal::Access::CheckLive(&graph_, placeholder, "remove");
  const std::string action = Cat("remove the input '", placeholder->name(), "'");
  if (placeholder->op() != Op::kPlaceholder) Refuse(action, "it is no placeholder");
  CallingConvention convention = EditableConvention(*this, action);
  const std::optional<internal::Guards> guards = internal::FindGuards(*this);
  for (const Node* user : placeholder->users()) {
    if (!guards || user != guards->call) {
      Refuse(action, Cat("'", user->name(), "' still uses it; replace its uses first"));
    }
  }
  const InputSpec spec = placeholder->input_spec();
  const std::string& target = spec == InputSpec() ? placeholder->target().str() : spec.path;
  if (!target.empty() && std::ranges::count(output_specs_, target, &OutputSpec::target) > 0) {
    Refuse(action, "one of the results is its new value or its gradient");
  }
  if (convention.kind == Kind::kPytree && spec == InputSpec()) {
    const std::vector<Node*> users = UserInputs(graph_);
    RemoveArgumentLeaf(convention, std::ranges::find(users, placeholder) - users.begin(), action);
  }
  if (placeholder->has_users()) internal::StopGuarding(*this, placeholder);
  graph_.EraseNode(placeholder);
  convention_ = std::move(convention);
}

void GraphModule::AddOutput(Node* node) {
  internal::Access::CheckLive(&graph_, node, "return");
  const std::string action = Cat("return '", node->name(), "'");
  if (node->op() == Op::kOutput) Refuse(action, "it is the output");
  CallingConvention convention = EditableConvention(*this, action);
  Results results(*this, action);
  if (std::optional<TreeSpec>& spec = convention.out_spec) {
    if (!IsSpecOf(*spec, "builtins.tuple") && !IsSpecOf(*spec, "builtins.list")) {
      spec = TreeSpec{.type = Arg::Class("builtins.tuple"), .children = {*spec}};
    }
    spec->children.emplace_back();
  }
  // Gradients follow the user's results.
  const auto is_gradient = [](const OutputSpec& spec) {
    return spec.kind == OutputKind::kParameterGradient || spec.kind == OutputKind::kInputGradient;
  };
  const ptrdiff_t place = std::ranges::find_if(results.specs, is_gradient) - results.specs.begin();
  results.items.emplace(results.items.begin() + place, node);
  results.specs.emplace(results.specs.begin() + place);
  std::move(results).Store(*this);
  convention_ = std::move(convention);
}

void GraphModule::RemoveOutput(size_t index) {
  const std::string action = Cat("remove the result ", index);
  CallingConvention convention = EditableConvention(*this, action);
  Results results(*this, action);
  std::vector<ptrdiff_t> returned;
  for (ptrdiff_t i = 0; i < std::ssize(results.specs); ++i) {
    if (results.specs[i].is_returned()) returned.push_back(i);
  }
  if (index >= returned.size()) Refuse(action, Cat("the module has ", returned.size()));
  if (std::optional<TreeSpec>& spec = convention.out_spec) {
    if (spec->is_leaf()) spec = TreeSpec{.type = Arg::Class("builtins.tuple"), .children = {*spec}};
    RemoveLeaf(*spec, index, action);
  }
  results.items.erase(results.items.begin() + returned[index]);
  results.specs.erase(results.specs.begin() + returned[index]);
  std::move(results).Store(*this);
  convention_ = std::move(convention);
}

}  // namespace fxir
