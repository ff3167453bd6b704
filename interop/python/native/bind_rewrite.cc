// Pattern rewriting. A match crosses as a `fxir.Match`, which holds no native state.

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fxir/interop/extension/rules_file.h"
#include "fxir/interop/python/native/gil.h"
#include "fxir/interop/python/native/handles.h"
#include "fxir/interop/python/native/objects.h"
#include "fxir/passes/rewrite/rewrite.h"

namespace fxir::python {
namespace {

using namespace nb::literals;

using MatchList = nb::typed<nb::list, nb::any>;

class GcPause {
 public:
  GcPause() = default;
  GcPause(const GcPause&) = delete;
  GcPause& operator=(const GcPause&) = delete;
  ~GcPause() {
    if (was_collecting_) PyGC_Enable();
  }

 private:
  bool was_collecting_ = PyGC_Disable() != 0;
};

class MatchMaker {
 public:
  nb::object operator()(const Match& match) const {
    const nb::object graph = Wrap(*match.anchor->graph().owner());
    PyGraph& owner = *nb::inst_ptr<PyGraph>(graph);
    const auto nodes = [&](const std::vector<Node*>& list) {
      nb::list objects;
      for (Node* node : list) objects.append(owner.Wrap(node));
      return objects;
    };
    const auto named = [&](const std::vector<Kwarg>& entries) {
      nb::dict objects;
      for (const auto& [name, value] : entries) objects[ToStr(name)] = owner.Decode(value);
      return objects;
    };
    return type_(match.rule, owner.Wrap(match.anchor), nodes(match.nodes), nodes(match.outputs),
                 named(match.inputs), named(match.calls), nodes(match.replacements));
  }

  MatchList operator()(const std::vector<Match>& matches) const {
    const GcPause pause;  // Collections would only walk the new objects again and again.
    nb::list objects;
    for (const Match& match : matches) objects.append((*this)(match));
    return objects;
  }

 private:
  nb::object type_ = Hook("Match");
};

// A callback may delete a nested graph from the table, while matches still point into it.
std::vector<std::shared_ptr<Module>> KeepGraphsAlive(GraphModule& module) {
  std::vector<std::shared_ptr<Module>> graphs;
  module.ForEachGraph(
      [&](const std::string&, GraphModule& each) { graphs.push_back(each.shared_from_this()); });
  return graphs;
}

Rule MakeRule(std::string name, Pattern pattern, std::optional<Pattern> replacement,
              std::optional<nb::callable> filter, std::optional<nb::callable> make_replacement,
              bool in_place, bool ignore_constants, bool ignore_other_arguments) {
  Rule rule{.name = std::move(name),
            .pattern = std::move(pattern),
            .replacement = replacement.value_or(Pattern()),
            .in_place = in_place,
            .ignore_constants = ignore_constants,
            .ignore_other_arguments = ignore_other_arguments};
  // As handles, since rules are copied without Python's lock.
  if (filter) {
    rule.filter = [filter = Hold(*filter)](const Match& match) {
      const WithGil gil;
      return nb::cast<bool>(Held(filter)(MatchMaker()(match)));
    };
  }
  if (make_replacement) {
    rule.make_replacement = [make = Hold(*make_replacement)](const Match& match) {
      const WithGil gil;
      const nb::object made = Held(make)(MatchMaker()(match));
      return made.is_none() ? Pattern() : nb::cast<Pattern>(made);
    };
  }
  return rule;
}

// Layers of these classes, one after the other, under these names.
Pattern ChainOfLayers(const std::vector<std::pair<std::string, std::string>>& layers) {
  pattern::Term term = pattern::Any("input");
  for (const auto& [name, type] : layers) term = pattern::Layer(type, {term}).As(name);
  return term;
}

// Calls `report(reached_fixed_point, warnings)`, and returns the matches.
MatchList RewriteAndReport(GraphModule& module, const std::vector<Rule>& rules, size_t max_sweeps,
                           const nb::callable& report) {
  const auto graphs = KeepGraphsAlive(module);
  const RewriteResult result =
      CallWithoutGil([&] { return Rewrite(module, rules, {.max_sweeps = max_sweeps}); });
  // Most callers drop the matches. If nothing is allocated before that, no collection walks them.
  const GcPause pause;
  MatchList matches = MatchMaker()(result.matches);
  report(result.reached_fixed_point, result.warnings);
  return matches;
}

}  // namespace

void BindRewrite(nb::module_& m) {
  nb::class_<Pattern>(m, "Pattern")
      .def(nb::init<const GraphModule&>())
      .def_prop_ro("num_inputs",
                   [](const Pattern& self) {
                     return self.module()->graph().FindNodes(Op::kPlaceholder).size();
                   })
      .def_static("of_layers", ChainOfLayers);
  nb::class_<Rule>(m, "Rule").def_static(
      "create", MakeRule, "name"_a, "pattern"_a, "replacement"_a.none(), "filter"_a.none(),
      "make_replacement"_a.none(), "in_place"_a, "ignore_constants"_a, "ignore_other_arguments"_a);
  m.def("parse_rules", ParseRules);

  m.def("rewrite", RewriteAndReport);
  m.def("find_matches", [](GraphModule& module, const std::vector<Rule>& rules, bool overlapping) {
    const auto graphs = KeepGraphsAlive(module);
    const std::vector<Match> matches =
        CallWithoutGil([&] { return FindMatches(module, rules, {.overlapping = overlapping}); });
    return MatchMaker()(matches);
  });
  m.def("explain_unknown_calls", [](const GraphModule& module, const std::vector<Rule>& rules) {
    return ExplainUnknownCalls(module, rules);
  });
  m.def("explain_mismatches", [](GraphModule& module, const std::vector<Rule>& rules) {
    const auto graphs = KeepGraphsAlive(module);
    nb::typed<nb::dict, PyNode, nb::str> reasons;
    for (const Mismatch& each : ExplainMismatches(module, rules)) {
      reasons[Wrap(each.anchor)] = each.reason;
    }
    return reasons;
  });
}

}  // namespace fxir::python
