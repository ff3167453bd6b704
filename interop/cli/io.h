// The reading and writing that all commands share.

#ifndef FXIR_INTEROP_CLI_IO_H_
#define FXIR_INTEROP_CLI_IO_H_

#include <memory>
#include <string>
#include <string_view>

#include "fxir/interop/cli/command.h"
#include "fxir/ir/graph_module.h"

namespace fxir::cli {

// A graph to read: a .fxir file, a .pt2 archive or text, told apart by content, from a path or `-`.
struct Input {
  std::string path;
  std::string graph;  // Among those of a text: an index or a banner.

  // Adds the positional INPUT, and --graph. Read refuses an INPUT that was optional and left out.
  void AddTo(Usage& usage, bool required = true);

  std::shared_ptr<GraphModule> Read() const;
};

// Where a module goes, and in which form.
struct Output {
  std::string path = "-";
  std::string format;
  bool no_weights = false;
  bool no_source_paths = false;

  // Adds -o, --format, --no-weights and --no-source-paths.
  void AddTo(Usage& usage);

  // Warns of what the form leaves out, and without --no-weights refuses to replace a saved model
  // by text, or by a module that lacks its weights.
  void Write(const GraphModule& module) const;
};

// The module as "fx", "exact", "table", "python", "readable" or "signature" text.
std::string Render(const GraphModule& module, std::string_view format);

// All of a text file, or of standard input for `-`. Another kind of file is refused unread.
std::string ReadAll(const std::string& path);

// Replaces a file whole or not at all. `-` and the empty path are standard output.
void WriteAll(const std::string& path, std::string_view contents);

// "fxir: warning: ..." on stderr.
void Warn(std::string_view message);

}  // namespace fxir::cli

#endif  // FXIR_INTEROP_CLI_IO_H_
