// Releasing and retaking Python's lock, the reservation, and polling for signals.

#include "fxir/interop/python/native/gil.h"

#include <pthread.h>

#include <thread>
#include <utility>
#include <vector>

#include "fxir/interop/extension/internal/private_api.h"

namespace fxir::python {
namespace {

namespace nb = nanobind;
using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Data = LongWork::Data;

// Each poll may have to wait for a busy thread's turn of 5 ms.
constexpr auto kPollPeriod = 20ms;

// Python's lock guards both.
std::thread::id reserved_by;
int waiting_threads = 0;

thread_local LongWork work;
thread_local std::vector<PyObject*> dropped_references;

void Lock(PyThreadState* state) {
  // Python ends a daemon thread that asks for the lock during shutdown by unwinding it, which
  // aborts the process if there are C++ frames.
  while (Py_IsInitialized() == 0) std::this_thread::sleep_for(1h);
  PyEval_RestoreThread(state);
}

void LetOthersRun() {
  PyThreadState* state = PyEval_SaveThread();
  std::this_thread::sleep_for(200us);
  Lock(state);
}

void Release() {
  if (work.data == Data::kShared) {
    if (activity.calls != 1) return;
    activity.is_reserved = true;
    reserved_by = std::this_thread::get_id();
  }
  work.last_poll = Clock::now();
  work.released = PyEval_SaveThread();
}

void Retake() {
  if (work.released == nullptr) return;
  Lock(std::exchange(work.released, nullptr));
  if (work.data == Data::kShared) activity.is_reserved = false;
  for (PyObject* object : std::exchange(dropped_references, {})) Py_DECREF(object);
}

// A callback that takes the lock by itself finds `work` as released.
bool IsReleased() { return work.released != nullptr && PyGILState_Check() == 0; }

void HandleInterrupt() {
  if (IsReleased()) {
    if (Clock::now() - work.last_poll < kPollPeriod) return;
    Lock(work.released);
    if (PyErr_CheckSignals() != 0) {
      work.released = nullptr;
      if (work.data == Data::kShared) activity.is_reserved = false;
      throw nb::python_error();
    }
    work.last_poll = Clock::now();
    PyEval_SaveThread();
    return;
  }
  if (Py_IsInitialized() == 0 || PyGILState_Check() == 0) return;
  if (work.data == Data::kNone && activity.calls == 0) return;  // An extension's own call.
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  const bool is_in_callback = work.released != nullptr || PyEval_GetFrame() != work.caller;
  if (work.data != Data::kNone && !is_in_callback) Release();
}

}  // namespace

bool WaitForTurn() noexcept {
  bool is_interrupted = false;
  ++waiting_threads;
  while (activity.is_reserved && reserved_by != std::this_thread::get_id() && !is_interrupted) {
    LetOthersRun();
    is_interrupted = PyErr_CheckSignals() != 0;
  }
  --waiting_threads;
  return !is_interrupted;
}

WithoutGil::WithoutGil(Data data) {
  if (data == Data::kOwn) {
    --activity.calls;
  } else if (activity.calls == 1 && waiting_threads > 0) {  // They go first, or they might never.
    --activity.calls;
    LetOthersRun();
    const bool has_turn = WaitForTurn();
    ++activity.calls;
    if (!has_turn) throw nb::python_error();
  }
  outer_ = std::exchange(work, {.data = data, .caller = PyEval_GetFrame()});
  Release();
}

WithoutGil::~WithoutGil() {
  Retake();
  if (work.data == Data::kOwn) ++activity.calls;
  work = outer_;
}

WithGil::WithGil() {
  if (IsReleased()) Retake();
  interrupted_ = std::exchange(work, {});
  gil_.emplace();
}

WithGil::~WithGil() { work = interrupted_; }

bool IsPythonThread() {
  return Py_IsInitialized() != 0 && (work.released != nullptr || PyGILState_Check() != 0);
}

void DropReference(nb::handle object) noexcept {
  if (!nb::is_alive()) return;
  if (work.released != nullptr) return dropped_references.push_back(object.ptr());
  const nb::gil_scoped_acquire gil;
  object.dec_ref();
}

void InstallInterruptHandler() {
  Private().SetInterruptHandler(HandleInterrupt);
  // The thread that holds a reservation does not live on in a forked child.
  pthread_atfork(nullptr, nullptr, [] { activity.is_reserved = false; });
}

}  // namespace fxir::python
