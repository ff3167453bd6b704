// make_seeds CORPUS FOLDER...: starts the fuzzers' corpora from the graphs under these folders.
// They are the .fxir and .pt2 files, and each raw string in a C++ test that holds a graph as text.

#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <sstream>
#include <string>
#include <string_view>

#include "fxir/fxir.h"
#include "fxir/interop/pt2/internal/zip.h"

namespace {

namespace fs = std::filesystem;

void Keep(const fs::path& corpus, std::string_view seed) {
  fs::create_directories(corpus);
  const std::string name = "seed-" + std::to_string(std::hash<std::string_view>()(seed));
  std::ofstream(corpus / name, std::ios::binary) << seed;
}

void KeepModule(const fs::path& corpora, const fxir::GraphModule& gm) {
  const fxir::Bundle bundle = fxir::ToBundle(gm);
  Keep(corpora / "file", bundle.graph);
  Keep(corpora / "weights", bundle.weights);
  Keep(corpora / "text", fxir::ToText(gm));
  Keep(corpora / "source", fxir::ToReadable(gm));
}

// Whole, and as the lines of JSON that archive_fuzzer.cc packs.
void KeepArchive(const fs::path& corpora, const fs::path& path) {
  std::ifstream in(path, std::ios::binary);
  const std::string bytes(std::istreambuf_iterator<char>(in), {});
  fxir::internal::pt2::ZipReader zip(bytes);
  Keep(corpora / "archive", bytes);
  Keep(corpora / "archive", zip.TakeText("models/model.json") + "\n" +
                                zip.TakeText("data/weights/model_weights_config.json") + "\n" +
                                zip.TakeText("data/constants/model_constants_config.json"));
}

// Alone, and twice in a log of two ranks.
void KeepSource(const fs::path& corpora, const std::string& text) {
  Keep(corpora / "source", text);
  std::string log;
  std::istringstream lines(" ===== Forward graph 0 =====\n" + text);
  for (std::string line; std::getline(lines, line);) {
    for (const char* rank : {"[rank0]:", "[rank1]:V1225 06:01:02.1 42 a.py:7] [0/0] "}) {
      log.append(rank).append(line).append("\n");
    }
  }
  Keep(corpora / "source", log);
}

void KeepGraphsOfTest(const fs::path& corpora, const fs::path& test) {
  std::ifstream in(test);
  const std::string source(std::istreambuf_iterator<char>(in), {});
  for (size_t start = source.find("R\"("); start != source.npos;
       start = source.find("R\"(", start)) {
    start += 3;
    const std::string text = source.substr(start, source.find(")\"", start) - start);
    for (const char* mark : {"def forward(", "lowered graph():", "Graph fragment:"}) {
      if (text.find(mark) != text.npos) KeepSource(corpora, text);
    }
    if (text.find("target=") == text.npos) continue;
    Keep(corpora / "text", text);
    try {
      KeepModule(corpora, *fxir::Parse(text));
    } catch (const fxir::Error&) {  // A fragment, or a test of a refusal: a seed as text only.
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  for (int i = 2; i < argc; ++i) {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(argv[i])) {
      const fs::path& path = entry.path();
      if (path.extension() == ".cc") KeepGraphsOfTest(argv[1], path);
      if (path.extension() == ".pt2") KeepArchive(argv[1], path);
      if (path.extension() == ".fxir" && path.stem() != "padded") {  // That one is slow to print.
        KeepModule(argv[1], *fxir::Load(path));
      }
    }
  }
}
