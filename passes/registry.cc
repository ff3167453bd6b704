// The passes that can be asked for by name.

#include <algorithm>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/analysis/internal/shapes/size_flags.h"
#include "fxir/passes/analysis/shapes.h"
#include "fxir/passes/internal/builtin_pass.h"
#include "fxir/passes/internal/pass_list.h"
#include "fxir/passes/pipeline.h"
#include "fxir/passes/transforms/common_subexpressions.h"
#include "fxir/passes/transforms/dead_code.h"
#include "fxir/passes/transforms/decompose.h"
#include "fxir/passes/transforms/fold_batch_norm.h"
#include "fxir/passes/transforms/fold_constants.h"
#include "fxir/passes/transforms/functionalize.h"
#include "fxir/passes/transforms/inline.h"
#include "fxir/passes/transforms/lift.h"
#include "fxir/passes/transforms/simplify.h"
#include "fxir/passes/transforms/specialize.h"
#include "fxir/passes/transforms/strip_checks.h"
#include "fxir/passes/transforms/topological_sort.h"
#include "fxir/passes/transforms/unused_state.h"

namespace fxir {
namespace {

using internal::BuiltinPass;
using internal::Cat;
using Kind = PassOption::Kind;
using Texts = std::vector<std::string>;

// The row of a built-in pass that takes options. `configure` returns a BuiltinPass.
Pass WithOptions(std::string name, std::string summary, std::vector<PassOption> options,
                 PassFunction (*configure)(const PassOptions&)) {
  return {std::move(name), std::move(summary), configure({}), std::move(options), configure};
}

PassFunction ConfigureSpecialize(const PassOptions& given) {
  SpecializeOptions options;
  for (const std::string& dim : given.Get<Texts>("dim")) {
    internal::ReadDimFlag(dim, options.dims, "dim");
  }
  for (const std::string& input : given.Get<Texts>("input")) {
    options.inputs.push_back(internal::ReadInputFlag(input, "input"));
  }
  return BuiltinPass{[options](GraphModule& module) { return Specialize(module, options); }};
}

PassFunction ConfigureDecompose(const PassOptions& given) {
  const DecomposeOptions options{.keep = given.Get<Texts>("keep")};
  return BuiltinPass{[options](GraphModule& module) {
    const DecomposeResult result = Decompose(module, options);
    return PassResult{result.changes, result.Notes()};
  }};
}

PassFunction ConfigureFoldConstants(const PassOptions& given) {
  FoldConstantsOptions options{.keep_gradients = given.Get<bool>("keep_gradients")};
  const auto max_bytes = given.Get<int64_t>("max_bytes", static_cast<int64_t>(options.max_bytes));
  if (max_bytes < 0) throw Error(ErrorCode::kInvalidArgument, "'max_bytes' must be 0 or more");
  options.max_bytes = static_cast<size_t>(max_bytes);
  return BuiltinPass{[options](GraphModule& module) { return FoldConstants(module, options); }};
}

std::vector<Pass> BuiltinPasses() {
  return {
      {"dce", "Erase the nodes that nothing observes", BuiltinPass{EliminateDeadCode}},
      {"cse", "Merge nodes that compute the same", BuiltinPass{EliminateCommonSubexpressions}},
      {"sort", "Move each node behind its inputs, keeping the order otherwise",
       BuiltinPass{SortTopologically}},
      {"prune", "Delete the submodules and weights that no node reaches",
       BuiltinPass{RemoveUnusedState}},
      {"inline", "Replace each call of a nested graph by its nodes", BuiltinPass{InlineGraphs}},
      {"lift", "Make the weights that the graph reads its leading inputs", BuiltinPass{Lift}},
      {"unlift", "Read lifted weights by get_attr, and write mutations back", BuiltinPass{Unlift}},
      {"shapes", "Record the inferred shape of each node",
       BuiltinPass{[](GraphModule& module) { return PassResult{RecordShapes(module)}; }}},
      {"fold_batch_norm", "Fold eval-mode batch norm into the layer before it",
       BuiltinPass{FoldBatchNorm}},
      {"simplify", "Remove eval-mode dropout, identity layers and other no-ops",
       BuiltinPass{Simplify}},
      WithOptions("specialize", "Fix the inputs' sizes, and replace size arithmetic by constants",
                  {{"dim", Kind::kList, "A value for a symbolic size: dim=batch=8"},
                   {"input", Kind::kList, "The sizes of an input: input=x=1x3x224x224"}},
                  ConfigureSpecialize),
      {"functionalize", "Replace the calls that write by calls that do not",
       BuiltinPass{Functionalize}},
      WithOptions("decompose", "Lower the calls to core ATen",
                  {{"keep", Kind::kList, "An operator that stays whole: keep=linear"}},
                  ConfigureDecompose),
      {"strip_checks", "Erase the guards, and the asserts on sizes, dtypes and ranges",
       BuiltinPass{StripChecks}},
      WithOptions(
          "fold_constants", "Turn what depends on no input into weights",
          {{"max_bytes", Kind::kInteger, "By how much a result may grow the model: 1048576"},
           {"keep_gradients", Kind::kFlag, "Leave what depends on a trainable weight"}},
          ConfigureFoldConstants),
  };
}

struct Registry {
  std::mutex mutex;
  std::vector<Pass> passes = BuiltinPasses();
  const size_t num_builtin = passes.size();
};

// Never destroyed: a pass may belong to a plugin or an interpreter that is gone by then.
Registry& TheRegistry() {
  static Registry& registry = *new Registry;
  return registry;
}

[[noreturn]] void RefuseName(const std::string& name, const std::vector<Pass>& passes) {
  std::vector<std::string> names;
  std::string all;
  for (const Pass& pass : passes) {
    names.push_back(pass.name);
    internal::Append(all, all.empty() ? "" : ", ", pass.name);
  }
  const std::string hint = internal::DidYouMean(name, names);
  throw Error(ErrorCode::kNotFound, Cat("there is no pass '", name, "' among ", all, hint));
}

}  // namespace

void RegisterPass(Pass pass) {
  const auto refuse = [&](std::string_view cause) {
    throw Error(ErrorCode::kInvalidArgument,
                Cat("cannot register the pass '", pass.name, "': ", cause));
  };
  if (!internal::IsIdentifier(pass.name))
    refuse("a name is made of letters, digits and underscores");
  if (!pass.run && !pass.configure) refuse("it has no function to run");
  if (!pass.options.empty() && !pass.configure) refuse("it has options, but no `configure`");
  for (const PassOption& option : pass.options) {
    if (!internal::IsIdentifier(option.name) ||
        std::ranges::count(pass.options, option.name, &PassOption::name) > 1) {
      refuse(Cat("the option '", option.name,
                 "' needs a name of its own, made of letters, digits and underscores"));
    }
  }
  if (!pass.run) {
    pass.run = [configure = pass.configure](GraphModule& module) { return configure({})(module); };
  }

  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  const auto earlier = std::ranges::find(registry.passes, pass.name, &Pass::name);
  if (earlier == registry.passes.end()) return registry.passes.push_back(std::move(pass));
  if (std::cmp_less(earlier - registry.passes.begin(), registry.num_builtin)) {
    refuse("a built-in pass has that name; choose another");
  }
  std::swap(*earlier, pass);  // The earlier one is destroyed outside the lock.
}

std::vector<Pass> ListPasses() {
  Registry& registry = TheRegistry();
  const std::lock_guard lock(registry.mutex);
  return registry.passes;
}

std::vector<Pass> FindPasses(std::string_view names) {
  const std::vector<Pass> known = ListPasses();
  std::vector<Pass> passes;
  for (const internal::PassRequest& request : internal::ReadPassList(names)) {
    const auto pass = std::ranges::find(known, request.name, &Pass::name);
    if (pass == known.end()) RefuseName(request.name, known);
    passes.push_back(internal::Configure(*pass, request));
  }
  return passes;
}

}  // namespace fxir
