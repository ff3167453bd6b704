// The library's one table of private functions.

#include "fxir/interop/extension/internal/private_api.h"

namespace fxir {

const PrivateApi& Private() {
  static constexpr PrivateApi kTable;
  return kTable;
}

}  // namespace fxir
