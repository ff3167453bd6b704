#include "fxir/passes/operators/internal/decompositions/recurrent.h"

#include <algorithm>
#include <span>
#include <string>
#include <vector>

#include "fxir/passes/operators/internal/decompositions/formulas.h"

namespace fxir::internal::lowering {
namespace {

// The hidden state, and for an LSTM then the cell state.
using States = std::vector<Term>;

States StatesOf(const Term& hx) { return hx.is_tensor() ? States{hx} : hx.items(); }

Term Affine(const Term& x, const Term& weight, const Term& bias) {
  return x.Emit("linear", {weight, bias});
}

// One step, from the products of the input and of the hidden state with their weights.
States Advance(Context& call, Cell cell, const Term& of_input, const Term& of_hidden,
               const States& states) {
  const auto gates = [](const Term& all, int count) {
    return all.Emit("chunk", {count, -1}).items();
  };
  if (cell == Cell::kPlain) {
    return {(of_input + of_hidden).Emit(call.name().starts_with("rnn_relu") ? "relu" : "tanh")};
  }
  if (cell == Cell::kLstm) {
    const std::vector<Term> gate = gates(of_input + of_hidden, 4);
    const Term kept = Sigmoid(gate[1]) * states[1];
    const Term admitted = Sigmoid(gate[0]);
    const Term memory = kept + admitted * gate[2].Emit("tanh");
    const Term shown = Sigmoid(gate[3]);
    return {shown * memory.Emit("tanh"), memory};
  }
  const std::vector<Term> input = gates(of_input, 3);
  const std::vector<Term> hidden = gates(of_hidden, 3);
  const Term reset = Sigmoid(input[0] + hidden[0]);
  const Term update = Sigmoid(input[1] + hidden[1]);
  const Term candidate = (input[2] + reset * hidden[2]).Emit("tanh");
  return {(states[0] - candidate) * update + candidate};
}

// One direction of one layer, over `x` of [steps, batch, features]. `weights` are in ATen's order.
Term Unrolled(Context& call, Cell cell, const Term& x, std::span<const Term> weights,
              bool is_reversed, States& states) {
  const bool has_biases = call.Flag("has_biases");
  const Term of_inputs = Affine(x, weights[0], has_biases ? weights[2] : Term());
  std::vector<Term> outputs(x.size(0).as_int().get());
  for (size_t i = 0; i < outputs.size(); ++i) {
    const size_t step = is_reversed ? outputs.size() - 1 - i : i;
    const Term of_hidden = Affine(states[0], weights[1], has_biases ? weights[3] : Term());
    states = Advance(call, cell, Select(of_inputs, 0, step), of_hidden, states);
    const bool projects = weights.size() % 2 == 1;
    if (projects) states[0] = Affine(states[0], weights.back(), {});
    outputs[step] = states[0];
  }
  return call.Emit("stack", {ListOf(outputs)});
}

// ---- Layers.

std::string OperatorOf(const Context& call, Cell cell) {
  if (cell != Cell::kPlain) return cell == Cell::kLstm ? "lstm" : "gru";
  // An nn.RNN goes by the `mode` that its constructor derived, whatever `nonlinearity` says now.
  const Attributes& settings = call.layer().settings();
  const bool is_relu = settings.Contains("mode") ? settings.Get("mode") == Arg("RNN_RELU")
                                                 : settings.Get("nonlinearity") == Arg("relu");
  return is_relu ? "rnn_relu" : "rnn_tanh";
}

// The call's `hx` as ATen takes it: with a batch in dimension `axis`, and by default zeros like the
// states that the call returns.
Term InitialStates(Context& call, const Value& returned, bool has_batch, Int axis) {
  States states;
  if (call.Has("hx")) {
    states = StatesOf(call["hx"]);
  } else {
    for (const Value& like :
         returned.is_tensor() ? std::vector{returned} : inference::ItemsOf(returned)) {
      states.push_back(Full(call[0], Shape::Of(like).sizes, 0, call[0].dtype()));
    }
  }
  for (Term& state : states) state = has_batch ? state : Unsqueeze(state, axis);
  return states.size() == 1 ? states[0] : ListOf(states);
}

Term FinalStates(States states, bool has_batch, Int axis) {
  for (Term& state : states) state = has_batch ? state : Squeeze(state, axis);
  return states.size() == 1 ? states[0] : TupleOf(states);
}

}  // namespace

BuiltinDecomposition RecurrentLayer(Cell cell) {
  return [=](Context& call) -> Arg {
    const auto setting = [&](const char* name, Int fallback) {
      return inference::SettingOf(call.layer(), name, fallback);
    };
    const Int layers = setting("num_layers", 1);
    const bool is_bidirectional = setting("bidirectional", 0) != 0;
    const bool has_biases = setting("bias", 1) != 0;
    std::vector<std::string_view> names = {"weight_ih", "weight_hh"};
    if (has_biases) names.insert(names.end(), {"bias_ih", "bias_hh"});
    if (setting("proj_size", 0) > 0) names.emplace_back("weight_hr");
    std::vector<Term> weights;
    for (Int i = 0; i < layers * (is_bidirectional ? 2 : 1); i += 1) {
      const Int layer = is_bidirectional ? i / 2 : i;
      for (const std::string_view name : names) {
        weights.push_back(call.Weight(
            Cat(name, "_l", layer.get(), is_bidirectional && i % 2 == 1 ? "_reverse" : "")));
        if (weights.back().is_none()) GiveUp("its layer computes its weights");
      }
    }

    const bool has_batch = call[0].rank() == 3;
    const Arg dropout = call.layer().settings().Get("dropout");
    const Term x = has_batch ? call[0] : Unsqueeze(call[0], 1);
    const Term hx = InitialStates(call, inference::ItemsOf(call.result_value())[1], has_batch, 1);
    const std::vector<Term> results =
        x.Emit(Cat(OperatorOf(call, cell), ".input"),
               {hx, ListOf(weights), has_biases, layers, dropout.is_none() ? 0.0 : dropout,
                call.layer().training(), is_bidirectional,
                has_batch && setting("batch_first", 0) != 0})
            .items();
    return TupleOf({has_batch ? results[0] : Squeeze(results[0], 1),
                    FinalStates({results.begin() + 1, results.end()}, has_batch, 1)});
  };
}

BuiltinDecomposition CellLayer(Cell cell) {
  return [=](Context& call) -> Arg {
    const bool has_batch = call[0].rank() == 2;
    const Term x = has_batch ? call[0] : Unsqueeze(call[0], 0);
    const Term states =
        x.Emit(Cat(OperatorOf(call, cell), "_cell"),
               {InitialStates(call, call.result_value(), has_batch, 0), call.Weight("weight_ih"),
                call.Weight("weight_hh"), call.Weight("bias_ih"), call.Weight("bias_hh")});
    return FinalStates(StatesOf(states), has_batch, 0);
  };
}

BuiltinDecomposition Recurrence(Cell cell) {
  return [=](Context& call) -> Arg {
    constexpr int kMostSteps = 1 << 14;
    if (call.Takes("batch_sizes")) GiveUp("its sequences are packed");
    const bool is_batch_first = call.Flag("batch_first");
    Term x = is_batch_first ? Transpose(call[0], 0, 1) : call[0];
    const size_t directions = call.Flag("bidirectional") ? 2 : 1;
    const auto passes = static_cast<size_t>((call.Number("num_layers") * directions).get());
    if (!x.size(0).is_int()) GiveUp("it cannot be unrolled, since its length is symbolic");
    if (x.size(0).as_int() * passes > kMostSteps)
      GiveUp("it has over ", kMostSteps, " steps to unroll");
    const std::vector<Term> weights = call["params"].items();
    const size_t share = weights.size() / std::max<size_t>(passes, 1);
    if (share < (call.Flag("has_biases") ? 4U : 2U)) GiveUp("it has too few weights");

    const States initial = StatesOf(call["hx"]);
    std::vector<std::vector<Term>> finals(initial.size());
    std::vector<Term> outputs;
    for (size_t pass = 0; pass < passes; ++pass) {
      States states;
      for (const Term& all : initial) states.push_back(Select(all, 0, pass));
      outputs.push_back(Unrolled(call, cell, x, std::span(weights).subspan(pass * share, share),
                                 !outputs.empty(), states));
      for (size_t i = 0; i < states.size(); ++i) finals[i].push_back(states[i]);
      if (outputs.size() < directions) continue;
      x = Concat(outputs, -1);
      outputs.clear();
      if (pass + 1 < passes) x = x.Emit("dropout", {call["dropout"], call["train"]});
    }
    std::vector<Term> results = {is_batch_first ? Transpose(x, 0, 1) : x};
    for (const std::vector<Term>& each : finals)
      results.push_back(call.Emit("stack", {ListOf(each)}));
    return TupleOf(results);
  };
}

BuiltinDecomposition CellStep(Cell cell) {
  return [=](Context& call) -> Arg {
    const States states = StatesOf(call["hx"]);
    const Term of_input = Affine(call[0], call["w_ih"], call["b_ih"]);
    const Term of_hidden = Affine(states[0], call["w_hh"], call["b_hh"]);
    return FinalStates(Advance(call, cell, of_input, of_hidden, states), true, 0);
  };
}

}  // namespace fxir::internal::lowering
