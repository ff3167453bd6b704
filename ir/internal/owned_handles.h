// Which of the host's objects a module keeps alive on its own, for the host's garbage collector.

#ifndef FXIR_IR_INTERNAL_OWNED_HANDLES_H_
#define FXIR_IR_INTERNAL_OWNED_HANDLES_H_

#include <functional>

#include "fxir/ir/module.h"
#include "fxir/ir/opaque.h"

namespace fxir::internal {

// Visits, once each, handles that are proved to be destroyed if `module` is. It leaves out those
// that another module shares, and those inside a Tensor or a Value, whose owners it cannot count.
// O(size).
void ForEachOwnedHandle(const Module& module, const std::function<void(const Opaque&)>& visit);

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_OWNED_HANDLES_H_
