// A short form of an argument. The full one belongs to serialization, which passes cannot use.

#include "fxir/passes/rewrite/internal/reason.h"

#include <algorithm>

namespace fxir::internal {
namespace {

std::string DescribeItems(const Arg& sequence) {
  constexpr size_t kMostItems = 8;
  const bool is_list = sequence.kind() == Arg::Kind::kList;
  std::string text = is_list ? "[" : "(";
  for (size_t i = 0; i < std::min(sequence.size(), kMostItems); ++i) {
    Append(text, i == 0 ? "" : ", ", Describe(sequence[i]));
  }
  return Cat(text, sequence.size() > kMostItems ? ", ..." : "", is_list ? "]" : ")");
}

}  // namespace

std::string Describe(const Arg& arg) {
  switch (arg.kind()) {
    case Arg::Kind::kNone:
      return "None";
    case Arg::Kind::kNode:
      return Cat("'", arg.as_node()->name(), "'");
    case Arg::Kind::kBool:
      return arg.as_bool() ? "True" : "False";
    case Arg::Kind::kInt:
      return Cat(arg.as_int());
    case Arg::Kind::kFloat:
      return FloatRepr(arg.as_float());
    case Arg::Kind::kDType:
      return Cat("torch.", DTypeName(arg.as_dtype()));
    case Arg::Kind::kString:
    case Arg::Kind::kDevice:
    case Arg::Kind::kMemoryFormat:
      return Cat("\"", arg.text(), "\"");
    case Arg::Kind::kSlice:
      return Cat("slice", DescribeItems(arg));
    default:
      return arg.is_sequence() ? DescribeItems(arg) : Cat("a ", KindName(arg.kind()));
  }
}

}  // namespace fxir::internal
