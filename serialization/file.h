// Saving and loading. A `.fxir` file is one protobuf message (fxir.proto) that holds everything but
// the weights' bytes; those go in a safetensors file beside it. See docs/file-format.md.
// Save, Load and FromBytes also take torch.export's `.pt2` archives; see docs/pt2.md.
//
// Writers lint first, and the same module always gives the same bytes. Where behaviour would be
// lost they throw kUnsupported, naming the node and the cause; where only metadata would be, they
// drop the key and report it.
//
// Readers import and run nothing, and what they return passes Lint. They throw kMalformed,
// kUnsupported (a newer format) or kLimitExceeded. A weights file that is missing or wrong is no
// error: its storages have no data, and reading one throws an error that names the file.

#ifndef FXIR_SERIALIZATION_FILE_H_
#define FXIR_SERIALIZATION_FILE_H_

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/graph_module.h"
#include "fxir/ir/tensor.h"

namespace fxir {

struct SaveOptions {
  // If false, tensors keep their types, sizes and ties, and no weights file is written or removed.
  // In a .pt2 file they become meta tensors.
  bool weights = true;
  // If false, stack traces name each source file without its folder.
  bool source_paths = true;
};

struct SaveReport {
  // The metadata keys that some node or module lost for want of a portable form, sorted.
  std::vector<std::string> dropped_meta;
  // As in LoadReport. The saved file still refers to these weights files, by the same names.
  std::vector<std::string> missing_weights;
  // The replaced file's weights files that nothing refers to any more. They were kept because the
  // module had no weights, or lacked the data of some, so they may be the only copy.
  std::vector<std::string> kept_weights{};
};

struct LoadReport {
  // For each weights file that could not be used, a sentence that names it and says why.
  std::vector<std::string> missing_weights;
};

// Writes `path`, and for `model.fxir` the weights as `model.<fingerprint>.safetensors`, streamed in
// bounded memory. A save that throws or is killed leaves the old pair or the new one, with the same
// permissions. The replaced file's weights are removed if the module has all of its own and no
// other file in the folder refers to them; a module that was loaded from them can still read them.
// Refuses to replace a read-only model, a weights file or an archive.
//
// A path that ends in `.pt2` gets one archive instead, which `torch.export.load` reads. It may
// replace another such archive, also the one that the module was loaded from.
SaveReport Save(const GraphModule& gm, const std::filesystem::path& path,
                const SaveOptions& options = {});

// Opens a .fxir file or a .pt2 archive, whatever its name. An archive gives the nodes of torch's
// `program.module()`. O(the graph): the file with the weights is held open, and read only on
// demand.
std::shared_ptr<GraphModule> Load(const std::filesystem::path& path, LoadReport* report = nullptr);

// What Save writes with `weights = false`.
std::string ToBytes(const GraphModule& gm, SaveReport* report = nullptr);

// Reads ToBytes' result, or a file's contents. Weights are looked for in `weights_folder` ("." for
// the current one); with none, no file is touched.
std::shared_ptr<GraphModule> FromBytes(std::string_view bytes,
                                       const std::filesystem::path& weights_folder = {},
                                       LoadReport* report = nullptr);

// Whether `bytes` begin as a `.fxir` file does, even one that is cut short. No text does. O(1).
bool IsFxirFile(std::string_view bytes);

// Whether `storage` lacks its data because its weights file was missing or wrong, rather than
// because it was never saved.
bool IsMissingWeights(const Storage& storage);

// The two files of a save, in memory: a module with its weights, to send to another process.
struct Bundle {
  std::string graph;
  std::string weights;  // Empty if no storage has data.
};

Bundle ToBundle(const GraphModule& gm, SaveReport* report = nullptr);
std::shared_ptr<GraphModule> FromBundle(Bundle bundle, LoadReport* report = nullptr);

}  // namespace fxir

#endif  // FXIR_SERIALIZATION_FILE_H_
