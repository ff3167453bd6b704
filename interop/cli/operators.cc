// `fxir operators`: what is known of each operator.

#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "fxir/interop/cli/commands.h"
#include "fxir/ir/internal/strings.h"
#include "fxir/passes/operators/operator_info.h"

namespace fxir::cli {
namespace {

std::string TraitsOf(const OperatorInfo& info) {
  return absl::StrJoin(info.traits, ", ",
                       [](std::string* out, Trait trait) { out->append(TraitName(trait)); });
}

std::string RulesOf(const OperatorInfo& info) {
  std::vector<std::string> rules;
  if (info.has_shape_rule) rules.emplace_back("shape");
  if (info.has_work_rule) rules.emplace_back("work");
  if (info.has_evaluation_rule) rules.emplace_back("evaluation");
  if (info.has_decomposition) rules.emplace_back("decomposition");
  return absl::StrJoin(rules, ", ");
}

void PrintOne(const OperatorInfo& info) {
  std::cout << info.name << '\n';
  const auto print = [](const char* label, const std::string& text) {
    std::cout << "  " << label << (text.empty() ? "none" : text) << '\n';
  };
  constexpr char kNextLine[] = "\n             ";
  print("overloads  ", absl::StrJoin(info.overloads, kNextLine));
  print("spellings  ", absl::StrJoin(info.spellings, kNextLine));
  print("traits     ", TraitsOf(info));
  print("effects    ", absl::StrJoin(info.effects, ", "));
  print("rules      ", RulesOf(info));
}

class OperatorsCommand final : public Command {
 public:
  Usage Describe() override {
    return {.name = "operators",
            .summary = "List the known operators, or describe some",
            .options = {{"NAME", &names_, "An operator to describe in full: conv2d, prims::sum"}}};
  }

  int Run() override {
    for (const std::string& name : names_) PrintOne(DescribeOperator(name));
    if (!names_.empty()) return 0;
    std::vector<std::vector<std::string>> rows = {{"operator", "rules", "effects", "traits"}};
    for (const OperatorInfo& info : ListOperators()) {
      rows.push_back({info.name, RulesOf(info), absl::StrJoin(info.effects, ", "), TraitsOf(info)});
    }
    std::cout << internal::AlignColumns(rows, rows[0].size());
    return 0;
  }

 private:
  std::vector<std::string> names_;
};

}  // namespace

std::unique_ptr<Command> MakeOperatorsCommand() { return std::make_unique<OperatorsCommand>(); }

}  // namespace fxir::cli
