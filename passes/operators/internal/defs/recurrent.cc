// Recurrent layers and their cells.

#include <utility>
#include <vector>

#include "fxir/passes/analysis/internal/cost/launches.h"

namespace fxir::internal::inference {
namespace {

constexpr int kLstmGates = 4;
constexpr int kGruGates = 3;

struct Recurrence {
  Int gates;
  Int input;
  Int hidden;
  Int state;  // Less than `hidden` in an LSTM that projects.
  Int layers = 1;
  Int directions = 1;
  bool is_batch_first = false;
};

Int GatesOf(const Site& site) {
  const char initial = site.name()[0];
  if (initial == 'l' || initial == 'L') return kLstmGates;
  return initial == 'g' || initial == 'G' ? kGruGates : 1;
}

// Each layer multiplies all its inputs at once, and its state one step at a time.
void LaunchSteps(Site& site, const Recurrence& rnn, Int steps, Int batch, DType dtype) {
  const Int width = rnn.gates * rnn.hidden;
  const Int passes = rnn.layers * rnn.directions;
  Multiply(site, {1, steps * batch, rnn.input, width, dtype, rnn.directions});
  Multiply(site,
           {1, steps * batch, rnn.directions * rnn.state, width, dtype, passes - rnn.directions});
  Multiply(site, {1, batch, rnn.state, width, dtype, passes * steps});
  if (rnn.state != rnn.hidden)
    Multiply(site, {1, batch, rnn.hidden, rnn.state, dtype, passes * steps});
  const Int gate_bytes = batch * width * ItemSize(dtype);
  site.Launch({Family::kPointwise, dtype, batch * width, 3 * gate_bytes, 0, passes * steps},
              4 * batch * width * passes * steps);
  site.Hold(gate_bytes * steps);
}

// The outputs of all steps, the last hidden state and, for an LSTM, the last cell state.
std::vector<Value> Recur(Site& site, const Recurrence& rnn) {
  const Shape input = site.Tensor();
  if ((input.rank() != 2 && input.rank() != 3) || input.size(-1) != rnn.input) {
    Mismatch("the input ", input, " does not fit a layer of ", rnn.input, " features");
  }
  const bool swaps = rnn.is_batch_first && input.rank() == 3;
  const Sizes batch = input.rank() == 3 ? Sizes{input.sizes[swaps ? 0 : 1]} : Sizes();
  const Int steps = input.sizes[swaps ? 1 : 0];
  const DType dtype = site.ProductType(input.dtype);
  LaunchSteps(site, rnn, steps, Product(batch), dtype);

  const auto stacked = [&](Int first, Int last) {
    return input.With(Join(Join({first}, batch), {last}), dtype);
  };
  const Shape output = stacked(steps, rnn.directions * rnn.state);
  std::vector<Value> results = {swaps ? output.Permuted({1, 0, 2}) : output,
                                stacked(rnn.layers * rnn.directions, rnn.state)};
  if (rnn.gates == kLstmGates) results.push_back(stacked(rnn.layers * rnn.directions, rnn.hidden));
  return results;
}

Recurrence RecurrenceOf(const Site& site, const Module& layer) {
  const Int hidden = SettingOf(layer, "hidden_size");
  const Int projected = SettingOf(layer, "proj_size", 0);
  return {GatesOf(site),
          SettingOf(layer, "input_size"),
          hidden,
          projected > 0 ? projected : hidden,
          SettingOf(layer, "num_layers", 1),
          SettingOf(layer, "bidirectional", 0) + 1,
          SettingOf(layer, "batch_first", 0) != 0};
}

Value RecurrentLayer(Site& site) {
  const std::vector<Value> results = Recur(site, RecurrenceOf(site, LayerOf(site)));
  if (results.size() == 2) return Value::Tuple(results);
  return Value::Tuple({results[0], Value::Tuple({results[1], results[2]})});
}

Value RecurrentFunction(Site& site) {
  if (site.Takes("batch_sizes")) throw Undetermined{"its sequences are packed"};
  const std::vector<Shape> states =
      site.IsTensor("hx") ? std::vector{site.Tensor("hx")} : site.Tensors("hx");
  return Value::Tuple(Recur(
      site,
      {GatesOf(site), site.Tensors("params")[0].size(1), states.back().size(-1), states[0].size(-1),
       site.Number("num_layers"), site.Number("bidirectional") + 1, site.Flag("batch_first")}));
}

// One direction of one LSTM layer, which is what `lstm` becomes on a CPU.
Value OneLayer(Site& site) {
  const Int hidden = site.Number("hidden_size");
  const Recurrence rnn{kLstmGates, site.Tensor(1).size(1), hidden, hidden};
  const Value output = Recur(site, rnn)[0];
  if (site.name() == "mkldnn_rnn_layer") {
    return Value::Tuple({output, site.Get(5), site.Get(6), Value()});
  }
  Recur(site, rnn);  // The gradients of the inputs and of the weights each take a pass.
  const Value bias = site.Tensor().With({kLstmGates * hidden});
  return Value::Tuple(
      {site.Get(0), site.Get(1), site.Get(2), bias, bias, site.Get(5), site.Get(6)});
}

Value Cudnn(Site& site) {
  const Int mode = site.Number("mode");  // 2 and 3 are cuDNN's numbers for an LSTM and a GRU.
  const Int gates = mode == 2 ? kLstmGates : mode == 3 ? kGruGates : 1;
  if (!site.Numbers("batch_sizes").empty()) throw Undetermined{"its sequences are packed"};
  std::vector<Value> results =
      Recur(site, {gates, site.Tensor().size(-1), site.Number("hidden_size"),
                   site.Tensor("hx").size(-1), site.Number("num_layers"),
                   site.Number("bidirectional") + 1, site.Flag("batch_first")});
  results.resize(5);
  return Value::Tuple(std::move(results));
}

Value Cell(Site& site) {
  const Shape input = site.Tensor();
  const Shape weight =
      site.Takes("w_ih") ? site.Tensor("w_ih") : WeightOf(LayerOf(site), "weight_ih");
  if (input.size(-1) != weight.size(1))
    Mismatch("the input ", input, " does not fit the weight ", weight);
  const Int hidden = weight.size(0) / GatesOf(site);
  const Sizes batch = Part(input.sizes, 0, -1);
  const Shape state = input.With(Join(batch, {hidden}), site.ProductType(input.dtype));
  LaunchSteps(site, {GatesOf(site), weight.size(1), hidden, hidden}, 1, Product(batch),
              state.dtype);
  return GatesOf(site) == kLstmGates ? Value::Tuple({state, state}) : Value(state);
}

}  // namespace

std::vector<RuleRow> RecurrentRules() {
  return {
      {"LSTM GRU RNN", RecurrentLayer},
      {"lstm gru rnn_tanh rnn_relu", RecurrentFunction},
      {"mkldnn_rnn_layer mkldnn_rnn_layer_backward", OneLayer},
      {"_cudnn_rnn", Cudnn},
      {"LSTMCell GRUCell RNNCell lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell", Cell},
  };
}

}  // namespace fxir::internal::inference
