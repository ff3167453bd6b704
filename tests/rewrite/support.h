// Graphs for the tests of rewriting, a line for each node:
//
//   Program("x", {"y = torch.sigmoid(%x)", "z = .mul(%x, %y)", "w = @act(%z)"}, "w")
//
// A leading dot marks a method and `@` a layer; `w = @weight` is a get_attr, and keyword arguments
// follow a bar: `torch.softmax(%x | dim: 1)`.

#ifndef FXIR_TESTS_REWRITE_SUPPORT_H_
#define FXIR_TESTS_REWRITE_SUPPORT_H_

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "fxir/passes/rewrite/rewrite.h"
#include "fxir/tests/support/graphs.h"

namespace fxir {

inline std::string NodeLine(const std::string& line) {
  const size_t equals = line.find(" = ");
  const std::string head = "%" + line.substr(0, equals) + " = ";
  std::string call = line.substr(equals + 3);
  const char mark = call.front();
  if (mark == '.' || mark == '@') call.erase(0, 1);
  const size_t open = call.find('(');
  if (open == std::string::npos) return absl::StrCat(head, "get_attr[target=", call, "]");

  const size_t meta = call.find(" {");
  const size_t close = call.rfind(')', meta);
  const std::pair<std::string, std::string> args =
      absl::StrSplit(call.substr(open + 1, close - open - 1), " | ");
  const char* op = mark == '.' ? "call_method" : mark == '@' ? "call_module" : "call_function";
  return absl::StrCat(head, op, "[target=", call.substr(0, open), "](args = (", args.first,
                      args.first.empty() ? "" : ",", "), kwargs = {", args.second, "})",
                      call.substr(close + 1));
}

// An input may have a value, as in "x : float32[2]"; several are parted by semicolons.
inline std::string Program(const std::string& inputs, const std::vector<std::string>& nodes,
                           const std::string& result, const std::string& table = "") {
  std::string text = "graph():\n";
  for (const absl::string_view input : absl::StrSplit(inputs, "; ", absl::SkipEmpty())) {
    absl::StrAppend(&text, "  %", input, " = placeholder[target=", input.substr(0, input.find(' ')),
                    "]\n");
  }
  for (const std::string& node : nodes) absl::StrAppend(&text, "  ", NodeLine(node), "\n");
  return absl::StrCat(text, "  return ", result, "\n", table);
}

inline auto Applying(const Rule& rule, size_t max_sweeps = 1) {
  return [=](GraphModule& module) { Rewrite(module, rule, {.max_sweeps = max_sweeps}); };
}

inline size_t CountMatches(const Rule& rule, const std::string& text) {
  return FindMatches(*Parse(text), rule).size();
}

// Expects `rule` to leave `text` alone, and to give a reason that holds `why`.
inline void ExpectRefused(const Rule& rule, const std::string& text, const std::string& why) {
  if (rule.replacement || rule.make_replacement) ExpectUnchanged(Applying(rule), text);
  const std::shared_ptr<GraphModule> module = Parse(text);
  EXPECT_THAT(FindMatches(*module, rule), testing::IsEmpty());
  std::string reasons;
  for (const Mismatch& each : ExplainMismatches(*module, rule)) reasons += each.reason + "\n";
  EXPECT_THAT(reasons, testing::HasSubstr(why));
}

// A few terms that many tests need.
inline const pattern::Term kA = pattern::Any("a");
inline const pattern::Term kB = pattern::Any("b");

template <typename... Terms>
pattern::Term Torch(const std::string& name, const Terms&... args) {
  return pattern::Function("torch." + name, {pattern::Term(args)...});
}

}  // namespace fxir

#endif  // FXIR_TESTS_REWRITE_SUPPORT_H_
