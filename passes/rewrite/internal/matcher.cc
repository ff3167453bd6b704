// The search: from the anchor back along arguments, where there is nothing to choose, then forward
// to each further end of the pattern, where there is.

#include "fxir/passes/rewrite/internal/matcher.h"

#include <algorithm>
#include <iterator>

#include "fxir/ir/internal/uses.h"
#include "fxir/passes/analysis/internal/state/weights.h"

namespace fxir::internal {
namespace {

constexpr size_t kSpareTries = 64;       // At one anchor, beyond one for each step.
constexpr size_t kSpareUses = 64;        // Of a matched node, beyond those in the pattern.
constexpr size_t kMostUnusedItems = 32;  // Of the tuples in one match.
constexpr size_t kMostCompared = 256;    // Pairs of nodes, to rank one near miss.

// torch records `1 - x` as `rsub(x, 1)`.
std::string_view OperatorOf(const Call& call) {
  return call.name() == "rsub" ? "sub" : call.name();
}

bool Earlier(const Node* a, const Node* b) { return a->IsBefore(b); }

}  // namespace

const Node* FirstNodeIn(const Arg& arg) {
  if (arg.is_node()) return arg.as_node();
  const Arg* item =
      std::ranges::find_if(arg, [](const Arg& each) { return each.node_count() > 0; });
  return item != arg.end() ? FirstNodeIn(*item) : nullptr;
}

bool Candidate::Contains(const Node* node) const {
  return std::binary_search(nodes.begin(), nodes.end(), node, Earlier);
}

Matcher::Matcher(const Plan& plan, SweepState& sweep, ProvedFacts& facts, LayerCalls& layers,
                 IsWritten is_written)
    : plan_(plan),
      sweep_(sweep),
      facts_(facts),
      layers_(layers),
      is_written_(std::move(is_written)),
      bound_(plan.module().graph()) {}

bool Matcher::SameSpelling(const Node* wanted, const Node* node) const {
  return wanted->op() == node->op() && node->op() != Op::kCallModule &&
         wanted->target() == node->target();
}

bool Matcher::Resembles(const Node* wanted, const Node* node) {
  if (!node->is_call()) return false;
  if (plan_.TestOf(wanted) == Plan::Test::kLayerClass) {
    const std::string& type = SubmoduleOf(wanted)->type().str();
    if (node->op() == Op::kCallModule && node->module_type() == type) return true;
    const LayerCall* layer = layers_.Around(node, type);
    return layer != nullptr && layer->result == node;
  }
  if (plan_.CastOf(wanted) && ReadCast(sweep_, node)) return true;
  if (const std::optional<Query>& query = plan_.QueryOf(wanted)) {
    const std::optional<Query> given = ReadQuery(sweep_, node);
    if (given) return given->what == query->what;
  }
  if (const std::vector<IndexStep>& index = plan_.IndexOf(wanted); !index.empty()) {
    if (sweep_.Resolve(node).name() == index.back().op || IsFullSlice(node)) return true;
  }
  const std::string_view name = OperatorOf(plan_.Resolve(wanted));
  return (!name.empty() && OperatorOf(sweep_.Resolve(node)) == name) || SameSpelling(wanted, node);
}

// Comparing a wide call takes long, so one that too many others use is not compared for each.
bool Matcher::CouldBeInside(const Node* wanted, const Node* node) {
  if (plan_.IsOutput(wanted) || plan_.IsQuery(wanted) || plan_.CastOf(wanted)) return true;
  const size_t too_many = UsesOf(wanted).size() + kSpareUses;
  return UsesOf(node, too_many).size() < too_many ||
         reason_->Fail(node, " is also used outside the match");
}

bool Matcher::Search(Node* anchor, Reason& reason, const Accept& accept) {
  Backtrack({});
  anchor_ = anchor;
  reason_ = &reason;
  has_met_input_cast_ = false;
  const auto search = [&](bool skips_input_casts) {
    skips_input_casts_ = skips_input_casts;
    tries_left_ = plan_.steps().size() + kSpareTries;
    return TryStep(0, anchor);
  };
  // The dtype of a cast's result is proved where that of its input may not be. So the pattern's
  // input may also be the result, as long as the first way came to no candidate.
  bool had_candidate = false;
  const Accept noting = [&](const Candidate& candidate) {
    had_candidate = true;
    return accept(candidate);
  };
  accept_ = &noting;
  return search(false) || (has_met_input_cast_ && !had_candidate && search(true));
}

size_t Matcher::CountLikeCalls(const Node* anchor) {
  using Calls = absl::flat_hash_set<const Node*>;
  size_t budget = kMostCompared;
  // Casts are passed over on both sides. Each operand goes with the one that is most like it.
  const auto compare = [&](const auto& self, const Node* wanted, const Node* node) -> Calls {
    if (budget == 0 || !wanted->is_call() || plan_.IsQuery(wanted)) return {};
    --budget;
    if (const auto& cast = plan_.CastOf(wanted)) return self(self, cast->input, node);
    if (const auto cast = ReadCast(sweep_, node)) return self(self, wanted, cast->input);
    if (!Resembles(wanted, node)) return {};
    Calls like = {wanted};
    for (const Node* ours : wanted->inputs()) {
      Calls most;
      for (size_t i = 0; i < node->num_operands() && budget > 0 && ours->is_call(); ++i) {
        Calls each = self(self, ours, node->operand(i));
        if (each.size() > most.size()) most = std::move(each);
      }
      like.merge(most);
    }
    return like;
  };
  return compare(compare, plan_.steps().front().node, anchor).size();
}

bool Matcher::TryStep(size_t step, Node* node) {
  const Mark mark = MarkHere();
  --tries_left_;
  bool fits = Bind(plan_.steps()[step].node, node, node);
  while (fits && !(pending_.empty() && deferred_.empty())) {
    std::vector<Pending>& list = pending_.empty() ? deferred_ : pending_;
    const auto [wanted, user, cast] = std::move(list.back());
    list.pop_back();
    reason_->set_progress(bindings_.size());
    fits = cast                    ? MatchCastTarget(wanted, *cast, user)
           : plan_.IsQuery(wanted) ? MatchQuery(wanted, user)
                                   : MatchNode(wanted, bound_[wanted].value->as_node(), user);
  }
  if (fits && (step + 1 == plan_.steps().size() ? Finish() : ChooseFor(step + 1))) return true;
  Backtrack(mark);
  return false;
}

Matcher::Mark Matcher::MarkHere() const {
  return {bindings_.size(), nodes_.size(), in_place_.size(), shared_.size(), passed_.size()};
}

void Matcher::Backtrack(const Mark& mark) {
  for (; bindings_.size() > mark.bindings; bindings_.pop_back()) bound_[bindings_.back()] = {};
  for (; nodes_.size() > mark.nodes; nodes_.pop_back()) claimed_.erase(nodes_.back());
  in_place_.resize(mark.in_place);
  shared_.resize(mark.shared);
  passed_.resize(mark.passed);
  pending_.clear();
  deferred_.clear();
}

// Walks outwards from the anchor, and forgets the options that earlier matches took.
bool Matcher::ChooseFor(size_t step) {
  Options& options = OptionsFor(step);
  const uint32_t rank = sweep_.RankOf(anchor_);
  auto after = options.lower_bound(rank);
  auto tried = after;  // Those from here up to `after` are done with.
  while (tries_left_ > 0 && (tried != options.begin() || after != options.end())) {
    const bool goes_back =
        after == options.end() ||
        (tried != options.begin() && rank - std::prev(tried)->first <= after->first - rank);
    const auto option = goes_back ? --tried : after++;
    Node* node = option->second;
    if (!sweep_.IsAvailable(node)) {
      if (tried == option) ++tried;
      options.erase(option);
    } else if (!claimed_.contains(node) && TryStep(step, node)) {
      return true;
    }
  }
  const auto [wanted, via] = plan_.steps()[step];
  reason_->set_progress(bindings_.size());
  return via == nullptr
             ? reason_->Fail("no other call is left for the pattern's ", wanted->target())
             : reason_->Fail("no user of ", *bound_[via].value, " is left for the pattern's ",
                             wanted->target());
}

Matcher::Options& Matcher::OptionsFor(size_t step) {
  const auto [wanted, via] = plan_.steps()[step];
  const Node* source = via != nullptr ? FirstNodeIn(*bound_[via].value) : nullptr;
  const auto [entry, is_new] = options_.try_emplace({step, source ? source->id() : UINT32_MAX});
  if (!is_new) return entry->second;

  const bool is_layer = plan_.TestOf(wanted) == Plan::Test::kLayerClass;
  const auto consider = [&, wanted = wanted, &options = entry->second](Node* node) {
    if (is_layer && sweep_.IsAvailable(node)) {
      const LayerCall* layer = layers_.Around(node, SubmoduleOf(wanted)->type().str());
      if (layer != nullptr) node = layer->result;
    }
    if (sweep_.IsAvailable(node) && Resembles(wanted, node)) options[sweep_.RankOf(node)] = node;
  };
  if (source != nullptr) {
    std::ranges::for_each(source->users(), consider);
  } else {
    std::ranges::for_each(sweep_.originals(), consider);
  }
  return entry->second;
}

bool Matcher::Finish() {
  reason_->set_progress(plan_.num_tested() + 1);
  Candidate candidate{.plan = plan_, .bound = bound_, .in_place = in_place_, .passed = passed_};
  for (const Node* output : plan_.outputs()) {
    Node* node = candidate.ValueOf(output).as_node();
    if (!claimed_.contains(node)) return reason_->Fail(node, " is not a cast");
    candidate.outputs.push_back(node);
  }
  if (!ClaimReadersOfMatch(candidate)) return false;
  candidate.nodes = nodes_;
  if (!CheckUsers(candidate)) return false;
  std::ranges::sort(candidate.nodes, Earlier);
  std::ranges::sort(candidate.checks, Earlier);
  reason_->set_progress(plan_.num_tested() + 2);

  for (const Node* input : plan_.inputs()) {
    if (!bound_[input].value) continue;
    const Node* inside = nullptr;
    bound_[input].value->MapNodes([&](Node* node) {
      if (claimed_.contains(node)) inside = node;
      return node;
    });
    if (inside != nullptr) {
      return reason_->Fail("the input ", input->target(), " would be ", inside,
                           ", which is part of the match");
    }
  }
  return (*accept_)(candidate);
}

// A size or a cast of a value that goes must go with it.
bool Matcher::ClaimReadersOfMatch(Candidate& candidate) {
  std::vector<Node*> shared = shared_;
  std::ranges::sort(shared, Earlier);
  shared.erase(std::unique(shared.begin(), shared.end()), shared.end());
  const auto goes = [&](const Node* input) {
    return claimed_.contains(input) && std::ranges::count(candidate.outputs, input) == 0;
  };
  for (Node* node : shared) {
    if (claimed_.contains(node)) continue;
    if (std::ranges::none_of(node->inputs(), goes)) {
      candidate.shared.push_back(node);
    } else if (!Claim(node)) {
      return false;
    }
  }
  return true;
}

// An item of a tuple that nothing uses joins the match, and an assert is set aside.
bool Matcher::CheckUsers(Candidate& candidate) {
  size_t most_uses = kMostUnusedItems + 1;
  for (const Node* node : nodes_) most_uses += node->num_operands();
  for (const Node* node : nodes_) {
    if (std::ranges::count(candidate.outputs, node) > 0) continue;
    const std::vector<Operand> uses = UsesOf(node, most_uses);
    for (const auto& [user, index] : uses) {
      if (claimed_.contains(user)) continue;
      if (uses.size() < most_uses && AssertedTensor(sweep_, user) == node &&
          user->num_operands() == 1 && !user->has_users()) {
        candidate.checks.push_back(user);
        continue;
      }
      const bool is_unused_item = uses.size() < most_uses && !user->has_users() &&
                                  user->num_operands() == 1 && sweep_.IsAvailable(user) &&
                                  sweep_.Resolve(user).name() == "getitem";
      if (!is_unused_item) {
        return reason_->Fail(node, " is also used by ", user, ", outside the match");
      }
      candidate.nodes.push_back(user);
    }
  }
  return true;
}

}  // namespace fxir::internal
