// `fxir diff`: what differs between two modules, whatever their nodes are named.

#include <iostream>
#include <memory>
#include <string>

#include "fxir/interop/cli/commands.h"
#include "fxir/interop/cli/io.h"
#include "fxir/ir/error.h"
#include "fxir/serialization/compare.h"

namespace fxir::cli {
namespace {

class DiffCommand final : public Command {
 public:
  Usage Describe() override {
    return {
        .name = "diff",
        .summary = "Show what differs between two graphs, whatever their nodes are named",
        .options = {{.names = "A",
                     .value = &a_.path,
                     .help = "A .fxir or .pt2 file, or a graph as text; '-' for standard input",
                     .required = true},
                    {.names = "B", .value = &b_.path, .help = "Another", .required = true},
                    {"--graph-a", &a_.graph,
                     "Which graph of A, if it is a text with several: its index or banner", "N"},
                    {"--graph-b", &b_.graph, "The same for B", "N"},
                    {"--no-table", &no_table_, "Leave out modules, weights and nested graphs"},
                    {"--values", &options_.values,
                     "Also compare the recorded shapes and the contract"},
                    {"--weights", &options_.weights, "Also compare the weights' elements"}},
        .footer = "The status is 0 if nothing differs, 1 if something does, and 2 on an error."};
  }

  int Run() override {
    if (a_.path == "-" && b_.path == "-") {
      throw Error(ErrorCode::kInvalidArgument, "only one of A and B can be standard input");
    }
    const std::shared_ptr<GraphModule> a = a_.Read();
    const std::shared_ptr<GraphModule> b = b_.Read();
    options_.table = !no_table_;
    if (options_.table && a->is_bare() != b->is_bare()) {
      Warn((a->is_bare() ? a_ : b_).path + " has no module table, so only the nodes are compared");
      options_.table = false;
    }
    const std::string diff = Diff(*a, *b, options_);
    if (diff.empty()) return 0;
    std::cout << "--- " << a_.path << "\n+++ " << b_.path << '\n' << diff;
    return 1;
  }

 private:
  Input a_;
  Input b_;
  bool no_table_ = false;
  CompareOptions options_;
};

}  // namespace

std::unique_ptr<Command> MakeDiffCommand() { return std::make_unique<DiffCommand>(); }

}  // namespace fxir::cli
