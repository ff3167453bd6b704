#include "fxir/interop/cli/io.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <iostream>
#include <sstream>
#include <system_error>
#include <vector>

#include "absl/strings/str_join.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/file.h"
#include "fxir/serialization/internal/disk.h"
#include "fxir/serialization/parse.h"
#include "fxir/serialization/print.h"
#include "fxir/serialization/python_source.h"

namespace fxir::cli {
namespace {

namespace fs = std::filesystem;
using internal::Cat;

bool IsStandardStream(const std::string& path) { return path.empty() || path == "-"; }

bool IsSavedModule(const fs::path& path) {
  constexpr size_t kEnoughToTell = 64;
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return false;
  std::string start;
  internal::OpenFile(path, O_RDONLY).ReadInto(start, kEnoughToTell);
  return !start.empty() && IsFxirFile(start);
}

std::shared_ptr<GraphModule> ReadStream(const Input& input, LoadReport& report) {
  const std::string contents = ReadAll(input.path);
  const std::string name = input.path == "-" ? "<stdin>" : input.path;
  if (contents.empty()) throw Error(ErrorCode::kMalformed, Cat(name, " is empty"));
  if (IsFxirFile(contents)) return FromBytes(contents, ".", &report);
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

bool HoldsWeights(const Arg& arg) {
  if (arg.kind() != Arg::Kind::kTensor) return std::ranges::any_of(arg, HoldsWeights);
  return arg.as_tensor().has_data() || IsMissingWeights(*arg.as_tensor().storage());
}

bool HasWeights(const GraphModule& root) {
  bool found = false;
  root.ForEachModule([&found](const std::string&, const Module& module) {
    for (const Attributes* table : {&module.parameters(), &module.buffers(), &module.settings()}) {
      for (const auto& [name, value] : *table) found = found || HoldsWeights(value);
    }
  });
  return found;
}

std::string FormatOf(const Output& output) {
  if (!output.format.empty()) return output.format;
  const fs::path extension = fs::path(output.path).extension();
  if (IsStandardStream(output.path) || extension == ".txt" || output.path == "/dev/stdout") {
    return "exact";
  }
  return extension == ".py" ? "python" : "fxir";
}

void WarnOf(const SaveReport& report) {
  if (report.dropped_meta.empty()) return;
  Warn(Cat("metadata that has no saved form is left out: ",
           absl::StrJoin(report.dropped_meta, ", ")));
}

}  // namespace

void Input::AddTo(Usage& usage, bool required) {
  usage.options.push_back({.names = "INPUT",
                           .value = &path,
                           .help = "A .fxir file or a graph as text; '-' for standard input",
                           .required = required});
  usage.options.push_back({"--graph", &index, "Which graph of a text with several, from 0", "N"});
}

std::shared_ptr<GraphModule> Input::Read() const {
  if (path.empty()) {
    throw Error(ErrorCode::kInvalidArgument,
                "INPUT is required: a file, or '-' for standard input");
  }
  LoadReport report;
  std::shared_ptr<GraphModule> module =
      path != "-" && IsSavedModule(path) ? Load(path, &report) : ReadStream(*this, report);
  for (const std::string& sentence : report.missing_weights) Warn(sentence);
  return module;
}

void Output::AddTo(Usage& usage) {
  usage.options.push_back(
      {"-o,--output", &path, "Where to write; standard output by default", "FILE"});
  usage.options.push_back(
      {"--format",
       &format,
       "By default exact for standard output and .txt, python for .py, else fxir",
       "",
       {"fxir", "exact", "fx", "table", "python"}});
  usage.options.push_back(
      {"--no-weights", &no_weights, "Keep the weights' shapes, but not their data"});
}

void Output::Write(const GraphModule& module) const {
  const std::string form = FormatOf(*this);
  if (form == "fxir" && !IsStandardStream(path)) {
    return WarnOf(Save(module, path, {.weights = !no_weights}));
  }
  if (!no_weights && HasWeights(module)) {
    if (!IsStandardStream(path) && IsSavedModule(path)) {
      throw Error(ErrorCode::kInvalidArgument,
                  Cat("text in place of '", path, "' would lose the weights; write another file,",
                      " or pass --no-weights"));
    }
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
  } else if (std::error_code ignored; fs::is_other(path, ignored)) {  // A device or a pipe.
    internal::OpenFile(path, O_WRONLY).Write(contents);
  } else {
    const fs::path target = fs::exists(path, ignored) ? fs::canonical(path) : fs::path(path);
    internal::PendingFile pending(target);
    pending.CopyPermissions(target);
    pending.file().Write(contents);
    pending.file().Sync();
    pending.Commit(target);
  }
}

void Warn(std::string_view message) { std::cerr << "fxir: warning: " << message << '\n'; }

}  // namespace fxir::cli
