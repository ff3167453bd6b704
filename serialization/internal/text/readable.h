// What FX's `print_readable()` puts around the functions: classes, and comments for stack traces.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_READABLE_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_READABLE_H_

#include <string>
#include <string_view>
#include <vector>

#include "fxir/serialization/internal/text/python_scope.h"

namespace fxir::internal::text {

// The last frame, on one line: `File: a.py:7 in f, code: y = g(x)`.
std::string TraceComment(std::string_view stack_trace);

// The inverse: that frame as Python's traceback has it.
std::string StackTraceOf(std::string_view comment);

class ReadableWriter {
 public:
  // Takes the graphs of a module, parents first. `scope` is the one that `function` was written in.
  void Add(const std::string& path, std::string_view name, std::string_view function,
           const PythonScope& scope);
  std::string Finish();

 private:
  PythonScope imports_{/*bound=*/false};
  std::vector<std::string> open_;  // The paths of the classes around the next, each with a dot.
  std::string classes_;
};

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_READABLE_H_
