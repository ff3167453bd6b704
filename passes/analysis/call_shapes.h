// What a user's shape rule or cost rule is told about a call.
//
//   RegisterOperator(Operator("mylib::scan").Cost([](const CallShapes& call) {
//     return Work{.other_flops = 3 * call.numel(0)};
//   }));

#ifndef FXIR_PASSES_ANALYSIS_CALL_SHAPES_H_
#define FXIR_PASSES_ANALYSIS_CALL_SHAPES_H_

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "fxir/passes/analysis/work.h"
#include "fxir/passes/operators/call.h"

namespace fxir {

namespace internal::inference {
class Arguments;
}

// A rule is called only where all of the call's inputs are known, with plain integers for sizes
// unless it is Operator::SymbolicShape's. A shape rule that cannot tell returns `Value()`. A cost
// rule that leaves `bytes_moved` at 0 gets the bytes of the call's arguments and result. Arguments
// go by Call's positions and names.
class CallShapes {
 public:
  const Call& call() const;

  // A tensor's description, a constant, or a list of these. None for a name that the call lacks;
  // throws if `index` is out of range.
  Value arg(size_t index) const;
  Value arg(std::string_view name) const;

  // These throw unless the argument is a tensor with plain sizes.
  std::vector<int64_t> sizes(size_t index) const;
  std::vector<int64_t> sizes(std::string_view name) const;
  int64_t numel(size_t index) const;
  int64_t numel(std::string_view name) const;

  // For a cost rule, where it is known.
  const Value& result() const { return result_; }

 private:
  friend class internal::inference::Arguments;

  CallShapes(const internal::inference::Arguments& arguments, const Value& result)
      : arguments_(arguments), result_(result) {}

  const internal::inference::Arguments& arguments_;
  const Value& result_;
};

}  // namespace fxir

#endif  // FXIR_PASSES_ANALYSIS_CALL_SHAPES_H_
