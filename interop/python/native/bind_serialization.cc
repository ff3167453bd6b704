// Files, bytes and text. A writer also returns the metadata keys that it dropped, and a reader
// what it has to say of missing weights.

#include <nanobind/stl/tuple.h>

#include "absl/container/flat_hash_map.h"
#include "fxir/interop/python/native/bindings.h"
#include "fxir/interop/python/native/gil.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/ir/graph_module.h"
#include "fxir/serialization/file.h"
#include "fxir/serialization/parse.h"
#include "fxir/serialization/print.h"
#include "fxir/serialization/python_source.h"

namespace fxir::python {
namespace {

using namespace nb::literals;

constexpr auto kOwnData = LongWork::Data::kOwn;

nb::bytes ToPyBytes(std::string_view bytes) { return nb::bytes(bytes.data(), bytes.size()); }

std::vector<nb::str> ToMessages(const std::vector<std::string>& sentences) {
  std::vector<nb::str> messages;
  messages.reserve(sentences.size());
  for (const std::string& sentence : sentences) messages.push_back(ToMessage(sentence));
  return messages;
}

// A contract crosses to torch as the file of a graph that has only the placeholders.
std::string PackContract(const GraphModule& module) {
  const auto packed = GraphModule::Create();
  for (const Node* node : module.graph().FindNodes(Op::kPlaceholder)) {
    packed->graph().Placeholder(node->target())->SetContract(node->contract());
  }
  return ToBytes(*packed);
}

void UnpackContract(GraphModule& module, std::string_view bytes) {
  const auto packed = FromBytes(bytes);
  absl::flat_hash_map<std::string, InputContract> by_target;
  for (const Node* node : packed->graph().nodes())
    by_target[node->target().str()] = node->contract();
  for (Node* node : module.graph().FindNodes(Op::kPlaceholder)) {
    const auto found = by_target.find(node->target().str());
    if (found != by_target.end()) node->SetContract(found->second);
  }
}

}  // namespace

void BindSerialization(nb::module_& m) {
  m.def("save",
        [](const GraphModule& module, const nb::bytes& path, bool weights, bool source_paths) {
          // Of a copy, so that other threads need not wait for the disk.
          const std::shared_ptr<GraphModule> copy = module.Clone();
          const std::string_view name = ViewBytes(path);
          SaveReport report = CallWithoutGil(
              [&] { return Save(*copy, name, {.weights = weights, .source_paths = source_paths}); },
              kOwnData);
          for (const std::string& kept : report.kept_weights) {
            report.missing_weights.push_back("the replaced file's weights stay in '" + kept +
                                             "', which nothing refers to now");
          }
          return std::pair(std::move(report.dropped_meta), ToMessages(report.missing_weights));
        });
  m.def("pack_contract", [](const GraphModule& module) { return ToPyBytes(PackContract(module)); });
  m.def("unpack_contract", [](GraphModule& module, const nb::bytes& bytes) {
    UnpackContract(module, ViewBytes(bytes));
  });
  m.def("load", [](const nb::bytes& path) {
    LoadReport report;
    const std::string_view name = ViewBytes(path);
    auto module = CallWithoutGil([&] { return Load(name, &report); }, kOwnData);
    return std::pair(std::move(module), ToMessages(report.missing_weights));
  });
  m.def("to_bytes", [](const GraphModule& module) {
    SaveReport report;
    const std::string bytes = CallWithoutGil([&] { return ToBytes(module, &report); });
    return std::pair(ToPyBytes(bytes), std::move(report.dropped_meta));
  });
  m.def("from_bytes", [](const nb::bytes& bytes) {
    const std::string_view data = ViewBytes(bytes);
    const WithoutGil unlocked(kOwnData);
    return FromBytes(data);
  });
  m.def("to_bundle", [](const GraphModule& module) {
    SaveReport report;
    const Bundle bundle = CallWithoutGil([&] { return ToBundle(module, &report); });
    return std::tuple(ToPyBytes(bundle.graph), ToPyBytes(bundle.weights),
                      std::move(report.dropped_meta));
  });
  m.def("from_bundle", [](const nb::bytes& graph, const nb::bytes& weights) {
    return FromBundle({std::string(ViewBytes(graph)), std::string(ViewBytes(weights))});
  });

  m.def(
      "parse",
      [](std::string_view text, std::optional<size_t> index, const std::string& banner) {
        ParseReport report;
        std::shared_ptr<GraphModule> module;
        {
          const WithoutGil unlocked(kOwnData);
          module = Parse(text, "<text>", {.index = index, .banner = banner}, &report);
        }
        return std::pair(std::move(module), ToMessages(report.warnings));
      },
      "text"_a, "index"_a.none(), "banner"_a);
  m.def("to_text", [](const GraphModule& module, bool values, bool metadata) {
    const WithoutGil unlocked;
    return ToText(module, {.values = values, .metadata = metadata});
  });
  m.def("to_python", [](const GraphModule& module) {
    const WithoutGil unlocked;
    return ToPython(module);
  });
}

}  // namespace fxir::python
