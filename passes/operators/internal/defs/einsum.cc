// torch.einsum. The dimensions of an ellipsis are labelled -1, -2... from its end.

#include <algorithm>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/matmul.h"
#include "fxir/passes/operators/internal/defs/def.h"

namespace fxir::internal::inference {
namespace {

using lowering::Labels;
using Term = std::map<int, Dim>;  // The size of each label.

Labels LabelsOf(std::string_view subscripts, Int ellipsis_rank) {
  Labels labels;
  for (size_t i = 0; i < subscripts.size(); ++i) {
    if (subscripts.substr(i).starts_with("...")) {
      for (Int k = std::exchange(ellipsis_rank, 0); k > 0; k -= 1)
        labels.push_back(static_cast<int>(-k.get()));
      i += 2;
    } else {
      labels.push_back(static_cast<unsigned char>(subscripts[i]));
    }
  }
  return labels;
}

struct Equation {
  std::vector<Shape> operands;
  std::vector<Term> terms{};  // Without the labels along which an operand only broadcasts.
  Term all{};
  std::map<int, size_t> last_term{};  // That has each label.
  Labels output{};
  std::vector<Labels> inputs{};
};

Equation ReadEquation(const Arguments& call, const Assumptions& known) {
  std::string text = call.Text(0);
  std::erase(text, ' ');
  Equation equation{call.Tensors(1)};
  auto& [operands, terms, all, last_term, output, labels_of_inputs] = equation;
  if (text.empty() || operands.size() > kMaxRank) throw Undetermined{"it has no equation"};
  const size_t arrow = text.find("->");
  std::string_view inputs = std::string_view(text).substr(0, arrow);

  std::map<int, size_t> occurrences;
  for (const Shape& operand : operands) {
    const std::string_view subscripts = inputs.substr(0, inputs.find(','));
    inputs.remove_prefix(std::min(inputs.size(), subscripts.size() + 1));
    const Labels labels = LabelsOf(subscripts, Int(operand.rank()) - subscripts.size() + 3);
    if (labels.size() != operand.rank()) Mismatch(operand, " does not fit '", subscripts, "'");
    labels_of_inputs.push_back(labels);
    Term& term = terms.emplace_back();
    for (size_t i = 0; i < labels.size(); ++i) {
      Dim& size = all.try_emplace(labels[i], 1).first->second;
      const Dim& own = operand.sizes[i];
      if (Conflict(size, own) && Conflict(size, 1) && Conflict(own, 1)) {
        Mismatch(operands[0], " and ", operand, " do not fit '", text, "'");
      }
      size = Broadcast({size}, {own}, known)[0];
      if (!own.Is(1)) term[labels[i]] = own;
      ++occurrences[labels[i]];
      last_term[labels[i]] = terms.size() - 1;
    }
  }

  if (arrow != std::string::npos) {
    output = LabelsOf(text.substr(arrow + 2), all.empty() ? 0 : std::max(-all.begin()->first, 0));
  } else {
    for (const auto& [label, count] : occurrences) {
      if (label < 0 || count == 1) output.push_back(label);
    }
  }
  for (const int label : output) {
    if (!all.contains(label)) Mismatch("'", text, "' asks for a subscript that no input has");
  }
  return equation;
}

// Whether some label is summed within one operand, and not by a matrix product of two.
bool SumsAnOperand(const Equation& equation) {
  return std::ranges::any_of(equation.all, [&](const auto& entry) {
    const auto has_label = [&](const Term& term) { return term.contains(entry.first); };
    return std::ranges::count(equation.output, entry.first) == 0 &&
           std::ranges::count_if(equation.terms, has_label) < 2;
  });
}

// The result is a permuted view of the last product, or of the one operand.
Value Einsum(ShapeContext& call) {
  const Equation equation = ReadEquation(call, call.known());
  Sizes sizes;
  for (const int label : equation.output) sizes.push_back(equation.all.at(label));
  DType dtype = equation.operands[0].dtype;
  for (const Shape& operand : equation.operands) dtype = Promote(dtype, operand.dtype);
  // A sum of integers gives int64, but a matrix product keeps their dtype.
  if (!IsFloating(dtype) && !IsComplex(dtype) && dtype != DType::kInt64 &&
      SumsAnOperand(equation)) {
    if (equation.terms.size() > 1) throw Undetermined{"its dtype depends on the order of its sums"};
    dtype = DType::kInt64;
  }
  return call.Usually(equation.operands[0].With(sizes, dtype));
}

Arg LowerEinsum(lowering::Context& call) {
  const Equation equation = ReadEquation(call, Assumptions());
  static_cast<void>(call.result());  // Gives up unless there is a dtype to check against.
  return lowering::Contract(call[1].items(), equation.inputs, equation.output);
}

// Multiplies two terms, summing over the labels that `is_needed` refuses.
Term MultiplyTerms(const WorkContext& call, const Term& a, const Term& b,
                   const std::function<bool(int)>& is_needed) {
  primitive::MatrixProduct product{1, 1, 1, 1, call.Output().dtype};
  bool sums = false;
  Term result = a;
  result.insert(b.begin(), b.end());
  for (const auto& [label, size] : result) {
    const bool in_both = a.contains(label) && b.contains(label);
    if (is_needed(label)) {
      (in_both ? product.batch : a.contains(label) ? product.m : product.n) *= size;
    } else if (in_both) {
      product.k *= size;
      sums = true;
    }
  }
  std::erase_if(result, [&](const auto& entry) { return !is_needed(entry.first); });
  if (sums) {
    call.Multiply(product);
  } else {
    call.Gather(call.Output().With({product.batch, product.m, product.n}), 0, 1);
  }
  return result;
}

// Operands are multiplied from left to right, as torch does without opt_einsum.
void EinsumWork(WorkContext& call) {
  const Equation equation = ReadEquation(call, Assumptions());
  if (equation.terms.size() == 1) return call.Reduce(equation.operands[0], call.Output());
  Term product = equation.terms[0];
  for (size_t i = 1; i < equation.terms.size(); ++i) {
    product = MultiplyTerms(call, product, equation.terms[i], [&](int label) {
      return equation.last_term.at(label) > i || std::ranges::count(equation.output, label) > 0;
    });
  }
}

}  // namespace

void DefineEinsum(Definitions& def) {
  // On a CPU, autocast reaches only the products inside it, and there may be none.
  def("einsum")
      .FunctionIn("torch.", "equation, *tensors")
      .Aliases()
      .Autocasts(Autocast::kUnknown, Autocast::kLower)
      .Shape(Einsum)
      .Work(EinsumWork)
      .Decompose(LowerEinsum);
}

}  // namespace fxir::internal::inference
