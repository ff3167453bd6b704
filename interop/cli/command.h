// What a command of the `fxir` program is made of. Each lives in a file of its own and is listed
// in commands.h; only main.cc sees the argument parser.

#ifndef FXIR_INTEROP_CLI_COMMAND_H_
#define FXIR_INTEROP_CLI_COMMAND_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace fxir::cli {

struct Option {
  // "-o,--output", or for a positional argument a name in capitals: "INPUT".
  std::string names;
  // Where the value goes. A bool is a flag, and a vector an option that may be repeated.
  std::variant<bool*, std::string*, std::vector<std::string>*, std::optional<int64_t>*> value;
  std::string help;
  std::string value_name{};            // For the help: "FILE".
  std::vector<std::string> choices{};  // If not empty, the values that are allowed.
  bool required = false;
};

struct Usage {
  std::string name;
  std::string summary;
  std::vector<Option> options{};
  std::string footer{};  // Examples and notes, for the end of the command's help.
};

class Command {
 public:
  virtual ~Command() = default;

  // The options point into this command, and are filled in before Run.
  virtual Usage Describe() = 0;

  // Returns the exit status. An exception goes to stderr, and the status is then 2.
  virtual int Run() = 0;
};

}  // namespace fxir::cli

#endif  // FXIR_INTEROP_CLI_COMMAND_H_
