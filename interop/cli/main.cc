// The `fxir` program: hands each command's options to CLI11, and runs the command that was named.

#include <CLI/CLI.hpp>
#include <exception>
#include <iostream>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "absl/strings/str_join.h"
#include "fxir/interop/cli/commands.h"
#include "fxir/interop/extension/plugin.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/version.h"

namespace fxir::cli {
namespace {

constexpr int kErrorStatus = 2;

void AddOption(CLI::App& app, const Option& option) {
  const auto add = [&]<typename T>(T* value) {
    if constexpr (std::is_same_v<T, bool>) {
      return app.add_flag(option.names, *value, option.help);
    } else {
      return app.add_option(option.names, *value, option.help)->type_name(option.value_name);
    }
  };
  CLI::Option* added = std::visit(add, option.value)->required(option.required);
  // Each mention takes one value, so that a positional argument may follow.
  if (option.names.starts_with('-')) added->allow_extra_args(false);
  if (option.choices.empty()) return;
  added->check(CLI::IsMember(option.choices).description(""));
  added->type_name(absl::StrJoin(option.choices, "|"));
}

int Fail(std::string_view message) {
  std::cerr << "fxir: error: " << message << '\n';
  return kErrorStatus;
}

int Main(int argc, char** argv) {
  CLI::App app("Prints, checks, edits and analyses torch.fx graphs, with no need for torch.",
               "fxir");
  app.set_version_flag("--version", "fxir " FXIR_VERSION);
  app.require_subcommand(0, 1);

  std::vector<std::string> plugins;
  std::vector<std::string> names;
  std::vector<std::unique_ptr<Command>> commands;
  for (const auto make : kCommands) {
    Usage usage = commands.emplace_back(make())->Describe();
    usage.options.push_back(
        {"--plugin", &plugins, "Load passes and operators from a shared library", "FILE"});
    CLI::App* subcommand = app.add_subcommand(usage.name, usage.summary)->footer(usage.footer);
    for (const Option& option : usage.options) AddOption(*subcommand, option);
    names.push_back(usage.name);
  }
  app.footer(
      "A graph is a .fxir or .pt2 file, or text: FX's source or printed form, also within a\n"
      "log, or fxir's exact form. '-' is standard input.\n"
      "`fxir COMMAND --help` describes a command.");

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    if (!app.get_subcommands().empty()) {
      return Fail(internal::Cat(error.what(), "; see `fxir ", app.get_subcommands()[0]->get_name(),
                                " --help`"));
    }
    const std::string hint = internal::DidYouMean(argv[1], names);
    return Fail(internal::Cat("'", argv[1], "' is not a command",
                              hint.empty() ? "; see `fxir --help`" : hint));
  }

  for (const std::string& plugin : plugins) LoadPlugin(plugin);
  for (size_t i = 0; i < commands.size(); ++i) {
    if (app.got_subcommand(names[i])) return commands[i]->Run();
  }
  std::cerr << app.help();
  return kErrorStatus;
}

}  // namespace
}  // namespace fxir::cli

int main(int argc, char** argv) {
  try {
    const int status = fxir::cli::Main(argc, argv);
    return std::cout.flush() ? status : fxir::cli::Fail("cannot write to standard output");
  } catch (const std::bad_alloc&) {
    return fxir::cli::Fail("out of memory");
  } catch (const std::exception& error) {
    return fxir::cli::Fail(error.what());
  }
}
