// A .pt2 archive to a Program, and back. Nothing in an archive is evaluated or unpickled, and
// whatever is not understood is refused by name. See docs/pt2.md.

#ifndef FXIR_INTEROP_PT2_INTERNAL_ARCHIVE_H_
#define FXIR_INTEROP_PT2_INTERNAL_ARCHIVE_H_

#include <string>
#include <vector>

#include "fxir/interop/pt2/internal/program.h"
#include "fxir/interop/pt2/internal/zip.h"

namespace fxir::internal::pt2 {

Program ReadProgram(ZipReader& zip);

// Returns the keys of the metadata that an archive cannot hold, sorted. Without `with_data`, the
// weights become meta tensors.
std::vector<std::string> WriteProgram(const Program& program, ZipWriter::Sink sink, bool with_data);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_ARCHIVE_H_
