// Long native work lets other threads run, and stops at Ctrl-C.
//
// A graph is not safe to edit from two threads, and Python's lock is all that guards one. So work
// on a module that Python can see releases the lock only while no other call into the native module
// is under way, and *reserves* the native module: another thread's call then waits at its entrance.

#ifndef FXIR_INTEROP_PYTHON_NATIVE_GIL_H_
#define FXIR_INTEROP_PYTHON_NATIVE_GIL_H_

#include <nanobind/nanobind.h>

#include <chrono>
#include <cstdint>
#include <optional>

namespace fxir::python {

// What all threads are doing in the native module. Python's lock guards it.
struct Activity {
  int calls = 0;  // Those under way that may touch a module which Python can see.
  bool is_reserved = false;
};
inline Activity activity;

// Returns once no other thread has reserved the native module. False, with Python's error set, if
// a signal ends the wait.
bool WaitForTurn() noexcept;

// The long work that a thread is in.
struct LongWork {
  enum class Data : uint8_t {
    kNone,    // There is no such work.
    kShared,  // It touches a module that Python can see.
    kOwn,     // It touches only what it makes itself.
  };

  Data data = Data::kNone;
  PyThreadState* released = nullptr;  // Null while it holds the lock.
  PyFrameObject* caller = nullptr;
  std::chrono::steady_clock::time_point last_poll{};
};

// Releases the lock for as long as it lives, where that is safe. Touch no Python object meanwhile.
class WithoutGil {
 public:
  explicit WithoutGil(LongWork::Data data = LongWork::Data::kShared);
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil();

 private:
  LongWork outer_;
};

// `work()`, in such a scope.
template <typename Work>
auto CallWithoutGil(Work work, LongWork::Data data = LongWork::Data::kShared) {
  const WithoutGil unlocked(data);
  return work();
}

// For a callback into Python, from any thread. Long work that it interrupts gives up its
// reservation, so the callback may wait for other threads. That work then keeps the lock until its
// next CheckInterrupt, since winning it back for each of many callbacks would be slow.
class WithGil {
 public:
  WithGil();
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil();

 private:
  LongWork interrupted_;
  std::optional<nanobind::gil_scoped_acquire> gil_;
};

// Whether this thread holds the lock, or has only released it for long work. Any other, such as a
// thread of a user's extension, could wait for it for ever.
bool IsPythonThread();

// Drops a reference from any thread: at once, or when long work next holds the lock.
void DropReference(nanobind::handle object) noexcept;

// Has the library's CheckInterrupt run Python's signal handlers.
void InstallInterruptHandler();

}  // namespace fxir::python

#endif  // FXIR_INTEROP_PYTHON_NATIVE_GIL_H_
