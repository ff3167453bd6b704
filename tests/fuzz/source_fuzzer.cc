// The reader of Python source, with the cleaning of logs before it and the writers after it.

#include <cstddef>
#include <memory>
#include <string>

#include "fxir/serialization/parse.h"
#include "fxir/serialization/print.h"
#include "fxir/serialization/python_source.h"
#include "fxir/tests/fuzz/exercise.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  // Without a choice, with an index and with a banner.
  const fxir::ParseOptions choices[] = {{}, {.index = 1}, {.banner = "forward graph"}};
  for (const fxir::ParseOptions& options : choices) {
    std::shared_ptr<fxir::GraphModule> gm;
    fxir::ParseReport report;
    if (!fxir::Succeeds([&] { gm = fxir::Parse({data, size}, "log", options, &report); })) continue;
    fxir::ToText(*gm);
    std::string readable;
    if (fxir::Succeeds([&] { readable = fxir::ToReadable(*gm); })) {
      fxir::Succeeds([&] { fxir::Parse(readable); });
    }
    fxir::Analyse(*gm);
  }
  return 0;
}
