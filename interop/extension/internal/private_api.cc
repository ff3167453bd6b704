// The library's one table of private functions.

#include "fxir/interop/extension/internal/private_api.h"

#include "fxir/interop/extension/internal/program_api.h"

namespace fxir {

const ProgramApi& Programs() {
  static constexpr ProgramApi kTable;
  return kTable;
}

const PrivateApi& Private() {
  static constexpr PrivateApi kTable;
  return kTable;
}

}  // namespace fxir
