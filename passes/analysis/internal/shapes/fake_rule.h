// The last resort for a call that no rule covers: torch's fake implementation, where the library
// runs within Python.

#ifndef FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_FAKE_RULE_H_
#define FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_FAKE_RULE_H_

#include <string>
#include <utility>
#include <vector>

#include "fxir/ir/node.h"

namespace fxir::internal::inference {

// A call, described without any data or object of the host's.
struct FakeCall {
  const Node* node;
  Value args;  // A tuple.
  std::vector<std::pair<std::string, Value>> kwargs{};
  std::vector<std::pair<std::string, DType>> autocast{};  // By device type, where it is on.
};

// Unknown if there is no telling. A symbol that the arguments lack depends on data.
using FakeRule = Value (*)(const FakeCall& call);

// For the whole process.
void SetFakeRule(FakeRule rule);

struct Step;
class Environment;

// What the fake rule gave for one call. Equal calls share it.
class FakeResult {
 public:
  explicit FakeResult(const Step& step);

  // With a new symbol for each size that depends on data.
  Value Instantiate(Environment& environment) const;

 private:
  Value value_;
  std::vector<Symbol> own_symbols_;
};

}  // namespace fxir::internal::inference

#endif  // FXIR_PASSES_ANALYSIS_INTERNAL_SHAPES_FAKE_RULE_H_
