// The pieces of the exact form: arguments, values, nodes and modules. A subclass decides how the
// things that have an identity are named.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_EXACT_WRITER_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_EXACT_WRITER_H_

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/ir/graph_module.h"

namespace fxir::internal::text {

// Builds ` {eval, name='Net'}`, which is empty without an entry.
class OptionList {
 public:
  void Add(std::string_view key, std::string_view value);
  void AddFlag(std::string_view key, bool present = true);
  std::string ToString(std::string_view lead = " ") const;

 private:
  std::string text_;
};

class ExactWriter {
 public:
  virtual ~ExactWriter() = default;

  std::string Text(const Arg& arg);
  std::string Text(const Value& value);
  std::string Text(const TreeSpec& spec);
  // As a value, with strides and `{offset=0}` exactly where they are promised.
  std::string Text(const InputContract& contract);

  // `{key: value}`
  std::string Mapping(std::span<const Kwarg> entries);
  // `torch.nn.Linear(in_features=2)`
  std::string Constructor(const Module& module, std::span<const Kwarg> settings);
  // `(args = (%x,), kwargs = {dim: 1})`
  std::string Arguments(const Arg& args, std::span<const Kwarg> kwargs);
  // A node's line, without its options.
  std::string Line(const Node& node, bool with_value);

  // Adds what the convention has besides its `arg_names`.
  void AddConvention(const CallingConvention& convention, OptionList& options);
  void AddOutputSpecs(const std::vector<OutputSpec>& specs, OptionList& options);

 protected:
  virtual std::string NodeName(const Node* node);
  virtual std::string TensorName(const Tensor& tensor);
  virtual std::string SymbolName(const Symbol& symbol);
  virtual std::string ReferenceName(const Reference& reference);

 private:
  void Write(std::string& out, const Arg& arg);
  void WriteItems(std::string& out, std::string_view open, const Arg& items,
                  std::string_view close);
  void WriteOpaque(std::string& out, const OpaquePtr& handle);
  std::string Text(const Expr& expr);
  std::string Text(const TensorType& tensor);

  bool in_return_ = false;
  absl::flat_hash_map<OpaquePtr, std::string> handles_;  // What each was written as.
};

// Whether the node's line is `return ...`: it is an output with its usual target and argument.
bool IsPlainReturn(const Node& node);

// A target or a path in the module table, quoted unless it is plain.
std::string PathText(std::string_view path);
bool IsPlainPathCharacter(char c);

// `@stem.0`, or `@` for the root.
std::string EntryName(std::string_view path);

// `float32[2, 3]`
std::string ShapeText(const Tensor& tensor);

std::vector<Kwarg> EntriesOf(const Attributes& attributes);

// The exact form's word for a kind of convention, a kind of number, and a kind of symbolic scalar.
inline constexpr std::string_view kConventionNames[] = {"plain", "pytree", "boxed", "custom"};
inline constexpr std::string_view kNumberTypeNames[] = {"int", "float", "bool"};
inline constexpr std::string_view kSymbolicNames[] = {"SymInt", "SymFloat", "SymBool"};

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_EXACT_WRITER_H_
