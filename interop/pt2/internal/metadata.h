// A node's metadata in an archive: a few keys, each with a string in a format of its own.

#ifndef FXIR_INTEROP_PT2_INTERNAL_METADATA_H_
#define FXIR_INTEROP_PT2_INTERNAL_METADATA_H_

#include <set>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/string_view.h"
#include "fxir/interop/pt2/internal/json.h"
#include "fxir/ir/meta.h"

namespace fxir::internal::pt2 {

// Shares what repeats. It must not outlive the document.
class MetadataReader {
 public:
  // All but the value. `from_node`, torch's log of the passes that made the node, is skipped.
  Meta Read(const Json& metadata);

 private:
  absl::flat_hash_map<absl::string_view, SharedText> traces_;
  absl::flat_hash_map<absl::string_view, Scope> scopes_;
};

// Appends the JSON object, and adds the keys that it cannot hold to `dropped`.
void AppendMetadata(std::string& out, const Meta& meta, std::set<std::string>& dropped);

// The key `custom` of a node or a graph, as JSON within a string.
Arg ReadCustom(const Json& text);
void AppendCustom(std::string& entries, const Arg& custom, std::set<std::string>& dropped);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_METADATA_H_
