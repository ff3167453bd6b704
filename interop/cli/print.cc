// `fxir print`: a graph in one of the text forms.

#include "fxir/serialization/print.h"

#include <memory>
#include <string>

#include "fxir/interop/cli/commands.h"
#include "fxir/interop/cli/io.h"

namespace fxir::cli {
namespace {

class PrintCommand final : public Command {
 public:
  Usage Describe() override {
    Usage usage{
        .name = "print",
        .summary = "Show a graph as text, as a table or as Python",
        .footer =
            "Formats:\n"
            "  fx         what print(gm.graph) gives\n"
            "  exact      with quoted strings, shapes, modules and nested graphs; reads back\n"
            "  brief      exact, without scopes, traces and other metadata\n"
            "  table      as gm.graph.print_tabular()\n"
            "  python     the source of forward(self, ...), with its imports\n"
            "  readable   as gm.print_readable(), with shapes and nested graphs; reads back\n"
            "  signature  what each input and result is"};
    input_.AddTo(usage);
    usage.options.push_back({"--format",
                             &format_,
                             "fx by default",
                             "",
                             {"fx", "exact", "brief", "table", "python", "readable", "signature"}});
    return usage;
  }

  int Run() override {
    const std::shared_ptr<GraphModule> module = input_.Read();
    WriteAll("-",
             format_ == "brief" ? ToText(*module, {.metadata = false}) : Render(*module, format_));
    return 0;
  }

 private:
  Input input_;
  std::string format_ = "fx";
};

}  // namespace

std::unique_ptr<Command> MakePrintCommand() { return std::make_unique<PrintCommand>(); }

}  // namespace fxir::cli
