// The one exception that fxir throws.

#ifndef FXIR_IR_ERROR_H_
#define FXIR_IR_ERROR_H_

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace fxir {

enum class ErrorCode : uint8_t {
  kInvalidArgument,  // The call cannot be carried out as asked.
  kInvalidGraph,     // A graph or its module table breaks an invariant.
  kNotFound,         // No node, module, pass or file has that name.
  kMalformed,        // Bytes or text do not hold a graph.
  kUnsupported,      // Valid, but beyond this build: a newer format, an object with no saved form.
  kLimitExceeded,    // See limits.h.
  kIo,               // The operating system refused.
};

// The message names the thing, the cause and, where there is one, the way out.
class Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, std::string node = {})
      : std::runtime_error(message), code_(code), node_(std::move(node)) {}

  ErrorCode code() const { return code_; }

  // The name of the node concerned, or empty.
  const std::string& node() const { return node_; }

 private:
  ErrorCode code_;
  std::string node_;
};

}  // namespace fxir

#endif  // FXIR_IR_ERROR_H_
