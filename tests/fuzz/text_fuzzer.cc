// The text reader, on any text.

#include <cstddef>
#include <cstdint>
#include <memory>

#include "fxir/serialization/parse.h"
#include "fxir/serialization/print.h"
#include "fxir/tests/fuzz/exercise.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::shared_ptr<fxir::GraphModule> gm;
  if (!fxir::Succeeds([&] { gm = fxir::Parse({data, size}); })) return 0;
  // Text may hold a graph that is yet to be mended, as an edit may leave one. The CLI refuses it.
  if (fxir::Succeeds([&] { gm->Lint(); })) {
    fxir::Exercise(*gm);
  } else {
    fxir::ToText(*gm);
    fxir::Analyse(*gm);
  }
  return 0;
}
