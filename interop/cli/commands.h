// The commands of the `fxir` program.

#ifndef FXIR_INTEROP_CLI_COMMANDS_H_
#define FXIR_INTEROP_CLI_COMMANDS_H_

#include <array>
#include <memory>

#include "fxir/interop/cli/command.h"

namespace fxir::cli {

std::unique_ptr<Command> MakePrintCommand();
std::unique_ptr<Command> MakeLintCommand();
std::unique_ptr<Command> MakeOptCommand();
std::unique_ptr<Command> MakeMatchCommand();
std::unique_ptr<Command> MakeDiffCommand();
std::unique_ptr<Command> MakeCostCommand();
std::unique_ptr<Command> MakePlanCommand();
std::unique_ptr<Command> MakeLayersCommand();
std::unique_ptr<Command> MakeDrawCommand();
std::unique_ptr<Command> MakeOperatorsCommand();

// In the order of the help.
// clang-format off
inline constexpr std::array kCommands = {
    &MakePrintCommand,
    &MakeLintCommand,
    &MakeOptCommand,
    &MakeMatchCommand,
    &MakeDiffCommand,
    &MakeCostCommand,
    &MakePlanCommand,
    &MakeLayersCommand,
    &MakeDrawCommand,
    &MakeOperatorsCommand,
};
// clang-format on

}  // namespace fxir::cli

#endif  // FXIR_INTEROP_CLI_COMMANDS_H_
