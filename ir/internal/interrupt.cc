// Holds the host's handler.

#include "fxir/ir/internal/interrupt.h"

#include <atomic>

namespace fxir::internal {
namespace {

std::atomic<void (*)()> interrupt_handler = nullptr;

}  // namespace

void CheckInterrupt() {
  if (void (*handler)() = interrupt_handler.load()) handler();
}

void SetInterruptHandler(void (*handler)()) { interrupt_handler = handler; }

}  // namespace fxir::internal
