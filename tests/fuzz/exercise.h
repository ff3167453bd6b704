// What every fuzzer asks of a module. A finding is a crash, a hang, a sanitizer's report, or an
// exception that escapes; so a call that may refuse its input goes through Succeeds.

#ifndef FXIR_TESTS_FUZZ_EXERCISE_H_
#define FXIR_TESTS_FUZZ_EXERCISE_H_

#include <string_view>

#include "fxir/ir/error.h"
#include "fxir/ir/graph_module.h"

namespace fxir {

// False if `call` throws an Error.
template <typename Call>
bool Succeeds(const Call& call) {
  try {
    call();
    return true;
  } catch (const Error&) {
    return false;
  }
}

// Aborts, with `claim`, unless it holds.
void Require(bool holds, std::string_view claim);

// Infers shapes and costs, and works out effects and layers.
void Analyse(const GraphModule& gm);

// Runs every pass, and others that have no name. Each finishes or refuses, and leaves `gm` valid.
void Transform(GraphModule& gm);

// Lints, prints, analyses, transforms, saves and loads a module that ought to be valid.
void Exercise(const GraphModule& gm);

}  // namespace fxir

#endif  // FXIR_TESTS_FUZZ_EXERCISE_H_
