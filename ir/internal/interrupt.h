// How long work learns that it is to stop, as at Ctrl-C in Python.

#ifndef FXIR_IR_INTERNAL_INTERRUPT_H_
#define FXIR_IR_INTERNAL_INTERRUPT_H_

#include <cstddef>

namespace fxir::internal {

// Throws the host's own exception, which is no Error, if the host wants the work to stop. Call it
// where the module is valid, and before waiting for a file.
void CheckInterrupt();

// The same for a loop over nodes, which ticks at each.
class InterruptCheck {
 public:
  void Tick() {
    if (++ticks_ % kPeriod == 0) CheckInterrupt();
  }

 private:
  static constexpr size_t kPeriod = 256;

  size_t ticks_ = 0;
};

// For the whole process. Without one, nothing is ever interrupted.
void SetInterruptHandler(void (*handler)());

}  // namespace fxir::internal

#endif  // FXIR_IR_INTERNAL_INTERRUPT_H_
