// What Load, Save and FromBytes do with an archive.

#include "fxir/serialization/internal/archive_file.h"

#include <fcntl.h>

#include <utility>

#include "fxir/interop/pt2/internal/archive.h"
#include "fxir/interop/pt2/internal/weights.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/internal/file_kind.h"
#include "fxir/serialization/internal/replace.h"

namespace fxir::internal {
namespace {

namespace fs = std::filesystem;

std::shared_ptr<GraphModule> Read(pt2::ZipReader zip) {
  std::shared_ptr<GraphModule> module = pt2::ToModule(pt2::ReadProgram(zip));
  module->Lint();
  return module;
}

// A checkpoint is a zip too. An archive that is cut short or damaged has nothing to lose.
void RefuseReplacingOthers(const fs::path& path) {
  RefuseReplacingModel(path, /*allowed=*/{FileKind::kZip, FileKind::kGraphText});
  if (KindOfFile(path) != FileKind::kZip) return;
  try {
    const pt2::ZipReader zip(std::make_unique<OpenFile>(path, O_RDONLY));
    if (zip.Contains("archive_format") || zip.Contains("serialized_exported_program.json")) return;
  } catch (const Error&) {
    return;
  }
  RefuseReplacingModel(path);
}

bool HoldsWeights(const fs::path& path) {
  if (KindOfFile(path) != FileKind::kZip) return false;
  try {
    pt2::ZipReader zip(std::make_unique<OpenFile>(path, O_RDONLY));
    for (const std::string& name : zip.NamesIn("data/")) {
      const bool is_record = !name.ends_with(".json") && !name.starts_with("data/sample_inputs/");
      if (is_record && zip.TakeStorage(name)->size() > 0) return true;
    }
  } catch (const Error&) {  // Nothing can be read from it.
  }
  return false;
}

}  // namespace

std::shared_ptr<GraphModule> LoadArchive(const fs::path& path) {
  return Read(pt2::ZipReader(std::make_unique<OpenFile>(path, O_RDONLY)));
}

std::shared_ptr<GraphModule> ArchiveFromBytes(std::string bytes) {
  return Read(pt2::ZipReader(std::move(bytes)));
}

SaveReport SaveArchive(const GraphModule& gm, const fs::path& path, bool with_weights) {
  const Destination destination = FindDestination(path);
  RefuseReplacingOthers(destination.path);
  const pt2::Program program = pt2::ToProgram(gm);

  SaveReport report;
  const std::string absent = with_weights ? pt2::FindAbsentWeight(*program.module) : "";
  if (!absent.empty()) {
    if (HoldsWeights(destination.path)) {
      throw Error(ErrorCode::kInvalidArgument,
                  Cat("the module has no data for '", absent, "', and the archive's own weights ",
                      "would be lost; write another file, or save without weights"));
    }
    report.missing_weights.push_back(
        Cat("the module has no data for '", absent, "'; such weights are saved as meta tensors"));
  }
  ReplaceFile(path, [&](OpenFile& file) {
    // A pipe cannot go back to fill in a header.
    std::string whole;
    const pt2::ZipWriter::Sink in_place = [&](uint64_t offset, std::string_view bytes) {
      file.WriteAt(offset, bytes);
    };
    report.dropped_meta = pt2::WriteProgram(
        program, destination.is_stream ? pt2::ZipWriter::SinkInto(whole) : in_place, with_weights);
    file.Write(whole);
  });
  return report;
}

}  // namespace fxir::internal
