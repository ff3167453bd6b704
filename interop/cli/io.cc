// Reading a module from a file, a pipe or text, and writing one without destroying another.

#include "fxir/interop/cli/io.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>
#include <iostream>
#include <sstream>
#include <vector>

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

std::shared_ptr<GraphModule> ReadStream(const Input& input, LoadReport& report) {
  const std::string contents = ReadAll(input.path);
  const std::string name = input.path == "-" ? "<stdin>" : input.path;
  if (contents.empty()) throw Error(ErrorCode::kMalformed, Cat(name, " is empty"));
  if (IsFxirFile(contents) || internal::KindOfBytes(contents) == FileKind::kZip) {
    return FromBytes(contents, ".", &report);
  }
  // FromBytes knows the other kinds of file that a model comes in, and says what to do with each.
  const bool is_utf16 = contents.starts_with("\xff\xfe") || contents.starts_with("\xfe\xff");
  const bool is_binary = !is_utf16 && contents.find('\0') != contents.npos;
  if (is_binary && contents.find("[target=") == contents.npos) {
    return fs::is_regular_file(input.path) ? Load(input.path) : FromBytes(contents);
  }

  if (input.index.value_or(0) < 0)
    throw Error(ErrorCode::kInvalidArgument, "--graph counts from 0");
  ParseOptions options;
  if (input.index) options.index = static_cast<size_t>(*input.index);
  std::shared_ptr<GraphModule> module = Parse(contents, name, options);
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
  usage.options.push_back({"--graph", &index, "Which graph of a text with several, from 0", "N"});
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
  if (format == "signature") return module.signature().ToString();
  if (format == "table") return ToTable(module.graph());
  return ToString(module.graph()) + "\n";
}

std::string ReadAll(const std::string& path) {
  constexpr size_t kChunk = size_t{1} << 20;
  if (path == "-") {
    std::ostringstream contents;
    contents << std::cin.rdbuf();
    return std::move(contents).str();
  }
  internal::OpenFile file(path, O_RDONLY);
  std::string contents;
  while (file.ReadInto(contents, kChunk)) {
  }
  return contents;
}

void WriteAll(const std::string& path, std::string_view contents) {
  if (IsStandardStream(path) || path == "/dev/stdout") {
    std::cout << contents;
  } else {
    internal::ReplaceFile(path, [contents](internal::OpenFile& file) { file.Write(contents); });
  }
}

void Warn(std::string_view message) { std::cerr << "fxir: warning: " << message << '\n'; }

}  // namespace fxir::cli
