#include "fxir/passes/transforms/evaluator.h"

#include <mutex>

namespace fxir {
namespace {

struct Default {
  std::mutex mutex;
  std::shared_ptr<Evaluator> evaluator;
};

// Never destroyed: the evaluator may belong to a plugin or an interpreter that is gone by then.
Default& TheDefault() {
  static Default& instance = *new Default;
  return instance;
}

}  // namespace

void SetDefaultEvaluator(std::shared_ptr<Evaluator> evaluator) {
  const std::lock_guard lock(TheDefault().mutex);
  TheDefault().evaluator.swap(evaluator);
}

std::shared_ptr<Evaluator> DefaultEvaluator() {
  const std::lock_guard lock(TheDefault().mutex);
  return TheDefault().evaluator;
}

}  // namespace fxir
