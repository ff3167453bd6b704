// Each reader goes by the call's traits and the names of its parameters.

#include "fxir/passes/internal/edit/spellings.h"

#include "fxir/ir/internal/strings.h"

namespace fxir::internal {
namespace {

Node* FirstArgument(const Call& call) {
  return call.num_args() > 0 && call.arg(0).is_node() ? call.arg(0).as_node() : nullptr;
}

std::optional<Query> ReadDirectQuery(const Call& call) {
  if (!call.has(Trait::kReadsMetadata) ||
      Resolver::BindingOf(call).result != Structure::kImmutable || call.num_args() > 2) {
    return std::nullopt;
  }
  Query query{call.name(), FirstArgument(call)};
  if (query.tensor == nullptr) return std::nullopt;
  Consume(query.what, "sym_");
  if (call.num_args() == 1) return query;

  // The text is the binding's, which outlives the query.
  const Slot& second = Resolver::BindingOf(call).args[1];
  if (second.name == "dim") {
    query.dim = call.arg(1);
  } else if (second.value.is_string()) {
    const std::string_view attribute = second.value.text();
    query.what = attribute == "shape" ? "size" : attribute == "ndim" ? "dim" : attribute;
  } else {
    return std::nullopt;
  }
  return query;
}

bool AsksNothing(const Arg& option) {
  return option.is_none() || option == Arg(false) ||
         (option.kind() == Arg::Kind::kMemoryFormat && option.text() == "preserve_format") ||
         (option.kind() == Arg::Kind::kLayout && option.text() == "strided");
}

}  // namespace

std::optional<Query> ReadQuery(SweepState& sweep, const Node* node) {
  const Call call = sweep.Resolve(node);
  if (call.name() != "getitem") return ReadDirectQuery(call);
  Node* whole = FirstArgument(call);
  const Arg index = call.arg(1);
  if (whole == nullptr || !(index.is_int() || index.is_node())) return std::nullopt;
  const std::optional<Query> all = ReadDirectQuery(sweep.Resolve(whole));
  if (!all || !all->dim.is_none() || (all->what != "size" && all->what != "stride")) {
    return std::nullopt;
  }
  return Query{all->what, all->tensor, index, whole};
}

std::optional<Cast> ReadCast(SweepState& sweep, const Node* node) {
  const Call call = sweep.Resolve(node);
  if (!call.has(Trait::kCast) || !call.effects().is_pure()) return std::nullopt;
  Cast cast{FirstArgument(call)};
  for (size_t i = 1; i < call.num_args(); ++i) {
    const Arg value = call.arg(i);
    std::string_view name = call.arg_name(i);
    if (name == "other" && value.is_node()) {
      const std::optional<Query> query = ReadQuery(sweep, value.as_node());
      if (query) name = query->what;
    }
    if (name == "dtype") {
      cast.dtype = value;
    } else if (name == "device") {
      cast.device = value;
    } else if (name == "other" && value.is_node()) {
      cast.other = value.as_node();
    } else if (!AsksNothing(value)) {
      return std::nullopt;
    }
  }
  const bool has_target = !cast.dtype.is_none() || !cast.device.is_none() || cast.other != nullptr;
  return cast.input != nullptr && has_target ? std::optional(cast) : std::nullopt;
}

Node* AssertedTensor(SweepState& sweep, const Node* node) {
  const Call call = sweep.Resolve(node);
  return call.name() == "_assert_tensor_metadata" ? FirstArgument(call) : nullptr;
}

}  // namespace fxir::internal
