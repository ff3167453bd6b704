// Rewrites each distinct stack trace once.

#include "fxir/serialization/internal/source_paths.h"

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

std::string WithoutFolders(std::string_view trace) {
  constexpr std::string_view kOpening = "File \"";
  std::string out;
  for (size_t at = trace.find(kOpening); at != trace.npos; at = trace.find(kOpening)) {
    out += trace.substr(0, at + kOpening.size());
    trace.remove_prefix(at + kOpening.size());
    const size_t separator = trace.substr(0, trace.find_first_of("\"\n")).find_last_of("/\\");
    if (separator != trace.npos) trace.remove_prefix(separator + 1);
  }
  out += trace;
  return out;
}

// FX notes where the traced function is defined, in a dict among the module's metadata.
void ShortenCodeFileName(Attributes& meta) {
  constexpr std::string_view kKey = "graph:_co_fields";
  Arg fields = meta.Get(kKey);
  if (fields.kind() == Arg::Kind::kOpaque) fields = fields.as_opaque()->Portable();
  if (fields.kind() != Arg::Kind::kDict) return;
  std::vector<Arg> items(fields.begin(), fields.end());
  for (size_t i = 0; i < items.size(); i += 2) {
    if (items[i] != Arg("co_filename") || !items[i + 1].is_string()) continue;
    const std::string path(items[i + 1].text());
    items[i + 1] = path.substr(path.find_last_of("/\\") + 1);
  }
  meta.Set(kKey, Arg::Container(Arg::Kind::kDict, items));
}

}  // namespace

std::shared_ptr<GraphModule> WithoutSourcePaths(const GraphModule& gm) {
  std::shared_ptr<GraphModule> copy = gm.Clone();
  absl::flat_hash_map<std::string, SharedText> rewritten;
  copy->ForEachGraph([&](const std::string&, GraphModule& each) {
    ShortenCodeFileName(each.meta());
    for (Node* node : each.graph().nodes()) {
      if (node->meta().stack_trace.empty()) continue;
      Meta meta = node->meta();
      SharedText& trace = rewritten[Piece(meta.stack_trace.view())];
      if (trace.empty()) trace = WithoutFolders(meta.stack_trace.view());
      meta.stack_trace = trace;
      node->SetMeta(std::move(meta));
    }
  });
  return copy;
}

}  // namespace fxir::internal
