// A sweep tries each rule at each node, and takes a match through these stages:
//
//   matcher          Has it the pattern's structure?
//   placement        Can all of it run at one point?
//   checks           Does the model still refuse what it did?
//   instance         What is the replacement here?
//   fitting          Does it give the same shapes? In ATen, if the graph is.
//   memory_changes   Could anything tell the difference?
//   splice           Replace it, in a way that the journal can undo.

#include "fxir/passes/rewrite/rewrite.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <iterator>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tuple>
#include <utility>

#include "fxir/ir/error.h"
#include "fxir/ir/internal/bulk.h"
#include "fxir/ir/internal/interrupt.h"
#include "fxir/passes/analysis/internal/shapes/update.h"
#include "fxir/passes/analysis/internal/state/weights.h"
#include "fxir/passes/rewrite/internal/fitting.h"
#include "fxir/passes/rewrite/internal/placement.h"
#include "fxir/passes/rewrite/internal/splice.h"

namespace fxir {
namespace internal {
namespace {

// With the shared nodes that only the match uses.
std::vector<Node*> NodesOf(const Candidate& candidate, const Match& match) {
  std::vector<Node*> nodes = candidate.nodes;
  size_t most_uses = 1;
  for (const Node* node : nodes) most_uses += node->num_operands();
  for (const Node* node : candidate.shared) most_uses += node->num_operands();
  const auto earlier = [](const Node* a, const Node* b) { return a->IsBefore(b); };
  for (auto node = candidate.shared.rbegin(); node != candidate.shared.rend(); ++node) {
    const auto is_inside = [&](const Operand& use) {
      return std::ranges::binary_search(nodes, use.user, earlier);
    };
    if (std::ranges::count(match.inputs, Arg(*node), &Kwarg::value) == 0 &&
        std::ranges::all_of(UsesOf(*node, most_uses), is_inside)) {
      nodes.insert(std::ranges::lower_bound(nodes, *node, earlier), *node);
    }
  }
  return nodes;
}

Match Publish(const Candidate& candidate) {
  const Plan& plan = candidate.plan;
  Match match{.rule = plan.rule().name,
              .anchor = candidate.ValueOf(plan.steps().front().node).as_node(),
              .outputs = candidate.outputs};
  for (const Node* node : plan.module().graph().nodes()) {
    const std::optional<Arg>& value = candidate.bound[node].value;
    if (node->op() == Op::kPlaceholder) {
      match.inputs.push_back({node->target(), value.value_or(Arg())});
    } else if (value && node->is_call()) {
      match.calls.push_back({node->name(), *value});
    }
  }
  match.nodes = NodesOf(candidate, match);
  return match;
}

// Enough of a graph to notice each edit by a callback on which the rest of a match could trip.
auto Fingerprint(const Match& match) {
  const Graph& graph = match.anchor->graph();
  std::vector<const void*> parts;
  for (const Node* node : match.nodes) {
    parts.insert(parts.end(), {node->prev(), &node->target().str(), &SkeletonOf(node)});
    for (size_t i = 0; i < node->num_operands(); ++i) parts.push_back(node->operand(i));
  }
  return std::tuple(graph.size(), graph.id_bound(), std::move(parts));
}

template <typename Callback>
auto CallBack(const Callback& callback, const Match& match, const Plan& plan) {
  const auto before = Fingerprint(match);
  auto result = callback(match);
  if (Fingerprint(match) != before) {
    plan.Refuse("a callback edited the graph; it may only read it, and return a replacement");
  }
  return result;
}

// The nearest first: by how many calls are like the pattern's, then by how far the search came.
using NearMisses = std::multimap<std::pair<size_t, size_t>, Mismatch, std::greater<>>;

// What all sweeps of one call share.
struct Session {
  Session(const GraphModule& outermost, std::span<const Rule> rules)
      : root(outermost), scope_index(outermost) {
    for (const Rule& rule : rules) plans.emplace_back(rule);
    root.ForEachModule([&](const std::string&, const Module& module) {
      for (const auto& child : module.children()) modules.push_back(child.second);
      if (module.as_graph_module() != nullptr) graphs.push_back(module.as_graph_module());
    });
  }

  bool IsWritten(const Tensor& tensor) {
    if (!written) written.emplace(root);
    return written->Contains(tensor);
  }

  const GraphModule& root;
  ScopeIndex scope_index;
  std::deque<Plan> plans;
  std::vector<const GraphModule*> graphs;
  std::vector<std::shared_ptr<Module>> modules;  // Kept alive, whatever a callback deletes.
  std::optional<WrittenWeights> written;

  // By rule and graph. They outlast a sweep, so that one layer is replaced by one.
  std::map<std::pair<const Plan*, const Graph*>, WeightCarrier> carriers;
  // The layers that lost a weight, by rule, the weight's name and the cause.
  std::map<std::tuple<std::string, std::string, std::string>, std::set<std::string>> dropped;

  bool may_overlap = false;
  std::vector<Match> matches;
  std::optional<NearMisses> mismatches;  // If they are wanted.
};

class Sweep {
 public:
  // Without a splicer, nothing is changed.
  Sweep(Session& session, const Graph& graph, ModuleValues& values, Splicer* splicer)
      : session_(session),
        sweep_(graph),
        facts_(sweep_, values.proved()),
        fitter_(sweep_, values),
        layers_(sweep_, session.scope_index),
        splicer_(splicer) {
    const auto is_written = [&session](const Tensor& tensor) { return session.IsWritten(tensor); };
    for (const Plan& plan : session.plans) {
      WeightCarrier& carrier = session.carriers.try_emplace({&plan, &graph}, plan).first->second;
      rules_.push_back(
          {Matcher(plan, sweep_, facts_, layers_, is_written), {plan, sweep_, layers_, carrier}});
    }
  }

  void Run() {
    InterruptCheck interrupt;
    for (Node* node : sweep_.originals()) {
      interrupt.Tick();
      for (size_t i = 0; i < rules_.size() && sweep_.IsAvailable(node); ++i) {
        if (rules_[i].matcher.CouldEndAt(node)) TryAt(node, i);
      }
    }
    if (splicer_ != nullptr) splicer_->FinishSweep();
    // A node that failed as an anchor may since have become part of a match.
    for (auto& [nearness, each] : mismatches_) {
      if (sweep_.IsAvailable(each.anchor)) session_.mismatches->emplace(nearness, std::move(each));
    }
  }

 private:
  struct Tools {
    Matcher matcher;
    Instantiator instantiator;
  };

  void TryAt(Node* anchor, size_t rule) {
    Reason reason(session_.mismatches.has_value());
    Match match;
    std::optional<Edit> edit;
    const bool found = rules_[rule].matcher.Search(anchor, reason, [&](const Candidate& candidate) {
      match = Publish(candidate);
      const Plan& plan = candidate.plan;
      if (plan.rule().filter && !CallBack(plan.rule().filter, match, plan)) {
        return reason.Fail("the filter declined it");
      }
      if (plan.replaces()) edit = Prepare(candidate, match, rules_[rule].instantiator, reason);
      const bool is_match = edit || !plan.replaces();
      if (!is_match || !session_.may_overlap) return is_match;
      if (listed_.emplace(rule, match.nodes).second) session_.matches.push_back(std::move(match));
      return false;  // For the other ways to match here.
    });
    if (!found) {
      if (session_.mismatches) {
        const std::pair nearness(rules_[rule].matcher.CountLikeCalls(anchor),
                                 reason.best_progress());
        mismatches_.emplace(nearness,
                            Mismatch{session_.plans[rule].rule().name, anchor, reason.Take()});
      }
      return;
    }
    for (const Node* node : match.nodes) sweep_.NoteTaken(node);
    if (edit) edit->memory.NoteIn(sweep_);
    if (splicer_ != nullptr) {
      splicer_->Apply(*edit, sweep_, match);
      NoteDroppedWeights(edit->instance, match);
    }
    session_.matches.push_back(std::move(match));
  }

  void NoteDroppedWeights(const Instance& instance, const Match& match) {
    for (const auto& [weight, cause] : instance.FindDroppedWeights()) {
      session_.dropped[{match.rule, weight.name, cause}].insert(weight.layer);
    }
  }

  std::optional<Edit> Prepare(const Candidate& candidate, const Match& match,
                              Instantiator& instantiator, Reason& reason) {
    sweep_.effects();  // It must see the graph before any edit.
    Node* point = FindPoint(candidate, sweep_, reason);
    if (point == nullptr) return std::nullopt;
    auto moved_checks = FindMovedChecks(candidate, point, sweep_, facts_, reason);
    if (!moved_checks) return std::nullopt;

    const Rule& rule = candidate.plan.rule();
    const Pattern replacement = rule.make_replacement
                                    ? CallBack(rule.make_replacement, match, candidate.plan)
                                    : rule.replacement;
    if (!replacement) {
      reason.Fail("the callback gave no replacement");
      return std::nullopt;
    }
    auto instance = instantiator.Make(replacement, candidate, reason);
    if (!instance || !fitter_.GivesSameValues(*instance, candidate, reason)) return std::nullopt;
    fitter_.Lower(*instance, candidate);
    auto hoists = FindHoists(candidate, *instance, point, sweep_, reason);
    if (!hoists) return std::nullopt;
    const bool is_nested = &sweep_.graph() != &session_.root.graph();
    auto memory = FindMemoryChanges(candidate, *instance, point, is_nested, sweep_, reason);
    if (!memory) return std::nullopt;
    return Edit{std::move(*instance), point,
                std::move(*hoists),   std::move(*memory),
                candidate.checks,     std::move(*moved_checks)};
  }

  Session& session_;
  SweepState sweep_;
  ProvedFacts facts_;
  Fitter fitter_;
  LayerCalls layers_;
  Splicer* splicer_;
  std::deque<Tools> rules_;
  NearMisses mismatches_;
  std::set<std::pair<size_t, std::vector<Node*>>> listed_;  // By rule, where they may overlap.
};

void SweepWithoutEditing(Session& session) {
  ModuleValues values(session.root);
  for (const GraphModule* each : session.graphs)
    Sweep(session, each->graph(), values, nullptr).Run();
}

// Each round sweeps the graphs that the last one changed, so that they can share one inference.
bool SweepToFixedPoint(Session& session, size_t max_sweeps, Journal& journal) {
  std::list<Splicer> changing;
  for (const GraphModule* each : session.graphs) {
    changing.emplace_back(const_cast<GraphModule&>(*each), journal);
  }
  for (size_t round = 0; round < max_sweeps && !changing.empty(); ++round) {
    ModuleValues values(session.root);
    for (auto splicer = changing.begin(); splicer != changing.end();) {
      const size_t before = session.matches.size();
      Sweep(session, splicer->graph(), values, &*splicer).Run();
      splicer = session.matches.size() == before ? changing.erase(splicer) : std::next(splicer);
    }
  }
  return changing.empty();
}

}  // namespace
}  // namespace internal

using internal::Session;

const Arg& Match::operator[](std::string_view name) const {
  std::vector<std::string> names;
  for (const std::vector<Kwarg>* entries : {&inputs, &calls}) {
    for (const auto& [key, value] : *entries) {
      if (key == name) return value;
      names.push_back(key);
    }
  }
  throw Error(ErrorCode::kNotFound, internal::Cat("the pattern has no input or call '", name, "'",
                                                  internal::DidYouMean(name, names)));
}

RewriteResult Rewrite(GraphModule& module, std::span<const Rule> rules,
                      const RewriteOptions& options) {
  Session session(module, rules);
  for (const internal::Plan& plan : session.plans) {
    if (!plan.replaces()) plan.Refuse("it has no replacement, so it can only be matched");
  }
  internal::UpdateValues(module);
  internal::Journal journal;
  bool reached_fixed_point = false;
  try {
    reached_fixed_point = internal::SweepToFixedPoint(session, options.max_sweeps, journal);
  } catch (...) {
    journal.Undo();
    throw;
  }
  if (!session.matches.empty()) internal::UpdateValues(module);
  RewriteResult result{std::move(session.matches), reached_fixed_point};
  for (const auto& [key, layers] : session.dropped) {
    const auto& [rule, weight, cause] = key;
    const std::string more =
        layers.size() > 1 ? internal::Cat(" and ", layers.size() - 1, " more") : "";
    result.warnings.push_back(internal::Cat("rule '", rule, "' cannot carry over the '", weight,
                                            "' of '", *layers.begin(), "'", more, ": ", cause));
  }
  return result;
}

RewriteResult Rewrite(GraphModule& module, const Rule& rule, const RewriteOptions& options) {
  return Rewrite(module, std::span(&rule, 1), options);
}

std::vector<Match> FindMatches(const GraphModule& module, std::span<const Rule> rules,
                               const FindOptions& options) {
  Session session(module, rules);
  session.may_overlap = options.overlapping;
  internal::SweepWithoutEditing(session);
  return std::move(session.matches);
}

std::vector<Match> FindMatches(const GraphModule& module, const Rule& rule,
                               const FindOptions& options) {
  return FindMatches(module, std::span(&rule, 1), options);
}

std::vector<Match> FindMatches(const GraphModule& module, std::span<const Rule> rules) {
  return FindMatches(module, rules, {});
}

std::vector<Match> FindMatches(const GraphModule& module, const Rule& rule) {
  return FindMatches(module, std::span(&rule, 1));
}

std::vector<Mismatch> ExplainMismatches(const GraphModule& module, std::span<const Rule> rules) {
  Session session(module, rules);
  session.mismatches.emplace();
  internal::SweepWithoutEditing(session);
  std::vector<Mismatch> mismatches;
  for (auto& [nearness, each] : *session.mismatches) mismatches.push_back(std::move(each));
  return mismatches;
}

std::vector<Mismatch> ExplainMismatches(const GraphModule& module, const Rule& rule) {
  return ExplainMismatches(module, std::span(&rule, 1));
}

}  // namespace fxir
