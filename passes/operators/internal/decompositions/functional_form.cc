// Most calls that write have a *twin* in ATen with the same parameters that does not: NAME for
// NAME_ and for `out=`, and NAME_functional, which returns the new values after its results, for
// the rest. An operator outside ATen is wrapped as torch wraps it.

#include "fxir/passes/operators/internal/decompositions/functional_form.h"

#include <algorithm>
#include <deque>
#include <string>
#include <utility>

#include "fxir/ir/internal/records.h"
#include "fxir/passes/operators/internal/bind/resolver.h"
#include "fxir/passes/operators/internal/decompositions/indexed_view.h"
#include "fxir/passes/operators/internal/table/results.h"

namespace fxir::internal::lowering {
namespace {

const Binding& BindingOf(const Context& call) { return Resolver::BindingOf(call.call()); }

std::vector<size_t> WrittenArguments(const Context& call) {
  const Binding& binding = BindingOf(call);
  std::vector<size_t> written;
  for (size_t i = 0; i < binding.args.size(); ++i) {
    const Parameter* parameter = binding.args[i].parameter;
    if ((i == 0 && binding.is_in_place) || (parameter != nullptr && parameter->is_written)) {
      written.push_back(i);
    }
  }
  return written;
}

struct Twin {
  std::string overload;  // "add.Tensor"
  size_t num_results;
};

// Binding took a node for a tensor where it could be a number too, as in `x.fill_(n)`.
bool Takes(const Parameter& theirs, const Slot& slot, Context& call) {
  const Parameter& ours = *slot.parameter;
  const bool is_exact = BindingOf(call).callee->is_exact;
  if (ours.type == Type::kTensor && !ours.is_list && !is_exact && slot.value.is_node() &&
      !call.call().has(Trait::kWrapsNumbers) && IsNumber(call[std::string_view(slot.name)])) {
    return theirs.type == Type::kScalar || theirs.type == Type::kFloat;
  }
  return theirs.type == ours.type && theirs.is_list == ours.is_list;
}

// The overload of `name` that has the call's parameters, and the fewest others.
std::optional<Twin> FindTwin(Context& call, const std::string& name) {
  const std::vector<Slot>& slots = BindingOf(call).args;
  std::optional<Twin> best;
  size_t fewest = SIZE_MAX;
  for (const GeneratedSchema& schema : FindGeneratedSchemas(name)) {
    const Overload overload = ReadOverload(schema);
    const std::vector<Parameter>& parameters = overload.signature.parameters;
    size_t matched = 0;
    const bool fits = std::ranges::all_of(parameters, [&](const Parameter& parameter) {
      const auto slot = std::ranges::find(slots, parameter.passed_as, &Slot::name);
      if (parameter.is_written) return false;
      if (slot == slots.end()) return parameter.default_value.has_value();
      ++matched;
      return slot->parameter != nullptr && Takes(parameter, *slot, call);
    });
    if (!fits || matched < slots.size() || parameters.size() >= fewest) continue;
    fewest = parameters.size();
    best = Twin{Cat(name, ".", overload.name), ResultsOf(schema.signature).size()};
  }
  return best;
}

// One assignment for a tensor, and one for each item of a list.
void Assign(const Term& target, const Term& value, Fit fit, FunctionalForm& form) {
  if (target.is_none()) return;
  if (!target.arg().is_sequence() && !target.value().is_sequence()) {
    return form.assignments.push_back({target, value, fit});
  }
  const std::vector<Term> targets = target.items();
  for (size_t i = 0; i < targets.size(); ++i) Assign(targets[i], value[i], fit, form);
}

// The definition's first function that Python's operator, or a layer, also stands for.
Term EmitAsFunction(Context& call, std::string_view prefix) {
  for (const Spelling& spelling : BindingOf(call).callee->definition->spellings) {
    if (spelling.kind != Spelling::Kind::kFunction || !spelling.name.starts_with(prefix)) continue;
    std::vector<Term> args;
    const size_t count = call.call().is_python_operator() ? 2 : call.call().num_args();
    for (size_t i = 0; i < count; ++i) args.push_back(call[i]);
    return call.EmitFunction(spelling.name, args);
  }
  GiveUp("torch has no form of it that does not write");
}

FunctionalForm OfInPlace(Context& call) {
  // A tensor has no `__imatmul__`, for one.
  if (call.call().is_python_operator() &&
      (IsNumber(call[0]) || FindGeneratedSchemas(Cat(call.name(), "_")).empty())) {
    return RebindingFormOf(call);
  }
  const Binding& binding = BindingOf(call);
  if (!binding.effects.writes) return {call[0]};  // Dropout that is switched off.
  const std::string& flag = binding.callee->definition->in_place_flag;
  if (!flag.empty() && call.Takes(flag)) GiveUp("its '", flag, "' is no constant");

  std::optional<Twin> twin = FindTwin(call, Cat(call.name(), "_functional"));
  if (!twin) twin = FindTwin(call, std::string(call.name()));
  if (!twin && flag.empty()) GiveUp("torch has no form of it that does not write");
  const Term values = twin ? call.Forward(twin->overload) : EmitAsFunction(call, "");
  if (call.call().has(Trait::kInPlaceView)) return {values};

  const bool returns_nothing =
      binding.overload->signature.returns_nothing && binding.callee->is_exact;
  FunctionalForm form{returns_nothing ? Term() : call[0]};
  const std::vector<size_t> written = WrittenArguments(call);
  // An activation gives the dtype that it is given.
  const Fit fit = flag.empty() ? Fit::kSizes : Fit::kType;
  for (size_t i = 0; i < written.size(); ++i) {
    Assign(call[written[i]], written.size() == 1 ? values : values[i], fit, form);
  }
  return form;
}

FunctionalForm OfOut(Context& call) {
  const Node* node = call.call().node();
  std::vector<Term> outs;
  for (const uint32_t operand : BindingOf(call).out_operands) {
    outs.push_back(call.Of(node->operand(operand)));
  }
  // A factory or a sum computes in the dtype of `out`.
  const auto dtype_of_out = [&]() -> Term {
    if (outs[0].value().is_tensor()) return outs[0].dtype();
    return call.EmitFunction("builtins.getattr", {outs[0], "dtype"});
  };
  if (outs.empty()) GiveUp("its `out` is no node");
  const std::optional<Twin> twin = FindTwin(call, std::string(call.name()));
  std::vector<Keyword> changed;
  if (outs.size() == 1 && call.Takes("dtype") && call["dtype"].is_none()) {
    changed.push_back({"dtype", dtype_of_out()});
  }
  Term values;
  if (twin) {
    values = call.Forward(twin->overload, changed);
  } else if (node->op() == Op::kCallFunction && !ParseOpsName(node->target()) &&
             node->kwarg("out")) {
    std::vector<Term> args;
    for (const Arg& arg : node->args()) args.push_back(call.Of(arg));
    const std::vector<Kwarg> kwargs = node->kwargs();
    for (const auto& [key, value] : kwargs) {
      if (key != "out" && !value.is_none()) changed.push_back({key, call.Of(value)});
    }
    values = call.EmitFunction(node->target(), args, changed);
  } else {
    GiveUp("torch has no form of it that does not write");
  }
  const bool has_several = outs.size() > 1 || BindingOf(call).result == Structure::kTensors;
  FunctionalForm form{has_several ? TupleOf(outs) : outs[0]};
  for (size_t i = 0; i < outs.size(); ++i) {
    form.assignments.push_back({outs[i], has_several ? values[i] : values, Fit::kResizes});
  }
  return form;
}

// The first `count` items of `values`, as a call with that many results returns them.
Term Leading(const Term& values, size_t count) {
  std::vector<Term> results;
  for (size_t i = 0; i < count; ++i) results.push_back(values[i]);
  return count == 0 ? Term() : count == 1 ? results[0] : TupleOf(results);
}

FunctionalForm OfOtherWrites(Context& call) {
  const std::vector<size_t> written = WrittenArguments(call);
  const std::optional<Twin> twin = FindTwin(call, Cat(call.name(), "_functional"));
  if (!twin || written.empty() || twin->num_results < written.size()) {
    GiveUp(call.call().has(Trait::kRunsChildren) ? "a layer within it writes; trace through it"
                                                 : "torch has no form of it that does not write");
  }
  const Term values = call.Forward(twin->overload);
  size_t next = twin->num_results - written.size();
  FunctionalForm form{Leading(values, next)};
  for (const size_t argument : written) Assign(call[argument], values[next++], Fit::kType, form);
  return form;
}

// No rule knows the wrapper's value, so it is put together from those of the call.
Value ValueOfWrapper(const Node* call, size_t num_results, const std::vector<Term>& bases) {
  const Value result = RecordedValue(call->meta());
  std::vector<Value> items(result.items().begin(), result.items().end());
  if (num_results < 2) items = {num_results == 0 ? inference::None() : result};
  for (const Term& base : bases) items.push_back(RecordedValue(base.arg().as_node()->meta()));
  return std::ranges::all_of(items, &Value::is_known) ? Value::Tuple(std::move(items)) : Value();
}

// `auto_functionalized_v2` runs the operator on copies of `_all_bases`, and returns those after
// its results, or after None.
FunctionalForm OfCustom(Context& call, const OpsName& name) {
  const Node* node = call.call().node();
  const Binding& binding = BindingOf(call);
  const std::string& schema = node->target().details().schema;
  if (schema.empty() ||
      std::ranges::any_of(binding.overload->signature.parameters, &Parameter::is_aliased)) {
    GiveUp(schema.empty() ? "its schema is not known" : "it writes, and may return an argument");
  }
  std::deque<std::string> keys;
  std::vector<Keyword> keywords;
  std::vector<Term> bases;
  const auto add_base = [&](const std::string& prefix, const Term& tensor) {
    if (!tensor.is_none() && !tensor.arg().is_node()) GiveUp("it writes to a constant");
    keywords.push_back({keys.emplace_back(prefix + "_base_index"),
                        tensor.is_none() ? Term() : Term(bases.size())});
    if (!tensor.is_none()) bases.push_back(tensor);
  };
  for (size_t i = 0; i < binding.args.size(); ++i) {
    const Parameter* parameter = binding.args[i].parameter;
    if (parameter == nullptr) GiveUp("its schema has no '", binding.args[i].name, "'");
    const std::string prefix = "_" + parameter->name;
    if (!parameter->is_written) {
      keywords.push_back({parameter->name, call[i]});
    } else if (!parameter->is_list) {
      add_base(prefix, call[i]);
    } else {
      const std::vector<Term> items = call[i].is_none() ? std::vector<Term>() : call[i].items();
      keywords.push_back(
          {keys.emplace_back(prefix + "_length"), call[i].is_none() ? Term() : Term(items.size())});
      for (size_t k = 0; k < items.size(); ++k) add_base(Cat(prefix, "_", k), items[k]);
    }
  }
  keywords.push_back({"_all_bases", ListOf(bases)});
  const Arg function = Arg::Function(Cat(node->target(), name.overload.empty() ? ".default" : ""));
  const Term values = call.EmitFunction("torch.ops.higher_order.auto_functionalized_v2",
                                        {call.Of(function)}, keywords);
  const size_t num_results = ResultsOf(schema).size();
  FunctionalForm form{.result = Leading(values, num_results),
                      .opaque_call = values.arg().as_node(),
                      .opaque_value = ValueOfWrapper(node, num_results, bases)};
  for (const Term& base : bases) {
    const size_t item = std::max<size_t>(num_results, 1) + form.assignments.size();
    form.assignments.push_back({base, values[item], Fit::kLayout});
  }
  return form;
}

}  // namespace

FunctionalForm RebindingFormOf(Context& call) { return {EmitAsFunction(call, "operator.")}; }

FunctionalForm FunctionalFormOf(Context& call) {
  if (std::optional<FunctionalForm> form = IrregularFormOf(call)) return *std::move(form);
  const Node* node = call.call().node();
  const std::optional<OpsName> name =
      node->op() == Op::kCallFunction ? ParseOpsName(node->target()) : std::nullopt;
  if (name && name->space != "aten" && name->space != "prims") return OfCustom(call, *name);
  if (call.call().is_out()) return OfOut(call);
  return call.call().is_in_place() ? OfInPlace(call) : OfOtherWrites(call);
}

}  // namespace fxir::internal::lowering
