// The text reader, on any text.

#include <cstddef>
#include <cstdint>
#include <memory>

#include "fxir/serialization/parse.h"
#include "fxir/tests/fuzz/exercise.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::shared_ptr<fxir::GraphModule> gm;
  if (fxir::Succeeds([&] { gm = fxir::Parse({data, size}); })) fxir::Exercise(*gm);
  return 0;
}
