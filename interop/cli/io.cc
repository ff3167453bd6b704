// Reading a module from a file, a pipe or text, and writing one without destroying another.

#include "fxir/interop/cli/io.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/file.h"
#include "fxir/serialization/internal/archive_file.h"
#include "fxir/serialization/internal/disk.h"
#include "fxir/serialization/internal/file_kind.h"
#include "fxir/serialization/internal/replace.h"
#include "fxir/serialization/internal/source_paths.h"
#include "fxir/serialization/parse.h"
#include "fxir/serialization/print.h"
#include "fxir/serialization/python_source.h"

namespace fxir::cli {
namespace {

namespace fs = std::filesystem;
using internal::Cat;
using internal::FileKind;

bool IsStandardStream(const std::string& path) { return path.empty() || path == "-"; }

bool IsSavedModule(const fs::path& path) { return internal::KindOfFile(path) == FileKind::kFxir; }

bool StartsSavedModule(std::string_view head) {
  return IsFxirFile(head) || internal::KindOfBytes(head) == FileKind::kZip;
}

// Refuses a file of another kind, or too long a text, before it has read much.
std::string ReadContents(const std::string& path, bool may_be_saved) {
  constexpr size_t kChunk = size_t{1} << 20;
  internal::OpenFile file =
      path == "-" ? internal::OpenFile::StandardInput() : internal::OpenFile(path, O_RDONLY);
  const std::string name = file.path().string();
  std::string contents;
  bool has_more = file.ReadInto(contents, internal::kHeadSize);
  const bool is_saved = StartsSavedModule(contents);
  const std::string_view kind =
      is_saved ? "a saved model" : internal::DescribeForeignFile(contents);
  if (is_saved ? !may_be_saved : !kind.empty() || internal::IsBinary(contents)) {
    throw Error(ErrorCode::kMalformed, Cat("cannot load '", name, "': it is not ",
                                           may_be_saved ? "a .fxir file, a .pt2 file or " : "",
                                           "text", kind.empty() ? "" : ", but ", kind));
  }
  const uint64_t size = file.RegularSize().value_or(0);
  while (has_more) {
    if (!is_saved && std::max<uint64_t>(size, contents.size()) > kMaxTextSize) {
      throw Error(ErrorCode::kLimitExceeded, Cat(name, ": a text may have 1 GiB"));
    }
    has_more = file.ReadInto(contents, kChunk);
  }
  return contents;
}

ParseOptions OptionsFor(const std::string& graph) {
  int64_t index = 0;
  if (!absl::SimpleAtoi(graph, &index)) return {.banner = graph};
  if (index < 0) throw Error(ErrorCode::kInvalidArgument, "--graph counts from 0");
  return {.index = static_cast<size_t>(index)};
}

std::shared_ptr<GraphModule> ReadStream(const Input& input, LoadReport& report) {
  const std::string name = input.path == "-" ? "<stdin>" : input.path;
  const std::string contents = ReadContents(input.path, /*may_be_saved=*/true);
  if (contents.empty()) throw Error(ErrorCode::kMalformed, Cat(name, " is empty"));
  if (StartsSavedModule(contents)) return FromBytes(contents, ".", &report);

  ParseReport parsed;
  std::shared_ptr<GraphModule> module = Parse(contents, name, OptionsFor(input.graph), &parsed);
  for (const std::string& warning : parsed.warnings) Warn(warning);
  try {
    module->Lint();
  } catch (const Error& error) {
    throw Error(error.code(), Cat(name, ": ", error.what()), error.node());
  }
  return module;
}

// What a module's table has in the way of weights.
struct WeightsCensus {
  bool has_data = false;    // Some tensor has its data, or knows which file it is in.
  bool lacks_data = false;  // Some tensor has neither, or a graph came without its table.

  explicit WeightsCensus(const GraphModule& root) {
    root.ForEachModule([this](const std::string&, const Module& module) {
      lacks_data |= module.as_graph_module() != nullptr && module.as_graph_module()->is_bare();
      for (const Attributes* table :
           {&module.parameters(), &module.buffers(), &module.settings()}) {
        for (const auto& [name, value] : *table) Count(value);
      }
    });
  }

  void Count(const Arg& arg) {
    for (const Arg& item : arg) Count(item);
    if (arg.kind() != Arg::Kind::kTensor) return;
    const Storage& storage = *arg.as_tensor().storage();
    if (storage.size() == 0) return;
    (storage.has_data() || IsMissingWeights(storage) ? has_data : lacks_data) = true;
  }
};

// Whether the file refers to weights that `module` only describes, as one read from text does. A
// file that does not load has nothing to lose.
bool WouldLoseWeights(const GraphModule& module, const std::string& path) {
  if (!IsSavedModule(path) || !WeightsCensus(module).lacks_data) return false;
  try {
    return WeightsCensus(*Load(path)).has_data;
  } catch (const Error&) {
    return false;
  }
}

std::string FormatOf(const Output& output) {
  if (internal::IsArchivePath(output.path)) {
    if (output.format.empty()) return "pt2";
    throw Error(ErrorCode::kInvalidArgument,
                Cat("'", output.path, "' is written as a .pt2 archive; leave --format out"));
  }
  if (!output.format.empty()) return output.format;
  const fs::path extension = fs::path(output.path).extension();
  if (IsStandardStream(output.path) || extension == ".txt" || output.path == "/dev/stdout") {
    return "exact";
  }
  return extension == ".py" ? "python" : "fxir";
}

void WarnOf(const SaveReport& report) {
  for (const std::string& path : report.kept_weights) {
    Warn(Cat("the replaced file's weights stay in '", path, "', which nothing refers to now"));
  }
  if (report.dropped_meta.empty()) return;
  Warn(Cat("metadata that has no saved form is left out: ",
           absl::StrJoin(report.dropped_meta, ", ")));
}

}  // namespace

void Input::AddTo(Usage& usage, bool required) {
  usage.options.push_back(
      {.names = "INPUT",
       .value = &path,
       .help = "A .fxir or .pt2 file, or a graph as text; '-' for standard input",
       .required = required});
  usage.options.push_back({"--graph", &graph,
                           "Which graph of a text with several: its index from 0, or its banner",
                           "N"});
}

std::shared_ptr<GraphModule> Input::Read() const {
  if (path.empty()) {
    throw Error(ErrorCode::kInvalidArgument,
                "INPUT is required: a file, or '-' for standard input");
  }
  LoadReport report;
  const bool is_saved =
      path != "-" && (IsSavedModule(path) || internal::KindOfFile(path) == FileKind::kZip);
  std::shared_ptr<GraphModule> module = is_saved ? Load(path, &report) : ReadStream(*this, report);
  for (const std::string& sentence : report.missing_weights) Warn(sentence);
  return module;
}

void Output::AddTo(Usage& usage) {
  usage.options.push_back(
      {"-o,--output", &path, "Where to write; standard output by default", "FILE"});
  usage.options.push_back({"--format",
                           &format,
                           "By default exact for standard output and .txt, python for .py, an "
                           "archive for .pt2, else fxir",
                           "",
                           {"fxir", "exact", "fx", "table", "python"}});
  usage.options.push_back(
      {"--no-weights", &no_weights, "Keep the weights' shapes, but not their data"});
  usage.options.push_back({"--no-source-paths", &no_source_paths,
                           "In stack traces, name each source file without its folder"});
}

void Output::Write(const GraphModule& module) const {
  if (no_source_paths) {
    return Output{path, format, no_weights}.Write(*internal::WithoutSourcePaths(module));
  }
  const std::string form = FormatOf(*this);
  if (form == "pt2") {
    const SaveReport report = Save(module, path, {.weights = !no_weights});
    for (const std::string& sentence : report.missing_weights) Warn(sentence);
    return WarnOf(report);
  }
  const bool is_file = !IsStandardStream(path);
  if (is_file && !no_weights &&
      (form == "fxir" ? WouldLoseWeights(module, path) : IsSavedModule(path))) {
    throw Error(
        ErrorCode::kInvalidArgument,
        Cat(form == "fxir" ? "a module without its weights' data" : "text", " in place of '", path,
            "' would lose the weights; write another file, or pass --no-weights"));
  }
  if (is_file && form == "fxir") return WarnOf(Save(module, path, {.weights = !no_weights}));
  if (is_file) internal::RefuseReplacingModel(path, {FileKind::kFxir, FileKind::kGraphText});
  if (!no_weights && WeightsCensus(module).has_data) {
    Warn("the weights are left out; -o FILE.fxir keeps them, and --no-weights silences this");
  }
  if (form != "fxir") return WriteAll(path, Render(module, form));
  if (isatty(STDOUT_FILENO) != 0) {
    throw Error(ErrorCode::kInvalidArgument, "a .fxir file is not for a terminal; pass -o FILE");
  }
  SaveReport report;
  WriteAll(path, ToBytes(module, &report));
  WarnOf(report);
}

std::string Render(const GraphModule& module, std::string_view format) {
  if (format == "exact") return ToText(module);
  if (format == "python") return ToPython(module);
  if (format == "readable") return ToReadable(module);
  if (format == "signature") return module.signature().ToString();
  if (format == "table") return ToTable(module.graph());
  return ToString(module.graph()) + "\n";
}

std::string ReadAll(const std::string& path) { return ReadContents(path, /*may_be_saved=*/false); }

void WriteAll(const std::string& path, std::string_view contents) {
  if (IsStandardStream(path) || path == "/dev/stdout") {
    std::cout << contents;
  } else {
    internal::ReplaceFile(path, [contents](internal::OpenFile& file) { file.Write(contents); });
  }
}

void Warn(std::string_view message) { std::cerr << "fxir: warning: " << message << '\n'; }

}  // namespace fxir::cli
