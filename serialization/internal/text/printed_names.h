// The names by which FX's printed form shows Python's objects, in both directions.

#ifndef FXIR_SERIALIZATION_INTERNAL_TEXT_PRINTED_NAMES_H_
#define FXIR_SERIALIZATION_INTERNAL_TEXT_PRINTED_NAMES_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "fxir/ir/arg.h"

namespace fxir::internal::text {

// Whether `word` is in a list of `words` that has a space on both sides of each.
bool IsAmong(std::string_view word, std::string_view words);

// Python's `repr` or `str` of a kFunction or kClass, as far as its name tells.
std::string DescribeReference(const Arg& reference, bool repr);

// The function or class of which `text` is the `str`, if that is certain.
std::optional<Arg> RecognizeReference(std::string_view text);

// Today's name for a function that older releases of torch, or its tables, spell otherwise:
// `<built-in function add>` is `operator.add`. Other names come back unchanged.
std::string ModernTarget(std::string_view printed);

// FX's form shows a named tuple's fields but not its module. A class that was read from there is
// named by what is known of it: `Pair(low, high)`.
Reference PrintedTupleType(std::string_view name, const std::vector<std::string>& fields);

struct TupleTypeName {
  std::string name;
  std::vector<std::string> fields;  // Empty if unknown.
};
TupleTypeName SplitTupleType(const Reference& type);

// A kNamedTuple, or the kObject `fxir.named_tuple` for one whose class has no importable name.
struct NamedTupleParts {
  Arg type;
  std::span<const Arg> items;
};
std::optional<NamedTupleParts> AsNamedTuple(const Arg& arg);

// Whether `torch.NAME` is a memory format, or a layout.
bool IsMemoryFormat(std::string_view name);
bool IsLayout(std::string_view name);

// The dtype, layout or memory format of a name such as `torch.float32`.
std::optional<Arg> TorchConstant(std::string_view name);

// Whether a bare word is a constant, such as `None` or `inf`, and so names no node or symbol.
bool IsConstantWord(std::string_view word);

// An object of which only the description is known. It prints as that, and has no portable form.
Arg StandIn(std::string description);

}  // namespace fxir::internal::text

#endif  // FXIR_SERIALIZATION_INTERNAL_TEXT_PRINTED_NAMES_H_
