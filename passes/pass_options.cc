#include "fxir/passes/pass_options.h"

#include <array>
#include <cstddef>

namespace fxir {

std::string PassOption::usage() const {
  constexpr std::array kValues = {"", "=N", "=X", "=TEXT", "=TEXT..."};
  return name + kValues.at(static_cast<size_t>(kind));
}

}  // namespace fxir
