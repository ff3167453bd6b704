// The builder of definitions, and the list of their families.

#include "fxir/passes/operators/internal/defs/def.h"

#include <string>

#include "fxir/passes/analysis/internal/alias/alias_sets.h"

namespace fxir::internal {
namespace inference {
namespace {

std::string_view NameOf(const Operator& builder) { return Definition::Of(builder).name; }

}  // namespace

Def Definitions::operator()(std::string_view names) {
  const size_t first = all_.size();
  for (const std::string_view name : SplitList(names, ' ')) all_.emplace_back(name);
  return Def(all_, first);
}

Def& Def::Each(const std::function<void(Operator&)>& change) {
  for (size_t i = first_; i < end_; ++i) change(all_[i]);
  return *this;
}

Def& Def::Signature(std::string_view schema) {
  return Each([&](Operator& each) { each.Signature(schema); });
}

Def& Def::Function(std::string_view name, std::string_view parameters) {
  return Each([&](Operator& each) { each.Function(name, parameters); });
}

Def& Def::Method(std::string_view name, std::string_view parameters) {
  return Each([&](Operator& each) { each.Method(name, parameters); });
}

Def& Def::Module(std::string_view type, std::string_view parameters) {
  return Each([&](Operator& each) { each.Module(type, parameters); });
}

Def& Def::Synonyms(std::string_view names) {
  return Each([&](Operator& each) {
    for (const std::string_view name : SplitList(names, ' ')) {
      Definition::Of(each).synonyms.emplace_back(name);
    }
  });
}

Def& Def::FunctionIn(std::string_view prefix, std::string_view parameters) {
  return Each([&](Operator& each) {
    const std::string_view name = NameOf(each);
    each.Function(Cat(prefix, name.substr(name.rfind('.') + 1)), parameters);
  });
}

Def& Def::Layer(std::string_view type, std::string_view parameters) {
  return Module(Cat("torch.nn.", type), parameters);
}

Def& Def::Functional(std::string_view name, std::string_view parameters) {
  return Function(Cat("torch.nn.functional.", name), parameters);
}

Def& Def::Nn(std::string_view layer, std::string_view settings, std::string_view inputs,
             std::string_view function) {
  return Functional(function.empty() ? NameOf(all_[first_]) : function, Cat(inputs, ", ", settings))
      .Layer(layer, Cat(inputs, "; ", settings));
}

Def& Def::NnOnly(std::string_view layer, std::string_view settings, std::string_view inputs) {
  return Nn(layer, settings, inputs)
      .Signature(Cat("(Tensor ", inputs, settings.empty() ? "" : ", ", settings, ") -> Tensor"));
}

Def& Def::WholeLayer(std::string_view parameters, std::string_view result,
                     std::string_view default_dropout) {
  return Signature(Cat("(", parameters, ") -> ", result))
      .Layer(NameOf(all_[first_]), Cat(parameters, "; training=False, dropout=", default_dropout))
      .Random("training, dropout");
}

Def& Def::PythonOperator(std::string_view word, std::string_view parameters) {
  return Function(Cat("operator.", word, IsPythonKeyword(word) ? "_" : ""), parameters)
      .Method(Cat("__", word, "__"), parameters);
}

Def& Def::PythonArithmetic(std::string_view word, std::string_view other) {
  return PythonOperator(word, Cat("self, ", other))
      .Method(Cat("__r", word, "__"), Cat("a->", other, ", b->self"))
      .PythonOperator(Cat("i", word), Cat("self!, ", other));
}

Def& Def::RunsGraphs(const std::vector<size_t>& positions) {
  return Each([&](Operator& each) { each.RunsGraphs(positions); });
}

Def& Def::Autocasts(Autocast on_cpu, Autocast on_gpu) {
  return Each([&](Operator& each) { each.Autocasts(on_cpu, on_gpu); });
}

Def& Def::InPlaceFlag(std::string_view flag) {
  return Each([&](Operator& each) { each.InPlaceFlag(flag); });
}

Def& Def::Writes(std::string_view parameters, std::string_view condition) {
  return Each([&](Operator& each) { each.Writes(parameters, condition); });
}

Def& Def::Aliases(std::string_view parameters) {
  return Each([&](Operator& each) { each.Aliases(parameters); });
}

Def& Def::Random(std::string_view condition) {
  return Each([&](Operator& each) { each.Random(condition); });
}

Def& Def::Checks() { return Each(&Operator::Checks); }
Def& Def::ChangesModes() { return Each(&Operator::ChangesModes); }
Def& Def::UnknownEffects() { return Each(&Operator::UnknownEffects); }

Def& Def::CompleteArguments(const BindingHook& hook) {
  return Each([&](Operator& each) { Definition::Of(each).complete_arguments = hook; });
}

Def& Def::RefineEffects(const BindingHook& hook) {
  return Each([&](Operator& each) { Definition::Of(each).refine_effects = hook; });
}

Def& Def::Shape(const BuiltinShapeRule& rule) {
  return Each([&](Operator& each) { Definition::Of(each).shape = rule; });
}

Def& Def::Work(const BuiltinWorkRule& rule) {
  return Each([&](Operator& each) { Definition::Of(each).work = rule; });
}

Def& Def::Decompose(const BuiltinDecomposition& rule) {
  return Each([&](Operator& each) { Definition::Of(each).decomposition = rule; });
}

Def& Def::Inverse(const InverseRule& rule) {
  return Each([&](Operator& each) { Definition::Of(each).inverse = rule; });
}

Def& Def::Evaluate(const EvaluationRule& rule) {
  return Each([&](Operator& each) { Definition::Of(each).evaluation = rule; });
}

}  // namespace inference

std::deque<Operator> BuiltinOperators() {
  using namespace inference;  // NOLINT(google-build-using-namespace)
  Definitions def;
  for (const auto define :
       {DefineActivations,   DefineArithmetic,  DefineAttention,  DefineConvolution,
        DefineCounting,      DefineEinsum,      DefineFactories,  DefineForeach,
        DefineFourier,       DefineHigherOrder, DefineIndexing,   DefineJoining,
        DefineLinalg,        DefineLosses,      DefineMatmul,     DefineMovement,
        DefineNormalization, DefinePadding,     DefinePooling,    DefinePythonNumbers,
        DefinePythonObjects, DefineQuantized,   DefineRecurrent,  DefineReductions,
        DefineRuntime,       DefineSplitting,   DefineStatistics, DefineViews,
        DefineVision}) {
    define(def);
  }
  return std::move(def).Take();
}

Summary SummaryOfGraph(const Graph& graph, std::shared_ptr<ResolverContext> context) {
  return SummarizeGraph(graph, std::move(context));
}

}  // namespace fxir::internal
