// This reader only cuts the text at its keywords. Parse reads what lies between them.

#include "fxir/interop/extension/rules_file.h"

#include <algorithm>
#include <cstddef>
#include <optional>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_split.h"
#include "fxir/ir/error.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/rewrite/internal/plan.h"
#include "fxir/serialization/parse.h"

namespace fxir {
namespace {

using internal::Cat;

// A keyword's line, and the text up to the next one.
struct Section {
  std::vector<std::string> words;
  size_t line;
  std::string text{};
};

std::vector<std::string> WordsOf(absl::string_view line) {
  return absl::StrSplit(line.substr(0, line.find('#')), absl::ByAnyChar(" \t\r"),
                        absl::SkipEmpty());
}

class RulesReader {
 public:
  explicit RulesReader(std::string_view source_name) : source_name_(source_name) {}

  std::vector<Rule> Read(std::string_view text) {
    Split(text);
    if (sections_.empty()) Fail(1, "there is no rule; one starts with `rule NAME`");
    std::vector<Rule> rules;
    while (next_ < sections_.size()) rules.push_back(ReadRule());
    return rules;
  }

 private:
  [[noreturn]] void Fail(size_t line, std::string_view problem) const {
    throw Error(ErrorCode::kMalformed, Cat(source_name_, ":", line, ":1: ", problem));
  }

  void Split(std::string_view text) {
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    size_t number = 0;
    for (const absl::string_view line : absl::StrSplit(internal::Piece(text), '\n')) {
      ++number;
      std::vector<std::string> words = WordsOf(line);
      const std::string first = words.empty() ? "" : words.front();
      if (first == "rule" || first == "match" || first == "replace") {
        if (first != "rule" && words.size() > 1) Fail(number, Cat("`", first, "` stands alone"));
        sections_.push_back({std::move(words), number});
      } else if (!sections_.empty() && sections_.back().words.front() != "rule") {
        internal::Append(sections_.back().text, words.empty() ? "" : line, "\n");
      } else if (!words.empty()) {
        Fail(number, sections_.empty() ? "expected `rule NAME`" : "expected `match`");
      }
    }
  }

  const Section* Take(std::string_view keyword) {
    const bool is_next = next_ < sections_.size() && sections_[next_].words.front() == keyword;
    return is_next ? &sections_[next_++] : nullptr;
  }

  Rule ReadRule() {
    const Section* head = Take("rule");
    if (head == nullptr) Fail(sections_[next_].line, "expected `rule NAME`");
    Rule rule = ReadHead(*head);
    const Section* match = Take("match");
    if (match == nullptr) Fail(head->line, Cat("rule '", rule.name, "' has no `match`"));
    rule.pattern = ReadGraph(*match);
    if (const Section* replace = Take("replace")) {
      rule.replacement = ReadGraph(*replace);
      CheckOrderOfInputs(rule, replace->line);
    }
    try {
      internal::Plan checked(rule);
    } catch (const Error& error) {
      Fail(head->line, error.what());
    }
    return rule;
  }

  Rule ReadHead(const Section& head) {
    if (head.words.size() < 2) Fail(head.line, "a rule needs a name");
    Rule rule{.name = head.words[1]};
    if (!names_.insert(rule.name).second) {
      Fail(head.line, Cat("there is already a rule '", rule.name, "'"));
    }
    for (size_t i = 2; i < head.words.size(); ++i) {
      const std::string& flag = head.words[i];
      if (flag != "in_place" && flag != "ignore_constants") {
        Fail(head.line, Cat("'", flag, "' is neither `in_place` nor `ignore_constants`"));
      }
      (flag == "in_place" ? rule.in_place : rule.ignore_constants) = true;
    }
    return rule;
  }

  Pattern ReadGraph(const Section& section) const {
    ParseReport report;
    const auto module =
        Parse(section.text, source_name_, {.first_line = section.line + 1}, &report);
    // A rule is never a fragment.
    if (!report.warnings.empty()) throw Error(ErrorCode::kMalformed, report.warnings[0]);
    try {
      return *module;
    } catch (const Error& error) {
      Fail(section.line, error.what());
    }
  }

  // Inputs go by position. In text, one name in two positions is a slip.
  void CheckOrderOfInputs(const Rule& rule, size_t line) const {
    const std::vector<Node*> ours = rule.pattern.module()->graph().FindNodes(Op::kPlaceholder);
    const auto theirs = rule.replacement.module()->graph().FindNodes(Op::kPlaceholder);
    absl::flat_hash_set<std::string> names;
    for (const Node* input : ours) names.insert(input->target().str());
    for (size_t i = 0; i < std::min(ours.size(), theirs.size()); ++i) {
      const std::string& name = theirs[i]->target();
      if (names.contains(name) && ours[i]->target() != name) {
        Fail(line, Cat("the input '", name, "' has another position than in the pattern; list the ",
                       "inputs in the same order"));
      }
    }
  }

  std::string_view source_name_;
  std::vector<Section> sections_;
  size_t next_ = 0;
  absl::flat_hash_set<std::string> names_;
};

}  // namespace

std::vector<Rule> ParseRules(std::string_view text, std::string_view source_name) {
  return RulesReader(source_name).Read(text);
}

}  // namespace fxir
