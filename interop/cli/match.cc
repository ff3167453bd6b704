// `fxir match`: where the patterns of a rules file occur, and why not elsewhere.

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fxir/interop/cli/commands.h"
#include "fxir/interop/cli/io.h"
#include "fxir/interop/extension/rules_file.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/serialization/print.h"

namespace fxir::cli {
namespace {

using internal::Append;

// A node's name, after the path of its graph if that is a nested one.
class Names {
 public:
  explicit Names(const GraphModule& module) {
    module.ForEachGraph(
        [this](const std::string& path, const GraphModule& each) { paths_[&each.graph()] = path; });
  }

  std::string Of(const Node* node) const {
    return internal::JoinPath(paths_.at(&node->graph()), node->name());
  }

 private:
  absl::flat_hash_map<const Graph*, std::string> paths_;
};

class MatchCommand final : public Command {
 public:
  Usage Describe() override {
    Usage usage{
        .name = "match",
        .summary = "List where the patterns of a rules file occur",
        .footer =
            "Prints a line for each match: the rule, its nodes, and what its inputs captured.\n"
            "A rule with a replacement matches only where `fxir opt --rules` could apply it.\n"
            "The status is 0 if there is a match, 1 if there is none, and 2 for an error.\n\n"
            "  fxir match model.fxir --rules fuse.rules --explain"};
    input_.AddTo(usage);
    usage.options.push_back({.names = "--rules",
                             .value = &rules_path_,
                             .help = "The rules file",
                             .value_name = "FILE",
                             .required = true});
    usage.options.push_back({"--explain", &explain_,
                             "Also say why each call of a pattern's last operator is no match, the "
                             "nearest miss first"});
    usage.options.push_back(
        {"--overlapping", &overlapping_, "Also list the matches that share nodes with others"});
    return usage;
  }

  int Run() override {
    const std::vector<Rule> rules = ParseRules(ReadAll(rules_path_), rules_path_);
    const std::shared_ptr<GraphModule> module = input_.Read();
    const Names names(*module);

    std::string report;
    const std::vector<Match> matches = FindMatches(*module, rules, {.overlapping = overlapping_});
    for (const std::string& problem : ExplainUnknownCalls(*module, rules)) Warn(problem);
    for (const Match& match : matches) {
      Append(report, match.rule, ":");
      for (const Node* node : match.nodes) Append(report, " ", names.Of(node));
      const char* separator = " with ";
      for (const auto& [name, value] : match.inputs) {
        Append(report, std::exchange(separator, ", "), name, "=", Repr(value));
      }
      report += '\n';
    }
    if (explain_) {
      for (const Mismatch& each : ExplainMismatches(*module, rules)) {
        Append(report, each.rule, ": not at ", names.Of(each.anchor), ": ", each.reason, "\n");
      }
    }
    WriteAll("-", report);
    return matches.empty() ? 1 : 0;
  }

 private:
  Input input_;
  std::string rules_path_;
  bool explain_ = false;
  bool overlapping_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeMatchCommand() { return std::make_unique<MatchCommand>(); }

}  // namespace fxir::cli
