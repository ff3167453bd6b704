// torch's ExportedProgram as data, and its conversion to and from the module that users edit.
// The .pt2 code and the Python package both go through it. See docs/export.md.

#ifndef FXIR_INTEROP_PT2_INTERNAL_PROGRAM_H_
#define FXIR_INTEROP_PT2_INTERNAL_PROGRAM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/graph_module.h"

namespace fxir::internal::pt2 {

// An input or a result, as a signature describes it: torch's ArgumentSpec.
struct Argument {
  enum class Kind : uint8_t { kTensor, kSymInt, kSymFloat, kSymBool, kToken, kObject, kConstant };

  Kind kind = Kind::kTensor;
  std::string name{};  // The node's. Empty for a constant that is no node.
  Arg value{};         // A constant itself, or the name of an object's class.

  friend bool operator==(const Argument&, const Argument&) = default;
};

// How a submodule was called, where export was told to preserve that.
struct CallSignature {
  std::vector<Argument> inputs{};
  std::vector<Argument> outputs{};
  TreeSpec in_spec{};
  TreeSpec out_spec{};
  std::optional<std::vector<std::string>> arg_names{};
};

// An entry of the module call graph.
struct ModuleCall {
  std::string path;  // "layers.0", or "layers.0@1" for a second call.
  std::optional<CallSignature> signature{};
};

// A range constraint. The bounds are inclusive, and absent where there is none.
struct Range {
  Expr size;  // `s0`, `2*s0` or `u0`, over the symbols that the values have.
  std::optional<Number> lower{};
  std::optional<Number> upper{};
};

inline constexpr std::string_view kTrainingDialect = "TRAINING";  // Calls may write.
inline constexpr std::string_view kFunctionalDialect = "ATEN";

struct Program {
  // The graph in its lifted form.
  //  - Each placeholder has its InputSpec, and its name is its target. One that takes a constant
  //    has that plain number, string or None as its value.
  //  - The output is one flat tuple, and `output_specs` says what its items are.
  //  - Calls are call_function nodes; one with several results is followed by getitem nodes. A
  //    get_attr names only a nested graph, and a nested graph has no weights of its own.
  //  - The table holds each weight at its path: a parameter, a buffer, or a setting for a constant.
  //  - The convention is a pytree one, and is the signature of the root's call. Its `arg_names`
  //    are empty if torch has none.
  //  - Values are recorded and accepted. Each symbol has its hint and its bounds.
  std::shared_ptr<GraphModule> module{};

  std::vector<Range> ranges{};

  // torch's `guards_code` (see guard_text.h): what is checked besides the inputs' recorded sizes
  // and `ranges`. `Input(i)` is the user's i-th placeholder.
  std::vector<Expr> guards{};

  // What the guards' text calls each of the user's inputs. If it is empty, InputPaths says.
  std::vector<std::string> input_paths{};

  // Without sample inputs torch makes no `_guards_fn`, and ignores `guards`.
  bool has_sample_inputs = true;

  // The module call graph, less the root's entry.
  std::vector<ModuleCall> calls{};

  std::vector<std::string> dialects{std::string(kTrainingDialect)};  // Those of the verifiers.

  // Plain data that is only carried along, such as an archive's extra files. It survives a trip
  // through a module, a .fxir file and torch.
  Attributes extras{};
};

// What torch's `program.module()` gives, with its contract: weights are get_attr nodes, mutations
// are final copies, tokens are gone, and the inputs are checked. Edits and returns
// `program.module`.
std::shared_ptr<GraphModule> ToModule(Program program);

// The reverse, on a copy. `module` need not come from an export, and may be lifted already: the
// input checks are then those of its contract, or else of its recorded inputs. Throws kUnsupported,
// with the node and the pass that would lower it, for a graph that no program can hold.
Program ToProgram(const GraphModule& module);

// Describes a placeholder or an item of the output, by its recorded value.
Argument ArgumentOf(const Arg& arg);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_PROGRAM_H_
