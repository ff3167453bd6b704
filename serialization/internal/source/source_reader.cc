// The order in which the parts of a module's source are read, and what follows from them together.

#include "fxir/serialization/internal/source/source_reader.h"

#include <algorithm>
#include <vector>

#include "fxir/ir/internal/input_checks.h"
#include "fxir/ir/internal/lifting.h"
#include "fxir/ir/internal/records.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/limits.h"
#include "fxir/serialization/internal/source/argument_reader.h"
#include "fxir/serialization/internal/source/function_reader.h"
#include "fxir/serialization/internal/source/layer_tree.h"
#include "fxir/serialization/internal/source/program.h"

namespace fxir::internal::text {
namespace {

std::shared_ptr<GraphModule> ReadGraphs(const SourceText& source, SourceGlobals& globals,
                                        Warnings& warnings) {
  std::vector<std::shared_ptr<GraphModule>> modules;
  std::vector<size_t> depths;
  for (const FunctionText& function : source.functions) {
    const std::shared_ptr<GraphModule> module = GraphModule::Create();
    module->set_is_bare(true);
    depths.push_back(modules.empty() ? 0 : depths[function.parent] + 1);
    if (depths.back() > kMaxGraphDepth) {
      Fail(function.header, Cat("graphs may nest ", kMaxGraphDepth, " deep"),
           ErrorCode::kLimitExceeded);
    }
    ReadFunction(function, source.is_generated, globals, *module, warnings);
    if (modules.empty()) {
      if (IsIdentifier(function.name)) module->set_name(function.name);
    } else {
      GraphModule& parent = *modules[function.parent];
      if (parent.Contains(function.name)) {
        Fail(function.header, Cat("the graph '", function.name, "' is defined twice"));
      }
      Located(function.header, [&] { parent.AddSubmodule(function.name, module); });
    }
    modules.push_back(module);
  }
  return modules[0];
}

}  // namespace

std::shared_ptr<GraphModule> ReadSource(const SourceText& source, Warnings& warnings) {
  SourceGlobals globals(warnings);
  for (const std::string_view line : source.imports) globals.AddImport(line);
  const bool has_ranges =
      !source.ranges.empty() && ReadRanges(source.ranges, globals.annotations, warnings);
  std::shared_ptr<GraphModule> root = ReadGraphs(source, globals, warnings);
  AddLayers(source.layers, globals, *root, warnings);

  const bool has_signature =
      !source.signature.empty() && ReadSignature(source.signature, *root, warnings);
  Located(source.start, [&] {
    if (!has_signature) {
      for (const auto& [node, kind] : InputKindsFromNames(*root)) node->SetInputSpec({kind});
    }
    // Only an exported program says what holds in every call. Elsewhere a shape is an example.
    if (has_signature && has_ranges) {
      for (const auto& [node, contract] : ContractsFromExportedValues(root->graph())) {
        node->SetContract(contract);
      }
    }
    root->ForEachModule([](const std::string&, const Module&) {});  // Refuses too deep a table.
    AcceptRecords(*root);
  });
  return root;
}

}  // namespace fxir::internal::text
