// What each input and result of a graph is: the model's own, or a weight that was lifted out of it.
// See docs/signature.md.

#ifndef FXIR_IR_SIGNATURE_H_
#define FXIR_IR_SIGNATURE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace fxir {

class Node;

enum class InputKind : uint8_t {
  kUser,
  kParameter,
  kBuffer,
  kConstant,  // A tensor that is neither.
  kObject,    // A custom class's instance.
  kToken,     // Orders the calls that have effects.
};

enum class OutputKind : uint8_t {
  kUser,
  kLoss,
  kParameterMutation,  // The value that the target has after the call.
  kBufferMutation,
  kInputMutation,
  kParameterGradient,
  kInputGradient,
  kToken,
};

// The names in text and in Python: "parameter", "buffer_mutation".
std::string_view KindName(InputKind kind);
std::string_view KindName(OutputKind kind);
std::optional<InputKind> ParseInputKind(std::string_view name);
std::optional<OutputKind> ParseOutputKind(std::string_view name);

struct InputSpec {
  InputKind kind = InputKind::kUser;
  // Where the module's table holds what the input stands for. Empty for a user's input and a
  // token, and where the front end told only the kind.
  std::string path{};

  bool is_weight() const { return kind >= InputKind::kParameter && kind <= InputKind::kConstant; }

  friend bool operator==(const InputSpec&, const InputSpec&) = default;
};

struct OutputSpec {
  OutputKind kind = OutputKind::kUser;
  // For a mutation or a gradient: a weight's path, or the target of a user's placeholder.
  std::string target{};

  // Whether the model's caller gets this result.
  bool is_returned() const { return kind == OutputKind::kUser || kind == OutputKind::kLoss; }

  friend bool operator==(const OutputSpec&, const OutputSpec&) = default;
};

// A copy of what the placeholders and the module hold, in the graph's order.
struct GraphSignature {
  struct Input {
    Node* node;
    InputSpec spec;
  };

  std::vector<Input> inputs;
  std::vector<OutputSpec> outputs;  // One for each item of a tuple or list; else one.

  // One line for each input and result.
  std::string ToString() const;
};

}  // namespace fxir

#endif  // FXIR_IR_SIGNATURE_H_
