// The small parts of torch's serialization schema, both ways: enums, devices and operators.

#ifndef FXIR_INTEROP_PT2_INTERNAL_SCHEMA_H_
#define FXIR_INTEROP_PT2_INTERNAL_SCHEMA_H_

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/interop/pt2/internal/json.h"
#include "fxir/ir/arg.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/ir/signature.h"
#include "fxir/ir/value.h"
#include "fxir/passes/operators/internal/schema/signature.h"

namespace fxir::internal::pt2 {

inline constexpr int kSchemaMajor = 8;
inline constexpr int kSchemaMinor = 20;
inline constexpr std::string_view kTorchVersion = "2.14.1";  // The release that has this schema.
inline constexpr int kAtenOpset = 10;

// An argument's `kind`.
inline constexpr int kPositional = 1;
inline constexpr int kKeyword = 2;

// The keys of Program::extras. Each holds a dict.
inline constexpr std::string_view kExtraFiles = "extra_files";  // Bytes, by name.
inline constexpr std::string_view kOpsets = "opset_version";    // Unless it is only ATen's own.
inline constexpr std::string_view kArgumentNames = "argument_names";  // See ArgumentNames.

// The names of the leading parameters of each operator whose schema fxir lacks. torch binds
// arguments by name, so these must be kept to write the calls again.
using ArgumentNames = std::map<std::string, std::vector<std::string>, std::less<>>;

// How the signature spells each kind of input and result, and the field that has its target.
template <typename Kind>
struct SpecForm {
  Kind kind;
  std::string_view key;
  std::string_view target_key;
};
inline constexpr SpecForm<InputKind> kInputForms[] = {
    {InputKind::kUser, "user_input", ""},
    {InputKind::kParameter, "parameter", "parameter_name"},
    {InputKind::kBuffer, "buffer", "buffer_name"},
    {InputKind::kConstant, "tensor_constant", "tensor_constant_name"},
    {InputKind::kToken, "token", ""}};
inline constexpr SpecForm<OutputKind> kOutputForms[] = {
    {OutputKind::kUser, "user_output", ""},
    {OutputKind::kLoss, "loss_output", ""},
    {OutputKind::kParameterMutation, "parameter_mutation", "parameter_name"},
    {OutputKind::kBufferMutation, "buffer_mutation", "buffer_name"},
    {OutputKind::kInputMutation, "user_input_mutation", "user_input_name"},
    {OutputKind::kParameterGradient, "gradient_to_parameter", "parameter_name"},
    {OutputKind::kInputGradient, "gradient_to_user_input", "user_input_name"},
    {OutputKind::kToken, "token", ""}};

// Runs `work`, and starts its errors with what `where()` gives.
template <typename Where, typename Work>
auto Within(const Where& where, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw Error(error.code(), Cat(where(), ": ", error.what()), error.node());
  }
}

// ---- Constants. What has no counterpart throws kUnsupported.

DType ReadDType(const Json& code);
std::string ReadDevice(const Json& device);

// `as_scalar_type`, `as_layout`, `as_memory_format` and `as_device`; nothing for other kinds.
std::optional<Arg> ReadTag(const Json& choice);
std::optional<std::string> TagJson(const Arg& arg);

// The schema's TensorMeta. `read_size` and `size_json` translate its SymInts.
TensorType ReadTensorType(const Json& meta, const std::function<Expr(const Json&)>& read_size);
std::string TensorTypeJson(const TensorType& type,
                           const std::function<std::string(const Expr&)>& size_json);

// ---- Operators.

// From the archive's name to FX's, and back. These throw kUnsupported for anything but an operator
// and the few Python functions that torch's verifier lets a program call.
std::string ReadOperator(std::string_view name);
std::string OperatorName(std::string_view target);

bool IsHigherOrder(std::string_view target);
// Whether it is an operator's overload, whose arguments go by name.
bool IsOverload(std::string_view target);

struct OperatorSchema {
  std::vector<Parameter> parameters;
  bool returns_nothing = false;
  bool returns_list = false;  // One list, rather than several results.
};

// From `stored`, as TargetDetails has it, or else from the operator table.
std::optional<OperatorSchema> FindSchema(std::string_view target, std::string_view stored = {});

// torch pastes some names and strings into Python source as they are. Throws kUnsupported if
// `text` could end its quotes there. `what` says what it is.
bool IsSafeInQuotes(std::string_view text);
void RequireSafeInQuotes(std::string_view text, std::string_view what);

}  // namespace fxir::internal::pt2

#endif  // FXIR_INTEROP_PT2_INTERNAL_SCHEMA_H_
