// A plugin that fails as it is initialised.

#include <stdexcept>

#include "fxir/interop/extension/plugin.h"

FXIR_PLUGIN() { throw std::runtime_error("no licence"); }
