// The reader of a weights file's header, on any bytes. The graph loads whatever they are, and each
// weight that it then claims to have can be read.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>

#include "fxir/serialization/file.h"
#include "fxir/serialization/parse.h"
#include "fxir/tests/fuzz/exercise.h"

namespace {

// make_seeds finds this, and so starts the corpus with the right weights file.
constexpr const char* kModel = R"(
  graph():
    %weight = get_attr[target=weight]
    return weight

  @weight = parameter float32[2, 2] {data=[1, 2, 3, 4]}
  @flags = buffer bool[1] {data=[1]})";

void LoadWith(const std::string& weights) {
  static const std::string graph = fxir::ToBundle(*fxir::Parse(kModel)).graph;
  fxir::LoadReport report;
  const auto gm = fxir::FromBundle({graph, weights}, &report);
  const bool has_data = gm->FindParameter("weight")->as_tensor().has_data();
  fxir::Require(has_data || !report.missing_weights.empty(), "missing weights are reported");
  if (has_data) gm->FindParameter("weight")->as_tensor().ToValues();
  if (report.missing_weights.empty()) fxir::FromBundle(fxir::ToBundle(*gm));
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::string weights(data, size);
  // Mostly mend the header's size, or no mutation that adds or removes a byte would get past it.
  const size_t header_end = weights.rfind('}');
  if (size % 8 != 0 && header_end != weights.npos && header_end >= sizeof(uint64_t)) {
    const uint64_t header_size = header_end + 1 - sizeof(uint64_t);
    std::memcpy(weights.data(), &header_size, sizeof header_size);
  }
  LoadWith(weights);
  return 0;
}
