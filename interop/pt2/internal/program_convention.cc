// Conventions and results of any front end, as pytrees.

#include "fxir/interop/pt2/internal/program_convention.h"

#include <algorithm>
#include <cstddef>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "fxir/interop/pt2/internal/guard_text.h"
#include "fxir/interop/pt2/internal/input_paths.h"
#include "fxir/interop/pt2/internal/program_graph.h"
#include "fxir/interop/pt2/internal/schema.h"
#include "fxir/ir/internal/fx_edits.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/internal/tree_specs.h"
#include "fxir/serialization/internal/text/literals.h"

namespace fxir::internal::pt2 {
namespace {

using Kind = CallingConvention::Kind;

TreeSpec TupleOf(std::vector<TreeSpec> children) {
  return {Arg::Class("builtins.tuple"), {}, std::move(children)};
}

TreeSpec WithoutKeywords(TreeSpec args) {
  return TupleOf({std::move(args), {Arg::Class("builtins.dict"), List{}}});
}

void DropDefaults(Graph& graph) {
  const std::vector<Node*> inputs = graph.FindNodes(Op::kPlaceholder);
  for (Node* input : std::views::reverse(inputs)) {
    const Value value = RecordedValue(input->meta());
    const bool is_spare = input->target().str().starts_with('*') && !input->has_users();
    if (!is_spare &&
        (input->num_args() == 0 || (value.is_known() && value != Value::Scalar(input->arg(0))))) {
      return;
    }
    for (Node* user : input->users()) ReplaceInputWithArg(user, input, input->arg(0));
    graph.EraseNode(input);
  }
}

// Appends the leaves of `result` to `flat`.
TreeSpec Flatten(const Arg& result, std::vector<Arg>& flat) {
  TreeSpec spec;
  if (result.kind() == Arg::Kind::kDict) {
    std::vector<Arg> keys;
    for (size_t i = 0; i < result.size(); i += 2) {
      keys.push_back(result[i]);
      spec.children.push_back(Flatten(result[i + 1], flat));
    }
    return {Arg::Class("builtins.dict"), List(keys), std::move(spec.children)};
  }
  if (!result.is_sequence()) {
    const bool is_plain = result.is_none() || result.is_node() || result.is_bool() ||
                          result.is_int() || result.is_float() || result.is_string();
    if (!is_plain) Refuse(nullptr, Cat("the graph returns a ", KindName(result.kind())));
    flat.push_back(result);
    return spec;
  }
  for (const Arg& item : result) spec.children.push_back(Flatten(item, flat));
  if (result.kind() == Arg::Kind::kNamedTuple) {
    spec.type = Arg::Function("collections.namedtuple");
    spec.context = Arg::Class(result.reference());
  } else {
    spec.type = Arg::Class(result.kind() == Arg::Kind::kList ? "builtins.list" : "builtins.tuple");
  }
  return spec;
}

// Puts the structure of each of `results` in place of its leaf.
void Graft(TreeSpec& spec, const Arg& results, size_t& next, std::vector<Arg>& flat) {
  if (spec.is_leaf()) {
    spec = Flatten(results[next++], flat);
    return;
  }
  for (TreeSpec& child : spec.children) Graft(child, results, next, flat);
}

}  // namespace

void SettleInputs(GraphModule& module) {
  for (const auto& [table, hooks] : module.hooks()) {
    if (table.starts_with("_forward") || table.starts_with("_backward")) {
      Refuse(nullptr, "the module has hooks, which a program would not run");
    }
  }
  CallingConvention convention = module.convention();
  if (convention.kind == Kind::kCustom) Refuse(nullptr, "the module has its own code generator");
  if (convention.kind != Kind::kPytree) {
    DropDefaults(module.graph());
    convention = {.kind = Kind::kPytree};
    for (const Node* input : module.graph().FindNodes(Op::kPlaceholder)) {
      const std::string& target = input->target().str();
      if (target.starts_with('*')) Refuse(input, "takes any number of arguments");
      convention.arg_names.push_back(IsIdentifier(target) ? target : input->name());
    }
    convention.in_spec =
        WithoutKeywords(TupleOf(std::vector<TreeSpec>(convention.arg_names.size())));
  } else if (!IsArgsAndKwargs(convention.in_spec)) {
    convention.in_spec = WithoutKeywords(TupleOf(convention.in_spec.children));
  }
  std::vector<std::string> names = convention.arg_names;
  for (const Arg& key : convention.in_spec.children[1].context) names.emplace_back(key.text());
  for (const std::string& name : names) {
    const auto is_letter = [](unsigned char c) {
      return c > 0x7F || absl::ascii_isalnum(c) || c == '_';
    };
    if (name.empty() || !std::ranges::all_of(name, is_letter)) {
      Refuse(nullptr, Cat("the parameter ", text::Quote(name), " is no identifier"));
    }
  }
  module.set_convention(std::move(convention));
}

void SettleResults(GraphModule& module) {
  Node* output = module.graph().output_node();
  const Arg result = output->num_args() > 0 ? output->arg(0) : Arg();
  CallingConvention convention = module.convention();
  std::vector<Arg> flat;
  if (!convention.out_spec) {
    convention.out_spec = Flatten(result, flat);
  } else if (module.output_specs().empty()) {
    size_t next = 0;
    Graft(*convention.out_spec, result, next, flat);
  } else {
    flat.assign(result.begin(), result.end());
  }
  if (Tuple(flat) != result) {
    output->SetArgs({Tuple(flat)});
    output->SetMeta(WithValue(output->meta(), {}));
  }
  module.set_convention(std::move(convention));
}

void RequireSafeGuards(const Program& program) {
  const std::vector<std::string> paths = InputPaths(program.module->convention());
  std::vector<std::string> texts = paths;
  for (const Expr& guard : program.guards) texts.push_back(PrintGuard(guard, paths));
  for (const std::string& each : texts) {
    if (each.find('"') != std::string::npos) RequireSafeInQuotes(each, "the guard or input");
  }
  for (const Node* input : program.module->graph().FindNodes(Op::kPlaceholder)) {
    const Value& value = input->value();
    if (value.is_scalar() && value.scalar().is_string()) {
      RequireSafeInQuotes(value.scalar().text(), "the constant input");
    }
  }
}

}  // namespace fxir::internal::pt2
